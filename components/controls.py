"""Inputs made from the settings' declarations."""

from typing import Any

import gradio as gr

from inference.settings import Settings


class Controls:
    """An input for each setting in `labels`. `read` turns the inputs' values into keywords."""

    def __init__(self, settings: type[Settings], labels: dict[str, str]) -> None:
        self._specs = {name: settings.specs()[name] for name in labels}
        self._labels = labels
        self.inputs = [self._build(name) for name in labels]

    def _build(self, name: str) -> gr.components.Component:
        spec = self._specs[name]
        shown = {"label": self._labels[name], "info": spec.help, "elem_id": f"setting-{name}"}
        if spec.kind is bool:
            return gr.Checkbox(spec.default, **shown)
        if spec.slider:
            start, stop, step = spec.slider
            slider = gr.Slider(start, stop, spec.default, step=step, buttons=[], **shown)
            # The setting checks its own range, so that its error appears in place.
            slider.preprocess = lambda value: value
            return slider
        # A text box, because Gradio's number box cannot be left empty.
        return gr.Textbox(placeholder="automatic", max_lines=1, **shown)

    def read(self, values: tuple[Any, ...]) -> dict[str, Any]:
        read = {}
        for (name, spec), value in zip(self._specs.items(), values, strict=True):
            label = self._labels[name]
            if isinstance(value, str):
                read[name] = spec.parse(label, value.strip()) if value.strip() else spec.default
            else:
                read[name] = spec.check(label, value)
        return read
