"""Multiple-choice tests: each row's prompt, its options and its right answer."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase
from typing import Any

from inference.errors import InputError
from inference.files.cells import folded, is_blank, tidied
from inference.files.entries import Entry
from inference.files.keys import named
from inference.files.options import ChoiceOptions
from inference.files.table import Table

LETTERS = ascii_uppercase
OPTION = (
    r"(option|opt|choice|answer|ending|sol)? ?([a-j])|(option|opt|choice|answer|ending|sol) ?\d"
)
LIST_NAMES = ("choices|options|endings",)
ANSWER_NAMES = ("answer ?(key)?", "(correct|right)( ?(answer|option|choice))?", "gold|key|label")
FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
LETTER = re.compile(r"\(?([a-zA-Z])[).]?")


def option_columns(table: Table) -> list[str]:
    """Find columns such as A, B and C, or one that holds a list."""
    if len(columns := named(table.columns, [OPTION])) > 1:
        return sorted(columns, key=lambda name: folded(name)[-1])  # by their letters or numbers
    lists = named(table.columns, LIST_NAMES)
    return [name for name in lists if any(_listed(r.cells.get(name)) for r in table.sample)][:1]


def holds_a_quiz(table: Table) -> bool:
    return bool(option_columns(table) and named(table.columns, ANSWER_NAMES))


@dataclass(frozen=True)
class Quiz:
    table: Table
    fixed: Sequence[str]  # choices that all the rows share
    columns: Sequence[str]  # or the columns of each row's own
    answer: str | None
    template: str | None

    @classmethod
    def of(cls, table: Table, options: ChoiceOptions) -> "Quiz":
        columns = [table.column(name, "choice_column") for name in options.choice_column]
        if not (options.choice or (columns := columns or option_columns(table))):
            raise table.refusal("has no obvious options", "give `choice` or `choice_column`")
        quiz = cls(table, options.choice, columns, None, options.template)
        if options.template is not None and not quiz.fields:
            raise InputError("`template` names no column; write one in braces, as in {text}.")
        if options.answer_column:
            return replace(quiz, answer=table.column(options.answer_column, "answer_column"))
        free = [name for name in table.columns if name not in (*columns, *quiz.fields)]
        names = named(free, ANSWER_NAMES) if options.answer_column is None else []
        found = (replace(quiz, answer=name) for name in names)
        return next((each for each in found if each._mostly_has_answers), quiz)

    @cached_property
    def fields(self) -> list[str]:
        names = [name for name in FIELD.findall(self.template or "") if name]
        return [self.table.column(name, "template") for name in names]

    @property
    def roles(self) -> list[str]:
        listed = ", ".join(map(repr, self.columns))
        return [
            *([f"the options are in {listed}"] if self.columns else []),
            *([f"the right one is in {self.answer!r}"] if self.answer else []),
        ]

    def asked(self, entry: Entry) -> Entry:
        cells = {**(entry.origin.row or {}), **{c.column: c.value for c in entry.origin.cells_read}}
        try:
            entry.check()
            options = self._options(cells)
            answer = self._answer(cells, options) if self.answer else None
            text = FIELD.sub(lambda m: self._filled(m, cells), self.template or "") or entry.text
        except InputError as error:
            return replace(entry, error=str(error))
        letters = {text: "" if self.fixed else _letter(n) for n, text in enumerate(options) if text}
        return replace(entry, text=text, choices=letters, answer=answer)

    def _filled(self, match: re.Match[str], cells: dict[str, Any]) -> str:
        if not match[1]:
            return match[0][0] if match[1] is None else match[0]
        column = self.table.column(match[1], "template")
        if is_blank(cells.get(column)):
            raise InputError(f"Its {column!r} is empty.")
        return self._text(cells[column])

    def _text(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise InputError(f"It has a list where a text is needed: {cell!r:.40}.")
        text = "" if cell is None else getattr(cell, "shown", None) or str(cell)
        return tidied(text, None) if self.table.has_cells else text

    def _options(self, cells: dict[str, Any]) -> list[str]:
        """An empty option is "", so that the later ones keep their letters."""
        given = [cells.get(name) for name in self.columns]
        listed = _listed(given[0]) if len(given) == 1 else None
        options = [*self.fixed] or [self._text(each) for each in listed or given]
        if not (present := [each for each in options if each]):
            raise InputError("It has no options.")
        if len(set(present)) < len(present):
            raise InputError(f"It has the option {max(present, key=present.count)!r:.60} twice.")
        return options

    def _answer(self, cells: dict[str, Any], options: list[str]) -> str:
        answer = self._text(cells.get(self.answer or "")).strip()
        if not answer:
            raise InputError(f"Its {self.answer!r} is empty.")
        places = self._places(answer, options)
        place = places.get(self._usual_way, next(iter(places.values()), None))
        is_a_place = answer in map(str, range(len(options)))
        if place is None and is_a_place and self._first_number is None:
            raise InputError(
                f"Its answer {answer!r:.60} could count the options from 0 or from 1, and no other "
                "row tells which; write the answers as letters."
            )
        if place is None:
            raise InputError(f"Its answer {answer!r:.60} is not among its options.")
        return options[place]

    def _places(self, answer: str, options: list[str]) -> dict[str, int]:
        """Give the option that an answer stands for, under each way to read it."""
        texts, names = [each.strip() for each in options], [*map(folded, self.columns)]
        alike = [n for n, text in enumerate(texts) if folded(text) == folded(answer)]
        letter = LETTER.fullmatch(answer)
        places = {
            "name": names.index(folded(answer)) if folded(answer) in names else None,
            "letter": LETTERS.index(letter[1].upper()) if letter else None,
            "text": texts.index(answer) if answer in texts else alike[0] if alike else None,
        }
        if answer.isdecimal() and self._first_number is not None:
            places["number"] = int(answer[:9]) - self._first_number
        known = {way: n for way, n in places.items() if n is not None and 0 <= n < len(options)}
        return {way: n for way, n in known.items() if options[n]}

    @cached_property
    def _rows(self) -> list[tuple[str, list[str]]]:
        """The first rows' answers and options, from which we learn how the answers are written."""
        rows = []
        for row in self.table.sample:
            try:
                rows.append(
                    (self._text(row.cells.get(self.answer or "")).strip(), self._options(row.cells))
                )
            except InputError:  # that row will get its own error
                continue
        return rows

    @cached_property
    def _first_number(self) -> int | None:
        """Options count from 0 if an answer is 0, and from 1 if one is the count of its options."""
        if any(answer == "0" for answer, _ in self._rows):
            return 0
        return 1 if any(answer == str(len(options)) for answer, options in self._rows) else None

    @cached_property
    def _usual_way(self) -> str:
        """A test may have the answer "A" where an option is "a", or 2 where an option is 2."""
        ways = [way for row in self._rows for way in self._places(*row)]
        preferred = ("text",) if self.fixed else ("name", "letter", "text")
        return max([*preferred, *ways], key=ways.count)

    @property
    def _mostly_has_answers(self) -> bool:
        """Beside each row's own options, a column "answer" can be nothing else."""
        return bool(self.columns) or 2 * sum(bool(self._places(*r)) for r in self._rows) > len(
            self._rows
        )


def _letter(place: int) -> str:
    return LETTERS[place] if place < len(LETTERS) else str(place + 1)


def _listed(cell: Any) -> list[Any] | None:
    """ARC keeps its options under "text", and a flat table keeps a list as JSON."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return None
    cell = cell.get("text") if isinstance(cell, dict) else cell
    return cell if isinstance(cell, list) else None
