"""The Files tab's table, as results come in. Each sentence of a suite is a row of it too."""

from collections.abc import Iterable, Mapping
from typing import Any

from components import packing
from components.controls import with_labels
from components.runs import Shown, Views, views_of
from components.suite_plot import draw_suites
from inference.analyses.pairs import Tally
from inference.analyses.suites import SuiteResult
from inference.analysis import Analysis, Progress
from inference.records import to_json
from inference.results.scores import Pair, Scored, Scores
from inference.serving.kept import KeptResults

SECONDS_PER_VIEW = 0.5


class Listing:
    def __init__(
        self, kept: KeptResults, labels: Mapping[str, str], group: str | None = None
    ) -> None:
        self._kept, self._labels = kept, labels
        self._tally, self._slices = Tally(group), list[str]()

    def views(self, analysis: Analysis[Any, None]) -> Views:
        yield from views_of(analysis, self._draw, SECONDS_PER_VIEW)
        return {"accuracies": [each.to_dict() for each in self._tally.accuracies() if each.pairs]}

    def views_of_suites(self, judgings: Iterable[Analysis[Scores, SuiteResult]]) -> Views:
        """Each suite also gets a card."""
        results = []
        for judging in judgings:
            results.append((yield from views_of(judging, self._draw, SECONDS_PER_VIEW)))
        cards = [
            {"plot": draw_suites([each]), "predictions": [p.to_dict() for p in each.predictions]}
            for each in results
        ]
        files = {
            "csv": SuiteResult.table("region").to_csv(results),
            "json": "".join(map(to_json, results)),
            "svg": draw_suites(results),
        }
        return {"suites": {"cards": cards, "files": files}}

    def _draw(self, step: Progress[Any]) -> Shown:
        if not step.found:
            return {}
        self._slices = [*self._slices, packing.to_json([*map(self._entry, step.found)])]
        return {"slices": self._slices}

    def _entry(self, result: Scored) -> Shown:
        if isinstance(result, Pair):
            self._tally.add(result)
        error = result.error and with_labels(result.error, self._labels)
        return {**packing.entry(result), "error": error, "offset": self._kept.add(result)}
