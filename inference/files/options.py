"""The settings that say how to read a file."""

from dataclasses import dataclass
from typing import Literal

from inference.errors import InputError
from inference.settings import Joining, Natural, Settings, Strings, setting

ASTERISKS = "*"  # in place of a column of targets


@dataclass(frozen=True, kw_only=True)
class FileOptions(Settings):
    encoding: str | None = setting(None, "Such as cp1251. Default: detected.")


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions, Joining):
    context_column: str | None = setting(
        None, "A column that is read first, but not scored; '' for none. Default: found."
    )
    verbatim: bool = setting(
        False, "Keep a cell's spaces and accents, and a text file whole, just as they are."
    )
    delimiter: str | None = setting(None, "One character, tab or none. Default: detected.")
    header_row: Natural | None = setting(
        None, "The row with the columns' names; 0 if none. Default: detected."
    )
    sheet: str | None = setting(None, "A workbook's sheet, or a JSON object's list, by name.")
    quotes: bool | None = setting(
        None, "Whether quotation marks wrap cells, or are text. Default: detected."
    )
    group: str | None = setting(
        None, "Sum up the rows for each value of this column; '' for none. Default: found."
    )

    @property
    def named_columns(self) -> list[str]:
        """The columns that the user named, which help to find the header."""
        return [self.context_column] if self.context_column else []


@dataclass(frozen=True, kw_only=True)
class TextOptions(TableOptions):
    column: str | None = setting(
        None, "The text column, by name or number. Default: the obvious one."
    )
    target_column: str | None = setting(
        None, "The words to measure; '*' for those in *asterisks*; '' for none. Default: found."
    )
    lines: bool = setting(False, "Score each line of a plain-text file on its own.")
    item_column: Strings = setting(
        (), "Rows that agree in this column are one text. Repeat it for several. Default: found."
    )
    position_column: str | None = setting(
        None, "Each row's place in its item; '' for the file's order. Default: found."
    )
    each_alone: bool = setting(False, "Score each row alone, even in a table of words.")
    gaps: Literal["absent", "trimmed"] | None = setting(
        None, "What a gap in the positions is: a region that is absent, or a word that was trimmed."
    )
    attach_punctuation: bool | None = setting(
        None, "Put no space before a row of punctuation. Default: yes, unless a joiner is given."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.each_alone and (self.item_column or self.position_column):
            raise InputError("`each_alone` joins no rows; leave out the item and position columns.")

    @property
    def named_columns(self) -> list[str]:
        named = [self.column, self.context_column, *self.item_column, self.position_column]
        named += [] if self.target_column == ASTERISKS else [self.target_column]
        return [name for name in named if name]


@dataclass(frozen=True, kw_only=True)
class ChoiceOptions(TextOptions):
    choice: Strings = setting((), "A choice for every prompt. Repeat it for each.")
    choice_column: Strings = setting(
        (), "A column with one of each row's own choices, or a list of them. Default: found."
    )
    answer_column: str | None = setting(
        None, "The right choice, as its text, letter or column's name; '' for none. Default: found."
    )
    template: str | None = setting(
        None, "Makes the prompt from columns, as in 'Review: {text} It was'.", has_escapes=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.choice and self.choice_column:
            raise InputError("Both `choice` and `choice_column` were given; use just one.")

    @property
    def named_columns(self) -> list[str]:
        return [*super().named_columns, *self.choice_column, *filter(None, [self.answer_column])]


@dataclass(frozen=True, kw_only=True)
class PairOptions(TableOptions):
    good: str | None = setting(None, "The column of the sentences that should win.")
    bad: str | None = setting(None, "The column of the sentences that should lose.")

    @property
    def named_columns(self) -> list[str]:
        return [name for name in (self.good, self.bad, self.context_column) if name]
