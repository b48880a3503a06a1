"""A command's texts, which come from files, standard input or --text."""

import argparse
import os
import sys
from collections.abc import Sequence

from inference.analyses.exported import holds_api_responses
from inference.errors import InputError
from inference.files.input_file import File
from inference.files.inputs import Inputs, open_inputs
from inference.files.options import TextOptions
from inference.records import Context
from inference.scoring.scorable import check_not_empty
from token_surprise.cli.flags import given_settings, read_settings

FILE_FLAGS_THAT_SUIT_TEXT = {"joiner", "verbatim", "choice"}


def input_files(flags: argparse.Namespace) -> list[File]:
    """Open the named files, or else standard input. Return [] if --text was given."""
    if getattr(flags, "text", None) is not None:
        if flags.files:
            raise InputError("Both --text and files were given; use one or the other.")
        return []
    if not flags.files and sys.stdin.isatty():
        raise InputError("There is nothing to score; name a file, or use --text.")
    command_accepts_text = hasattr(flags, "text")
    return [_input_file(name, command_accepts_text) for name in flags.files or ["-"]]


def _input_file(name: str, command_accepts_text: bool) -> File:
    """Open one file, or standard input for "-".

    If the command accepts --text, the error for a missing file suggests that flag.
    """
    if name == "-":
        return File.copy_of("Standard input", sys.stdin.buffer)
    if command_accepts_text and not os.path.lexists(name):
        raise InputError(
            f"Cannot read {name:.80} (there is no such file); check the name, or put --text "
            "before it to score these words themselves."
        )
    return File.at(name)


def read_texts(
    flags: argparse.Namespace,
    files: Sequence[File],
    context: Context,
    file_options: type[TextOptions] = TextOptions,
    may_be_empty: bool = False,
) -> Inputs:
    """Return the texts of the files, or else that of --text. `may_be_empty` allows --text ''."""
    for file in files:
        if holds_api_responses(file):
            raise InputError(
                f"{file.name} is a hosted model's answer; open it with the command show."
            )
    if files:
        return open_inputs(files, read_settings(flags, file_options), context)
    file_only_flags = given_settings(flags, file_options).keys() - FILE_FLAGS_THAT_SUIT_TEXT
    if file_only_flags:
        raise InputError("--text is one text; the flags for files do not go with it.")
    if not may_be_empty:
        check_not_empty(flags.text)
    return Inputs.of_text(flags.text, context)
