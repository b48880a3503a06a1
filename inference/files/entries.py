"""Entries: the rows of files, each with its text picked out and ready to be scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from inference.errors import InputError, Stopped, Unavailable
from inference.files.cells import NOT_COMPUTED, SHEET_ERROR, Formatted, folded, is_blank, tidied
from inference.files.conversations import conversation_in, is_json
from inference.files.file import BINARY, DAMAGED
from inference.files.keys import R_MISSING, Grouping
from inference.files.options import ASTERISKS, TableOptions
from inference.files.table import Row, Table
from inference.records import Cell, Origin
from inference.text.messages import Conversation

EXCERPT_CHARACTERS = 1000  # a whole story in each of its rows would be gigabytes
TIDIED = "Its cell is scored as it looks, without stray spaces or unseen characters."


@dataclass(frozen=True, eq=False)
class Item:
    """A text that several rows make up. Each region starts with the space before it."""

    name: str
    regions: list[str]
    context: Any
    is_cut: bool = False  # it ends before a word that is missing
    is_one_row: bool = False  # a sentence with a target in it

    @cached_property
    def text(self) -> str:
        return "".join(self.regions)

    @cached_property
    def ends(self) -> list[int]:
        return list(accumulate(map(len, self.regions)))

    def excerpt(self, region: int) -> str:
        """Give the whole text, or the part around a region if the text is long."""
        if len(self.text) <= EXCERPT_CHARACTERS:
            return self.text
        start = max(self.ends[region] - EXCERPT_CHARACTERS * 9 // 10, 0)
        end = start + EXCERPT_CHARACTERS
        return (
            f"{'…' if start else ''}{self.text[start:end]}{'…' if self.text[end : end + 1] else ''}"
        )


@dataclass(frozen=True)
class Entry:
    text: str
    context: Any = ""
    origin: Origin = field(default_factory=Origin)
    error: str | None = None
    notes: tuple[str, ...] = ()
    item: Item | None = None
    region: int = 0
    conversation: Conversation | None = None  # it is scored in place of the text, which shows it
    choices: Mapping[str, str] = field(default_factory=dict)  # a row's own have a letter each
    answer: str | None = None  # the right one of them

    @property
    def scorable(self) -> str | Conversation:
        self.check()
        return self.conversation or self.text

    def check(self) -> None:
        if self.error:
            raise InputError(self.error)

    def as_its_item(self) -> "Entry":
        """Give the whole text that this row is a part of."""
        if not (item := self.item):
            return self
        origin = Origin(self.origin.file, self.origin.row_number, item.name)
        if item.is_one_row:
            origin = replace(self.origin, item=None, item_text=None)
        error = "A word is missing from its item." if item.is_cut else None
        return Entry(item.text, item.context, origin, error)

    def own_fault(self, error: InputError) -> str:
        """Give the message of an error that spoils only this row, and raise any other."""
        if isinstance(error, Unavailable | Stopped) or self.origin.row_number is None:
            raise error
        return str(error)


@dataclass(frozen=True)
class Columns:
    """Which of a table's columns are read. The others are carried into the results."""

    table: Table
    options: TableOptions
    texts: Sequence[str]
    context: str | None = None
    shared_context: Any = ""  # for a table that has none of its own
    keys: Sequence[str] = ()  # carried columns that the run relies on: item, position, group
    grouping: Grouping | None = None
    prompts: Sequence[str] | None = None  # if the texts are replies: the columns that they answer
    group: str | None = None
    has_targets: bool = False
    target: str | None = None  # their column, unless asterisks mark them

    def __post_init__(self) -> None:
        if len(set(self.read)) < len(self.read) or {*self.keys} - {*self.carried}:
            raise InputError("One column is named for two uses; choose different ones.")

    @cached_property
    def read(self) -> list[str]:
        return [*self.texts, *filter(None, [self.context]), *(self.prompts or ())]

    @cached_property
    def carried(self) -> list[str]:
        """A test's `answer` is carried too, to stand beside the choices that take its place."""
        hidden = [name for name in self.read if not (self.prompts and folded(name) == "answer")]
        return [name for name in self.table.columns if name not in hidden]

    @property
    def taken(self) -> dict[str, Any]:
        """Give the columns that are read, by the setting that would name each."""
        names = ["good", "bad"] if len(self.texts) == 2 else ["column"]
        items, position = self.grouping or ([], None)
        others = {"context_column": self.context, "item_column": items, "position_column": position}
        others |= {"group": self.group} if self.group else {}
        others |= {"target_column": self.target or ASTERISKS} if self.has_targets else {}
        return {} if self.table.is_plain else dict(zip(names, self.texts, strict=True)) | others

    @property
    def roles(self) -> list[str]:
        """Say in clauses what each column is read as."""
        first, last = self.texts[0], self.texts[-1]
        if len(self.texts) == 2:
            noun = "sentence" if self.prompts is None else "reply"
            roles = [f"the good {noun} is in {first!r}, and the bad one in {last!r}"]
        elif self.prompts == []:
            roles = [f"the assistant's turns in {first!r} are scored, as a chat's replies"]
        else:
            roles = [f"the {'reply' if self.prompts else 'text'} is in {first!r}"]
        roles += [f"the prompt is in {_listed(self.prompts)}"] if self.prompts else []
        roles += [f"the context is in {self.context!r}"] if self.context else []
        if self.has_targets:
            roles.append(f"the target is in {repr(self.target) if self.target else 'asterisks'}")
        noun = "pairs" if len(self.texts) == 2 else "rows"
        roles += [f"the {noun} are grouped by {self.group!r}"] if self.group else []
        if self.grouping:
            items, position = self.grouping
            rows = f"rows with the same {_listed(items)}" if items else "the rows"
            order = f"the order of {position!r}" if position else "the file's order"
            roles.append(f"{rows} are joined in {order}")
        return roles

    def entries(self) -> Iterator[Entry]:
        """For each row, an entry for each of the text columns."""
        places = [(n, name) for n, name in enumerate(self.table.columns) if name in self.read]
        for row in self.table.rows():
            origin = self._origin(row, places)
            shown = {name: _as_shown(row.cells.get(name)) for name in self.read}
            cells = {name: self._tidied(name, cell) for name, cell in shown.items()}
            notes = tuple(filter(None, [row.note, TIDIED if cells != shown else None]))
            for column in self.texts:
                error = row.error or self._fault(row, column)
                if self.prompts is None:
                    yield Entry(*self._text_and_context(cells, column), origin, error, notes)
                else:
                    entry = Entry("", "", origin, error, notes)
                    yield entry if error else self._with_reply(entry, row.cells | cells, column)

    def _origin(self, row: Row, places: list[tuple[int, str]]) -> Origin:
        if self.table.is_plain:
            return Origin(self.table.name, row.number or None)
        read = tuple(Cell(n, name, _value(row.cells.get(name))) for n, name in places)
        carried = {name: _value(row.cells.get(name)) for name in self.carried}
        return Origin(
            self.table.name,
            row.number,
            row=carried,
            cells_read=read,
            group_column=self.group,
            delimiter=self.table.delimiter,
        )

    @property
    def _is_tidied(self) -> bool:
        return self.table.has_cells and not self.options.verbatim

    def _tidied(self, column: str, cell: Any) -> Any:
        if not (self._is_tidied and isinstance(cell, str)):
            return cell
        if self.options.joiner == "" and (self.context or self.shared_context or self.grouping):
            return tidied(cell, "")  # the cells hold their own spaces
        return cell if is_json(cell) else tidied(cell, " \t" if column == self.context else None)

    def _text_and_context(self, cells: dict[str, Any], column: str) -> tuple[str, Any]:
        own = cells[self.context] if self.context else self.shared_context
        return cells[column] if isinstance(cells[column], str) else "", "" if is_blank(own) else own

    def _with_reply(self, entry: Entry, cells: dict[str, Any], column: str) -> Entry:
        try:
            found = conversation_in(cells, column, self.prompts or (), self.texts)
        except InputError as error:
            return replace(entry, error=str(error))
        return replace(entry, text=str(found), conversation=found)

    def _fault(self, row: Row, column: str) -> str | None:
        needed = [name for name in self.read if name == column or name not in self.texts]
        for name in (*needed, *self.keys):
            if fault := _unusable(row.cells.get(name), name in needed, self.table.is_plain):
                return f"Its {name!r} {fault}."
        for name in filter(None, [self.context, column if self.grouping else None]):
            if row.cells.get(name) == R_MISSING and self._is_tidied:
                return f"Its {name!r} is NA; empty the cell, or score that with `verbatim=True`."
        if row.cut and row.cut[0] in needed and row.cut[1] not in self.read:
            return (
                f"Its {row.cut[0]!r} seems to go on in {row.cut[1]!r}; put quotation marks around "
                "a cell that holds a comma."
            )
        text = row.cells.get(column)
        if is_blank(text):
            return None if self.grouping else f"Its {column!r} is empty."
        is_usable = isinstance(text, str) or self.prompts is not None
        return None if is_usable else f"Its {column!r} is not text, but {text!r:.40}."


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


def _listed(names: Sequence[str]) -> str:
    return " and ".join(map(repr, names))


def _as_shown(cell: Any) -> Any:
    return cell.shown or str(cell) if isinstance(cell, Formatted) else cell


def _value(cell: Any) -> Any:
    """A carried number keeps all its digits, however the sheet rounds it."""
    return str(cell) if isinstance(cell, Formatted) else cell
