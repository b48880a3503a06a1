"""Show a hosted model's saved answers, or exported results. No model is loaded."""

import argparse
from collections.abc import Sequence

from inference.analyses.comparison import Comparison
from inference.analyses.divergence import Divergence
from inference.analyses.exported import Stored, read_results
from inference.analyses.overview import Overview
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.limits import NO_LIMITS
from inference.results.captions import method_captions, place_of
from inference.results.export_layout import ExportLayout
from token_surprise.cli import formatting, shared_flags
from token_surprise.cli.input_texts import input_files
from token_surprise.cli.output import check_output, write_results
from token_surprise.cli.reporting import report
from token_surprise.exports import ansi, summaries
from token_surprise.exports.writers import Writer, writer_for


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared_flags.add_input_flags(parser, has_text=False)
    shared_flags.add_output_flags(parser)


def run(flags: argparse.Namespace) -> None:
    check_output(flags.output, flags.files)
    results: list[Stored] = []
    for file in input_files(flags):
        results += read_results(file, NO_LIMITS)
    _report_faults_and_notes(results)
    valid_results = [result for result in results if not result.fault]
    if not valid_results:
        raise InputError("There is no text with numbers to show.")
    _report_methods(valid_results)
    format = formatting.chosen_format(flags)
    if format == "ansi":
        writer = _terminal_writer(results, flags.unit)
    else:
        layout = ExportLayout.of(results)
        has_caption = formatting.wants_caption(flags)
        writer = writer_for(format, layout, flags.unit, path=flags.output, has_caption=has_caption)
    write_results(flags.output, writer, results)


def _report_faults_and_notes(results: Sequence[Stored]) -> None:
    for result in results:
        place = place_of(result.origin) or "Note"
        if result.fault:
            report(f"{place}: {result.fault}")
        for note in result.all_notes:
            report(f"{place}: {note}")


def _report_methods(results: Sequence[Stored]) -> None:
    """Report each distinct model and settings that the results were made with."""
    text_results = (scored for result in results for scored in result.text_results)
    for method in dict.fromkeys(" · ".join(method_captions(scored)) for scored in text_results):
        report(method)


def _terminal_writer(results: Sequence[Stored], unit: str | None) -> Writer:
    """Return a writer of what the command that made the results would have shown."""
    overview = Overview()
    colour = formatting.has_colour()

    def part(result: Stored) -> str:
        overview.add(result)
        if isinstance(result, SuiteResult):  # `tail` renders the suites together
            return ""
        if isinstance(result, Comparison | Divergence):
            return ansi.render_compared(result, unit, colour) + "\n"
        is_titled = len(results) > 1
        return ansi.render(result, unit, is_titled, colour) + "\n"

    def tail() -> str:
        suites = [result for result in results if isinstance(result, SuiteResult)]
        summary = summaries.render(overview.rows)
        if summary:
            summary += "\n"
        return summary + summaries.render_suites(suites)

    writer = Writer("", part, tail)
    if ExportLayout.of(results).has_several_models:
        return formatting.with_model_titles(writer)
    return writer
