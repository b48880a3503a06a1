"""The Compare tab: one text, read twice."""

from collections.abc import Generator
from typing import Any

from components import assets, rows, widgets
from components.examples import COMPARISONS
from components.exports.spans import context_of
from components.runs import Runs, View, Views, batches, using
from components.service import Service
from components.tabs.surprise import notes_and_offer
from inference.analyses.comparing import compare
from inference.backend import Cancel
from inference.model import Model
from inference.results import Scores, notes_of
from inference.scoring.inputs import check_not_empty

SECONDS_PER_VIEW = 0.3


def build(service: Service) -> Runs:
    scripts = ("runs.js", "heatmap.js", "legend.js", "inspector.js")
    widget = widgets.widget(
        "compare",
        scripts,
        models=service.pool.names,
        examples=COMPARISONS,
        change=assets.change_scale(),
    )

    def work(cancel: Cancel, asked: dict[str, Any]) -> Views:
        readings = []
        check_not_empty(asked["sides"][0]["text"])
        for number, side in enumerate(asked["sides"]):  # in turn: both may not fit in memory
            readings.append(
                (yield from using(service.pool, side["model"], cancel, _read, cancel, side, number))
            )
        comparison = compare(*readings)
        spans = [[s.text, rows.short(s.bits_a), rows.short(s.bits_b)] for s in comparison.spans]
        yield {
            "state": "done",
            "spans": rows.to_json(spans),
            "summaries": [scores.summary.to_dict() for scores in readings],
            "origins": [[scores.model, context_of(scores)] for scores in readings],
            **notes_and_offer(notes_of(*readings)),
        }

    runs = Runs(service, work)
    runs.connect(widget)
    return runs


def _read(
    model: Model, cancel: Cancel, side: dict[str, Any], number: int
) -> Generator[View, None, Scores]:
    scoring = model.start_scoring(side["text"], side["context"], cancel=cancel, alternatives=0)
    for _ in batches(scoring, SECONDS_PER_VIEW):
        yield {
            "state": "reading",
            "share": (number + len(scoring.tokens) / scoring.token_count) / 2,
        }
    return scoring.result()
