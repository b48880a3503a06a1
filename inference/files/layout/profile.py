"""What each column of a table holds, counted over all its rows in constant memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from enum import Enum, auto
from typing import Any

from inference.files.cell_values import SENTENCE_END, Shape, commonest, shape_of
from inference.files.choice_rows import listed_options
from inference.files.conversations import exchanged, opens_a_chat, transcribed, turns_in
from inference.files.layout import column_names
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.files.targets import BLANK, is_starred

MOST_VALUES = 64  # of a column that are remembered
MOST_FIELDS, DEEPEST_FIELD, LISTED_FIELDS = 200, 3, 3
TAG = re.compile(r"</?(eos|bos|s|br|p)>", re.IGNORECASE)
# As in "the_man", "He*left" or "He / left". An asterisk beside a space marks a target.
SPACE_MARK = re.compile(r"(?<=[^\s_/|*])(?: ?(?=[_/|])|(?=\*\S))(.) ?(?=[^\s_/|*])")
# In a prompt that lists its options, as "(A) …" anywhere, or as "1) …" at the start of a line.
OPTION_MARK = re.compile(r"(?:(?<=\s)\(?(?=[A-J])|\n\(?(?=[1-9]))(\w)[.):．] ?")
LONGEST_LABEL = 4  # words


class Trait(Enum):
    """What a cell may be, beside its shape."""

    ENDS_SENTENCE = auto()
    STARTS_SMALL = auto()  # with a letter in lower case
    STARRED = auto()
    HAS_BLANK = auto()  # as in "The _ was small."
    TURNS = auto()
    WHOLE_CHAT = auto()  # turns that start with the user's
    TRANSCRIPT = auto()
    EXCHANGES = auto()  # objects that each hold a question and its answer
    HAS_TAG = auto()  # as in "end.<EOS>"
    LIST = auto()


class Column:
    """One column or nested field."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.first: Any = None  # its first cell that is not blank
        self.filled = self.length = 0  # its cells that are not blank, and their characters
        self.values: set[str] = set()  # one more than MOST_VALUES at most
        self.option_marks: Counter[str] = Counter()  # how many cells have each
        self.space_marks: Counter[str] = Counter()  # the same, of cells of one line
        self._shapes: Counter[Shape] = Counter()
        self._traits: Counter[Trait] = Counter()

    def add(self, cells: Sequence[Any]) -> None:
        for cell, count in _counted(cells):
            shape = Shape.BLANK if cell in ([], {}) else shape_of(cell)
            self._shapes[shape] += count
            if shape != Shape.NUMBER and cell:
                for trait in _traits_of(cell):
                    self._traits[trait] += count
            if shape == Shape.BLANK:
                continue
            self.filled += count
            if isinstance(cell, str):
                self.length += count * len(cell)
            if isinstance(cell, str) and not shape.is_key:
                self.option_marks.update(dict.fromkeys(OPTION_MARK.findall(cell), count))
                if "\n" not in cell:
                    self.space_marks.update(dict.fromkeys(SPACE_MARK.findall(cell), count))
            if self.first is None:
                self.first = cell
            if len(self.values) <= MOST_VALUES:
                self.values.add(str(cell).strip()[:200])

    def count(self, trait: Trait) -> int:
        return self._traits[trait]

    def share(self, trait: Trait) -> float:
        return self._traits[trait] / max(self.filled, 1)

    @property
    def shape(self) -> Shape:
        return Shape.OTHER if self.has_turns else commonest(self._shapes)

    @property
    def has_turns(self) -> bool:
        return self.share(Trait.TURNS) > 0.1

    @property
    def is_wordy(self) -> bool:
        return self.shape >= Shape.WORD

    @property
    def is_label(self) -> bool:
        """Tell whether a few short names come again and again, as "high constraint" does."""
        kinds = len(self.values)
        is_repeated = kinds <= MOST_VALUES and self.filled >= kinds * (2 if kinds <= 8 else 10)
        return is_repeated and all(map(looks_like_a_label, self.values))

    @property
    def is_prose(self) -> bool:
        return self.has_turns or (self.shape.is_prose and not self.is_label)

    @property
    def has_varied_words(self) -> bool:
        return self.shape == Shape.WORD and not self.is_label and max(map(len, self.values)) > 1

    @property
    def is_unfinished(self) -> bool:
        return self.share(Trait.ENDS_SENTENCE) <= 0.2 and not self.has_turns

    @property
    def starts_small(self) -> bool:
        return self.share(Trait.STARTS_SMALL) >= 0.8


