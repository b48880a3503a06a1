"""The Files tab's table, as results come in. Each sentence of a suite is a row of it too."""

from collections.abc import Iterable, Mapping
from typing import Any

from components import serialize
from components.controls import with_labels
from components.results.entries import Entries
from components.runs import Shown, Views, views_of
from inference.analyses.suites import SuiteResult
from inference.analysis import Analysis, Progress
from inference.results.result import Result
from inference.serving.result_store import StoredResults

SECONDS_PER_VIEW = 0.5


class Listing:
    def __init__(self, kept: StoredResults, labels: Mapping[str, str]) -> None:
        self._kept, self._labels = kept, labels
        self._entries, self._slices, self._suites = Entries(), list[str](), list[SuiteResult]()

    def views(self, analyses: Iterable[Analysis[Any, SuiteResult | None]]) -> Views:
        """The analyses are made in turn, so that each model can make room for the next."""
        for analysis in analyses:
            if suite := (yield from views_of(analysis, self._draw, SECONDS_PER_VIEW)):
                self._suites.append(suite)
        for suite in self._suites:  # after all the rows, so that those can be counted
            self._kept.add(suite)
        suites = [*map(serialize.suite, self._suites)]
        return {"slices": self._slices, **self._entries.summed_up(), "suites": suites}

    def _draw(self, step: Progress[Result]) -> Shown:
        self._suites += [each for each in step.found if isinstance(each, SuiteResult)]
        rows = [self._entry(each) for each in step.found if not isinstance(each, SuiteResult)]
        if not rows:
            return {}
        self._slices = [*self._slices, serialize.to_json(rows)]
        return {"slices": self._slices}

    def _entry(self, result: Result) -> Shown:
        error = result.fault and with_labels(result.fault, self._labels)
        return {**self._entries.entry(result), "error": error, "offset": self._kept.add(result)}
