"""Turning a table's rows into entries, by the roles that a `FileSpec` gives its columns.

A "fault" is the message that says why a row cannot be scored.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files import templates
from inference.files.cell_values import (
    NOT_COMPUTED,
    R_MISSING,
    SHEET_ERROR,
    FormattedCell,
    is_blank,
    text_in,
    tidied,
)
from inference.files.choice_rows import with_choices
from inference.files.conversations import conversation_in, is_json
from inference.files.entry import Entry, Item
from inference.files.input_file import BINARY, DAMAGED
from inference.files.spacing import add_joiners
from inference.files.spec import FileSpec
from inference.files.table import Row, Table
from inference.files.targets import with_target
from inference.records import Cell, Context, Origin

TIDIED = "Its cell is scored as it looks, without stray spaces or unseen characters."


class RowReader:
    """Makes the entries of one row at a time. `items.py` then joins rows that are words."""

    def __init__(self, table: Table, spec: FileSpec, shared_context: Context) -> None:
        self.table = table
        self.spec = spec
        self._shared_context = shared_context
        # People type into sheets and CSV files by hand, and leave stray spaces in the cells.
        self._tidies_cells = table.is_sheet_or_csv and not spec.verbatim
        self._has_regions = bool(spec.joined or spec.are_regions)
        self._read_columns = [
            (index, name) for index, name in enumerate(table.columns) if name in spec.read_columns
        ]
        # Versions are several columns of one row that are each scored as a text. Their results get
        # an extra column, which names the column that was scored.
        self.version_column = None
        if spec.has_versions:
            is_name_taken = "column" in table.columns
            self.version_column = "scored_column" if is_name_taken else "column"

    def entries(self) -> Iterator[Entry]:
        for row in self.table.rows():
            yield from self.entries_of(row)

    def entries_of(self, row: Row) -> Iterator[Entry]:
        """Yield an entry for each of the text columns."""
        entries = self._separate_entries(row)
        return _as_regions(list(entries), self.spec.joiner) if self.spec.are_regions else entries

    def _separate_entries(self, row: Row) -> Iterator[Entry]:
        """Yield a row's entry for each text column, before any are joined as regions."""
        spec = self.spec
        row_origin = self.origin_of(row)
        tidy_cells, notes = self._tidy_cells_and_notes(row)
        for column in spec.texts:
            origin = self._with_scored_column(row_origin, column)
            fault = row.error or self._fault(row, column)
            entry = Entry(text="", origin=origin, error=fault, notes=notes)
            try:
                entry = self._with_text(entry, row.cells | tidy_cells, column)
            except InputError as error:
                entry = replace(entry, error=entry.error or str(error))
            if spec.target:
                entry = with_target(entry, spec.target)
            if spec.choices:
                entry = with_choices(entry, row.cells, spec.choices, self._tidies_cells)
            yield entry

    def _tidy_cells_and_notes(self, row: Row) -> tuple[dict[str, object], tuple[str, ...]]:
        """Return the cells that the model reads, tidied, and the notes for the row's results."""
        displayed_cells = {
            name: _as_sheet_displays(row.cells.get(name)) for name in self.spec.read_columns
        }
        tidy_cells = {name: self._tidied(name, cell) for name, cell in displayed_cells.items()}
        notes: tuple[str, ...] = (row.note,) if row.note else ()
        if tidy_cells != displayed_cells:
            notes += (TIDIED,)
        return tidy_cells, notes

    def _with_scored_column(self, origin: Origin, column: str) -> Origin:
        """Add a cell that names the scored `column`, if each row has several results."""
        if not self.version_column:  # the heading of the added cell
            return origin
        result_cells = {**(origin.row or {}), self.version_column: column}
        return replace(origin, row=result_cells)

    def origin_of(
        self,
        row: Row,
        item: str | None = None,
        item_text: str | None = None,
        region: str | None = None,
    ) -> Origin:
        """Return the `Origin` for a row's result: its file, its row number and its cells.

        If the row is part of an item, `item` is that item's name, `item_text` an excerpt of its
        text, and `region` the row's label in it.
        """
        if self.table.is_plain_text:
            return Origin(self.table.name, row.number or None)  # a whole text file is row 0
        cells = row.cells
        return Origin(
            self.table.name,
            row.number,
            row={name: _as_stored(cells.get(name)) for name in self.spec.carried},
            cells_read=tuple(
                Cell(index, name, _as_stored(cells.get(name))) for index, name in self._read_columns
            ),
            group_column=self.spec.group or self.version_column,
            version_column=self.version_column,
            delimiter=self.table.delimiter,
            file_spec=self.spec.options,
            frame=self.table.frame,
            item=item,
            item_text=item_text,
            region=region,
        )

    def _with_text(self, entry: Entry, cells: dict[str, Any], column: str) -> Entry:
        """Return the entry with its text and context, or its conversation, from a row's cells."""
        spec = self.spec
        if spec.chat:
            entry.check()  # raises the row's fault, so that faulty cells are not parsed
            other_reply_column = None
            if spec.is_pair:  # the opening turns that a pair's two replies share are not scored
                other_reply_column = next(name for name in spec.texts if name != column)
            conversation = conversation_in(cells, column, spec.chat, other_reply_column)
            return replace(entry, text=str(conversation), conversation=conversation)
        return replace(entry, text=self._text_of(cells, column), context=self._context_of(cells))

    def _text_of(self, cells: dict[str, Any], column: str) -> str:
        """Return a row's text: its cell in `column`, or a multiple-choice template, filled in."""
        spec = self.spec
        if spec.choices and spec.choices.template:
            return self._fill(spec.choices.template, cells)
        text = cells[column] if isinstance(cells[column], str) else ""
        if spec.space_mark:  # "the_man" -> "the man"
            pieces = map(str.strip, text.split(spec.space_mark))
            text = " ".join(piece for piece in pieces if piece)
        return text

    def _context_of(self, cells: dict[str, Any]) -> Context:
        """Return a row's own context, from a column or a template, or else the shared context."""
        spec = self.spec
        context = self._shared_context
        if spec.context:
            context = cells[spec.context]
        elif spec.context_template:
            context = self._fill(spec.context_template, cells)
        return "" if is_blank(context) else context

    def _fill(self, template: str, cells: dict[str, Any]) -> str:
        return templates.fill(template, lambda name: text_in(cells.get(name), self._tidies_cells))

    def _tidied(self, column: str, cell: object) -> object:
        """Remove invisible characters and stray spaces from a hand-typed cell, unless verbatim."""
        spec = self.spec
        if not (self._tidies_cells and isinstance(cell, str)):
            return cell
        has_context = spec.context or spec.context_template or self._shared_context
        is_joined_without_space = spec.joiner == "" and (has_context or self._has_regions)
        if is_joined_without_space:
            return tidied(cell, strip_chars="")  # strip nothing: the cells hold their own spaces
        if is_json(cell):
            return cell  # a conversation in JSON was not typed by hand
        if column == spec.context:
            return tidied(cell, strip_chars=" \t")  # a context keeps its line breaks
        return tidied(cell)

    def _fault(self, row: Row, column: str) -> str | None:
        """Return why a row's text in this column cannot be scored, or None if it can."""
        spec = self.spec
        # What the model reads for this text. The row's other texts are checked on their own.
        input_columns = [column, *spec.context_and_prompt_columns, *spec.template_columns]
        return (
            self._damaged_cell_fault(row, input_columns)
            or self._na_fault(row, column)
            or self._comma_split_fault(row, input_columns)
            or self._text_fault(row, column)
        )

    def _damaged_cell_fault(self, row: Row, input_columns: list[str]) -> str | None:
        """Return a fault if a needed cell is damaged, as by a spreadsheet error such as "#N/A"."""
        spec = self.spec
        # In JSON or Parquet, "#N/A" may be a real multiple-choice option, so options go unchecked.
        choice_columns = spec.choices.columns if spec.choices and self.table.is_sheet_or_csv else ()
        for name in (*input_columns, *choice_columns, *spec.key_columns):
            is_model_input = name in input_columns or name in choice_columns
            if fault := _cell_fault(row.cells.get(name), is_model_input, self.table.is_plain_text):
                return f"Its {name!r} {fault}."
        return None

    def _na_fault(self, row: Row, column: str) -> str | None:
        """Return a fault if a context, template or region cell is "NA", R's missing value.

        These columns may have empty cells, which R writes as "NA". The model would read it as text.
        """
        if not self._tidies_cells:
            return None  # "NA" is taken literally
        region_column = column if self._has_regions else None
        for name in (self.spec.context, *self.spec.template_columns, region_column):
            if name and row.cells.get(name) == R_MISSING:
                return f"Its {name!r} is NA; empty the cell, or score that with `verbatim=True`."
        return None

    def _comma_split_fault(self, row: Row, input_columns: list[str]) -> str | None:
        """Return a fault if an unquoted comma cut an input cell in two, and the rest is unread."""
        if not row.comma_split:
            return None
        cut_column, spill_column = row.comma_split  # where the two parts of the text are
        is_spill_read = spill_column in (*self.spec.read_columns, *self.spec.template_columns)
        if cut_column not in input_columns or is_spill_read:
            return None
        return (
            f"Its {cut_column!r} seems to go on in {spill_column!r}; put quotation marks around "
            "a cell that holds a comma."
        )

    def _text_fault(self, row: Row, column: str) -> str | None:
        """Return a fault if the text is empty or is not a string. A region may be empty."""
        spec = self.spec
        if spec.choices and spec.choices.template:  # the template makes the text, and not `column`
            is_empty = all(is_blank(row.cells.get(name)) for name in spec.template_columns)
            return f"Its {column!r} is empty." if is_empty else None
        text = row.cells.get(column)
        if is_blank(text):
            return None if self._has_regions else f"Its {column!r} is empty."
        if isinstance(text, str) or spec.chat:  # a chat's cell may be a list of turns
            return None
        return f"Its {column!r} is not text, but {text!r:.40}."


