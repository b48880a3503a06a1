"""Show a hosted model's saved answers, or exported results. No model is loaded."""

import argparse

from inference.analyses.stored import read_results
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.limits import NO_LIMITS
from inference.results.captions import method_of, place_of
from inference.results.layout import Layout
from token_surprise.cli import common
from token_surprise.cli.output import check_output
from token_surprise.cli.reporting import report
from token_surprise.exports import ansi
from token_surprise.exports.formats import Writer, writer_for


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser, has_text=False)
    common.add_output_flags(parser)


def run(flags: argparse.Namespace) -> None:
    check_output(flags.output, flags.files)
    opened = [each for file in common.input_files(flags) for each in read_results(file, NO_LIMITS)]
    results = [each for each in opened if not isinstance(each, SuiteResult)]
    for result in results:
        for remark in [*filter(None, [result.fault]), *result.all_notes]:
            report(f"{place_of(result.origin)}: {remark}")
    if not (sound := [each for each in results if not each.fault]):
        raise InputError("There is no text with numbers to show.")
    for method in dict.fromkeys(" · ".join(method_of(each.sides[0])) for each in sound):
        report(method)
    if (format := common.chosen_format(flags)) == "ansi":
        look = flags.unit, len(results) > 1, common.has_colour()
        writer = Writer("", lambda each: ansi.render(each, *look) + "\n")
    else:
        writer = writer_for(format, Layout.of(results), flags.unit, path=flags.output)
    common.write_results(flags, writer, results)
