"""The routes by which the page opens and exports the results that the server stores for it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response, StreamingResponse
from starlette.routing import BaseRoute

from components.questions.next import chances_of, sampling_in
from components.results import entries
from inference.analyses.comparison import Compared
from inference.analyses.next import NextTokens
from inference.analyses.overview import Overview
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.results.export_layout import ExportLayout
from inference.results.result import Result, RunState, TextResult
from inference.results.scores import Pair
from inference.serving.result_store import ResultsGone, ResultStore, StoredResults
from token_surprise.exports.writers import OWN_TABLE, file_parts, summary_text, writer_for

PREFIX = "/gradio_api/results"  # whatever stands in front of Gradio passes this prefix on
# Never as a page: what a visitor wrote must not be served as one of ours.
AS_A_FILE = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}


def download_routes(store: ResultStore) -> list[BaseRoute]:
    """Return the routes that open, export and keep alive a run's results, given its key."""
    router = APIRouter(prefix=PREFIX, include_in_schema=False)

    @router.get("/{key}/sampling")
    def apply_sampling(key: str, request: Request) -> Any:
        """Return the stored next tokens' probabilities under the query's sampling settings."""
        with _as_http_errors():
            return chances_of(_next_tokens_with_sampling(store.find(key), request.query_params))

    @router.get("/{key}/{offset}")
    def open_one(key: str, offset: int) -> Any:
        """Return the details that the page shows when a result's row is picked."""
        with _as_http_errors():
            return entries.row_details(store.find(key).at(offset))

    @router.head("/{key}")
    def keep_alive(key: str) -> None:
        with suppress(InputError):
            store.find(key)  # this counts as a use

    @router.get("/{key}")
    def export(
        request: Request,
        key: str,
        format: str,
        unit: str = "",
        colouring: str = "",
        rows: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
        state: RunState = "complete",
        suites: bool = False,
        summary: bool = False,
        bars: str = "",
    ) -> Any:
        """Send stored results as a file.

        `rows` limits the file to the rows that the browser shows; after a stop, more may be stored.
        `state` says how the run ended. It is recorded in the results, unless it is "complete".
        `suites` exports only the test suites' results, and not their sentences' scores. By default,
        only JSON and HTML include the suites' results.
        `summary` sends the results' summary in place of the results.
        `bars` is the key of stored next-token guesses, which a picture shows under the text.
        """

        def is_wanted(kind: type[Result]) -> bool:
            is_suite_result = kind is SuiteResult
            if suites:  # only the suites' results were asked for
                return is_suite_result
            format_includes_suites = format in ("json", "html")
            return format_includes_suites or not is_suite_result

        results_for_bars: list[Result] = []
        with _as_http_errors():
            stored = store.find(key)
            if bars:
                guesses = _guesses_on_screen(store.find(bars), unit, request.query_params)
                results_for_bars.append(guesses)

        def results() -> Iterator[Result]:
            """Yield the wanted stored results, and then the result for the `bars`, if any.

            Each call reads the stored results from disk again.
            """
            for result in stored.first(count=rows):
                if is_wanted(type(result)):
                    yield _with_run_state(state, result)
            yield from results_for_bars

        with _as_http_errors():
            if summary:
                return _summary_file(results(), format)
            wanted_kinds = {kind for kind in stored.type_by_offset.values() if is_wanted(kind)}
            layout = _export_layout(format, wanted_kinds, results())
            writer = writer_for(format, layout, unit or None, colour=colouring, is_for_excel=True)
        parts = (part.encode(errors="backslashreplace") for part in file_parts(results(), writer))
        return StreamingResponse(parts, media_type="application/octet-stream", headers=AS_A_FILE)

    return list(router.routes)


@contextmanager
def _as_http_errors() -> Iterator[None]:
    """Turn `ResultsGone` into a 404, and any other `InputError` into a 400."""
    try:
        yield
    except ResultsGone as error:
        raise HTTPException(404, str(error)) from None
    except InputError as error:
        raise HTTPException(400, str(error)) from None


def _export_layout(format: str, kinds: set[type], results: Iterator[Result]) -> ExportLayout:
    """Return what a writer must know in advance about the `results`, whose classes are `kinds`.

    Only tables, pictures and comparisons depend on the results' contents. For any other export,
    the results are left unread.
    """
    layout_from_kinds = ExportLayout(kinds)
    is_table_or_picture = format in ("csv", OWN_TABLE, "svg")
    if is_table_or_picture or layout_from_kinds.holds_only(Compared):
        return ExportLayout.of(results)
    return layout_from_kinds


def _summary_file(results: Iterable[Result], format: str) -> Response:
    """Return a download that holds only the summary of these results."""
    overview = Overview()
    for result in results:
        overview.add(result)
    text = summary_text(overview, format).encode(errors="backslashreplace")
    return Response(text, media_type="application/octet-stream", headers=AS_A_FILE)


def _next_tokens_with_sampling(stored: StoredResults, sliders: Mapping[str, str]) -> NextTokens:
    """Return the stored next tokens, with their probabilities under the sliders' settings."""
    prediction = stored.load_prediction()  # the logits that the next tokens were chosen from
    next_tokens = stored.at(0)  # the run's first result
    assert isinstance(next_tokens, NextTokens)
    return next_tokens.with_sampling(sampling_in(sliders), prediction)


def _guesses_on_screen(stored: StoredResults, unit: str, sliders: Mapping[str, str]) -> Result:
    """Return the next words or next tokens that the page's bars show.

    The result for tokens is stored first, and the latest result for words last.
    """
    if unit == "word":
        last_offset = max(stored.type_by_offset.keys())
        return stored.at(last_offset)
    if "temperature" in sliders:  # the request carries sampling settings
        return _next_tokens_with_sampling(stored, sliders)
    return stored.at(0)


def _with_run_state(state: RunState, result: Any) -> Any:
    """Return a copy of a result whose texts have `run_state` set, as for a stopped run."""
    if state == "complete":  # results that were opened again keep their own state
        return result
    if isinstance(result, Compared):
        return replace(
            result, a=_with_run_state(state, result.a), b=_with_run_state(state, result.b)
        )
    if isinstance(result, Pair):
        return replace(
            result, good=_with_run_state(state, result.good), bad=_with_run_state(state, result.bad)
        )
    return replace(result, run_state=state) if isinstance(result, TextResult) else result
