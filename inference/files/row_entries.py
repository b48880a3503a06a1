"""Rows and a `FileSpec` give what is scored. Nothing here or later guesses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files import templates
from inference.files.cell_values import (
    NOT_COMPUTED,
    R_MISSING,
    SHEET_ERROR,
    Formatted,
    is_blank,
    text_in,
    tidied,
)
from inference.files.choice_rows import with_choices
from inference.files.conversations import conversation_in, is_json
from inference.files.entry import Entry, Item
from inference.files.input_file import BINARY, DAMAGED
from inference.files.spacing import space_out
from inference.files.spec import FileSpec
from inference.files.table import Row, Table
from inference.files.targets import with_target
from inference.records import Cell, Origin

TIDIED = "Its cell is scored as it looks, without stray spaces or unseen characters."


class RowReader:
    """Makes each row's entries by itself. `items.py` then joins those of a table of words."""

    def __init__(self, table: Table, spec: FileSpec, shared_context: Any) -> None:
        self.table, self.spec, self._shared_context = table, spec, shared_context
        self._is_tidied = table.has_cells and not spec.verbatim
        self._places = [(n, name) for n, name in enumerate(table.columns) if name in spec.read]
        self.version_column = None
        if spec.has_versions:
            self.version_column = "scored_column" if "column" in table.columns else "column"

    def entries(self) -> Iterator[Entry]:
        for row in self.table.rows():
            yield from self.entries_of(row)

    def entries_of(self, row: Row) -> Iterator[Entry]:
        """Yield an entry for each of the text columns."""
        entries = self._each_alone(row)
        return _as_regions(list(entries), self.spec.joiner) if self.spec.are_regions else entries

    def _each_alone(self, row: Row) -> Iterator[Entry]:
        spec, origin = self.spec, self.origin_of(row)
        shown = {name: _as_shown(row.cells.get(name)) for name in spec.read}
        cells = {name: self._tidied(name, cell) for name, cell in shown.items()}
        notes = tuple(filter(None, [row.note, TIDIED if cells != shown else None]))
        for column in spec.texts:
            if self.version_column:
                origin = replace(origin, row={**(origin.row or {}), self.version_column: column})
            entry = Entry("", "", origin, row.error or self._fault(row, column), notes)
            try:
                entry = self._with_text(entry, row.cells | cells, column)
            except InputError as error:
                entry = replace(entry, error=entry.error or str(error))
            if spec.target:
                entry = with_target(entry, spec.target)
            if spec.choices:
                entry = with_choices(entry, row.cells, spec.choices, self.table.has_cells)
            yield entry

    def origin_of(self, row: Row, **more: Any) -> Origin:
        if self.table.is_plain:
            return Origin(self.table.name, row.number or None)
        cells = row.cells
        return Origin(
            self.table.name,
            row.number,
            row={name: _value(cells.get(name)) for name in self.spec.carried},
            cells_read=tuple(Cell(n, name, _value(cells.get(name))) for n, name in self._places),
            group_column=self.spec.group or self.version_column,
            version_column=self.version_column,
            delimiter=self.table.delimiter,
            file_spec=self.spec.options,
            frame=self.table.frame,
            **more,
        )

    def _with_text(self, entry: Entry, cells: dict[str, Any], column: str) -> Entry:
        spec = self.spec
        if spec.chat:
            entry.check()
            others = [name for name in spec.texts if spec.is_pair and name != column]
            found = conversation_in(cells, column, spec.chat, next(iter(others), None))
            return replace(entry, text=str(found), conversation=found)
        text = cells[column] if isinstance(cells[column], str) else ""
        if spec.space_mark:
            text = " ".join(filter(None, map(str.strip, text.split(spec.space_mark))))
        if spec.choices and spec.choices.template:
            text = self._filled(spec.choices.template, cells)
        context = self._shared_context
        if spec.context:
            context = cells[spec.context]
        elif spec.context_template:
            context = self._filled(spec.context_template, cells)
        return replace(entry, text=text, context="" if is_blank(context) else context)

    def _filled(self, template: str, cells: dict[str, Any]) -> str:
        return templates.filled(template, lambda name: text_in(cells.get(name), self._is_tidied))

    def _tidied(self, column: str, cell: Any) -> Any:
        spec = self.spec
        if not (self._is_tidied and isinstance(cell, str)):
            return cell
        follows = spec.context or spec.context_template or self._shared_context
        if spec.joiner == "" and (follows or spec.joined or spec.are_regions):
            return tidied(cell, "")  # the cells hold their own spaces
        return cell if is_json(cell) else tidied(cell, " \t" if column == spec.context else None)

    def _fault(self, row: Row, column: str) -> str | None:
        """Say why a row's text cannot be scored, if it cannot."""
        spec, cells = self.spec, row.cells
        needed = [name for name in spec.read if name == column or name not in spec.texts]
        needed += spec.fields
        for name in (*needed, *spec.keys):
            if fault := _unusable(cells.get(name), name in needed, self.table.is_plain):
                return f"Its {name!r} {fault}."
        for name in filter(
            None, [spec.context, *spec.fields, column if spec.joined or spec.are_regions else None]
        ):
            if cells.get(name) == R_MISSING and self._is_tidied:
                return f"Its {name!r} is NA; empty the cell, or score that with `verbatim=True`."
        if row.cut and row.cut[0] in needed and row.cut[1] not in (*spec.read, *spec.fields):
            return (
                f"Its {row.cut[0]!r} seems to go on in {row.cut[1]!r}; put quotation marks around "
                "a cell that holds a comma."
            )
        if spec.choices and spec.choices.template:
            is_empty = all(is_blank(cells.get(name)) for name in spec.fields)
            return f"Its {column!r} is empty." if is_empty else None
        text = cells.get(column)
        if is_blank(text):
            return None if spec.joined or spec.are_regions else f"Its {column!r} is empty."
        is_usable = isinstance(text, str) or spec.chat
        return None if is_usable else f"Its {column!r} is not text, but {text!r:.40}."


def _as_regions(entries: list[Entry], joiner: str | None) -> Iterator[Entry]:
    """Join one row's entries into a sentence. A fault in one of them spoils them all."""
    item = Item(space_out([each.text for each in entries], joiner, None), entries[0].context)
    error = next((each.error for each in entries if each.error), None)
    if not (error or item.text):
        error = "All its regions are empty."
    for region, entry in enumerate(entries):
        if error:
            yield replace(entry, error=error)
            continue
        name = str(entry.origin.row_number)
        origin = replace(entry.origin, item=name, item_text=item.excerpt(region))
        yield replace(entry, origin=origin, item=item, region=region)


def _unusable(cell: Any, is_scored: bool, is_plain: bool) -> str | None:
    if not isinstance(cell, str):
        return None
    if is_scored and (DAMAGED.search(cell) or BINARY.search(cell)):
        return "holds bytes that are not text; check the file's encoding"
    if is_scored and isinstance(cell, Formatted) and cell.shown is None:
        return "is kept as a number or a date; format the cell as text, and type it again"
    if is_plain or not SHEET_ERROR.fullmatch(cell.strip()):
        return None
    if cell == NOT_COMPUTED:
        return (
            "is a formula that was saved without its value; open the workbook in a spreadsheet, "
            "and save it again"
        )
    return f"holds the spreadsheet error {cell.strip()}; mend that cell"


def _as_shown(cell: Any) -> Any:
    return cell.shown or str(cell) if isinstance(cell, Formatted) else cell


def _value(cell: Any) -> Any:
    """A carried number keeps all its digits, however the sheet rounds it."""
    return str(cell) if isinstance(cell, Formatted) else cell
