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
    shared_flags.add_ranking_flags(parser, worst_help_ending="with the most bits per token")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="Also plot the groups' means, as html or svg."
    )


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, ScoreOptions)
    worst_count, by_measure = shared_flags.read_ranking(flags, Scores)  # --worst and --by
    added_columns = parse_measures(flags.measures or ())  # for the user's own table
    if by_measure == "ifd" or "ifd" in added_columns:
        options = replace(options, ifd=True)
    if "completions" in added_columns:
        options = replace(options, completions="word" if flags.unit == "word" else "text")
    _check_plot_path(flags)

    files = input_files(flags)
    texts = read_texts(flags, files, flags.context)
    if options.ifd and not texts.has_prompts:
        raise InputError(
            "ifd compares an answer with and without its prompt; give --context-column."
        )

    if worst_count:
        averaged_measure = by_measure
        ranked_by = by_measure or Scores.RANKED_BY
    else:
        has_means = texts.has_groups or flags.summary or flags.plot
        if by_measure and not has_means:
            raise InputError(
                "--by names the measure for --worst or for a --group's means; give one."
            )
        # If --measures names just one numeric measure, the summary averages that by default.
        averaged_measure = by_measure or _only_numeric_measure(added_columns)
        ranked_by = None
    terminal_writer = formatting.heatmap_writer(flags, texts, ranked_by)
    Experiment(
        flags,
        files,
        texts,
        Scores,
        options,
        score_entries,
        terminal_writer,
        worst_count=worst_count,
        measure=averaged_measure,
    ).run()


def _only_numeric_measure(measures: Sequence[str]) -> str | None:
    """Return the measure that is a number for a whole text, if exactly one is."""
    numeric_measures = [name for name in measures if name in Scores.MEASURES["text"]]
    if "completions" in numeric_measures:
        numeric_measures.remove("completions")  # these are words, which have no mean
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
