"""The flags for input, output and ranking that several commands have."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from inference.analyses.worst import checked_measure
from inference.files.options import TableOptions, TextOptions
from inference.results.result import Result
from inference.results.scores import Scores
from inference.settings import Count, LoadOptions, ScoreOptions, checked
from token_surprise.cli.flags import add_settings
from token_surprise.exports.writers import (
    FORMATS,
    OWN_TABLE,
)

FLAGS_OF_SCORE_ONLY = ["ifd", "completions"]


class Ranking(NamedTuple):
    worst_count: int | None  # how many rows to write, or None for all
    measure: str | None  # what to rank them by, or None for the default


def add_input_flags(parser: argparse.ArgumentParser, has_text: bool = True) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="- is standard input.")
    if has_text:
        parser.add_argument("--text", help="The text itself, in place of files.")


def add_context_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--context", default="", help="Text that the model reads first. It is not scored."
    )


def add_file_flags(
    parser: argparse.ArgumentParser, file_options: type[TableOptions], result_type: type[Result]
) -> None:
    """Add all the flags of a command that runs as an `Experiment`."""
    add_input_flags(parser, has_text=issubclass(file_options, TextOptions))
    add_context_flag(parser)
    all_units = [*result_type.COLUMNS]
    units = all_units if len(all_units) > 1 else []  # a single unit needs no --unit
    add_output_flags(parser, units, ("ansi", *FORMATS, OWN_TABLE))
    parser.add_argument(
        "--measures",
        metavar="A,B",
        help="Write the input table with a column added for each of these measures. "
        "--format table does the same with the default measures.",
    )
    parser.add_argument(
        "--summary", action="store_true", help="Write only each group's summary, not its rows."
    )
    parser.add_argument(
        "--resume", action="store_true", help="Continue an interrupted run that wrote to --output."
    )
    # --joiner is added below, with the scoring flags.
    add_settings(parser, "files", file_options, without=["joiner"])
    is_score_command = file_options is TextOptions
    # `score` takes completions as one of its --measures, so it needs no flag for them.
    left_out = ["completions"] if is_score_command else FLAGS_OF_SCORE_ONLY
    add_settings(parser, "scoring", ScoreOptions, without=left_out)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def add_output_flags(
    parser: argparse.ArgumentParser,
    units: Sequence[str] = tuple(Scores.COLUMNS),
    formats: Sequence[str] = ("ansi", *FORMATS),
) -> None:
    """Add --format and --output, and also --unit and --caption where they apply."""
    parser.add_argument(
        "--format",
        choices=formats,
        help="Default: from the extension of --output, or else ansi (text for a terminal).",
    )
    if units:
        parser.add_argument(
            "--unit",
            choices=units,
            help="The unit that is coloured, or that each CSV row describes. Default: token, "
            "or text when a table's results are written as CSV.",
        )
    if "svg" in formats:
        about = "Caption an SVG figure with its model and settings. Default: on."
        parser.add_argument("--caption", action=argparse.BooleanOptionalAction, help=about)
    parser.add_argument("--output", type=Path, metavar="FILE", help="Write the results here.")


def add_ranking_flags(parser: argparse.ArgumentParser, worst_help_ending: str) -> None:
    """Add --worst and --by. `worst_help_ending` completes "Write only the N rows …"."""
    parser.add_argument("--worst", metavar="N", help=f"Write only the N rows {worst_help_ending}.")
    parser.add_argument(
        "--by", metavar="MEASURE", help="Go by this measure instead, highest first."
    )


def read_ranking(flags: argparse.Namespace, result_type: type[Result]) -> Ranking:
    """Check --worst and --by, and return their values."""
    worst_count = None
    if flags.worst:
        worst_count = checked("--worst", Count, flags.worst, strict=False)
    measure = checked_measure(result_type, flags.by) if flags.by else None
    return Ranking(worst_count, measure)
