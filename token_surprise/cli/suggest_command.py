"""Suggest small edits that make a text likelier to the model."""

import argparse

from inference.analyses.suggestions import Edit, Suggestions, suggest
from token_surprise.cli import questions

CONTEXT_CHARACTERS = 24  # shown on each side of an edit
NONE_FOUND = "No small edit makes this text much likelier to the model."

add_flags = questions.add_flags


def run(flags: argparse.Namespace) -> None:
    questions.answer_each(flags, suggest, Suggestions, _render)


def _render(result: Suggestions) -> str:
    return "\n".join(_line(result.text, edit) for edit in result.edits) or NONE_FOUND


def _line(text: str, edit: Edit) -> str:
    """Render an edit in its context, as in "  4.2 bits  She [go → goes] home"."""
    before = text[max(edit.start - CONTEXT_CHARACTERS, 0) : edit.start]
    after = text[edit.end :][:CONTEXT_CHARACTERS]
    change = f"{before}[{text[edit.start : edit.end]} → {edit.replacement}]{after}"
    one_line = change.replace("\n", "↵")
    return f"{edit.bits_saved:5.1f} bits  {one_line}"
