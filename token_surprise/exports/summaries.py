"""What many results come to, as text for a terminal."""

from collections.abc import Sequence
from statistics import fmean

from inference.analyses.suites import SuiteResult
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Row
from token_surprise.exports.spans import visible


def render(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    if "mean" in rows[0]:
        return visible(_means(rows))
    is_titled = len({row["label"] for row in rows}) > 1
    lines = []
    for row in rows:
        lines += [f"== {row['label']} =="] if is_titled and row["group"] is None else []
        lines += _accuracy(row)
    return visible("\n".join(lines))


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return ["".join(map(str.rjust, row, widths)) for row in table]


def _accuracy(row: Row) -> list[str]:
    noun = "pairs" if "pairs" in row else "rows"
    name = f"All {noun}" if row["group"] is None else f"  {row['group'] or '(empty)'}"
    if not row[noun]:
        return [f"{name}: none was scored"]
    line = (
        f"{name}: accuracy {row['accuracy']:.1%} (95% interval {row['low']:.1%} to "
        f"{row['high']:.1%}); {row['correct']:,} of {row[noun]:,} correct"
    )
    if noun == "pairs":
        return [line + (f", {row['ties']:,} tied" if row["ties"] else "")]
    confusions = row["confusions"] if row["group"] is None else {}
    counts = [[right, *map(str, chosen.values())] for right, chosen in confusions.items()]
    table = aligned([["right ↓ chosen →", *confusions], *counts]) if counts else []
    return [f"{line}; mean coverage {100 * row['coverage']:.3g}%", *table]


def _means(rows: Sequence[Row]) -> str:
    names = [name for name in ("label", "group", "region") if any(row[name] for row in rows)]

    def cells(row: Row) -> list[str]:
        interval = "" if row["low"] is None else f"{row['low']:.3f} to {row['high']:.3f}"
        named = [row[name] or "(empty)" for name in names]
        return [*named, f"{row['mean']:.3f}", interval, f"{row['items']:,}"]

    head = ["model", *names[1:], f"mean {rows[0]['measure']}", "95% interval", "items"]
    return "\n".join(aligned([head, *map(cells, rows)]))


def render_suites(results: list[SuiteResult]) -> str:
    labels = labels_of(map(ModelIdentity.of, results))
    return "".join(
        (f"== {visible(label)} ==\n" if len(labels) > 1 else "")
        + _suites_of_one_model([each for each in results if ModelIdentity.of(each) == scorer])
        for scorer, label in labels.items()
    )


def _suites_of_one_model(results: list[SuiteResult]) -> str:
    text = visible("".join(f"{_suite(each)}\n\n" for each in results))
    if len(shares := [each.accuracy for each in results if each.accuracy is not None]) > 1:
        text += f"The mean accuracy of {len(shares)} suites is {fmean(shares):.1%}.\n"
    return text


def _suite(result: SuiteResult) -> str:
    lines = [result.verdict]
    lines += [
        f"  {p.accuracy:6.1%}  {p.formula}" for p in result.predictions if p.accuracy is not None
    ]
    if failed := [str(item.item_number) for item in result.items if item.passed is False]:
        lines.append(f"  Items that fail: {', '.join(failed)}")
    regions = dict(
        sorted((m.region_number, f"{m.region_number} {m.region_name}") for m in result.means)
    )
    table = [["mean bits", *regions.values()]]
    for condition in dict.fromkeys(mean.condition for mean in result.means):
        own = {m.region_number: f"{m.bits:.3f}" for m in result.means if m.condition == condition}
        table.append([condition, *(own.get(number, "") for number in regions)])
    return "\n".join([*lines, "", *aligned(table)])