def _as_regions(entries: list[Entry], joiner: str | None) -> Iterator[Entry]:
    """Yield one row's entries as the regions of one sentence. An error in one goes to them all."""
    region_texts = add_joiners([entry.text for entry in entries], joiner)
    item = Item(region_texts, entries[0].context)
    error = next((entry.error for entry in entries if entry.error), None)
    if not error and not item.text:
        error = "All its regions are empty."
    for region_index, entry in enumerate(entries):
        if error:
            yield replace(entry, error=error)
            continue
        item_name = str(entry.origin.row_number)
        origin = replace(entry.origin, item=item_name, item_text=item.excerpt(region_index))
        yield replace(entry, origin=origin, item=item, region=region_index)


def _cell_fault(cell: object, is_model_input: bool, is_plain_text: bool) -> str | None:
    """Return what is wrong with a cell, worded to follow "Its 'column' ", or else None."""
    if not isinstance(cell, str):
        return None
    if is_model_input and (DAMAGED.search(cell) or BINARY.search(cell)):
        return "holds bytes that are not text; check the file's encoding"
    if is_model_input and isinstance(cell, FormattedCell) and cell.shown is None:
        return "is kept as a number or a date; format the cell as text, and type it again"
    if is_plain_text or not SHEET_ERROR.fullmatch(cell.strip()):  # plain text may say "#N/A"
        return None
    if cell == NOT_COMPUTED:
        return (
            "is a formula that was saved without its value; open the workbook in a spreadsheet, "
            "and save it again"
        )
    return f"holds the spreadsheet error {cell.strip()}; mend that cell"


def _as_sheet_displays(cell: object) -> object:
    """Return a sheet's number as the sheet displays it, and any other cell as it is."""
    if isinstance(cell, FormattedCell):
        return cell.shown or str(cell)
    return cell


def _as_stored(cell: object) -> object:
    """Return a sheet's number with all its digits, and any other cell as it is."""
    return str(cell) if isinstance(cell, FormattedCell) else cell
