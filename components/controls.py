"""Inputs made from the settings' declarations. A script sends their values with its request."""

import re
from collections.abc import Mapping
from typing import Any

import gradio as gr

from inference.limits import LIMIT_OF, Limits
from inference.settings import Settings

QUOTED = re.compile(r"""(['"])(.*)\1""")  # as in a shell: a box cannot show a space, or nothing


def text_box(label: str, elem_id: str, value: str = "", **look: Any) -> gr.Textbox:
    # Gradio would lock an input that belongs to no event of its own.
    return gr.Textbox(value, label=label, elem_id=elem_id, interactive=True, **look)


class Controls:
    """An input for each setting in `labels`. `read` turns what they hold into keywords."""

    def __init__(
        self,
        settings: type[Settings],
        labels: dict[str, str],
        limits: Limits,
        prefix: str = "setting",
    ) -> None:
        self._specs = {name: settings.specs()[name] for name in labels}
        self._labels, self._limits = labels, limits
        for name in labels:
            self._build(name, f"{prefix}-{name}")

    def _build(self, name: str, elem_id: str) -> None:
        spec, label = self._specs[name], self._labels[name]
        shown = {"label": label, "info": spec.help, "elem_id": elem_id, "interactive": True}
        if spec.kind is bool and spec.default is not None:
            gr.Checkbox(spec.default, **shown)
        elif spec.slider:
            start, stop, step = spec.slider
            if limit := LIMIT_OF.get(name):
                stop = max(self._limits.capped(limit, int(stop)), start + step)
            gr.Slider(start, stop, self._default(name), step=step, buttons=[], **shown)
        else:  # a text box, because Gradio's number box cannot be left empty
            placeholder = "yes, no, or automatic" if spec.kind is bool else "automatic"
            text_box(
                label, elem_id, info=spec.help, placeholder=placeholder, max_lines=1, min_width=240
            )

    def _default(self, name: str) -> Any:
        default = self._specs[name].default
        return self._limits.capped(LIMIT_OF[name], default) if name in LIMIT_OF else default

    def read(self, values: Mapping[str, Any]) -> dict[str, Any]:
        read = {}
        for name, spec in self._specs.items():
            label, value = self._labels[name], values.get(name, "")
            if not isinstance(value, str):
                read[name] = spec.check(label, value)
            elif spec.kind is str and (quoted := QUOTED.fullmatch(value)):
                read[name] = quoted[2]
            else:
                typed = value if spec.kind is str else value.strip()
                read[name] = spec.parse(label, typed) if typed else self._default(name)
            self._limits.check_setting(name, read[name])
        return read
