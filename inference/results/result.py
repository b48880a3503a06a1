"""What every analysis returns: a record that has JSON, and rows for a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from inference.errors import InputError
from inference.records import LocalInt, Message, Origin, Record, names_of, optional
from inference.results.table_writer import Table

if TYPE_CHECKING:
    import pandas

JSON_FORMAT = 1
HOSTED = "hosted"  # the back end of a reply that was written elsewhere
Row = dict[str, Any]
RunState = Literal["complete", "stopped", "failed"]


@dataclass(frozen=True, slots=True)
class ScoreSettings(Record):
    """All that is needed, beside the model's name, to get the same numbers again."""

    revision: str | None
    backend: str
    precision: str | None  # vLLM does not tell
    dtype: str | None
    quantize: str | None
    start_token: str | None
    window: LocalInt
    stride: LocalInt
    adapter: str | None = None
    checkpoint: str | None = None
    words: str = optional("whitespace")
    special_tokens: bool = optional(False)
    masking: str | None = optional(None)  # of a masked model, whose numbers are pseudo-likelihoods
    joiner: str = optional("")  # what the model read between the context and the text
    template_date: str | None = optional(None)  # the date that the chat template was given
    label: str | None = optional(None)  # the user's own name for the model
    token_surprise_version: str | None = optional(None)  # earlier releases did not record it

    @property
    def is_hosted(self) -> bool:
        return self.backend == HOSTED


SETTING_COLUMNS = names_of(ScoreSettings, without=["label"])


@dataclass(frozen=True, kw_only=True)
class Result(Record):
    """The base of all results.

    A subclass names its `COLUMNS` for each unit, such as token or word, and fills them in
    `own_cells`. The `SHARED_COLUMNS` are the same in all of a result's rows.
    """

    COLUMNS: ClassVar[Mapping[str, Sequence[str]]]  # the first unit is the default
    SHARED_COLUMNS: ClassVar[Sequence[str]] = (
        "error",
        "notes",
        "model",
        *SETTING_COLUMNS,
        "context",
        "item_text",
        "run_state",
    )

    MEASURES: ClassVar[Mapping[str, Sequence[str]]] = {}  # to add to the user's table, by unit
    RANKED_BY: ClassVar = "bits_per_token"  # unless another measure is named

    plot: ClassVar[Callable[..., Any]]  # `token_surprise` sets it, as plots lie in a higher layer

    format: int = JSON_FORMAT

    @property
    def text_results(self) -> tuple["TextResult", ...]:
        """The single-text results that this one is made of, such as a pair's two sentences."""
        return ()

    @property
    def origin(self) -> Origin:
        """The file and row that the input came from."""
        # A `TextResult` is itself an `Origin`. All of a result's texts (a pair has two) come from
        # one input row, so the first text's will do.
        return self.text_results[0]

    @property
    def fault(self) -> str | None:
        """The first error among this result's texts (a pair has two), or None if none failed.

        A result with an error has no numbers.
        """
        return next((text.error for text in self.text_results if text.error), None)

    @property
    def all_notes(self) -> list[str]:
        """The notes of all this result's texts (a pair has two), without repeats."""
        return notes_of(*self.text_results)

    def own_cells(self, unit: str) -> Iterable[Row]:
        """Return the cells of the unit's `COLUMNS`, with a row for each token, word or the like."""
        raise NotImplementedError

    def measured(self, unit: str) -> Iterable[Row]:
        """Return the measures to add to the user's input table, with a row for each text or word.

        By default they are taken from `own_cells`. A subclass with other `MEASURES` overrides this.
        """
        return self.own_cells(unit)

    @classmethod
    def usual_measures(cls, rows_have_own_context: bool) -> Sequence[str]:
        """Return the measures that are added to the user's input table when none are named.

        `rows_have_own_context` is for subclasses. It is true if each row's text follows earlier
        rows' words, or a context given in the same row.
        """
        return cls.MEASURES["text"]

    def shared_cells(self) -> Row:
        """Return the cells that are the same in all of this result's rows."""
        first_text = self.text_results[0]  # in a pair, the first stands for both
        attributes = ("file", "row_number", "model", "context", "item_text", "run_state")
        return {
            **{name: getattr(first_text, name) for name in attributes},
            **settings_cells(first_text.settings),
            "error": self.fault,
            "notes": " ".join(self.all_notes) or None,
        }

    def rows(self, unit: str | None = None) -> Iterator[Row]:
        """Yield the rows of this result's CSV. A result without numbers still gets one row."""
        unit = self.checked_unit(unit)
        shared = self.shared_cells()
        defaults = {name: shared.get(name) for name in self.columns(unit)}
        for cells in list(self.own_cells(unit)) or [{}]:
            yield {name: cells.get(name, default) for name, default in defaults.items()}

    def to_dataframe(self, unit: str | None = None) -> "pandas.DataFrame":
        """Return a pandas table with the columns of the CSV."""
        unread_cells = self.origin.row or {}  # the input's cells that the model did not read
        return self.table(unit, carried=list(unread_cells.keys())).to_dataframe([self])

    @classmethod
    def checked_unit(cls, unit: str | None) -> str:
        """Check that this kind of result has rows for the unit. None stands for its default."""
        if unit and unit not in cls.COLUMNS:
            raise InputError(f"unit must be one of {', '.join(cls.COLUMNS)}, not {unit!r:.40}.")
        return unit or next(iter(cls.COLUMNS))

    @classmethod
    def columns(cls, unit: str) -> list[str]:
        return list(dict.fromkeys(["file", "row_number", *cls.COLUMNS[unit], *cls.SHARED_COLUMNS]))

    @classmethod
    def table(cls, unit: str | None, carried: Sequence[str] = ()) -> Table:
        """Return the table for results of this kind.

        `carried` names the input's columns that are copied in after the row number. One whose name
        clashes with a result's column becomes `input_NAME`.
        """
        unit = cls.checked_unit(unit)
        result_columns = cls.columns(unit)

        def rows_of(result: Result) -> Iterator[list[Any]]:
            input_row = result.origin.row or {}
            carried_cells = [input_row.get(name) for name in carried]
            for row in result.rows(unit):
                file, row_number, *cells = map(row.get, result_columns)
                yield [file, row_number, *carried_cells, *cells]

        file_column, number_column, *other_columns = result_columns
        carried_columns = prefix_clashing(result_columns, carried, "input_")
        columns = [file_column, number_column, *carried_columns, *other_columns]
        input_name_by_index = {
            columns.index(column): input_name
            for column, input_name in zip(carried_columns, carried, strict=True)
        }
        return Table(
            columns,
            rows_of,
            input_name_by_index=input_name_by_index,
            row_number_index=columns.index(number_column),
        )


