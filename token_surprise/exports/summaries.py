"""Summaries of many results, as text for a terminal."""

from collections.abc import Sequence
from statistics import fmean

from inference.analyses.suites import SuiteResult
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Row
from token_surprise.exports.spans import visible


def render(rows: Sequence[Row]) -> str:
    """Render the rows of an `Overview`, which hold either means or accuracies."""
    if not rows:
        return ""
    if "mean" in rows[0]:
        return visible(_means_table(rows))
    has_several_models = len({row["label"] for row in rows}) > 1
    lines = []
    for row in rows:
        if has_several_models and row["group"] is None:  # each model's rows begin with their total
            lines.append(f"== {row['label']} ==")
        lines += _accuracy_lines(row)
    return visible("\n".join(lines))


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """Return a table's lines, with each column aligned to the right."""
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return ["".join(map(str.rjust, row, widths)) for row in table]


def _accuracy_lines(row: Row) -> list[str]:
    """Render one group's accuracy. The total for choices may add a confusion matrix."""
    noun = "pairs" if "pairs" in row else "rows"  # also the key of how many were scored
    is_total = row["group"] is None
    name = f"All {noun}" if is_total else f"  {row['group'] or '(empty)'}"
    if not row[noun]:
        return [f"{name}: none was scored"]
    line = (
        f"{name}: accuracy {row['accuracy']:.1%} (95% interval {row['low']:.1%} to "
        f"{row['high']:.1%}); {row['correct']:,} of {row[noun]:,} correct"
    )
    if noun == "pairs":
        return [line + (f", {row['ties']:,} tied" if row["ties"] else "")]
    lines = [f"{line}; mean coverage {100 * row['coverage']:.3g}%"]
    if is_total and row["confusions"]:
        lines += _confusion_matrix(row["confusions"])
    return lines


def _confusion_matrix(confusions: dict[str, dict[str, int]]) -> list[str]:
    """Return a table of counts, with a row for each right answer and a column for each choice."""
    table = [["right ↓ chosen →", *confusions]]
    for right, counts in confusions.items():
        table.append([right, *map(str, counts.values())])
    return _aligned(table)


def _means_table(rows: Sequence[Row]) -> str:
    """Render a table of means and their intervals, by model, group and region."""
    key_columns = [
        column for column in ("label", "group", "region") if any(row[column] for row in rows)
    ]

    def cells(row: Row) -> list[str]:
        interval = "" if row["low"] is None else f"{row['low']:.3f} to {row['high']:.3f}"
        keys = [row[column] or "(empty)" for column in key_columns]
        return [*keys, f"{row['mean']:.3f}", interval, f"{row['items']:,}"]

    # The first key column is always "label", which is headed "model".
    head = ["model", *key_columns[1:], f"mean {rows[0]['measure']}", "95% interval", "items"]
    return "\n".join(_aligned([head, *map(cells, rows)]))


def render_suites(results: list[SuiteResult]) -> str:
    """Render each model's suites, under its label if there are several models."""
    labels = labels_of(map(ModelIdentity.of, results))
    text = ""
    for model, label in labels.items():
        if len(labels) > 1:
            text += f"== {visible(label)} ==\n"
        text += _suites_of_one_model(
            [suite for suite in results if ModelIdentity.of(suite) == model]
        )
    return text


def _suites_of_one_model(results: list[SuiteResult]) -> str:
    text = visible("".join(f"{_render_suite(suite)}\n\n" for suite in results))
    accuracies = [suite.accuracy for suite in results if suite.accuracy is not None]
    if len(accuracies) > 1:
        text += f"The mean accuracy of {len(accuracies)} suites is {fmean(accuracies):.1%}.\n"
    return text


def _render_suite(result: SuiteResult) -> str:
    lines = [result.verdict]
    for prediction in result.predictions:
        if prediction.accuracy is not None:
            lines.append(f"  {prediction.accuracy:6.1%}  {prediction.formula}")
    failed = [str(item.item_number) for item in result.items if item.passed is False]
    if failed:
        lines.append(f"  Items that fail: {', '.join(failed)}")
    return "\n".join([*lines, "", *_region_table(result)])


def _region_table(result: SuiteResult) -> list[str]:
    """Return a table of the mean bits, with a row for each condition and a column per region."""
    means = result.means
    region_names = dict(sorted((mean.region_number, str(mean.region_name)) for mean in means))
    table = [["mean bits", *(f"{number} {name}" for number, name in region_names.items())]]
    for condition in dict.fromkeys(mean.condition for mean in means):
        cells = {
            mean.region_number: f"{mean.bits:.3f}" for mean in means if mean.condition == condition
        }
        table.append([condition, *(cells.get(number, "") for number in region_names)])
    return _aligned(table)
