"""The routes by which the page opens and exports the results that the server keeps for it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response, StreamingResponse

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
from inference.serving.result_store import GONE, ResultStore, StoredResults
from token_surprise.exports.writers import OWN_TABLE, summary_text, writer_for, written

PREFIX = "/gradio_api/results"  # whatever stands in front of Gradio passes this prefix on
# Never as a page: what a visitor wrote must not be served as one of ours.
AS_A_FILE = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}


def download_routes(kept: ResultStore) -> list[Any]:
    router = APIRouter(prefix=PREFIX, include_in_schema=False)

    @router.get("/{key}/sampling")
    def reshape(key: str, request: Request) -> Any:
        with _as_http_errors():
            return chances_of(_sampled(kept.find(key), request.query_params))

    @router.get("/{key}/{offset}")
    def open_one(key: str, offset: int) -> Any:
        try:
            return entries.opened(kept.find(key).at(offset))
        except InputError:
            raise HTTPException(404, GONE) from None

    @router.head("/{key}")
    def keep(key: str) -> None:
        with suppress(InputError):
            kept.find(key)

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
        """After a stop the file may hold a few more `rows` than the browser shows.

        Without `suites`, it is of their sentences, and in JSON and HTML of both. `bars` is the
        key of some guesses at what comes next, which a picture shows under the text.
        """

        def is_wanted(kind: type[Result]) -> bool:
            return (kind is SuiteResult) == suites or (format in ("json", "html") and not suites)

        def results() -> Iterator[Result]:
            yield from (
                _ended_as(state, each) for each in found.first(rows) if is_wanted(type(each))
            )
            yield from guesses

        with _as_http_errors():
            found = kept.find(key)
            guesses = [_as_on_screen(kept.find(bars), unit, request.query_params)] if bars else []
            if summary:
                overview = Overview()
                for result in results():
                    overview.add(result)
                text = summary_text(overview, format).encode(errors="backslashreplace")
                return Response(text, media_type="application/octet-stream", headers=AS_A_FILE)
            kinds = {*filter(is_wanted, found.kinds.values())}
            needs_rows = format in ("csv", "svg", OWN_TABLE) or ExportLayout(kinds).holds_only(
                Compared
            )
            layout = ExportLayout.of(results()) if needs_rows else ExportLayout(kinds)
            writer = writer_for(format, layout, unit or None, colour=colouring, is_for_excel=True)
        parts = (part.encode(errors="backslashreplace") for part in written(results(), writer))
        return StreamingResponse(parts, media_type="application/octet-stream", headers=AS_A_FILE)

    return list(router.routes)


@contextmanager
def _as_http_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(404 if str(error) == GONE else 400, str(error)) from None


def _sampled(kept: StoredResults, sliders: Mapping[str, str]) -> NextTokens:
    prediction, tokens = kept.prediction(), kept.at(0)
    assert isinstance(tokens, NextTokens)
    return tokens.under(sampling_in(sliders), prediction)


def _as_on_screen(kept: StoredResults, unit: str, sliders: Mapping[str, str]) -> Result:
    """Give the guesses that the bars show. Those of whole words were kept last."""
    if unit == "word":
        return kept.at(max(kept.kinds))
    return _sampled(kept, sliders) if "temperature" in sliders else kept.at(0)


def _ended_as(state: RunState, result: Any) -> Any:
    if state == "complete":  # results that were opened again keep their own state
        return result
    if isinstance(result, Compared):
        return replace(result, a=_ended_as(state, result.a), b=_ended_as(state, result.b))
    if isinstance(result, Pair):
        return replace(result, good=_ended_as(state, result.good), bad=_ended_as(state, result.bad))
    return replace(result, run_state=state) if isinstance(result, TextResult) else result
