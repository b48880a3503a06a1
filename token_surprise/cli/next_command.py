"""List the likeliest tokens or whole words after a text, or after each row of a file."""

import argparse
from functools import partial

from inference.analyses.next import (
    FILTERS,
    NextOptions,
    NextTokens,
    NextWords,
    next_tokens,
    next_words,
)
from inference.errors import InputError
from inference.settings import Sampling
from token_surprise.cli import questions
from token_surprise.cli.flags import add_settings, given_settings, read_settings
from token_surprise.exports import bars


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unit", choices=["token", "word"], default="token", help="What to list. Default: token."
    )
    add_settings(parser, "guesses", NextOptions)
    not_filters = [name for name in Sampling.specs() if name not in FILTERS]
    add_settings(
        parser, "sampling, to see what it makes of each token", Sampling, without=not_filters
    )
    questions.add_flags(parser, formats=("ansi", "json", "csv", "svg"))


def run(flags: argparse.Namespace) -> None:
    wanted = NextOptions(**given_settings(flags, NextOptions))
    has_sampling_flags = any(name in FILTERS for name in given_settings(flags, Sampling))
    if flags.unit == "word":
        if has_sampling_flags:
            raise InputError("Sampling chooses tokens, not words; leave out --unit word.")
        list_words = partial(next_words, wanted=wanted)
        questions.answer_each(flags, list_words, NextWords, bars.as_text, may_be_empty=True)
        return
    sampling = read_settings(flags, Sampling) if has_sampling_flags else None
    list_tokens = partial(next_tokens, wanted=wanted, sampling=sampling)
    questions.answer_each(flags, list_tokens, NextTokens, bars.as_text, may_be_empty=True)