@dataclass(frozen=True, kw_only=True)
class TextResult(Origin, Result):
    """One model's result for one text. If it has an `error`, it has no numbers."""

    model: str
    text: str
    context: str | tuple[Message, ...]
    error: str | None = None
    notes: tuple[str, ...] = ()
    settings: ScoreSettings
    run_state: RunState = optional("complete")  # whether the run got to the end of its files

    @classmethod
    def failed(cls, **known: Any) -> Self:
        """Make a result without numbers from the fields that are known, which include the error."""
        return cls(**known)

    @property
    def text_results(self) -> tuple[Self]:
        """The single-text results that this one is made of: only itself."""
        return (self,)

    def with_origin(self, origin: Origin, notes: Sequence[str]) -> Self:
        """Return a copy that records the file and row that it came from, and that row's notes."""
        return replace(self, **vars(origin), notes=(*notes, *self.notes))


def notes_of(*results: TextResult) -> list[str]:
    """List the notes of all these results, without repeats."""
    return list(dict.fromkeys(note for result in results for note in result.notes))


def settings_cells(settings: ScoreSettings, suffix: str = "") -> Row:
    return {name + suffix: getattr(settings, name) for name in SETTING_COLUMNS}


def prefix_clashing(taken: Sequence[str], names: Sequence[str], prefix: str) -> list[str]:
    """Return the names, each with the prefix added as often as it takes to make it unique.

    With `taken=["text"]` and the prefix "input_", ["text", "id"] becomes ["input_text", "id"].
    """
    unique_names: list[str] = []
    for name in names:
        candidate = name
        other_names = set(names) - {name}
        while candidate in taken or candidate in unique_names or candidate in other_names:
            candidate = prefix + candidate
        unique_names.append(candidate)
    return unique_names
