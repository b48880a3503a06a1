"""What the commands that score have in common: where their texts come from, and go to."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inference.analyses.exported import holds_answers
from inference.analyses.worst import checked_measure
from inference.errors import InputError
from inference.files.input_file import File
from inference.files.inputs import Inputs, open_inputs
from inference.files.options import TableOptions, TextOptions
from inference.load import check_loadable, load_model
from inference.model import Model
from inference.results.export_layout import ExportLayout
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result
from inference.results.scores import Scores
from inference.scoring.scorable import check_not_empty
from inference.settings import Count, LoadOptions, ScoreOptions, checked
from token_surprise.cli.flags import add_settings, given_settings, read_settings
from token_surprise.cli.output import check_output, open_output, spare_earlier_output
from token_surprise.cli.reporting import Report
from token_surprise.exports import ansi
from token_surprise.exports.spans import visible
from token_surprise.exports.writers import (
    FORMATS,
    OWN_TABLE,
    Writer,
    format_of,
    writer_for,
    written,
)

FOR_SCORE_ALONE = ["ifd", "completions"]


def add_input_flags(parser: argparse.ArgumentParser, has_text: bool = True) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="- is standard input.")
    if has_text:
        parser.add_argument("--text", help="The text itself, in place of files.")


def add_file_flags(
    parser: argparse.ArgumentParser, reading: type[TableOptions], kind: type[Result]
) -> None:
    add_input_flags(parser, has_text=issubclass(reading, TextOptions))
    parser.add_argument("--context", default="", help="Text that is read first, but not scored.")
    units = [*kind.COLUMNS] if len(kind.COLUMNS) > 1 else []
    add_output_flags(parser, units, ("ansi", *FORMATS, OWN_TABLE))
    parser.add_argument(
        "--measures",
        metavar="A,B",
        help="Write your own table with these added, as --format table does with the usual ones.",
    )
    parser.add_argument(
        "--summary", action="store_true", help="Write only what the rows come to, for each group."
    )
    parser.add_argument(
        "--resume", action="store_true", help="Go on with an interrupted run to this --output."
    )
    add_settings(parser, "files", reading, without=["joiner"])
    left_out = ["completions"] if reading is TextOptions else FOR_SCORE_ALONE  # it is a measure
    add_settings(parser, "scoring", ScoreOptions, without=left_out)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def add_output_flags(
    parser: argparse.ArgumentParser,
    units: Sequence[str] = tuple(Scores.COLUMNS),
    formats: Sequence[str] = ("ansi", *FORMATS),
) -> None:
    parser.add_argument(
        "--format",
        choices=formats,
        help="Default: as --output ends, else ansi, which is text for a terminal.",
    )
    if units:
        parser.add_argument(
            "--unit",
            choices=units,
            help="What gets a colour, or a row of CSV. Default: token, but text in a table's CSV.",
        )
    if "svg" in formats:
        about = "Whether an SVG figure says how it was made. Default: it does."
        parser.add_argument("--caption", action=argparse.BooleanOptionalAction, help=about)
    parser.add_argument("--output", type=Path, metavar="FILE", help="Write the results here.")


def add_ranking_flags(parser: argparse.ArgumentParser, usual: str) -> None:
    parser.add_argument("--worst", metavar="N", help=f"Write only the N rows {usual}.")
    parser.add_argument(
        "--by", metavar="MEASURE", help="Go by this measure instead, highest first."
    )


def read_ranking(flags: argparse.Namespace, kind: type[Result]) -> tuple[int | None, str | None]:
    most = flags.worst and checked("--worst", Count, flags.worst, strict=False)
    return most, flags.by and checked_measure(kind, flags.by)


def chosen_format(flags: argparse.Namespace) -> str:
    ending = flags.output and format_of(flags.output)
    if getattr(flags, "measures", None) is not None:
        if flags.format not in (None, "csv", OWN_TABLE):
            raise InputError("--measures adds columns to your own table; leave out --format.")
        return OWN_TABLE
    return flags.format or (ending if ending in FORMATS else "ansi")


def wants_caption(flags: argparse.Namespace) -> bool:
    return getattr(flags, "caption", None) is not False


def chosen_writer(
    flags: argparse.Namespace, inputs: Inputs, kind: type[Result], terminal: Writer, **known: Any
) -> Writer:
    """`terminal` writes the format `ansi`. An output that cannot be written is refused now.

    What else is `known` goes into the `ExportLayout`.
    """
    check_output(flags.output, flags.files)
    if (format := chosen_format(flags)) == "ansi":
        return terminal
    layout, by = replace(ExportLayout.of_inputs(kind, inputs), **known), getattr(flags, "by", None)
    unit, measures = getattr(flags, "unit", None), getattr(flags, "measures", None) or ()
    return writer_for(
        format,
        layout,
        unit,
        measures=measures,
        path=flags.output,
        by=by,
        has_caption=wants_caption(flags),
    )


def heatmaps(flags: argparse.Namespace, inputs: Inputs, by: str | None = None) -> Writer:
    look = flags.unit, inputs.has_rows or len(flags.files) > 1, has_colour(), by
    return Writer("", lambda each: ansi.render(each, *look) + "\n")


def titled(writer: Writer) -> Writer:
    """Put each model's label above its rows."""
    scorers: list[ModelIdentity] = []

    def part(result: Result) -> str:
        if not result.sides or (scorer := ModelIdentity.of(result)) in scorers:
            return writer.part(result)
        scorers.append(scorer)
        return f"== {visible(labels_of(scorers)[scorer])} ==\n{writer.part(result)}"

    return writer._replace(part=part)


def write_results(
    flags: argparse.Namespace, writer: Writer, results: Iterable[Result], said: Report | None = None
) -> None:
    """Write the results, and then end the report of the run that made them."""
    with open_output(flags.output) as output:
        for part in written(results, writer):
            output.write(part)
        spare_earlier_output(flags.output, said.failure if said else None)
    if said:
        said.end()


def has_colour() -> bool:
    return not os.environ.get("NO_COLOR")


def read_texts(
    flags: argparse.Namespace,
    files: Sequence[File],
    context: Any,
    kind: type[TextOptions] = TextOptions,
    may_be_empty: bool = False,
) -> Inputs:
    for file in filter(holds_answers, files):
        raise InputError(f"{file.name} is a hosted model's answer; open it with the command show.")
    if files:
        return open_inputs(files, read_settings(flags, kind), context)
    if given_settings(flags, kind).keys() - {"joiner", "verbatim", "choice"}:
        raise InputError("--text is one text; the flags for files do not go with it.")
    if not may_be_empty:
        check_not_empty(flags.text)
    return Inputs.given(flags.text, context)


def input_files(flags: argparse.Namespace) -> list[File]:
    """Open the files that were named. There are none if the text itself was given."""
    if getattr(flags, "text", None) is not None:
        if flags.files:
            raise InputError("Both --text and files were given; use one or the other.")
        return []
    if not flags.files and sys.stdin.isatty():
        raise InputError("There is nothing to score; name a file, or use --text.")
    return [_input_file(name, hasattr(flags, "text")) for name in flags.files or ["-"]]


def _input_file(name: str, may_be_text: bool) -> File:
    if name == "-":
        return File.copy_of("Standard input", sys.stdin.buffer)
    if may_be_text and not os.path.lexists(name):
        raise InputError(
            f"Cannot read {name:.80} (there is no such file); check the name, or put --text "
            "before it to score these words themselves."
        )
    return File.at(name)


def load_to_score(loading: LoadOptions, options: ScoreOptions) -> Model:
    if options.window or options.stride:
        check_loadable(loading, options)
    return load_model(loading)