class Profile:
    def __init__(self, table: Table) -> None:
        self.table = table
        # Words are read into memory later in any case, and doing so now saves a pass.
        self._may_hold = table.has_cells and any(
            column_names.plain(n) in ("word", "region") for n in table.columns
        )
        self._columns = {name: Column(name) for name in table.columns}
        self._fields: dict[str, list[str]] = defaultdict(list)  # by the column or field above them
        for batch in table.valid_cells(self._may_hold):
            for name, cells in batch.items():
                self._add(
                    name, cells, DEEPEST_FIELD if "." not in name and not table.has_cells else 0
                )

    def _add(self, name: str, cells: Sequence[Any], depth: int) -> None:
        self._columns[name].add(cells)
        for step, inner in _nested(cells).items() if depth else ():
            field = f"{name}.{step}"
            if field in self.table.columns:  # the user named it
                continue
            if field not in self._columns:
                if len(self._columns) >= len(self.table.numbered) + MOST_FIELDS:
                    continue
                self._columns[field] = Column(field)
                self._fields[name].append(field)
            self._add(field, inner, depth - 1)

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def columns(self, without: Iterable[str | None] = ()) -> list[str]:
        """List the columns in their order, each followed by its nested fields."""
        left_out, own = set(without), set(self.table.columns)

        def with_fields(name: str) -> Iterator[str]:
            if name not in left_out:
                yield name
                for field in self._fields.get(name, ()):
                    yield from () if field in own else with_fields(field)

        return [each for name in self.table.columns for each in with_fields(name)]

    def unnamed(self, options: TableOptions) -> list[str]:
        """List the table's own columns to which the user gave no role."""
        return [name for name in self.table.columns if name not in options.named_columns]

    def with_fields(self, names: Sequence[str]) -> "Profile":
        """Give the profile of the table in which these nested fields are columns."""
        table = self.table.with_fields(names)
        if not self._columns.keys() >= set(table.columns):
            return Profile(table)
        wider = copy(self)
        wider.table = table
        return wider

    def prose(self, without: Iterable[str | None] = ()) -> list[str]:
        return [name for name in self.columns(without) if self[name].is_prose]

    def share(self, test: Callable[[Any, Any], bool], first: str, second: str) -> float:
        """Give the share of the rows with both cells filled whose two cells pass a test."""
        table = self.table.with_fields([first, second])
        passed = total = 0
        for batch in table.valid_cells(self._may_hold and table is self.table):
            for own, other in zip(batch[first], batch[second], strict=True):
                if own and other:
                    total += 1
                    passed += test(own, other)
        return passed / max(total, 1)


def looks_like_a_label(text: str) -> bool:
    words = text.split()
    if len(words) > LONGEST_LABEL or SENTENCE_END.search(text):
        return False
    return len(words) < 2 or not text[0].isupper() or text.istitle()


def _counted(cells: Sequence[Any]) -> Iterable[tuple[Any, int]]:
    try:
        return Counter(cells).items()
    except TypeError:  # lists and objects cannot be counted
        return [(cell, 1) for cell in cells]


def _traits_of(cell: Any) -> Iterator[Trait]:
    if turns := turns_in(cell):
        yield Trait.TURNS
        if opens_a_chat(turns):
            yield Trait.WHOLE_CHAT
        return
    if exchanged(cell):
        yield Trait.EXCHANGES
    if listed_options(cell):
        yield Trait.LIST
    if not isinstance(cell, str):
        return
    text = cell.strip()
    if SENTENCE_END.search(text[-4:]):
        yield Trait.ENDS_SENTENCE
    if text[:1].islower():
        yield Trait.STARTS_SMALL
    if is_starred(text):
        yield Trait.STARRED
    if "_" in text and BLANK.search(text):
        yield Trait.HAS_BLANK
    if "<" in text and TAG.search(text):
        yield Trait.HAS_TAG
    if text.startswith("Human:") and transcribed(cell):
        yield Trait.TRANSCRIPT


def _nested(cells: Sequence[Any]) -> dict[str, list[Any]]:
    """Give the values inside these cells, by their key or index. Turns are not taken apart."""
    inner = defaultdict(list)
    for cell in cells:
        if not isinstance(cell, dict | list) or turns_in(cell):
            continue
        steps = cell.items() if isinstance(cell, dict) else enumerate(cell[:LISTED_FIELDS])
        for step, value in steps:
            if "." not in str(step) and not (isinstance(cell, list) and isinstance(value, list)):
                inner[str(step)].append(value)
    return inner
