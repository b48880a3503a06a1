"""What all records share. Their attributes are named as in their JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

Message = dict[str, Any]  # `role` and `content`, and perhaps `tool_calls`
Context = str | Sequence[Message]  # it is read before a text, but not scored
TextOrIds = str | Sequence[int]
# An int that is None only in a hosted model's reply, such as a token's id. Such a reply never
# reaches our models, so `Any` spares their code the type checker's tests for None. At run time it
# is `int | None`, against which stored JSON is validated.
if TYPE_CHECKING:
    LocalInt = int | Any
else:
    LocalInt = int | None


class Record:
    """The base of every dataclass that is written as JSON."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Return this record as strict JSON, in which what is unknown or not finite is None."""
        return _json_value(self)


class Records(list[Any]):
    """A list of records, which a notebook can show as a whole."""


def _json_value(value: Any) -> Any:
    """Convert a value to plain JSON types, recursively. NaN and infinity become None."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if is_dataclass(value):
        return {
            spec.name: _json_value(getattr(value, spec.name))
            for spec in fields(value)
            if _is_written(spec, getattr(value, spec.name))
        }
    return value


def _is_written(spec: Field[Any], value: object) -> bool:
    """Tell whether a field with this value goes into the JSON."""
    if spec.metadata.get("is_private"):
        return False
    if spec.metadata.get("is_optional"):
        return value != spec.default
    return True


def to_json(record: Record) -> str:
    return json.dumps(record.to_dict(), allow_nan=False) + "\n"


def optional(default: Any) -> Any:
    """Declare a field that JSON leaves out while it has its default."""
    return field(default=default, metadata={"is_optional": True})


def names_of(kind: type, without: Sequence[str] = ()) -> list[str]:
    """List the names of a dataclass's fields."""
    return [spec.name for spec in fields(kind) if spec.name not in without]


@dataclass(frozen=True, slots=True)
class Cell(Record):
    """A cell that was read from a row. `place` is its column's index in the table."""

    place: int
    column: str
    value: Any


@dataclass(frozen=True)
class Origin(Record):
    """Where an input came from. Its result carries this whole."""

    file: str | None = None
    row_number: int | None = None
    item: str | None = None  # if the text is one region of an item, read after those before it
    row: dict[str, Any] | None = None
    item_text: str | None = optional(None)  # the item as it was joined, or this row's part of it
    cells_read: tuple[Cell, ...] = optional(())  # with `row`, they make up the row as it was
    group_column: str | None = optional(None)  # the column of `row` by which results are summed up
    region: str | None = optional(None)  # its name or position, if regions are grouped
    delimiter: str = optional(",")  # the input's, so that its table is written back with it
    version_column: str | None = optional(None)  # of `row`: it names the version that was scored
    file_spec: dict[str, Any] | None = optional(None)  # the options that repeat this reading
    # The DataFrame that the row is of, whose index and types the user's own table keeps.
    frame: Any = field(default=None, compare=False, repr=False, metadata={"is_private": True})

    @property
    def version(self) -> str | None:
        """The name of the column that was scored, if the row has several versions of its text."""
        if not self.version_column:
            return None
        # `version_column` is a column that we add to the row, and its cell holds that name.
        return (self.row or {})[self.version_column]
