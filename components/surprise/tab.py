"""The Token surprise tab: any text, coloured by what the model expected."""

from dataclasses import asdict

import gradio as gr

from components import assets, serialize, stored_example, widgets
from components.controls import Controls, defaults_of, text_box
from components.examples import CONTEXTS, TEXTS
from components.questions.next import sliders
from components.runs import Payload, Runs, ViewFields, Views, text_of, views_of
from inference.analysis import Progress
from inference.files.cell_values import SENTENCE_END
from inference.results.tokens import Token
from inference.scoring.scorable import check_not_empty
from inference.scoring.scorer import score
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import ScoreOptions, is_zero_gpu

SECONDS_PER_VIEW = 0.5
# Each example's (text, context), by its name.
EXAMPLES = {name: (text, CONTEXTS.get(name, "")) for name, (text, _) in TEXTS.items()}
# What to look for in each example, by its (text, context).
EXAMPLE_CAPTIONS = {EXAMPLES[name]: caption for name, (_, caption) in TEXTS.items()}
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
    """Build the tab, and return its runs."""
    placeholder = "Type any text, or just the start of one, or pick an example."
    input_box = text_box("Text to score", "text-to-score", placeholder=placeholder, rows=2)
    defaults = defaults_of(ScoreOptions, LABELS, service.limits)
    widget = widgets.widget(
        "surprise/surprise.js",
        scales=assets.scales(),
        examples=EXAMPLES,
        stored=stored_example.read(),
        settings=list(LABELS),
        defaults=defaults,
        sliders=sliders(service.limits),
        box=input_box.elem_id,
        live=not is_zero_gpu(),  # on ZeroGPU, scoring as one types would spend the visitor's quota
    )
    with widgets.folded("Advanced", defaults):
        text_box("Context", "context", help="Read before the text, but not scored.", rows=2)
        with gr.Row():
            controls = Controls(ScoreOptions, LABELS, service.limits)

    def work(run: Run, payload: Payload, results: StoredResults) -> Views:
        """Score a text, with a view of its new tokens every so often."""
        options = controls.read(payload["settings"])
        token_batches: list[str] = []  # a JSON string for each step's tokens
        check_not_empty(payload["text"])

        def draw(step: Progress[Token]) -> ViewFields:
            fields = {"total": step.total, "options": asdict(options)}  # questions need the options
            if not step.found:
                return fields
            token_batches.append(serialize.pack_tokens(step.found, run.vocabulary))
            # Gradio compares a view with the previous view, and sends only the new batches. So each
            # view needs its own copy of the list.
            return {**fields, "slices": [*token_batches]}

        scoring = run.perform(
            score, payload["model"], text_of(payload), payload["context"], options
        )
        scores = yield from views_of(scoring, draw, SECONDS_PER_VIEW)
        results.add(scores)
        # This is None unless the visitor scored one of the examples.
        caption = EXAMPLE_CAPTIONS.get((scores.text, str(scores.context)))
        return {
            **serialize.totals(scores),
            "lesson": caption,
            "is_unfinished": not SENTENCE_END.search(scores.text.rstrip()),
        }

    return Runs(service, "surprise", widget, work, LABELS)
