"""Find how likely each of some choices is after a prompt, or after each prompt of a file."""

import argparse
from functools import partial

from inference.analyses.choices import PromptOptions, RowChoices, checked_choices, choose_in_rows
from inference.errors import InputError
from inference.files.options import ChoiceOptions
from inference.settings import ScoreOptions
from token_surprise.cli import questions, shared_flags
from token_surprise.cli.experiment import Experiment
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.input_texts import input_files, read_texts
from token_surprise.exports import ansi


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared_flags.add_file_flags(parser, ChoiceOptions, RowChoices)
    add_settings(parser, "prompts", PromptOptions)


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, ScoreOptions)
    prompting = read_settings(flags, PromptOptions)
    files = input_files(flags)
    if not (files or flags.choice):
        raise InputError("There is nothing to choose from; give --choice for each choice.")
    choices = checked_choices(flags.choice) if flags.choice else []
    texts = read_texts(flags, files, flags.context, ChoiceOptions).whole_texts()
    if flags.summary and not texts.has_answers:
        raise InputError("--summary needs each row's right answer; give --answer-column.")
    analyse = partial(choose_in_rows, prompting=prompting, choices=choices)
    terminal = questions.terminal_writer(ansi.render_choices, texts)
    Experiment(flags, files, texts, RowChoices, options, analyse, terminal).run()
