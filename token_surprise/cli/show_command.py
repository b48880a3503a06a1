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
from inference.results.captions import method_of, place_of
from inference.results.export_layout import ExportLayout
from token_surprise.cli import common
from token_surprise.cli.output import check_output
from token_surprise.cli.reporting import report
from token_surprise.exports import ansi, summaries
from token_surprise.exports.writers import Writer, writer_for


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser, has_text=False)
    common.add_output_flags(parser)


def run(flags: argparse.Namespace) -> None:
    check_output(flags.output, flags.files)
    results = [each for file in common.input_files(flags) for each in read_results(file, NO_LIMITS)]
    for result in results:
        for remark in [*filter(None, [result.fault]), *result.all_notes]:
            report(f"{place_of(result.origin) or 'Note'}: {remark}")
    if not (sound := [each for each in results if not each.fault]):
        raise InputError("There is no text with numbers to show.")
    sides = (side for each in sound for side in each.sides)
    for method in dict.fromkeys(" · ".join(method_of(side)) for side in sides):
        report(method)
    if (format := common.chosen_format(flags)) == "ansi":
        writer = _for_a_terminal(results, flags.unit)
    else:
        layout, caption = ExportLayout.of(results), common.wants_caption(flags)
        writer = writer_for(format, layout, flags.unit, path=flags.output, has_caption=caption)
    common.write_results(flags, writer, results)


def _for_a_terminal(results: Sequence[Stored], unit: str | None) -> Writer:
    """Write what the command that made the results would have written."""
    overview, colour = Overview(), common.has_colour()

    def part(result: Stored) -> str:
        overview.add(result)
        if isinstance(result, SuiteResult):
            return ""
        if isinstance(result, Comparison | Divergence):
            return ansi.render_compared(result, colour) + "\n"
        return ansi.render(result, unit, len(results) > 1, colour) + "\n"

    def tail() -> str:
        suites = [each for each in results if isinstance(each, SuiteResult)]
        summary = summaries.render(overview.rows)
        return (summary and summary + "\n") + summaries.render_suites(suites)

    writer = Writer("", part, tail)
    return common.titled(writer) if ExportLayout.of(results).has_several_models else writer
