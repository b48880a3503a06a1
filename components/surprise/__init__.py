"""The Token surprise tab: any text, coloured by what the model expected."""

from dataclasses import asdict

import gradio as gr

from components import assets, serialize, stored_example, widgets
from components.controls import Controls, defaults_of, text_box
from components.examples import CONTEXTS, TEXTS
from components.questions.next import sliders
from components.runs import Asked, Runs, Shown, Views, text_of, views_of
from inference.analysis import Progress
from inference.files.cell_values import SENTENCE_END
from inference.results.tokens import Token
from inference.scoring.scorable import check_not_empty
from inference.scoring.scorer import score
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import ScoreOptions, is_zero_gpu

SECONDS_PER_VIEW = 0.5
LESSONS = {(text, CONTEXTS.get(name, "")): lesson for name, (text, lesson) in TEXTS.items()}
LABELS = {
    "start_token": "Start token",
    "alternatives": "Alternatives",
    "window": "Window",
    "stride": "Stride",
    "joiner": "Joiner",
    "special_tokens": "Special tokens",
    "words": "Word boundaries",
    "masking": "Masking",
}


def build(service: Service) -> Runs:
    placeholder = "Type any text, or just the start of one, or pick an example."
    text = text_box("Text to score", "text-to-score", hint=placeholder, rows=2)
    defaults = defaults_of(ScoreOptions, LABELS, service.limits)
    reading = widgets.widget(
        "surprise",
        scales=assets.scales(),
        examples=dict(zip(TEXTS, LESSONS, strict=True)),
        stored=stored_example.read(),
        settings=list(LABELS),
        defaults=defaults,
        sliders=sliders(service.limits),
        box=text.elem_id,
        live=not is_zero_gpu(),  # there, each pause in typing would spend the visitor's quota
    )
    with widgets.folded("Advanced", defaults):
        text_box("Context", "context", about="Read before the text, but not scored.", rows=2)
        with gr.Row():
            controls = Controls(ScoreOptions, LABELS, service.limits)

    def work(run: Run, asked: Asked, kept: StoredResults) -> Views:
        options, slices = controls.read(asked["settings"]), list[str]()
        check_not_empty(asked["text"])

        def draw(step: Progress[Token]) -> Shown:
            known = {"total": step.total, "options": asdict(options)}  # questions need the options
            if not step.found:
                return known
            # The list only grows, so Gradio sends only its new part.
            slices.append(serialize.pack_tokens(step.found, run.vocabulary))
            return {**known, "slices": [*slices]}

        scoring = run.perform(score, asked["model"], text_of(asked), asked["context"], options)
        scores = yield from views_of(scoring, draw, SECONDS_PER_VIEW)
        kept.add(scores)
        return {
            **serialize.totals(scores),
            "lesson": LESSONS.get((scores.text, str(scores.context))),
            "is_unfinished": not SENTENCE_END.search(scores.text.rstrip()),
        }

    return Runs(service, "surprise", reading, work, LABELS)
