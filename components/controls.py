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
QUOTED = re.compile(r"""(['"])(?P<inside>.*)\1""")  # so that ' ' and '' can be typed, as in a shell


def as_typed(value: object) -> str:
    """Return a setting's value as its input shows it: True -> yes, and a space -> ' '."""
    if isinstance(value, bool):
        return YES_OR_NO[str(value)]
    return f"'{value}'" if value in ("", " ") else str(value)


def parse_input(field: Field[Any], typed: str, label: str | None = None) -> Any:
    """Parse a setting's value from the text in its input. Return None if that is empty.

    A text setting keeps its spaces, and may be in quotes. An error names the setting by `label`.
    """
    is_text = schema_of(field.type)["type"] == "string"
    name = label or field.name
    quoted = QUOTED.fullmatch(typed)
    if is_text and quoted:
        return parsed(name, field, quoted["inside"])
    if not is_text:
        typed = typed.strip()
    return parsed(name, field, typed) if typed else None


def text_box(
    label: str, elem_id: str, value: str = "", help: str = "", placeholder: str = "", rows: int = 0
) -> gr.HTML:
    """Make a labelled text box. With no `rows`, it holds one line.

    `gr.Textbox` is not used, because Gradio empties it while building the page.
    """
    props = {"start": value, "about": help, "hint": placeholder, "rows": rows}
    return widgets.widget("frame/text_box.js", title=label, elem_id=elem_id, **props)


def with_labels(message: str, labels: Mapping[str, str]) -> str:
    """Replace the settings' names in an error message with their labels on the page."""

    def as_label(name: str, value: str | None) -> str | None:
        """Reword a mention of `name` or `name=value`, or return None to leave it as it is."""
        if name not in labels:
            return None
        label = f"“{labels[name]}”"
        if not value:
            return label
        if value == "''" and name.endswith("column"):  # a column is chosen from a list
            return f"{label} set to (none)"
        return f"{label} set to {YES_OR_NO.get(value, value)}"

    return respelled(message, as_label)


def _initial_value(field: Field[Any], limits: Limits) -> Any:
    """Return what a setting's input holds on a new page. An empty input means "automatic"."""
    is_checkbox = isinstance(field.default, bool)
    if is_checkbox or field.metadata["slider"]:  # these inputs cannot be empty
        return limits.default_of(field.name, field.default)
    is_dropdown_with_default = field.default is not None and "enum" in schema_of(field.type)
    if is_dropdown_with_default:
        return field.default
    return ""


def defaults_of(
    kind: type[Kind], labels: Mapping[str, str], limits: Limits, prefix: str = "setting"
) -> widgets.Defaults:
    """Return each input's label and initial value, by its id."""
    fields = kind.specs()
    return {
        f"{prefix}-{name}": (label, _initial_value(fields[name], limits))
        for name, label in labels.items()
    }


class Controls(Generic[Kind]):
    """A group of inputs, one for each setting in `labels`."""

    def __init__(
        self,
        kind: type[Kind],
        labels: dict[str, str],
        limits: Limits,
        prefix: str = "setting",
        folds: Mapping[str, str] = {},
    ) -> None:
        """Build the inputs, with the ids `PREFIX-NAME`.

        `folds` maps a setting's name to a title. That setting and all later ones go into a
        collapsible section with that title.
        """
        self._kind = kind
        self._specs = kind.specs()
        self._labels = labels
        self._limits = limits
        remaining_labels = dict(labels)  # of the inputs that are not built yet
        with ExitStack() as open_sections:
            for name in labels:
                if name in folds:
                    # The section's button names the settings that differ from their defaults.
                    defaults = defaults_of(kind, remaining_labels, limits, prefix)
                    open_sections.enter_context(widgets.folded(folds[name], defaults))
                self._build(name, f"{prefix}-{name}")
                del remaining_labels[name]

    def _build(self, name: str, elem_id: str) -> None:
        """Build a setting's input: a checkbox, a dropdown, a slider or a text box."""
        field = self._specs[name]
        label = self._labels[name]
        help = field.metadata["help"]
        schema = schema_of(field.type)
        initial_value = _initial_value(field, self._limits)
        common = {"label": label, "info": help, "elem_id": elem_id, "interactive": True}
        if isinstance(field.default, bool):
            gr.Checkbox(initial_value, **common)
        elif "enum" in schema or schema["type"] == "boolean":
            # Each option is a label and a value. A boolean gets here if it may also be None.
            options = [["automatic", ""]] if field.default is None else []
            options += [[option, option] for option in schema.get("enum", ("yes", "no"))]
            widgets.widget(
                "frame/dropdown.js",
                title=label,
                about=help,
                options=options,
                start=initial_value,
                elem_id=elem_id,
            )
        elif slider := field.metadata["slider"]:
            start, stop, step = slider
            if limit_name := LIMIT_OF.get(name):
                # However low the limit is, the slider keeps a range of one step.
                stop = max(self._limits.capped(limit_name, int(stop)), start + step)
            gr.Slider(start, stop, initial_value, step=step, buttons=[], **common)
        else:
            text_box(label, elem_id, help=help, placeholder="automatic")

    def read(self, inputs: Mapping[str, Any]) -> Kind:
        """Return the settings that the inputs hold, checked against the limits."""
        return self._limits.settings(self._kind, self.parse(inputs))

    def parse(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values that the inputs hold, by name. An empty box is left out."""
        values = {}
        for name, label in self._labels.items():
            field = self._specs[name]
            value = inputs.get(name, "")
            if not isinstance(value, str):  # from a checkbox or a slider
                values[name] = checked(label, field.type, value)
                continue
            parsed_value = parse_input(field, value, label)
            if parsed_value is not None:
                values[name] = parsed_value
        return values
