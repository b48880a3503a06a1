"""Find how likely each of some choices is after a prompt, or after each prompt of a file."""

import argparse
from functools import partial

from inference.analyses.choices import PromptOptions, RowChoices, checked_choices, choose_after_row
from token_surprise.cli import questions
from token_surprise.cli.flags import add_settings, read_settings


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--choice", action="append", required=True, metavar="TEXT", help="Give it for each choice."
    )
    add_settings(parser, "prompts", PromptOptions)
    questions.add_flags(parser)


def run(flags: argparse.Namespace) -> None:
    choices, prompting = checked_choices(flags.choice), read_settings(flags, PromptOptions)
    questions.answer_each(flags, partial(choose_after_row, choices, prompting), RowChoices, _shown)


def _shown(found: RowChoices) -> str:
    choices = found.choices
    lines = [f"{c.share:6.1%}  logprob {c.logprob:8.3f}  {c.joiner + c.text!r}" for c in choices]
    return "\n".join(
        [*lines, f"These are shares of a coverage of {100 * choices[0].coverage:.3g}%."]
    )
