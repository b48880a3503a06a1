"""Score a text, plain-text files, or the rows of tables and data sets."""

import argparse
from dataclasses import replace
from pathlib import Path

from inference.errors import InputError
from inference.files.options import TextOptions
from inference.results.own_table import listed
from inference.results.scores import Scores
from inference.scoring.per_entry import score_entries
from inference.settings import ScoreOptions
from token_surprise.cli import common
from token_surprise.cli.experiment import Experiment
from token_surprise.cli.flags import read_settings
from token_surprise.cli.output import check_output


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_file_flags(parser, TextOptions, Scores)
    common.add_ranking_flags(parser, "with the most bits per token")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="Also plot the groups' means, as html or svg."
    )


def run(flags: argparse.Namespace) -> None:
    options, (most, by) = read_settings(flags, ScoreOptions), common.read_ranking(flags, Scores)
    measures = listed(flags.measures or ())
    if "ifd" in (by, *measures):
        options = replace(options, ifd=True)
    if "completions" in measures:
        options = replace(options, completions="word" if flags.unit == "word" else "text")
        measures.remove("completions")
    if flags.plot and flags.plot.suffix.lower() not in (".html", ".htm", ".svg"):
        raise InputError("--plot needs a file whose name ends in .html or .svg.")
    check_output(flags.plot, [*flags.files, *([str(flags.output)] if flags.output else [])])
    files = common.input_files(flags)
    texts = common.read_texts(flags, files, flags.context)
    if options.ifd and not texts.has_prompts:
        raise InputError(
            "ifd compares an answer with and without its prompt; give --context-column."
        )
    if by and not (most or texts.has_groups or flags.summary or flags.plot):
        raise InputError("--by names the measure for --worst or for a --group's means; give one.")
    numbers = [name for name in measures if name in Scores.MEASURES["text"]]
    if len(numbers) == 1 and not (by or most):  # the means are then of the table's one column
        by = numbers[0]
    terminal = common.heatmaps(flags, texts, (by or Scores.RANKED_BY) if most else None)
    Experiment(flags, files, texts, Scores, options, score_entries, terminal, most, by).run()
