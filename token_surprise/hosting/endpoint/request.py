"""Reading the parts of a request that every task has."""

from collections.abc import Callable, Collection, Container, Mapping
from typing import Any

from inference.errors import InputError
from inference.job import Job
from inference.settings import Count, Settings, checked, parsed

Work = Callable[[Job, list[Any]], list[Any]]  # gives an answer for each input


def split_inputs(inputs: Any) -> tuple[list[Any], bool]:
    """The items, and whether they came as a list. A list of messages is one item."""
    if not isinstance(inputs, str | list):
        raise InputError("inputs must be a text, or a list of texts or messages.")
    if not inputs:
        raise InputError("inputs is empty; send some text.")
    is_batch = isinstance(inputs, list) and not isinstance(inputs[0], Mapping)
    return (inputs if isinstance(inputs, list) and is_batch else [inputs]), is_batch


def take(
    parameters: dict[str, Any], settings: type[Settings], only: Container[str] | None = None
) -> dict[str, Any]:
    """Remove and check those that `settings` declares. A URL's arguments arrive as text."""
    taken = {}
    for name, field in settings.specs().items():
        if name in parameters and (only is None or name in only):
            value = parameters.pop(name)
            is_typed = isinstance(value, str)
            taken[name] = (
                parsed(name, field, value) if is_typed else checked(name, field.type, value)
            )
    return taken


def take_truncate(parameters: dict[str, Any]) -> bool | int:
    """Remove `truncate` and give its value. True cuts to fit, and a number cuts to that length."""
    value = parameters.pop("truncate", parameters.pop("truncation", False))
    return value if isinstance(value, bool) else checked("truncate", Count, value)


def allowed_length(length: int, room: int, truncate: bool | int, why: str) -> int:
    if (not truncate and length > room) or room < 1:
        advice = "lower max_new_tokens" if room < 1 else "shorten it, or set truncate to cut it"
        raise InputError(f"The input has {length:,} tokens, but {why}; {advice}.")
    return min(length, room, length if isinstance(truncate, bool) else truncate)


def refuse_unknown(parameters: Collection[str]) -> None:
    if parameters:
        names = ", ".join(map(repr, parameters))
        raise InputError(
            f"This task has no parameter {names}; check the spelling, or leave it out."
        )
