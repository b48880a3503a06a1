"""Judge SyntaxGym test suites: surprisal by region and condition, and each prediction."""

import argparse
from statistics import fmean

from inference.analyses.suites import SuiteResult, judge
from inference.analysis import finish
from inference.files.inputs import open_inputs
from inference.files.options import FileOptions
from inference.records import Origin
from inference.settings import LoadOptions, SuiteScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.reporting import Report, progress_bar, report
from token_surprise.exports.formats import summing_up
from token_surprise.exports.spans import visible

FORMATS = ("ansi", "json", "csv", "html", "svg")


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser, has_text=False)
    common.add_output_flags(parser, units=(), formats=FORMATS)
    add_settings(parser, "files", FileOptions)
    add_settings(parser, "scoring", SuiteScoreOptions, without=["alternatives", "words", "joiner"])
    add_settings(parser, "model", LoadOptions)


def run(flags: argparse.Namespace) -> None:
    options, loading = read_settings(flags, SuiteScoreOptions), read_settings(flags, LoadOptions)
    inputs = open_inputs(common.input_files(flags), read_settings(flags, FileOptions))
    writer = common.chosen_writer(flags, inputs, SuiteResult, summing_up(_all_shown))
    said, model = Report(inputs), common.load_to_score(loading, options)
    results = []
    for suite in inputs.suites:
        with progress_bar() as bar:
            results.append(result := finish(judge(model.job(), suite, options), bar))
        for item in result.items:
            said.row(Origin(f"{suite.file}, item {item.item_number}"), item.error, item.notes)
        if common.chosen_format(flags) != "ansi":
            report(result.verdict)
    common.write_results(flags, writer, results)
    said.end()


def _all_shown(results: list[SuiteResult]) -> str:
    text = visible("".join(f"{_shown(each)}\n\n" for each in results))
    if len(shares := [each.accuracy for each in results if each.accuracy is not None]) > 1:
        text += f"The mean accuracy of {len(shares)} suites is {fmean(shares):.1%}.\n"
    return text


def _shown(result: SuiteResult) -> str:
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
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return "\n".join([*lines, "", *("".join(map(str.rjust, row, widths)) for row in table)])
