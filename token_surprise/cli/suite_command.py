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
from token_surprise.cli import formatting, shared_flags
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.input_texts import input_files
from token_surprise.cli.models import Models
from token_surprise.cli.output import write_results
from token_surprise.cli.reporting import Report, progress_bar, report
from token_surprise.exports.summaries import render_suites
from token_surprise.exports.writers import collecting_writer

FORMATS = ("ansi", "json", "csv", "html", "svg")


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared_flags.add_input_flags(parser, has_text=False)
    shared_flags.add_output_flags(parser, units=(), formats=FORMATS)
    add_settings(parser, "files", FileOptions)
    add_settings(
        parser,
        "scoring",
        SuiteScoreOptions,
        without=["alternatives", "words", "joiner", *shared_flags.FLAGS_OF_SCORE_ONLY],
    )
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, SuiteScoreOptions)
    inputs = open_inputs(input_files(flags), read_settings(flags, FileOptions))
    writer = formatting.chosen_writer(flags, inputs, SuiteResult, collecting_writer(render_suites))
    run_report = Report(inputs)
    models = Models(flags, options)

    def judge_with_model(job: Job, _model_number: int) -> Iterator[SuiteResult]:
        for suite in inputs.suites:
            with progress_bar() as bar:
                result = finish(judge(job, suite, options), bar)
            _report_items(result, suite.file, run_report)
            if formatting.chosen_format(flags) != "ansi":  # `ansi` shows the verdict itself
                report(result.verdict)  # to standard error
            yield result

    results = list(models.run(judge_with_model, run_report))
    write_results(flags.output, writer, results, run_report)


def _report_items(result: SuiteResult, file_name: str, run_report: Report) -> None:
    """Count each of a suite's items as a row of the run, and report its error and notes."""
    for item in result.items:
        origin = Origin(f"{file_name}, item {item.item_number}")
        run_report.add_row(origin, item.error, item.notes)
