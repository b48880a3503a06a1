"""Telling apart the models whose results share a table."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, NamedTuple

from inference.results.result import Result

LONGEST_DETAIL = 24  # characters of an adapter's name or the like, in a label


class ModelIdentity(NamedTuple):
    """A model's name, with every setting that makes it count as a different model."""

    model: str
    label: str | None
    quantize: str | None
    adapter: str | None
    checkpoint: str | None
    revision: str | None
    precision: str | None

    @classmethod
    def of(cls, result: Result) -> "ModelIdentity":
        """Return the identity of the model that made a result."""
        # A SyntaxGym suite's result has no text results, and records the model itself.
        source: Any = result.text_results[0] if result.text_results else result
        settings = source.settings
        return cls(
            model=source.model,
            label=settings.label,
            quantize=settings.quantize,
            adapter=settings.adapter,
            checkpoint=settings.checkpoint,
            revision=settings.revision,
            precision=settings.precision,
        )

    @property
    def details(self) -> tuple[str | None, ...]:
        """The settings that can tell apart two models of one name."""
        return self.quantize, self.adapter, self.checkpoint, self.revision, self.precision


def labels_of(models: Iterable[ModelIdentity]) -> dict[ModelIdentity, str]:
    """Return a distinct label for each model, by default the last part of its name.

    A later model with the same short name gets a suffix that says how it differs from the first.
    """
    labels: dict[ModelIdentity, str] = {}
    first_by_name: dict[str, ModelIdentity] = {}
    for identity in dict.fromkeys(models):
        short_name = identity.label or _last_part(identity.model)
        first = first_by_name.setdefault(short_name, identity)
        label = "_".join([short_name, *_differences(identity, first)])
        while label in labels.values():  # even the suffix does not set this model apart
            label = f"other_{label}"
        labels[identity] = label
    return labels


def _differences(identity: ModelIdentity, namesake: ModelIdentity) -> list[str]:
    """List what sets a model apart: its publisher or folder, or else the settings that differ."""
    if identity.model != namesake.model:
        return [PurePath(identity.model).parent.name]
    return [
        _last_part(detail)[:LONGEST_DETAIL]
        for detail, other in zip(identity.details, namesake.details, strict=True)
        if detail and detail != other
    ]


def _last_part(name: str) -> str:
    return PurePath(name).name or name
