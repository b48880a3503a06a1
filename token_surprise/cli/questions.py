"""What the commands share that ask one question of each text or row, such as `lens`."""

import argparse
from collections.abc import Callable, Sequence

from inference.files.inputs import Inputs
from inference.files.options import TextOptions
from inference.results.captions import place_of
from inference.scoring.per_entry import OfText, analyse_entries
from inference.scoring.prepared_text import Kind
from inference.settings import LoadOptions, ScoreOptions
from token_surprise.cli import formatting, shared_flags
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.input_texts import input_files, read_texts
from token_surprise.cli.models import load_to_score
from token_surprise.cli.output import write_results
from token_surprise.cli.reporting import Report
from token_surprise.exports.spans import visible
from token_surprise.exports.writers import Writer


def add_flags(
    parser: argparse.ArgumentParser, formats: Sequence[str] = ("ansi", "json", "csv")
) -> None:
    shared_flags.add_input_flags(parser)
    shared_flags.add_context_flag(parser)
    shared_flags.add_output_flags(parser, units=(), formats=formats)
    add_settings(parser, "files", TextOptions, without=["joiner", "group"])
    add_settings(parser, "scoring", ScoreOptions, without=shared_flags.FLAGS_OF_SCORE_ONLY)
    add_settings(parser, "model", LoadOptions)


def answer_each(
    flags: argparse.Namespace,
    analysis: OfText[Kind],
    result_type: type[Kind],
    render: Callable[[Kind], str],
    may_be_empty: bool = False,
) -> None:
    """Run an analysis on each text, and write the results. `render` shows one in a terminal."""
    options = read_settings(flags, ScoreOptions)
    loading = read_settings(flags, LoadOptions)
    files = input_files(flags)
    texts = read_texts(flags, files, flags.context, may_be_empty=may_be_empty).whole_texts()
    writer = formatting.chosen_writer(flags, texts, result_type, terminal_writer(render, texts))
    run_report = Report(texts)
    job = load_to_score(loading, options).job()
    answers = analyse_entries(analysis, result_type, job, texts.entries(), texts.count, options)
    write_results(flags.output, writer, run_report.track(answers), run_report)


def terminal_writer(render: Callable[[Kind], str], texts: Inputs) -> Writer:
    """Return a writer that renders each result, under a title if there are several."""

    def render_with_title(result: Kind) -> str:
        title = f"== {place_of(result)} ==\n" if texts.count > 1 else ""
        body = "not scored" if result.error else render(result)
        return visible(f"{title}{body}\n")

    return Writer(head="", part=render_with_title)
