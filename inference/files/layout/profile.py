"""What each column of a table holds, counted over all its rows in constant memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto

from inference.files.cell_values import SENTENCE_END, Shape, commonest, shape_of
from inference.files.choice_rows import listed_options
from inference.files.conversations import (
    exchange_turns,
    is_whole_conversation,
    transcript_turns,
    turns_in,
)
from inference.files.layout import column_names
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.files.targets import BLANK, is_starred

MAX_VALUES = 64  # distinct values of a column that are remembered
MAX_VALUE_LENGTH = 200  # characters of each
MAX_FIELDS = 200  # nested fields of a table
MAX_FIELD_DEPTH = 3
MAX_LIST_ELEMENTS = 3  # the first elements of a list, which become fields such as "answers.0"
USUALLY = 0.8  # the share of a column's cells from which a trait counts as the column's
SELDOM = 0.2  # the share up to which a trait counts as rare
TAG = re.compile(r"</?(eos|bos|s|br|p)>", re.IGNORECASE)
# As in "the_man", "He*left" or "He / left". An asterisk beside a space marks a target.
SPACE_MARK = re.compile(r"(?<=[^\s_/|*])(?: ?(?=[_/|])|(?=\*\S))(.) ?(?=[^\s_/|*])")
# In a prompt that lists its options, as "(A) …" anywhere, or as "1) …" at the start of a line.
OPTION_MARK = re.compile(r"(?:(?<=\s)\(?(?=[A-J])|\n\(?(?=[1-9]))(\w)[.):．] ?")
MAX_LABEL_WORDS = 4
ENDING_LENGTH = 4  # a text's last characters, which are enough for `SENTENCE_END` to match


class Trait(Enum):
    """What a cell may be, beside its shape."""

    ENDS_SENTENCE = auto()
    STARTS_LOWERCASE = auto()
    STARRED = auto()  # as in "The *owl* hunts."
    HAS_CLOZE_BLANK = auto()  # as in "The _ was small."
    TURNS = auto()  # a list of chat messages
    WHOLE_CONVERSATION = auto()  # turns that start with the user's
    TRANSCRIPT = auto()  # as in "Human: Hi. Assistant: Hello."
    QUESTION_ANSWER_PAIRS = auto()  # objects that each hold a question and its answer
    HAS_TAG = auto()  # as in "end.<EOS>"
    LIST = auto()  # of options, as in ["yes", "no"]


class Column:
    """Statistics of the cells in one column or nested field."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.first_cell: object = None  # the first that is not blank
        self.filled_count = 0  # the cells that are not blank
        self.character_count = 0  # of those cells
        self.values: set[str] = set()  # distinct values, collected until they exceed MAX_VALUES
        # How many cells have each label of a multiple-choice option, such as the "A" of "(A) yes".
        self.option_marks: Counter[str] = Counter()
        # How many one-line cells have each stand-in for a space, such as the "_" of "the_man".
        self.space_marks: Counter[str] = Counter()
        self._shapes: Counter[Shape] = Counter()
        self._traits: Counter[Trait] = Counter()

    def add(self, cells: Sequence[object]) -> None:
        """Count some more of the column's cells."""
        for cell, count in _distinct_with_counts(cells):
            shape = Shape.BLANK if cell in ([], {}) else shape_of(cell)
            self._shapes[shape] += count
            if shape != Shape.NUMBER and cell:  # numbers and empty cells have no traits
                for trait in _traits_of(cell):
                    self._traits[trait] += count
            if shape == Shape.BLANK:
                continue
            self.filled_count += count
            if isinstance(cell, str):
                self.character_count += count * len(cell)
                if not shape.is_number_or_code:
                    self._count_option_and_space_marks(cell, count)
            if self.first_cell is None:
                self.first_cell = cell
            if len(self.values) <= MAX_VALUES:
                self.values.add(str(cell).strip()[:MAX_VALUE_LENGTH])

    def _count_option_and_space_marks(self, cell: str, count: int) -> None:
        """Count a cell's option labels, as in "(A)", and its stand-ins for spaces, as in "a_man".

        The cell occurs `count` times, so each distinct mark in it is counted `count` times.
        """
        self.option_marks.update(dict.fromkeys(OPTION_MARK.findall(cell), count))
        if "\n" not in cell:  # only a one-line stimulus is likely to have marks for its spaces
            self.space_marks.update(dict.fromkeys(SPACE_MARK.findall(cell), count))

    def count(self, trait: Trait) -> int:
        return self._traits[trait]

    def share(self, trait: Trait) -> float:
        """Return the share of the filled cells that have a trait."""
        return self._traits[trait] / max(self.filled_count, 1)

    @property
    def shape(self) -> Shape:
        """The shape that most cells have."""
        return Shape.OTHER if self.has_turns else commonest(self._shapes)

    @property
    def has_turns(self) -> bool:
        """Whether more than a tenth of the cells are lists of chat messages."""
        return self.share(Trait.TURNS) > 0.1

    @property
    def has_cloze_blanks(self) -> bool:
        """Whether the cells usually have a blank to fill, as in "She poured the ___."."""
        return self.share(Trait.HAS_CLOZE_BLANK) >= USUALLY

    @property
    def has_lists(self) -> bool:
        """Whether most cells are lists that could be options."""
        return self.share(Trait.LIST) > 0.5

    @property
    def holds_text(self) -> bool:
        """Whether most cells are words, phrases or sentences, and not numbers or codes."""
        return self.shape >= Shape.WORD

    @property
    def is_label(self) -> bool:
        """Whether the cells are a few short names that repeat, such as "high constraint"."""
        distinct = len(self.values)
        min_repeats = 2 if distinct <= 8 else 10  # many labels need more evidence than a few
        is_repeated = distinct <= MAX_VALUES and self.filled_count >= distinct * min_repeats
        return is_repeated and all(map(looks_like_a_label, self.values))

    @property
    def is_prose(self) -> bool:
        """Whether the cells are conversations, or phrases and sentences that are not labels."""
        return self.has_turns or (self.shape.is_prose and not self.is_label)

    @property
    def has_varied_words(self) -> bool:
        """Whether the cells are single words, and neither labels nor single letters."""
        if self.shape != Shape.WORD or self.is_label:
            return False
        return any(len(value) > 1 for value in self.values)

    @property
    def is_unfinished(self) -> bool:
        """Whether the cells are texts that mostly stop mid-sentence, such as "She poured the"."""
        if self.has_turns:  # a list of chat messages has no final punctuation to judge by
            return False
        return self.share(Trait.ENDS_SENTENCE) <= SELDOM

    @property
    def starts_lowercase(self) -> bool:
        return self.share(Trait.STARTS_LOWERCASE) >= USUALLY


