"""The Files tab's table, as results come in. A SyntaxGym suite has a row for each sentence."""

from collections.abc import Iterable, Mapping
from typing import Any

from components import serialize
from components.controls import with_labels
from components.results.entries import RowMaker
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

    def __init__(self, results: StoredResults, setting_labels: Mapping[str, str]) -> None:
        self._results = results
        self._setting_labels = setting_labels  # the page's name for each setting in an error
        self._row_maker = RowMaker()
        self._row_slices: list[str] = []  # a JSON string for each batch of rows
        self._suite_results: list[SuiteResult] = []

    def views(self, analyses: Iterable[Analysis[Any, SuiteResult | None]]) -> Views:
        """Run the analyses, yield views with their rows so far, and return the final summary.

        The analysis of a SyntaxGym suite also returns the suite's overall result, which is not a
        row. `analyses` is lazy, so that one model can be unloaded before the next loads.
        """
        for analysis in analyses:
            suite_result = yield from views_of(analysis, self._draw, SECONDS_PER_VIEW)
            if suite_result:
                self._suite_results.append(suite_result)
        # An export of n rows reads the first n stored results, so store the suites after the rows.
        for suite_result in self._suite_results:
            self._results.add(suite_result)
        suites = [serialize.suite(suite_result) for suite_result in self._suite_results]
        return {"slices": self._row_slices, **self._row_maker.summed_up(), "suites": suites}

    def _draw(self, step: Progress[Result]) -> ViewFields:
        """Store a step's results, and return all rows so far. Suites are set aside for the end."""
        self._suite_results += [part for part in step.found if isinstance(part, SuiteResult)]
        row_results = [part for part in step.found if not isinstance(part, SuiteResult)]
        rows = [self._store_and_make_row(result) for result in row_results]
        if not rows:
            return {}
        # Make a new list, because earlier views still hold the old list.
        self._row_slices = [*self._row_slices, serialize.to_json(rows)]
        return {"slices": self._row_slices}

    def _store_and_make_row(self, result: Result) -> ViewFields:
        """Store a result, and return its row for the table."""
        error = result.fault
        if error:
            error = with_labels(error, self._setting_labels)
        row = self._row_maker.make_row(result)
        offset = self._results.add(result)  # the page fetches the whole result by this offset
        return {**row, "error": error, "offset": offset}
