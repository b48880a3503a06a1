"""The Token surprise tab: any text, coloured by what the model expected."""

import json
from collections.abc import Generator, Iterable, Iterator
from dataclasses import asdict
from typing import Any

import gradio as gr

from components import assets, plots
from components.controls import Controls
from components.examples import TEXTS
from components.runs import Runs, View, batches
from components.scales import SCALES
from components.shared_model import SharedModel
from inference.backend import Cancel
from inference.model import Model
from inference.results import Token
from inference.settings import ScoreOptions, is_zero_gpu

SECONDS_PER_VIEW = 0.5
LESSONS = dict(TEXTS.values())
LABELS = {
    "start_token": "Start token",
    "alternatives": "Alternatives",
    "window": "Window",
    "stride": "Stride",
}


def build(shared_model: SharedModel) -> Runs:
    text = gr.Textbox(
        label="Text to score",
        lines=3,
        max_lines=8,
        placeholder="Paste or type any text, or pick an example.",
        elem_id="text-to-score",
    )
    reading = assets.widget(
        "surprise",
        ("runs.js", "heatmap.js", "legend.js", "inspector.js", "summary.js"),
        scales=[asdict(scale) for scale in SCALES],
        examples={name: example for name, (example, _) in TEXTS.items()},
        box=text.elem_id,
        live=not is_zero_gpu(),  # there, each pause in typing would spend the visitor's quota
    )
    with gr.Row(visible=False, elem_id="charts") as charts:
        figures = [gr.Plot(show_label=False, min_width=280, buttons=[]) for _ in range(3)]
    with assets.folded("Advanced"):
        context = gr.Textbox(label="Context", info="Read before the text, but not scored.", lines=2)
        with gr.Row():
            controls = Controls(ScoreOptions, LABELS)

    def work(
        model: Model, cancel: Cancel, text: str, context: str, values: tuple[Any, ...]
    ) -> Generator[View, None, None]:
        yield from read_text(model, cancel, text, context, controls.read(values))

    runs = Runs(shared_model, work)

    def score(
        event: gr.EventData, request: gr.Request, context: str, *values: Any
    ) -> Iterator[dict[Any, Any]]:
        for view in runs.stream(request, event.text, context or "", values, run=event.run):
            update = {reading: {key: value for key, value in view.items() if key != "figures"}}
            if "figures" in view:
                update[charts] = gr.Row(visible=True)
                update.update(zip(figures, view["figures"], strict=True))
            yield update

    runs.connect(reading, score, [context, *controls.inputs], charts, *figures)
    return runs


def read_text(
    model: Model, cancel: Cancel, text: str, context: str, options: dict[str, Any]
) -> Generator[View, None, None]:
    scoring = model.start_scoring(text, context, cancel=cancel, **options)
    slices: list[str] = []
    for batch in batches(scoring, SECONDS_PER_VIEW):
        # The list only grows, so Gradio sends only its new part.
        slices = [*slices, _pack(token for tokens in batch for token in tokens)]
        yield {"state": "reading", "slices": slices, "total": scoring.token_count}
    scores = scoring.result()
    yield {
        "state": "done",
        "summary": scores.summary.to_dict(),
        "settings": scores.settings.to_dict(),
        "notes": [*scores.notes, *([LESSONS[text]] if text in LESSONS else [])],
        "figures": plots.draw(scores),
    }


def _pack(tokens: Iterable[Token]) -> str:
    """Rows for `heatmap.js`, as one string: Gradio would walk through every value of a list."""
    rows = [
        [
            token.text,
            _short(token.surprisal),
            token.rank,
            _short(token.mass_above),
            _short(token.entropy),
            [
                [other.text, _short(other.logprob), other.id == token.id]
                for other in token.alternatives
            ],
        ]
        for token in tokens
    ]
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))


def _short(number: float | None) -> float | None:
    # JSON has no infinity; a million bits is as impossible.
    return None if number is None else round(max(min(number, 1e6), -1e6), 5)
