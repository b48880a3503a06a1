"""What every command shares that asks one question of each text or row, such as `lens`."""

import argparse
from collections.abc import Callable, Sequence

from inference.files.inputs import Inputs
from inference.files.options import TextOptions
from inference.results.captions import place_of
from inference.scoring.per_entry import OfText, analyse_entries
from inference.scoring.prepared_text import Kind
from inference.settings import LoadOptions, ScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.reporting import Report
from token_surprise.exports.spans import visible
from token_surprise.exports.writers import Writer


def add_flags(
    parser: argparse.ArgumentParser, formats: Sequence[str] = ("ansi", "json", "csv")
) -> None:
    common.add_input_flags(parser)
    parser.add_argument("--context", default="", help="Text that is read first, but not scored.")
    common.add_output_flags(parser, units=(), formats=formats)
    add_settings(parser, "files", TextOptions, without=["joiner", "group"])
    add_settings(parser, "scoring", ScoreOptions, without=common.FOR_SCORE_ALONE)
    add_settings(parser, "model", LoadOptions)


def answer_each(
    flags: argparse.Namespace,
    analysis: OfText[Kind],
    kind: type[Kind],
    shown: Callable[[Kind], str],
    may_be_empty: bool = False,
) -> None:
    """`kind` is the analysis's result, and `shown` gives one as text for a terminal."""
    options, loading = read_settings(flags, ScoreOptions), read_settings(flags, LoadOptions)
    files = common.input_files(flags)
    texts = common.read_texts(flags, files, flags.context, may_be_empty=may_be_empty).wholes()
    writer = common.chosen_writer(flags, texts, kind, for_a_terminal(shown, texts))
    said, job = Report(texts), common.load_to_score(loading, options).job()
    answers = analyse_entries(analysis, kind, job, texts.entries(), texts.count, options)
    common.write_results(flags, writer, said.following(answers), said)


def for_a_terminal(shown: Callable[[Kind], str], texts: Inputs) -> Writer:
    def titled(result: Kind) -> str:
        title = f"== {place_of(result)} ==\n" if texts.count > 1 else ""
        return visible(f"{title}{'not scored' if result.error else shown(result)}\n")

    return Writer("", titled)
