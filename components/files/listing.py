"""The Files tab's table, as results come in. Each sentence of a suite is a row of it too."""

from collections.abc import Iterable, Mapping
from typing import Any

from components import serialize
from components.controls import with_labels
from components.results.entries import Entries
from components.runs import ViewFields, Views, views_of
from inference.analyses.suites import SuiteResult
from inference.analysis import Analysis, Progress
from inference.results.result import Result
from inference.serving.result_store import StoredResults

SECONDS_PER_VIEW = 0.5


class Listing:
    """One run's rows, which are stored on the server and sent to the table.

    They are sent as `slices`: a list that gains one JSON string for each batch of rows.
    """

    def __init__(self, results: StoredResults, labels: Mapping[str, str]) -> None:
        self._results = results
        self._labels = labels
        self._entries = Entries()
        self._slices: list[str] = []
        self._suites: list[SuiteResult] = []

    def views(self, analyses: Iterable[Analysis[Any, SuiteResult | None]]) -> Views:
        """Run the analyses, yield views with their rows so far, and return the final summary.

        `analyses` is lazy, so that one model can be unloaded before the next loads.
        """
        for analysis in analyses:
            suite = yield from views_of(analysis, self._draw, SECONDS_PER_VIEW)
            if suite:
                self._suites.append(suite)
        for suite in self._suites:  # stored last, as an export takes the first results as rows
            self._results.add(suite)
        suites = [serialize.suite(suite) for suite in self._suites]
        return {"slices": self._slices, **self._entries.summed_up(), "suites": suites}

    def _draw(self, step: Progress[Result]) -> ViewFields:
        """Store a step's results, and return all rows so far. Suites are set aside for the end."""
        self._suites += [part for part in step.found if isinstance(part, SuiteResult)]
        rows = [self._entry(part) for part in step.found if not isinstance(part, SuiteResult)]
        if not rows:
            return {}
        self._slices = [*self._slices, serialize.to_json(rows)]
        return {"slices": self._slices}

    def _entry(self, result: Result) -> ViewFields:
        """Store a result, and return its row."""
        error = result.fault and with_labels(result.fault, self._labels)
        return {**self._entries.entry(result), "error": error, "offset": self._results.add(result)}
