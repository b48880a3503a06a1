"""Inputs made from the settings' declarations."""

from typing import Any

import gradio as gr

from inference.limits import LIMIT_OF, Limits
from inference.settings import Settings


class Controls:
    """An input for each setting in `labels`. `read` turns the inputs' values into keywords."""

    def __init__(
        self,
        settings: type[Settings],
        labels: dict[str, str],
        limits: Limits,
        prefix: str = "setting",
    ) -> None:
        self._specs = {name: settings.specs()[name] for name in labels}
        self._labels, self._limits, self._prefix = labels, limits, prefix
        self.inputs = [self._build(name) for name in labels]

    def _build(self, name: str) -> gr.components.Component:
        spec = self._specs[name]
        shown = {
            "label": self._labels[name],
            "info": spec.help,
            "elem_id": f"{self._prefix}-{name}",
        }
        if spec.kind is bool and spec.default is not None:
            return gr.Checkbox(spec.default, **shown)
        if spec.slider:
            start, stop, step = spec.slider
            default = spec.default
            if limit := LIMIT_OF.get(name):
                stop = max(self._limits.capped(limit, int(stop)), start + step)
                default = self._limits.capped(limit, default)
            slider = gr.Slider(start, stop, default, step=step, buttons=[], **shown)
            # The setting checks its own range, so that its error appears in place.
            slider.preprocess = lambda value: value
            return slider
        # A text box, because Gradio's number box cannot be left empty.
        placeholder = "yes, no, or automatic" if spec.kind is bool else "automatic"
        return gr.Textbox(placeholder=placeholder, max_lines=1, **shown)

    def read(self, values: tuple[Any, ...]) -> dict[str, Any]:
        read = {}
        for (name, spec), value in zip(self._specs.items(), values, strict=True):
            label = self._labels[name]
            if isinstance(value, str):
                typed = value if spec.kind is str else value.strip()
                read[name] = spec.parse(label, typed) if typed else spec.default
            else:
                read[name] = spec.check(label, value)
            self._limits.check_setting(name, read[name])
        return read
