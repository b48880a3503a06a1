"""Score a text, plain-text files, or the rows of tables and data sets."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inference.errors import InputError
from inference.files.options import TextOptions
from inference.results.own_table import parse_measures
from inference.results.scores import Scores
from inference.scoring.per_entry import score_entries
from inference.settings import ScoreOptions
from token_surprise.cli import formatting, shared_flags
from token_surprise.cli.experiment import Experiment
from token_surprise.cli.flags import read_settings
from token_surprise.cli.input_texts import input_files, read_texts
from token_surprise.cli.output import check_output


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared_flags.add_file_flags(parser, TextOptions, Scores)
    shared_flags.add_ranking_flags(parser, "with the most bits per token")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="Also plot the groups' means, as html or svg."
    )


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, ScoreOptions)
    worst_count, measure = shared_flags.read_ranking(flags, Scores)  # to rank and to average by
    added_measures = parse_measures(flags.measures or ())  # new columns for the user's table
    if measure == "ifd" or "ifd" in added_measures:
        options = replace(options, ifd=True)
    if "completions" in added_measures:
        options = replace(options, completions="word" if flags.unit == "word" else "text")
        added_measures.remove("completions")  # it is no number, so it has no mean
    _check_plot_path(flags)
    files = input_files(flags)
    texts = read_texts(flags, files, flags.context)
    if options.ifd and not texts.has_prompts:
        raise InputError(
            "ifd compares an answer with and without its prompt; give --context-column."
        )
    has_means = texts.has_groups or flags.summary or flags.plot
    if measure and not worst_count and not has_means:
        raise InputError("--by names the measure for --worst or for a --group's means; give one.")
    if not measure and not worst_count:
        # If --measures names just one numeric measure, the summary averages that measure.
        measure = _only_numeric_measure(added_measures)
    ranked_by = (measure or Scores.RANKED_BY) if worst_count else None
    terminal_writer = formatting.heatmap_writer(flags, texts, ranked_by)
    Experiment(
        flags, files, texts, Scores, options, score_entries, terminal_writer, worst_count, measure
    ).run()


def _only_numeric_measure(measures: Sequence[str]) -> str | None:
    """Return the measure that is a number for a whole text, if exactly one is."""
    numeric_measures = [name for name in measures if name in Scores.MEASURES["text"]]
    return numeric_measures[0] if len(numeric_measures) == 1 else None


def _check_plot_path(flags: argparse.Namespace) -> None:
    """Refuse a --plot that cannot be written, or that would replace an input or the --output."""
    if flags.plot is None:
        return
    if flags.plot.suffix.lower() not in (".html", ".htm", ".svg"):
        raise InputError("--plot needs a file whose name ends in .html or .svg.")
    other_files = list(flags.files)
    if flags.output:
        # `check_output` compares only files that exist, and the output may be a new one.
        if os.path.realpath(flags.plot) == os.path.realpath(flags.output):
            raise InputError("--plot and --output name the same file; give each its own.")
        other_files.append(str(flags.output))
    check_output(flags.plot, other_files)
