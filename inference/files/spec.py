"""`FileSpec`: the role of each column of a table. It is decided once, before any scoring.

A "carried" column is copied into the results unchanged. The "dialect" is the options that parse the
file into cells, such as its encoding and delimiter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from inference.errors import InputError
from inference.files.ambiguity import Keywords
from inference.files.options import TARGET_IN_ASTERISKS, AnswerFormat, given_names
from inference.files.templates import fields_of


@dataclass(frozen=True)
class Joined:
    """How rows of words or regions make up texts."""

    item_columns: tuple[str, ...]  # rows that agree in these columns are one text
    position: str | None = None  # the column that orders the words; else the file's order does
    gaps: str | None = None  # "absent" or "trimmed"
    attach_punctuation: bool | None = None
    region_names: str | None = None  # the column whose labels match regions across groups

    @property
    def columns(self) -> list[str]:
        """The columns that name each row's item, then the column that orders the words, if any."""
        return [*self.item_columns, *given_names(self.position)]


@dataclass(frozen=True)
class Chat:
    """The columns that come before a chat's reply. Whole conversations have no `prompts`."""

    prompts: tuple[str, ...] = ()
    system: str | None = None
    tools: str | None = None


@dataclass(frozen=True)
class Choices:
    """The choices that follow each row's prompt, and which of them is right."""

    shared: tuple[str, ...] = ()  # the choices themselves, if all rows have the same
    columns: tuple[str, ...] = ()  # or else the columns with each row's own
    answer: str | None = None  # the column that names the right one
    answer_format: AnswerFormat | None = None
    template: str | None = None  # it makes the prompt, in place of the text


@dataclass(frozen=True, kw_only=True)
class FileSpec:
    """A table's dialect, and each column's role. The columns that are not read are carried."""

    texts: tuple[str, ...]  # one column, a pair's two sides, or several versions of a text
    is_pair: bool = False
    are_regions: bool = False  # the `texts` are the parts of one sentence, and not versions
    context: str | None = None
    context_template: str | None = None
    target: str | None = None  # a column, or TARGET_IN_ASTERISKS
    joined: Joined | None = None
    chat: Chat | None = None
    choices: Choices | None = None
    item: str | None = None  # for confidence intervals, among rows that are scored alone
    group: str | None = None
    carried: tuple[str, ...] = ()  # the columns that go into the results as they are
    unread: tuple[str, ...] = ()  # the carried columns that hold prose
    dialect: Keywords = field(default_factory=dict)
    verbatim: bool = False
    space_mark: str | None = None
    joiner: str | None = None

    def __post_init__(self) -> None:
        key_columns = {self.target, self.group}
        if self.joined:
            key_columns.update(self.joined.columns)
        is_read_twice = len(set(self.read_columns)) < len(self.read_columns)
        if is_read_twice or key_columns.intersection(self.read_columns):
            raise InputError("One column is named for two uses; choose different ones.")

    @cached_property
    def read_columns(self) -> list[str]:
        """The columns whose cells are the model's input: the texts, the context and the prompts."""
        return [*self.texts, *self.context_and_prompt_columns]

    @cached_property
    def context_and_prompt_columns(self) -> list[str]:
        """The columns that the model reads before a text: its context, and a chat's prompts."""
        prompts = self.chat.prompts if self.chat else ()
        return [*given_names(self.context), *prompts]

    @cached_property
    def template_columns(self) -> list[str]:
        """The columns that fill a template."""
        prompt_template = self.choices.template if self.choices else None
        return fields_of(self.context_template or prompt_template)

    @cached_property
    def key_columns(self) -> list[str]:
        """The columns that give a row's item, position, target or group."""
        target = None if self.target == TARGET_IN_ASTERISKS else self.target
        joined = self.joined.columns if self.joined else []
        return joined + given_names(target, self.group)

    @cached_property
    def used_columns(self) -> list[str]:
        """All the columns that have a role."""
        columns = (
            self.read_columns + self.template_columns + self.key_columns + given_names(self.item)
        )
        if self.chat:
            columns += given_names(self.chat.system, self.chat.tools)
        if self.choices:
            columns += given_names(*self.choices.columns, self.choices.answer)
        return list(dict.fromkeys(columns))

    @property
    def has_versions(self) -> bool:
        """Whether several columns of a row are each scored, and each give their own result."""
        return len(self.texts) > 1 and not self.is_pair

    @cached_property
    def options(self) -> Keywords:
        """The complete set of options that reads the table in this way.

        An unused role is given as empty, as leaving it out would let a column be detected for it.
        """
        options: Keywords = {**self.dialect, "verbatim": self.verbatim, "group": self.group or ""}
        if self.chat:
            options["prompt_column"] = list(self.chat.prompts)
        elif self.context_template:
            options["template"] = self.context_template
        else:
            options["context_column"] = self.context or ""
        if self.is_pair:  # `PairOptions` has none of the options below
            return {"good": self.texts[0], "bad": self.texts[1], **options}
        options = {"column": list(self.texts), "target_column": self.target or "", **options}
        options |= self._joining_options()
        options["space_mark"] = self.space_mark
        if self.choices:
            options["choice_column"] = list(self.choices.columns)
            options["answer_column"] = self.choices.answer or ""
            options["answer_format"] = self.choices.answer_format
            options["template"] = self.choices.template
        return {name: value for name, value in options.items() if value is not None}

    def _joining_options(self) -> Keywords:
        """Return the options that say whether and how rows are joined into texts."""
        if not self.joined:
            # No rows are joined, but with `are_regions` a row's text columns make up one sentence.
            is_each_text_alone = not self.are_regions
            return {"each_alone": is_each_text_alone, "item_column": given_names(self.item)}
        return {
            "each_alone": False,
            "item_column": list(self.joined.item_columns),
            "position_column": self.joined.position or "",
            "gaps": self.joined.gaps,
            "attach_punctuation": self.joined.attach_punctuation,
        }

    def describe(self) -> list[str]:
        """List clauses that tell the user each column's role, such as "the text is in 'word'"."""
        clauses = [self._describe_text()]
        if self.chat and self.chat.prompts:
            clauses.append(f"the prompt is in {quoted_names(self.chat.prompts)}")
        if self.context:
            clauses.append(f"the context is in {self.context!r}")
        if self.context_template:
            clauses.append(f"the context is {self.context_template!r}")
        if self.target:
            place = "asterisks" if self.target == TARGET_IN_ASTERISKS else repr(self.target)
            clauses.append(f"the target is in {place}")
        if self.group:
            rows = "pairs" if self.is_pair else "rows"
            clauses.append(f"the {rows} are grouped by {self.group!r}")
        if self.joined:
            items, position = self.joined.item_columns, self.joined.position
            rows = f"rows with the same {quoted_names(items)}" if items else "the rows"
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
            clauses.append(f"the prose in {quoted_names(self.unread)} is not read")
        return clauses

    def _describe_text(self) -> str:
        """Return the clause that says which columns are scored."""
        first, last = self.texts[0], self.texts[-1]
        if self.is_pair:
            noun = "reply" if self.chat else "sentence"
            return f"the good {noun} is in {first!r}, and the bad one in {last!r}"
        noun = "reply" if self.chat else "text"
        if self.are_regions:
            return f"the regions of each sentence are in {', '.join(map(repr, self.texts))}"
        if self.has_versions:
            return f"the versions of the {noun} are in {quoted_names(self.texts)}"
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


def quoted_names(names: Sequence[str]) -> str:
    """Write names for a message, as in 'item' and 'condition'."""
    return " and ".join(map(repr, names))
