"""Judge SyntaxGym test suites: surprisal by region and condition, and each prediction."""

import argparse
from collections.abc import Iterator
from statistics import fmean

from inference.analyses.suites import SuiteResult, judge
from inference.analysis import finish
from inference.files.inputs import open_inputs
from inference.files.options import FileOptions
from inference.job import Job
from inference.records import Origin
from inference.results.labels import Scorer, labels_of
from inference.settings import LoadOptions, SuiteScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.models import Models
from token_surprise.cli.reporting import Report, progress_bar, report
from token_surprise.exports.formats import summing_up
from token_surprise.exports.spans import visible
from token_surprise.exports.summaries import aligned

FORMATS = ("ansi", "json", "csv", "html", "svg")


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser, has_text=False)
    common.add_output_flags(parser, units=(), formats=FORMATS)
    add_settings(parser, "files", FileOptions)
    add_settings(
        parser, "scoring", SuiteScoreOptions, without=["alternatives", "words", "joiner", "ifd"]
    )
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, SuiteScoreOptions)
    inputs = open_inputs(common.input_files(flags), read_settings(flags, FileOptions))
    writer = common.chosen_writer(flags, inputs, SuiteResult, summing_up(_all_shown))
    said, models = Report(inputs), Models(flags, options)

    def judge_all(job: Job, _: int) -> Iterator[SuiteResult]:
        for suite in inputs.suites:
            with progress_bar() as bar:
                result = finish(judge(job, suite, options), bar)
            for item in result.items:
                said.row(Origin(f"{suite.file}, item {item.item_number}"), item.error, item.notes)
            if common.chosen_format(flags) != "ansi":
                report(result.verdict)
            yield result

    common.write_results(flags, writer, list(models.run(judge_all)))
    models.end()
    said.end()


def _all_shown(results: list[SuiteResult]) -> str:
    labels = labels_of(map(Scorer.of, results))
    return "".join(
        (f"== {visible(label)} ==\n" if len(labels) > 1 else "")
        + _of_one_model([each for each in results if Scorer.of(each) == scorer])
        for scorer, label in labels.items()
    )


def _of_one_model(results: list[SuiteResult]) -> str:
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
    return "\n".join([*lines, "", *aligned(table)])
