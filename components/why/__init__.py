"""The dialog "Why this token?", which any tab's inspector opens."""

from typing import Any

from components import assets, widgets
from components.runs import Runs, Views, views_of
from inference.analyses.explaining import MOST_PASSES, Cause
from inference.backends.protocol import Cancel
from inference.model import Model
from inference.serving.run import Run, Service


def build(service: Service) -> Runs:
    widget = widgets.widget("why", most=MOST_PASSES, change=assets.change_scale())

    def work(run: Run, asked: dict[str, Any]) -> Views:
        yield from views_of(run, _explain, asked["model"], asked)

    return Runs(service, widget, work)


def _explain(model: Model, cancel: Cancel, asked: dict[str, Any]) -> Views:
    within = asked["within"] and Cause(**asked["within"])
    explaining = model.start_explaining(
        asked["text"],
        asked["index"],
        asked["context"],
        within=within,
        cancel=cancel,
        **asked["options"],
    )

    def view() -> dict[str, Any]:
        return {
            "state": "reading",
            "spans": [span.to_dict() for span in (*explaining.spans, *explaining.untested)],
            "tested": explaining.tested_count,
            "total": len(explaining.spans),
        }

    yield view()
    for _ in explaining:
        yield view()
    result = explaining.result().to_dict()
    yield {"state": "done", "surprisal": result["surprisal"], "notes": result["notes"]}
