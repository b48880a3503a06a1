"""Inputs made from the settings' declarations. A script sends their values with its request."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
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


def text_box(label: str, elem_id: str, value: str = "", **look: Any) -> gr.Textbox:
    # Gradio would lock an input that belongs to no event of its own.
    return gr.Textbox(value, label=label, elem_id=elem_id, interactive=True, **look)


def with_labels(message: str, labels: Mapping[str, str]) -> str:
    """Spell the settings that a message names as the labels of their fields."""

    def field(name: str, value: str | None) -> str | None:
        is_in_a_list = value == "''" and name.endswith("column")
        typed = "(none)" if is_in_a_list else YES_OR_NO.get(value or "", value)
        return f"“{labels[name]}”{f' set to {typed}' if typed else ''}" if name in labels else None

    return respelled(message, field)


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
                    stack.enter_context(widgets.folded(folds[name]))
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
        else:  # a text box, because Gradio's number box cannot be left empty
            text_box(label, elem_id, info=help, placeholder="automatic", max_lines=1, min_width=240)

    def read(self, held: Mapping[str, Any]) -> Kind:
        return self._limits.settings(self._kind, self.parse(held))

    def parse(self, held: Mapping[str, Any]) -> dict[str, Any]:
        """Give the values that the inputs hold. An empty box gives none."""
        values = {}
        for name, label in self._labels.items():
            field, value = self._specs[name], held.get(name, "")
            is_text = schema_of(field.type)["type"] == "string"
            if not isinstance(value, str):
                values[name] = checked(label, field.type, value)
            elif is_text and (quoted := QUOTED.fullmatch(value)):
                values[name] = parsed(label, field, quoted[2])
            elif typed := value if is_text else value.strip():
                values[name] = parsed(label, field, typed)
        return values
