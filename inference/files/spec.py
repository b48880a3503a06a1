"""How a table is read. It is decided once, and nothing that follows it guesses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from inference.errors import InputError
from inference.files.ambiguity import Keywords
from inference.files.options import ASTERISKS, AnswerFormat
from inference.files.templates import fields_of


@dataclass(frozen=True)
class Joined:
    """How rows of words or regions make up texts."""

    items: tuple[str, ...]  # rows that agree in these columns are one text
    position: str | None = None  # without one, they stand in the file's order
    gaps: str | None = None
    attach_punctuation: bool | None = None
    region_names: str | None = None  # the column by which regions are compared

    @property
    def columns(self) -> list[str]:
        return [*self.items, *filter(None, [self.position])]


@dataclass(frozen=True)
class Chat:
    """The texts are the assistant's. Whole conversations have no `prompts`."""

    prompts: tuple[str, ...] = ()
    system: str | None = None
    tools: str | None = None


@dataclass(frozen=True)
class Choices:
    """Each row is a prompt, which some choices follow."""

    shared: tuple[str, ...] = ()  # by all the rows
    columns: tuple[str, ...] = ()  # with each row's own
    answer: str | None = None
    answer_format: AnswerFormat | None = None
    template: str | None = None  # it makes the prompt, in place of the text


@dataclass(frozen=True, kw_only=True)
class FileSpec:
    """A table's dialect, and each column's role. The columns that are not read are carried."""

    texts: tuple[str, ...]  # one column, a pair's two sides, or several versions of a text
    is_pair: bool = False
    are_regions: bool = False  # the texts are no versions, but the parts of one sentence
    context: str | None = None
    context_template: str | None = None
    target: str | None = None  # a column, or ASTERISKS
    joined: Joined | None = None
    chat: Chat | None = None
    choices: Choices | None = None
    item: str | None = None  # among rows that are scored alone, it tells an interval's items apart
    group: str | None = None
    carried: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # the carried columns that hold prose
    dialect: Keywords = field(default_factory=dict)
    verbatim: bool = False
    space_mark: str | None = None
    joiner: str | None = None

    def __post_init__(self) -> None:
        others = [self.target, self.group, *(self.joined.columns if self.joined else ())]
        if len(set(self.read)) < len(self.read) or set(others) & set(self.read):
            raise InputError("One column is named for two uses; choose different ones.")

    @cached_property
    def read(self) -> list[str]:
        """List the columns whose cells the model reads as they are."""
        prompts = self.chat.prompts if self.chat else ()
        return [*self.texts, *filter(None, [self.context]), *prompts]

    @cached_property
    def fields(self) -> list[str]:
        """List the columns that fill a template."""
        return fields_of(self.context_template or (self.choices and self.choices.template) or None)

    @cached_property
    def keys(self) -> list[str]:
        """List the carried columns that the run relies on."""
        target = None if self.target == ASTERISKS else self.target
        joined = self.joined.columns if self.joined else []
        return [*joined, *filter(None, [target, self.group])]

    @cached_property
    def used(self) -> list[str]:
        """List all the columns that have a role."""
        others = [self.item]
        if self.chat:
            others += [self.chat.system, self.chat.tools]
        if self.choices:
            others += [*self.choices.columns, self.choices.answer]
        return list(dict.fromkeys([*self.read, *self.fields, *self.keys, *filter(None, others)]))

    @property
    def has_versions(self) -> bool:
        """Tell whether a row gives a result for each of several columns."""
        return len(self.texts) > 1 and not self.is_pair

    @cached_property
    def options(self) -> Keywords:
        """Give the complete set of options that reads the table in this way."""
        options: Keywords = {**self.dialect, "verbatim": self.verbatim, "group": self.group or ""}
        if self.chat:
            options["prompt_column"] = [*self.chat.prompts]
        elif self.context_template:
            options["template"] = self.context_template
        else:
            options["context_column"] = self.context or ""
        if self.is_pair:
            return {"good": self.texts[0], "bad": self.texts[1], **options}
        options = {"column": [*self.texts], "target_column": self.target or "", **options}
        options |= {**self._joining_options(), "space_mark": self.space_mark}
        if self.choices:
            options["choice_column"] = [*self.choices.columns]
            options["answer_column"] = self.choices.answer or ""
            options["answer_format"] = self.choices.answer_format
            options["template"] = self.choices.template
        return {name: value for name, value in options.items() if value is not None}

    def _joining_options(self) -> Keywords:
        if not self.joined:
            return {
                "each_alone": not self.are_regions,
                "item_column": [self.item] if self.item else [],
            }
        return {
            "each_alone": False,
            "item_column": [*self.joined.items],
            "position_column": self.joined.position or "",
            "gaps": self.joined.gaps,
            "attach_punctuation": self.joined.attach_punctuation,
        }

    def in_words(self) -> list[str]:
        """Say in clauses what each column is read as."""
        clauses = [self._text_in_words()]
        if self.chat and self.chat.prompts:
            clauses.append(f"the prompt is in {listed(self.chat.prompts)}")
        if self.context:
            clauses.append(f"the context is in {self.context!r}")
        if self.context_template:
            clauses.append(f"the context is {self.context_template!r}")
        if self.target:
            place = "asterisks" if self.target == ASTERISKS else repr(self.target)
            clauses.append(f"the target is in {place}")
        if self.group:
            clauses.append(
                f"the {'pairs' if self.is_pair else 'rows'} are grouped by {self.group!r}"
            )
        if self.joined:
            items, position = self.joined.items, self.joined.position
            rows = f"rows with the same {listed(items)}" if items else "the rows"
            order = f"the order of {position!r}" if position else "the file's order"
            clauses.append(f"{rows} are joined in {order}")
        if self.choices and self.choices.columns:
            clauses.append(f"the options are in {', '.join(map(repr, self.choices.columns))}")
        if self.choices and self.choices.answer and self.choices.answer_format:
            how = ANSWERS_IN_WORDS[self.choices.answer_format]
            clauses.append(f"the right one is in {self.choices.answer!r}, {how}")
        if self.space_mark:
            clauses.append(f"{self.space_mark!r} is read as a space")
        if self.unread:
            clauses.append(f"the prose in {listed(self.unread)} is not read")
        return clauses

    def _text_in_words(self) -> str:
        first, last = self.texts[0], self.texts[-1]
        noun = "reply" if self.chat else "sentence" if self.is_pair else "text"
        if self.is_pair:
            return f"the good {noun} is in {first!r}, and the bad one in {last!r}"
        if self.are_regions:
            return f"the regions of each sentence are in {', '.join(map(repr, self.texts))}"
        if self.has_versions:
            return f"the versions of the {noun} are in {listed(self.texts)}"
        if self.choices and self.choices.template:
            return f"the prompt is {self.choices.template!r}"
        if self.chat and not self.chat.prompts:
            return f"the assistant's turns in {first!r} are scored, as a chat's replies"
        return f"the {noun} is in {first!r}"


ANSWERS_IN_WORDS: dict[AnswerFormat, str] = {
    "column": "as its column's name",
    "letter": "as its letter",
    "text": "as its text",
    "from0": "as a number that counts from 0",
    "from1": "as a number that counts from 1",
}


def listed(names: Sequence[str]) -> str:
    return " and ".join(map(repr, names))
