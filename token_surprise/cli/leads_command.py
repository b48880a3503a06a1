"""Show where each of the model's guesses for a token leads."""

import argparse
import math
from functools import partial

from inference.analyses.leads import Leads, leads
from token_surprise.cli import questions


def add_flags(parser: argparse.ArgumentParser) -> None:
    about = "The token's index, from 0. Default: -1, the last."
    parser.add_argument("--token-index", type=int, default=-1, metavar="N", help=about)
    questions.add_flags(parser)


def run(flags: argparse.Namespace) -> None:
    questions.answer_each(flags, partial(leads, token_index=flags.token_index), Leads, _render)


def _render(result: Leads) -> str:
    lines = [
        f"{math.exp(guess.logprob or 0):6.1%}  [{guess.text}]{guess.continuation}"
        for guess in result.guesses
    ]
    return "\n".join(
        [f"In place of {result.text!r}:", *(line.replace("\n", "↵") for line in lines)]
    )