class Profile:
    """A table, with a `Column` of statistics for each of its columns and nested fields."""

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, Column],
        fields: Mapping[str, list[str]],
        in_memory: bool,
    ) -> None:
        self.table = table
        self._columns = columns
        self._fields = fields  # the nested fields, by the column or field above them
        self._in_memory = in_memory  # whether the table is read from memory, and not streamed

    @classmethod
    def of(cls, table: Table) -> "Profile":
        """Profile a table in one pass over its valid rows."""
        has_word_column = any(
            column_names.fits(name, column_names.WORD_OR_REGION) for name in table.columns
        )
        # A sheet or a CSV of words is read into memory later anyway, and doing so now saves a pass.
        in_memory = table.is_sheet_or_csv and has_word_column
        counter = _CellCounter(table)
        for batch in table.valid_cells(in_memory):
            for name, cells in batch.items():
                # A sheet's or a CSV's cells are never nested. A column with a dot in its name is
                # not looked into, because dots separate the steps of a field's path.
                may_be_nested = "." not in name and not table.is_sheet_or_csv
                counter.add(name, cells, depth=MAX_FIELD_DEPTH if may_be_nested else 0)
        return cls(table, counter.columns, counter.fields, in_memory)

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def columns(self, without: Iterable[str | None] = ()) -> list[str]:
        """List the columns in their order, each followed by its nested fields."""
        left_out = set(without)
        top_level = set(self.table.columns)

        def name_and_fields(name: str) -> Iterator[str]:
            if name in left_out:
                return
            yield name
            for field in self._fields.get(name, ()):
                if field not in top_level:  # a field that was made a column is listed as one
                    yield from name_and_fields(field)

        return [name for column in self.table.columns for name in name_and_fields(column)]

    def has_filled_fields(self, name: str) -> bool:
        """Tell whether a column has a nested field with something in it."""
        return any(self[field].filled_count for field in self._fields.get(name, ()))

    def columns_without_role(self, options: TableOptions) -> list[str]:
        """List the columns that the user's options do not name, without nested fields."""
        return [name for name in self.table.columns if name not in options.named_columns]

    def with_fields(self, names: Sequence[str]) -> "Profile":
        """Return the profile of the table in which these nested fields are columns."""
        table = self.table.with_fields(names)
        if all(name in self._columns for name in table.columns):  # all were counted already
            return Profile(table, self._columns, self._fields, self._in_memory)
        return Profile.of(table)

    def prose_columns(self, without: Iterable[str | None] = ()) -> list[str]:
        return [name for name in self.columns(without) if self[name].is_prose]

    def share_of_rows(
        self, test: Callable[[object, object], bool], first: str, second: str
    ) -> float:
        """Of the rows that fill both columns, return the share whose two cells pass a test."""
        table = self.table.with_fields([first, second])
        passed = total = 0
        # Only the original table is in memory. One with added fields is streamed.
        in_memory = self._in_memory and table is self.table
        for batch in table.valid_cells(in_memory):
            for first_cell, second_cell in zip(batch[first], batch[second], strict=True):
                if first_cell and second_cell:
                    total += 1
                    if test(first_cell, second_cell):
                        passed += 1
        return passed / max(total, 1)


