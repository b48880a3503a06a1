"""A row of a multiple-choice test: its options, and which of them is right.

`should_tidy` removes stray spaces from cells. It is for sheets and CSV files without `verbatim`.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase
from typing import NamedTuple

from inference.errors import InputError
from inference.files.cell_values import folded, text_in
from inference.files.entry import Entry
from inference.files.options import AnswerFormat
from inference.files.spec import Choices
from inference.limits import NO_LIMITS

WHOLE_NUMBER = re.compile(r"(\d{1,9})(\.0+)?")  # pandas writes 1.0 if a column has a gap
# The closing quote is optional, so that a cell is scanned only once even if it lacks one.
STRING_LITERAL = re.compile(r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?""", re.DOTALL)


class Option(NamedTuple):
    letter: str  # or the label that the row gives it
    text: str  # it is empty if the row lacks this option


class ListedOption(NamedTuple):
    """An option as a cell of JSON lists it."""

    label: object  # None if it has none
    text: object


def with_choices(
    entry: Entry, cells: Mapping[str, object], choices: Choices, should_tidy: bool
) -> Entry:
    """Return the entry with its options and its answer. A duplicate option is scored once."""
    if entry.error:
        return entry
    try:
        options = options_in(cells, choices, should_tidy)
        answer = _right_option(cells, choices, options, should_tidy)
    except InputError as error:
        return replace(entry, error=str(error))
    letter_by_text: dict[str, str] = {}
    for option in options:
        # Of duplicates, the first keeps its letter, unless a later one is the answer.
        if option.text and (option.text not in letter_by_text or option is answer):
            # Options that all rows share have no letter.
            letter_by_text[option.text] = "" if choices.shared else option.letter
    return replace(entry, choices=letter_by_text, answer=answer.text if answer else None)


def options_in(cells: Mapping[str, object], choices: Choices, should_tidy: bool) -> list[Option]:
    """Return a row's options: those that all rows share, or those in its own columns."""
    values: Sequence[object] = choices.shared or [cells.get(name) for name in choices.columns]
    if choices.shared:
        should_tidy = False  # shared options come from the settings, and are used as given
    listed = listed_options(values[0]) if len(choices.columns) == 1 else None
    if listed:  # one cell lists them all
        options = []
        for index, (label, text) in enumerate(listed):
            letter = _letter(index) if label in (None, "") else str(label)  # 0 is a label too
            options.append(Option(letter, text_in(text, should_tidy)))
    else:
        options = [
            Option(_letter(index), text_in(text, should_tidy)) for index, text in enumerate(values)
        ]
    if not any(option.text for option in options):
        raise InputError("It has no options.")
    return options


def listed_options(cell: object) -> list[ListedOption] | None:
    """Return the options in a cell that lists them, or None for any other cell."""
    cell = _parsed(cell)
    if isinstance(cell, list):
        return [_listed_option(element) for element in cell]
    if not isinstance(cell, dict):
        return None
    texts = cell.get("text")
    if isinstance(texts, list):  # as ARC has them: {"text": ["owl", "bat"], "label": ["A", "B"]}
        labels = cell.get("label")
        if not isinstance(labels, list) or len(labels) != len(texts):
            labels = [None] * len(texts)
        return list(map(ListedOption, labels, texts))
    if cell and all(mark in (0, 1) for mark in cell.values()):  # BIG-bench: {"owl": 1, "bat": 0}
        return [ListedOption(None, text) for text in cell]
    # The keys are labels if only their last character differs: A and B, or choice_1 and choice_2.
    stems = {key[:-1] for key in cell}
    if len(stems) == 1 and len(cell) > 1:
        return [ListedOption(label, text) for label, text in cell.items()]
    return None


def _listed_option(element: object) -> ListedOption:
    if isinstance(element, dict):
        return ListedOption(element.get("label"), element.get("text", element))
    return ListedOption(None, element)


def answer_in(cell: object, should_tidy: bool) -> str:
    """Return an answer cell as text: "B" and ["B"] give "B", and so does the one-hot [0, 1, 0]."""
    answers = _listed_answers(cell)
    if len(answers) != 1:
        raise InputError(f"It has {len(answers)} right answers, and not one.")
    return text_in(answers[0], should_tidy).strip()


def _listed_answers(cell: object) -> Sequence[object]:
    """List the right answers in a cell. Marks such as [0, 1, 1] give the letters "B" and "C"."""
    values = list(cell.values()) if isinstance(cell, dict) else cell
    if not isinstance(values, list):
        return [cell]
    if len(values) > 1 and all(mark in (0, 1) for mark in values):
        return [_letter(index) for index, mark in enumerate(values) if mark]
    return values


def option_named(
    answer: str, format: AnswerFormat, options: list[Option], choices: Choices
) -> Option | None:
    """Find the option that an answer stands for, if answers are written in this format.

    An empty option, which the row lacks, never matches.
    """
    number = WHOLE_NUMBER.fullmatch(answer)
    digits = number[1] if number else None
    matches = []
    if format in ("from0", "from1"):  # by its number
        first_number = 1 if format == "from1" else 0
        if digits and 0 <= int(digits) - first_number < len(options):
            matches = [options[int(digits) - first_number]]
    elif format == "column":  # by the name of its column
        if len(choices.columns) > 1:
            columns = zip(choices.columns, options, strict=False)
            matches = [option for name, option in columns if folded(name) == folded(answer)]
    elif format == "letter":  # by its label: "B", "(b)", "B." or "2"
        letter = folded(digits or answer.strip("()."))
        matches = [option for option in options if folded(option.letter) == letter]
    else:  # by its text, where an exact match comes first
        matches = [option for option in options if option.text.strip() == answer]
        spellings = {folded(answer), digits}  # the answer 1.0 names the option 1
        matches += [option for option in options if folded(option.text) in spellings]
    return next((option for option in matches if option.text), None)


def _right_option(
    cells: Mapping[str, object], choices: Choices, options: list[Option], should_tidy: bool
) -> Option | None:
    """Return the option that a row's answer names, or None if the test has no answers."""
    if not (choices.answer and choices.answer_format):
        return None
    answer = answer_in(cells.get(choices.answer), should_tidy)
    if not answer:
        raise InputError(f"Its {choices.answer!r} is empty.")
    if option := option_named(answer, choices.answer_format, options, choices):
        return option
    raise InputError(f"Its answer {answer!r:.60} is not among its options.")


def _letter(index: int) -> str:
    """Return an option's letter, or its number once the letters have run out."""
    return ascii_uppercase[index] if index < len(ascii_uppercase) else str(index + 1)


def _parsed(cell: object) -> object:
    """Parse a cell that holds a list or an object as text, and return any other cell as it is.

    A CSV file keeps a list as JSON, or as pandas prints it.
    """
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    value = _json_or_python_literal(cell)
    # Even `NO_LIMITS` caps the nesting, at `DEEPEST_JSON`. A deeper cell stays unparsed.
    return cell if NO_LIMITS.is_too_deep(value) else value


def _has_adjacent_strings(cell: str) -> bool:
    """Tell whether two quoted strings have only whitespace between them."""
    between_strings = STRING_LITERAL.split(cell)[1:-1]
    return any(text.isspace() for text in between_strings)


def _json_or_python_literal(cell: str) -> object:
    """Parse a cell as JSON or as a Python literal, or else return it as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    if _has_adjacent_strings(cell):  # numpy's ['a' 'b'], which Python reads as ['ab']
        return cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        literal = ast.literal_eval(cell.strip())
        return json.loads(json.dumps(literal))  # convert to JSON's types, such as tuple to list
    return cell
