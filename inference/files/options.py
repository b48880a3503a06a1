"""The settings that say how to read a file."""

from dataclasses import dataclass
from typing import Literal

from inference.errors import InputError
from inference.files.ambiguity import Keywords
from inference.files.templates import fields_of
from inference.settings import Joining, Natural, Settings, Strings, setting

TARGET_IN_ASTERISKS = "*"  # as `target_column`, it means that the texts mark their own *targets*
AnswerFormat = Literal["column", "letter", "text", "from0", "from1"]


@dataclass(frozen=True, kw_only=True)
class FileOptions(Settings):
    """The options for any file. A SyntaxGym suite takes no others."""

    encoding: str | None = setting(None, "Such as cp1251. Default: detected.")


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions, Joining):
    """How to read a table of any kind."""

    context_column: str | None = setting(
        None, "A column that is read first, but not scored; '' for none. Default: found."
    )
    template: str | None = setting(
        None, "Makes the context from columns, as in '{passage} {question}'.", has_escapes=True
    )
    prompt_column: Strings = setting(
        (), "The text is a chat's reply to this column. Repeat it for several. Default: found."
    )
    verbatim: bool = setting(
        False, "Keep a cell's spaces and accents, and a text file whole, just as they are."
    )
    delimiter: str | None = setting(None, "One character, tab or none. Default: detected.")
    header_row: Natural | None = setting(
        None, "The row with the columns' names; 0 if none. Default: detected."
    )
    sheet: str | None = setting(
        None, "A workbook's sheet, or the list in JSON that holds the rows, by name."
    )
    quotes: bool | None = setting(
        None, "Whether quotation marks wrap cells, or are text. Default: detected."
    )
    group: str | None = setting(
        None, "Sum up the rows for each value of this column; '' for none. Default: found."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template is not None and not fields_of(self.template):
            raise InputError("`template` names no column; write one in braces, as in {text}.")
        if self.template and self.prompt_column:
            raise InputError("Both `template` and `prompt_column` were given; use just one.")

    @property
    def named_columns(self) -> list[str]:
        """The columns that the user named, which help to find the header."""
        return given_names(self.context_column, *fields_of(self.template), *self.prompt_column)

    @property
    def non_defaults(self) -> Keywords:
        """The options that differ from their defaults."""
        values = {}
        for name, spec in self.specs().items():
            value = getattr(self, name)
            if value != spec.default:
                values[name] = value
        return values


@dataclass(frozen=True, kw_only=True)
class TextOptions(TableOptions):
    """How to read a table of texts, words or conversations, or a plain-text file."""

    column: Strings = setting(
        (), "The text column, by name or number. Repeat it for versions of a text. Default: found."
    )
    target_column: str | None = setting(
        None, "The words to measure; '*' for those in *asterisks*; '' for none. Default: found."
    )
    lines: bool | None = setting(
        None, "Score each line of a plain-text file on its own. If not, it is one text."
    )
    item_column: Strings = setting(
        (), "Rows that agree in this column are one text. Repeat it for several. Default: found."
    )
    position_column: str | None = setting(
        None, "Each row's place in its item; '' for the file's order. Default: found."
    )
    each_alone: bool | None = setting(
        None, "Score each row alone. If not, join rows by just the columns given. Default: found."
    )
    gaps: Literal["absent", "trimmed"] | None = setting(
        None, "What a gap in the positions is: a region that is absent, or a word that was trimmed."
    )
    space_mark: str | None = setting(
        None, "A mark in the texts that stands for a space, such as _ or /; '' for none."
    )
    attach_punctuation: bool | None = setting(
        None, "Put no space before a row of punctuation. Default: yes, unless a joiner is given."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.each_alone and self.position_column:
            raise InputError("`each_alone` joins no rows; leave out `position_column`.")

    @property
    def named_columns(self) -> list[str]:
        named = [*self.column, *self.item_column, self.position_column]
        if self.target_column != TARGET_IN_ASTERISKS:
            named.append(self.target_column)
        return given_names(*named) + super().named_columns


@dataclass(frozen=True, kw_only=True)
class ChoiceOptions(TextOptions):
    """How to read a multiple-choice test."""

    choice: Strings = setting((), "A choice for every prompt. Repeat it for each.")
    choice_column: Strings = setting(
        (), "A column with one of each row's own choices, or a list of them. Default: found."
    )
    answer_column: str | None = setting(
        None, "The column that names the right choice; '' for none. Default: found."
    )
    answer_format: AnswerFormat | None = setting(
        None, "How an answer names its choice. from0 and from1 are numbers. Default: found."
    )
    template: str | None = setting(
        None, "Makes the prompt from columns, as in 'Review: {text} It was'.", has_escapes=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.choice and self.choice_column:
            raise InputError("Both `choice` and `choice_column` were given; use just one.")
        if len(self.column) > 1:
            raise InputError("Choices follow one prompt; give one `column`, or a `template`.")

    @property
    def named_columns(self) -> list[str]:
        return [*super().named_columns, *self.choice_column, *given_names(self.answer_column)]


@dataclass(frozen=True, kw_only=True)
class PairOptions(TableOptions):
    """How to read a table of minimal pairs or of preferences."""

    good: str | None = setting(None, "The column of the sentences that should win.")
    bad: str | None = setting(None, "The column of the sentences that should lose.")

    @property
    def named_columns(self) -> list[str]:
        return given_names(self.good, self.bad) + super().named_columns


def given_names(*names: str | None) -> list[str]:
    """List the column names that are set, without None and ""."""
    return [name for name in names if name]
