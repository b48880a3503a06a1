"""The Token surprise tab: any text, coloured by what the model expected."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from components import assets, plots, rows, widgets
from components.controls import Controls
from components.examples import TEXTS
from components.kept import open_to_write
from components.runs import Runs, Views, batches, using
from components.service import Service
from inference.backend import Cancel
from inference.exports.stored import to_json
from inference.model import Model
from inference.settings import ScoreOptions, is_zero_gpu

SECONDS_PER_VIEW = 0.5
LESSONS = dict(TEXTS.values())
LABELS = {
    "start_token": "Start token",
    "alternatives": "Alternatives",
    "window": "Window",
    "stride": "Stride",
}


def build(service: Service) -> Runs:
    text = gr.Textbox(
        label="Text to score",
        lines=3,
        max_lines=8,
        interactive=True,
        placeholder="Paste or type any text, or pick an example.",
        elem_id="text-to-score",
    )
    reading = widgets.widget(
        "surprise",
        ("runs.js", *assets.READING_SCRIPTS, "exports.js"),
        scales=assets.scales(),
        examples={name: example for name, (example, _) in TEXTS.items()},
        box=text.elem_id,
        live=not is_zero_gpu(),  # there, each pause in typing would spend the visitor's quota
    )
    with gr.Row(visible=False, elem_id="charts") as charts:
        figures = [gr.Plot(show_label=False, min_width=280, buttons=[]) for _ in range(3)]
    with widgets.folded("Advanced"):
        gr.Textbox(
            label="Context",
            info="Read before the text, but not scored.",
            lines=2,
            interactive=True,
            elem_id="context",
        )
        with gr.Row():
            controls = Controls(ScoreOptions, LABELS, service.limits)

    def work(cancel: Cancel, asked: dict[str, Any], values: tuple[Any, ...], path: Path) -> Views:
        options = controls.read(values)
        yield from using(service.pool, asked["model"], read_text, cancel, asked, options, path)

    runs = Runs(service, work)

    def listen(event: gr.EventData, request: gr.Request, *values: Any) -> Iterator[dict[Any, Any]]:
        for view in runs.stream_and_keep("surprise", request, event, values):
            update = {reading: {key: value for key, value in view.items() if key != "figures"}}
            if "figures" in view:
                update[charts] = gr.Row(visible=True)
                update.update(zip(figures, view["figures"], strict=True))
            yield update

    runs.connect(reading, listen, controls.inputs, charts, *figures)
    return runs


def read_text(
    model: Model, cancel: Cancel, asked: dict[str, Any], options: dict[str, Any], path: Path
) -> Views:
    scoring = model.start_scoring(asked["text"], asked["context"], cancel=cancel, **options)
    slices: list[str] = []
    for batch in batches(scoring, SECONDS_PER_VIEW):
        tokens = (token for part in batch for token in part)
        # The list only grows, so Gradio sends only its new part.
        slices = [*slices, rows.pack(tokens, model.tokenizer.vocabulary)]
        yield {
            "state": "reading",
            "slices": slices,
            "total": scoring.token_count,
            "options": options,
        }
    scores = scoring.result()
    with open_to_write(path) as kept:
        kept.write(to_json(scores).encode())
    yield {
        **rows.totals(scores),
        "state": "done",
        "key": path.name,
        "lesson": LESSONS.get(scores.text),
        "figures": plots.draw(scores),
    }
