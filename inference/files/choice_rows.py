"""A row of a multiple-choice test: its options, and which of them is right."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.files.cell_values import folded, text_in
from inference.files.entry import Entry
from inference.files.options import AnswerFormat
from inference.files.spec import Choices
from inference.limits import NO_LIMITS

WHOLE_NUMBER = re.compile(r"(\d{1,9})(\.0+)?")  # pandas writes 1.0 if a column has a gap


class Option(NamedTuple):
    letter: str  # or the label that the row gives it
    text: str  # it is empty if the row lacks this option


def with_choices(entry: Entry, cells: Mapping[str, Any], choices: Choices, is_typed: bool) -> Entry:
    """Give an entry its options. One that stands twice is scored once."""
    if entry.error:
        return entry
    try:
        options = options_in(cells, choices, is_typed)
        answer = _right_option(cells, choices, options, is_typed)
    except InputError as error:
        return replace(entry, error=str(error))
    letters: dict[str, str] = {}
    for option in options:
        if option.text and (option.text not in letters or option is answer):
            letters[option.text] = "" if choices.shared else option.letter
    return replace(entry, choices=letters, answer=answer and answer.text)


def options_in(cells: Mapping[str, Any], choices: Choices, is_typed: bool) -> list[Option]:
    given: list[Any] = [*choices.shared] or [cells.get(name) for name in choices.columns]
    labelled = listed_options(given[0]) if len(choices.columns) == 1 else None
    options = [
        Option(str(label or _letter(place)), text_in(text, is_typed and not choices.shared))
        for place, (label, text) in enumerate(labelled or [(None, each) for each in given])
    ]
    if not any(option.text for option in options):
        raise InputError("It has no options.")
    return options


def listed_options(cell: Any) -> list[tuple[Any, Any]] | None:
    """Give the label, if any, and the text of each option in a cell that lists them."""
    cell = _parsed(cell)
    if isinstance(cell, list):
        return [
            (e.get("label"), e.get("text", e)) if isinstance(e, dict) else (None, e) for e in cell
        ]
    if not isinstance(cell, dict):
        return None
    texts, labels = cell.get("text"), cell.get("label")
    if isinstance(texts, list):  # as ARC has them
        has_labels = isinstance(labels, list) and len(labels) == len(texts)
        return list(
            zip(labels if has_labels and labels else [None] * len(texts), texts, strict=True)
        )
    if cell and all(mark in (0, 1) for mark in cell.values()):  # as BIG-bench has them
        return [(None, text) for text in cell]
    are_a_series = len({key[:-1] for key in cell}) == 1  # as A and B, or choice_1 and choice_2
    return list(cell.items()) if are_a_series and len(cell) > 1 else None


def answer_in(cell: Any, is_typed: bool) -> str:
    """Give an answer as text. It may stand alone in a list, or be the one option marked 1."""
    answers = list(cell.values()) if isinstance(cell, dict) else cell
    if isinstance(answers, list):
        if len(answers) > 1 and all(mark in (0, 1) for mark in answers):
            answers = [_letter(place) for place, mark in enumerate(answers) if mark]
        if len(answers) != 1:
            raise InputError(f"It has {len(answers)} right answers, and not one.")
        cell = answers[0]
    return text_in(cell, is_typed).strip()


def option_named(
    answer: str, format: AnswerFormat, options: list[Option], choices: Choices
) -> Option | None:
    """Find the option that an answer stands for, if answers are written in this format."""
    number = WHOLE_NUMBER.fullmatch(answer)
    if format in ("from0", "from1"):
        place = int(number[1]) - (format == "from1") if number else -1
        found = options[place : place + 1] if place >= 0 else []
    elif format == "column":
        columns = zip(choices.columns, options, strict=False) if choices.columns[1:] else ()
        found = [option for name, option in columns if folded(name) == folded(answer)]
    elif format == "letter":
        letter = folded(number[1] if number else answer.strip("()."))
        found = [option for option in options if folded(option.letter) == letter]
    else:
        found = [option for option in options if option.text.strip() == answer]
        alike = {folded(answer), number[1] if number else None}
        found += [option for option in options if folded(option.text) in alike]
    return next((option for option in found if option.text), None)


def _right_option(
    cells: Mapping[str, Any], choices: Choices, options: list[Option], is_typed: bool
) -> Option | None:
    if not (choices.answer and choices.answer_format):
        return None
    answer = answer_in(cells.get(choices.answer), is_typed)
    if not answer:
        raise InputError(f"Its {choices.answer!r} is empty.")
    if option := option_named(answer, choices.answer_format, options, choices):
        return option
    raise InputError(f"Its answer {answer!r:.60} is not among its options.")


def _letter(place: int) -> str:
    return ascii_uppercase[place] if place < len(ascii_uppercase) else str(place + 1)


def _parsed(cell: Any) -> Any:
    """A flat table keeps a list as JSON, or as pandas prints it."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    value = _literal(cell)
    return cell if NO_LIMITS.is_too_deep(value) else value


def _literal(cell: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    if re.search(r"""['"]\s+['"]""", cell):  # numpy's, which Python would read as one text
        return cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(cell.strip())))
    return cell
