"""The Files tab's table, as results come in. Each sentence of a suite is a row of it too."""

from collections.abc import Iterable, Mapping
from typing import Any

from components import packing
from components.controls import with_labels
from components.runs import Shown, Views, views_of
from inference.analyses.pairs import Tally
from inference.analyses.stored import Stored
from inference.analyses.suites import SuiteResult
from inference.analysis import Analysis, Progress
from inference.results.scores import Pair, Scored
from inference.serving.kept import KeptResults

SECONDS_PER_VIEW = 0.5


class Listing:
    def __init__(self, kept: KeptResults, labels: Mapping[str, str]) -> None:
        self._kept, self._labels = kept, labels
        self._tally, self._slices, self._suites = Tally(), list[str](), list[SuiteResult]()

    def views(self, analyses: Iterable[Analysis[Any, SuiteResult | None]]) -> Views:
        for analysis in analyses:
            if suite := (yield from views_of(analysis, self._draw, SECONDS_PER_VIEW)):
                self._suites.append(suite)
        for suite in self._suites:  # after all the rows, so that those can be counted
            self._kept.add(suite)
        return {
            "slices": self._slices,
            "accuracies": [each.to_dict() for each in self._tally.accuracies() if each.pairs],
            "suites": [*map(packing.suite, self._suites)],
        }

    def _draw(self, step: Progress[Stored]) -> Shown:
        self._suites += [each for each in step.found if isinstance(each, SuiteResult)]
        rows = [self._entry(each) for each in step.found if not isinstance(each, SuiteResult)]
        if not rows:
            return {}
        self._slices = [*self._slices, packing.to_json(rows)]
        return {"slices": self._slices}

    def _entry(self, result: Scored) -> Shown:
        if isinstance(result, Pair):
            self._tally.add(result)
        error = result.error and with_labels(result.error, self._labels)
        return {**packing.entry(result), "error": error, "offset": self._kept.add(result)}
