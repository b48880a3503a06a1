"""Suggest small edits that make a text likelier to the model."""

import argparse

from inference.analyses.suggestions import Edit, Suggestions, suggest
from token_surprise.cli import questions

AROUND = 24  # characters that are shown on each side of an edit
NONE_FOUND = "No small edit makes this text much likelier to the model."

add_flags = questions.add_flags


def run(flags: argparse.Namespace) -> None:
    questions.answer_each(flags, suggest, Suggestions, _shown)


def _shown(found: Suggestions) -> str:
    return "\n".join(_line(found.text, edit) for edit in found.edits) or NONE_FOUND


def _line(text: str, edit: Edit) -> str:
    before, after = text[max(edit.start - AROUND, 0) : edit.start], text[edit.end :][:AROUND]
    change = f"{before}[{text[edit.start : edit.end]} → {edit.replacement}]{after}"
    one_line = change.replace("\n", "↵")
    return f"{edit.bits_saved:5.1f} bits  {one_line}"
