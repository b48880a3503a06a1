"""Judge SyntaxGym test suites: surprisal by region and condition, and each prediction."""

import argparse
from collections.abc import Iterator

from inference.analyses.suites import SuiteResult, judge
from inference.analysis import finish
from inference.files.inputs import open_inputs
from inference.files.options import FileOptions
from inference.job import Job
from inference.records import Origin
from inference.settings import LoadOptions, SuiteScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.models import Models
from token_surprise.cli.reporting import Report, progress_bar, report
from token_surprise.exports.summaries import render_suites
from token_surprise.exports.writers import summing_up

FORMATS = ("ansi", "json", "csv", "html", "svg")


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser, has_text=False)
    common.add_output_flags(parser, units=(), formats=FORMATS)
    add_settings(parser, "files", FileOptions)
    add_settings(
        parser,
        "scoring",
        SuiteScoreOptions,
        without=["alternatives", "words", "joiner", *common.FOR_SCORE_ALONE],
    )
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, SuiteScoreOptions)
    inputs = open_inputs(common.input_files(flags), read_settings(flags, FileOptions))
    writer = common.chosen_writer(flags, inputs, SuiteResult, summing_up(render_suites))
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

    common.write_results(flags, writer, list(models.run(judge_all, said)), said)
