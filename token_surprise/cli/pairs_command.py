"""Score minimal pairs: which sentence of each the model prefers, and how often the good one."""

import argparse

from inference.analyses.pairs import score_pairs
from inference.files.inputs import open_inputs
from inference.files.options import PairOptions
from inference.results.scores import Pair
from inference.settings import ScoreOptions
from token_surprise.cli import formatting, shared_flags
from token_surprise.cli.experiment import Experiment
from token_surprise.cli.flags import read_settings
from token_surprise.cli.input_texts import input_files


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared_flags.add_file_flags(parser, PairOptions, Pair)


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, ScoreOptions)
    files = input_files(flags)
    texts = open_inputs(files, read_settings(flags, PairOptions), flags.context)
    terminal = formatting.heatmap_writer(flags, texts)
    Experiment(flags, files, texts, Pair, options, score_pairs, terminal).run()