class _CellCounter:
    """Builds a table's `Column`s, and finds its nested fields on the way."""

    def __init__(self, table: Table) -> None:
        self._top_level = set(table.columns)
        self.columns = {name: Column(name) for name in table.columns}
        self.fields: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, cells: Sequence[object], depth: int) -> None:
        """Count a column's cells, and the values inside them down to `depth` more levels."""
        self.columns[name].add(cells)
        if not depth:
            return
        for key, inner_cells in _nested_values(cells).items():
            field = f"{name}.{key}"
            if field in self._top_level:  # it is counted as a column in its own right
                continue
            if field not in self.columns:
                nested_field_count = len(self.columns) - len(self._top_level)
                if nested_field_count >= MAX_FIELDS:
                    continue
                self.columns[field] = Column(field)
                self.fields[name].append(field)
            self.add(field, inner_cells, depth - 1)


def looks_like_a_label(text: str) -> bool:
    """Tell whether a text is short and unlike a sentence or the start of one.

    "high constraint" and "High Constraint" are labels. "The owl" is not, as only its first word has
    a capital.
    """
    words = text.split()
    if len(words) > MAX_LABEL_WORDS or SENTENCE_END.search(text):
        return False
    starts_a_sentence = len(words) > 1 and text[0].isupper() and not text.istitle()
    return not starts_a_sentence


def _distinct_with_counts(cells: Sequence[object]) -> Iterable[tuple[object, int]]:
    """Return (cell, count) pairs, so that a cell that repeats is examined only once."""
    try:
        return Counter(cells).items()
    except TypeError:  # lists and dicts cannot be hashed
        return [(cell, 1) for cell in cells]


def _traits_of(cell: object) -> Iterator[Trait]:
    """Yield each trait that a cell has."""
    if turns := turns_in(cell):
        yield Trait.TURNS
        if is_whole_conversation(turns):
            yield Trait.WHOLE_CONVERSATION
        return
    if exchange_turns(cell):
        yield Trait.QUESTION_ANSWER_PAIRS
    if listed_options(cell):
        yield Trait.LIST
    if not isinstance(cell, str):
        return
    text = cell.strip()
    if SENTENCE_END.search(text[-ENDING_LENGTH:]):
        yield Trait.ENDS_SENTENCE
    if text[:1].islower():
        yield Trait.STARTS_LOWERCASE
    if is_starred(text):
        yield Trait.STARRED
    # Each cheap first test below saves most cells the slower one.
    if "_" in text and BLANK.search(text):
        yield Trait.HAS_CLOZE_BLANK
    if "<" in text and TAG.search(text):
        yield Trait.HAS_TAG
    if text.startswith("Human:") and transcript_turns(cell):
        yield Trait.TRANSCRIPT


def _nested_values(cells: Sequence[object]) -> dict[str, list[object]]:
    """Group the values inside dict or list cells by key or index.

    For example, [{"id": 1}, {"id": 2}] -> {"id": [1, 2]}. Chat turns are skipped, and so is a list
    directly inside a list.
    """
    values_by_key = defaultdict(list)
    for cell in cells:
        if not isinstance(cell, dict | list) or turns_in(cell):
            continue
        pairs = cell.items() if isinstance(cell, dict) else enumerate(cell[:MAX_LIST_ELEMENTS])
        for key, value in pairs:
            if isinstance(cell, list) and isinstance(value, list):
                continue
            if "." in str(key):  # such a key could not be told from a path like "answers.0"
                continue
            values_by_key[str(key)].append(value)
    return values_by_key
