"""Telling apart the models whose results share a table."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, NamedTuple

from inference.results.result import Result, apart_from


class ModelIdentity(NamedTuple):
    """A model, with all that can make it another."""

    model: str
    label: str | None
    quantize: str | None
    adapter: str | None
    checkpoint: str | None
    revision: str | None
    precision: str | None

    @classmethod
    def of(cls, result: Result) -> "ModelIdentity":
        first: Any = result.sides[0] if result.sides else result
        return cls(first.model, *(getattr(first.settings, name) for name in cls._fields[1:]))


def labels_of(scorers: Iterable[ModelIdentity]) -> dict[ModelIdentity, str]:
    """A label is the end of the model's name. Namesakes add what sets them apart from the first."""
    labels, firsts = dict[ModelIdentity, str](), dict[str, ModelIdentity]()
    for scorer in dict.fromkeys(scorers):
        short = scorer.label or _end_of(scorer.model)
        first = firsts.setdefault(short, scorer)
        owner = [PurePath(scorer.model).parent.name] if scorer.model != first.model else []
        own = [_end_of(a)[:24] for a, b in zip(scorer[2:], first[2:], strict=True) if a and a != b]
        label = "_".join([short, *(owner or own)])
        labels[scorer] = apart_from([*labels.values()], [label], "other_")[0]
    return labels


def _end_of(name: str) -> str:
    return PurePath(name).name or name
