"""Inputs made from the settings' declarations. A script sends their values with its request."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import Field
from typing import Any, Generic

import gradio as gr

from components import widgets
from inference.errors import respelled
from inference.limits import LIMIT_OF, Kind, Limits
from inference.settings import checked, parsed, schema_of

YES_OR_NO = {"True": "yes", "False": "no"}
QUOTED = re.compile(r"""(['"])(.*)\1""")  # as in a shell: a box cannot show a space, or nothing


def as_typed(value: Any) -> Any:
    """Write a setting's value as its box or list holds it."""
    if isinstance(value, bool):
        return YES_OR_NO[str(value)]
    return f"'{value}'" if value in ("", " ") else str(value)


def typed_value(field: Field[Any], typed: str, label: str | None = None) -> Any:
    """Read what a box holds. If it is empty, give None."""
    is_text, name = schema_of(field.type)["type"] == "string", label or field.name
    if is_text and (quoted := QUOTED.fullmatch(typed)):
        return parsed(name, field, quoted[2])
    typed = typed if is_text else typed.strip()
    return parsed(name, field, typed) if typed else None


def text_box(
    label: str, elem_id: str, start: str = "", about: str = "", hint: str = "", rows: int = 0
) -> gr.HTML:
    """Make a box of our own, as Gradio empties its boxes while it builds the page.

    With no `rows`, it holds one line.
    """
    look = {"start": start, "about": about, "hint": hint, "rows": rows}
    return widgets.widget("box", title=label, elem_id=elem_id, **look)


def with_labels(message: str, labels: Mapping[str, str]) -> str:
    """Spell the settings that a message names as the labels of their fields."""

    def field(name: str, value: str | None) -> str | None:
        is_in_a_list = value == "''" and name.endswith("column")
        typed = "(none)" if is_in_a_list else YES_OR_NO.get(value or "", value)
        return f"“{labels[name]}”{f' set to {typed}' if typed else ''}" if name in labels else None

    return respelled(message, field)


def defaults_of(
    kind: type[Kind], labels: Mapping[str, str], limits: Limits, prefix: str = "setting"
) -> widgets.Defaults:
    """Give each input's label and first value, by its id. A box or a list starts empty."""
    defaults = {}
    for name, label in labels.items():
        field = kind.specs()[name]
        has_value = isinstance(field.default, bool) or field.metadata["slider"]
        start = limits.default_of(name, field.default) if has_value else ""
        defaults[f"{prefix}-{name}"] = label, start
    return defaults


class Controls(Generic[Kind]):
    """Has an input for each setting in `labels`."""

    def __init__(
        self,
        kind: type[Kind],
        labels: dict[str, str],
        limits: Limits,
        prefix: str = "setting",
        folds: Mapping[str, str] = {},
    ) -> None:
        """`folds` gives the title of a fold that starts at a setting, and holds the rest."""
        self._kind, self._specs, self._labels, self._limits = kind, kind.specs(), labels, limits
        with ExitStack() as stack:
            for name in labels:
                if name in folds:
                    inside = dict(list(labels.items())[list(labels).index(name) :])
                    usual = defaults_of(kind, inside, limits, prefix)
                    stack.enter_context(widgets.folded(folds[name], usual))
                self._build(name, f"{prefix}-{name}")

    def _build(self, name: str, elem_id: str) -> None:
        field, label = self._specs[name], self._labels[name]
        help, schema = field.metadata["help"], schema_of(field.type)
        shown = {"label": label, "info": help, "elem_id": elem_id, "interactive": True}
        if isinstance(field.default, bool):
            gr.Checkbox(field.default, **shown)
        elif "enum" in schema or schema["type"] == "boolean":
            options = [["automatic", ""]] if field.default is None else []
            options += [[each, each] for each in schema.get("enum", ("yes", "no"))]
            widgets.widget("choice", title=label, about=help, options=options, elem_id=elem_id)
        elif slider := field.metadata["slider"]:
            start, stop, step = slider
            if limit := LIMIT_OF.get(name):
                stop = max(self._limits.capped(limit, int(stop)), start + step)
            default = self._limits.default_of(name, field.default)
            gr.Slider(start, stop, default, step=step, buttons=[], **shown)
        else:
            text_box(label, elem_id, about=help, hint="automatic")

    def read(self, held: Mapping[str, Any]) -> Kind:
        return self._limits.settings(self._kind, self.parse(held))

    def parse(self, held: Mapping[str, Any]) -> dict[str, Any]:
        """Give the values that the inputs hold. An empty box gives none."""
        values = {}
        for name, label in self._labels.items():
            field, value = self._specs[name], held.get(name, "")
            if not isinstance(value, str):
                values[name] = checked(label, field.type, value)
            elif (typed := typed_value(field, value, label)) is not None:
                values[name] = typed
        return values
