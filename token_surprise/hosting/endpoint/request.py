"""Reads and checks the parts of a request that every task has."""

from collections.abc import Callable, Collection, Container, Mapping
from typing import Any

from inference.errors import InputError
from inference.job import Job
from inference.settings import Count, Settings, checked, parsed

Work = Callable[[Job, list[Any]], list[Any]]  # gives an answer for each input


def split_inputs(inputs: object) -> tuple[list[Any], bool]:
    """Return the items, and whether they came as a list. A list of messages is one item."""
    if not isinstance(inputs, str | list):
        raise InputError("inputs must be a text, or a list of texts or messages.")
    if not inputs:
        raise InputError("inputs is empty; send some text.")
    if isinstance(inputs, str) or isinstance(inputs[0], Mapping):
        return [inputs], False
    return inputs, True


def pop_settings(
    parameters: dict[str, Any], settings: type[Settings], only: Container[str] | None = None
) -> dict[str, Any]:
    """Remove the parameters that `settings` declares, and return their checked values."""
    values = {}
    for name, field in settings.specs().items():
        if name in parameters and (only is None or name in only):
            value = parameters.pop(name)
            if isinstance(value, str):  # a URL's arguments arrive as text
                values[name] = parsed(name, field, value)
            else:
                values[name] = checked(name, field.type, value)
    return values


def pop_truncate(parameters: dict[str, Any]) -> bool | int:
    """Remove `truncate` and its alias `truncation`, and return the value.

    True cuts an input to fit, and a number cuts it to that length.
    """
    truncation = parameters.pop("truncation", False)
    value = parameters.pop("truncate", truncation)
    return value if isinstance(value, bool) else checked("truncate", Count, value)


def truncated_length_or_refuse(
    length: int, capacity: int, truncate: bool | int, capacity_reason: str
) -> int:
    """Return how many of an input's tokens to keep, or refuse an input that cannot fit.

    `capacity_reason` completes the refusal "The input has N tokens, but …".
    """
    problem = f"The input has {length:,} tokens, but {capacity_reason}"
    if capacity < 1:
        raise InputError(f"{problem}; lower max_new_tokens.")
    if length > capacity and not truncate:
        raise InputError(f"{problem}; shorten it, or set truncate to cut it.")
    if isinstance(truncate, bool):
        return min(length, capacity)
    return min(length, capacity, truncate)


def refuse_unknown(parameters: Collection[str]) -> None:
    """Refuse any parameters that are left once the known ones have been removed."""
    if parameters:
        names = ", ".join(map(repr, parameters))
        raise InputError(
            f"This task has no parameter {names}; check the spelling, or leave it out."
        )
