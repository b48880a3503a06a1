"""What every analysis returns: a record that has JSON, and rows for a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from inference.errors import InputError
from inference.records import LocalInt, Message, Origin, Record, names_of, optional
from inference.results.table_writer import Table

JSON_FORMAT = 1
HOSTED = "hosted"  # the back end of a reply that was written elsewhere
Row = dict[str, Any]
RunState = Literal["complete", "stopped", "failed"]


@dataclass(frozen=True, slots=True)
class ScoreSettings(Record):
    """All that a reader needs, beside the model's name, to get the same numbers."""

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
    """A kind of result names its `COLUMNS` for each unit, and fills them in `own_cells`."""

    COLUMNS: ClassVar[Mapping[str, Sequence[str]]]  # the first unit is the default
    SHARED_COLUMNS: ClassVar[Sequence[str]] = (
        *("error", "notes", "model", *SETTING_COLUMNS, "context", "item_text", "run_state"),
    )

    MEASURES: ClassVar[Mapping[str, Sequence[str]]] = {}  # for the user's own table, by unit
    RANKED_BY: ClassVar = "bits_per_token"  # unless another measure is named

    plot: ClassVar[Callable[..., Any]]  # the layer that draws gives it

    format: int = JSON_FORMAT

    @property
    def sides(self) -> tuple["TextResult", ...]:
        """The results for single texts that this one is made of."""
        return ()

    @property
    def origin(self) -> Origin:
        return self.sides[0]

    @property
    def fault(self) -> str | None:
        """Why there are no numbers."""
        return next((side.error for side in self.sides if side.error), None)

    @property
    def all_notes(self) -> list[str]:
        return notes_of(*self.sides)

    def own_cells(self, unit: str) -> Iterable[Row]:
        raise NotImplementedError

    def measured(self, unit: str) -> Iterable[Row]:
        """Give the `MEASURES` of each of this result's units."""
        return self.own_cells(unit)

    @classmethod
    def usual_measures(cls, goes_on: bool) -> Sequence[str]:
        """`goes_on` tells whether each unit is read after something of its own."""
        return cls.MEASURES["text"]

    def shared_cells(self) -> Row:
        first = self.sides[0]
        named = ("file", "row_number", "model", "context", "item_text", "run_state")
        return {
            **{name: getattr(first, name) for name in named},
            **settings_cells(first.settings),
            "error": self.fault,
            "notes": " ".join(self.all_notes) or None,
        }

    def rows(self, unit: str | None = None) -> Iterator[Row]:
        """Yield the rows of this result's CSV. One without numbers still gets a row."""
        unit, shared = self.checked_unit(unit), self.shared_cells()
        blank = {name: shared.get(name) for name in self.columns(unit)}
        for own in list(self.own_cells(unit)) or [{}]:
            yield {name: own.get(name, usual) for name, usual in blank.items()}

    def to_dataframe(self, unit: str | None = None) -> Any:
        """A pandas table with the columns of the CSV."""
        return self.table(unit, list(self.origin.row or ())).to_dataframe([self])

    @classmethod
    def checked_unit(cls, unit: str | None) -> str:
        if unit and unit not in cls.COLUMNS:
            raise InputError(f"unit must be one of {', '.join(cls.COLUMNS)}, not {unit!r:.40}.")
        return unit or next(iter(cls.COLUMNS))

    @classmethod
    def columns(cls, unit: str) -> list[str]:
        return list(dict.fromkeys(["file", "row_number", *cls.COLUMNS[unit], *cls.SHARED_COLUMNS]))

    @classmethod
    def table(cls, unit: str | None, carried: Sequence[str] = ()) -> Table:
        """The input's `carried` columns follow the row's number, as `input_NAME` if need be."""
        ours = cls.columns(unit := cls.checked_unit(unit))

        def rows_of(result: Result) -> Iterator[list[Any]]:
            theirs = [(result.origin.row or {}).get(name) for name in carried]
            for row in result.rows(unit):
                file, number, *cells = map(row.get, ours)
                yield [file, number, *theirs, *cells]

        columns = [*ours[:2], *apart_from(ours, carried, "input_"), *ours[2:]]
        return Table(columns, rows_of, copied={1: None, **dict(enumerate(carried, 2))})


@dataclass(frozen=True, kw_only=True)
class TextResult(Origin, Result):
    """What one model made of one text. If it has an `error`, it has no numbers."""

    model: str
    text: str
    context: str | tuple[Message, ...]
    error: str | None = None
    notes: tuple[str, ...] = ()
    settings: ScoreSettings
    run_state: RunState = optional("complete")  # whether the run got to the end of its files

    @classmethod
    def failed(cls, **known: Any) -> Self:
        return cls(**known)

    @property
    def sides(self) -> tuple[Self]:
        return (self,)

    def placed(self, origin: Origin, notes: Sequence[str]) -> Self:
        """Give this as the result of a row of a file, which may have notes of its own."""
        return replace(self, **vars(origin), notes=(*notes, *self.notes))


def notes_of(*results: TextResult) -> list[str]:
    """List their notes, each note once."""
    return list(dict.fromkeys(note for result in results for note in result.notes))


def settings_cells(settings: ScoreSettings, ending: str = "") -> Row:
    return {name + ending: getattr(settings, name) for name in SETTING_COLUMNS}


def apart_from(taken: Sequence[str], names: Sequence[str], prefix: str) -> list[str]:
    """Put the prefix before each of the names that is taken, as often as it needs."""
    found: list[str] = []
    for name in names:
        new = name
        while new in taken or new in found or (new != name and new in names):
            new = prefix + new
        found.append(new)
    return found
