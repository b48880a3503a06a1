"""The routes by which the page opens and exports the results that the server keeps for it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from components import packing
from inference.errors import InputError
from inference.files.stored import from_dict
from inference.results.records import Pair, Result, RunState, sides
from inference.results.tidy import Layout
from inference.serving.kept import GONE, Kept
from token_surprise.exports.formats import writer_for, written

PREFIX = "/gradio_api/results"  # whatever stands in front of Gradio passes this prefix on
# Never as a page: what a visitor wrote must not be served as one of ours.
AS_A_FILE = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}


def download_routes(kept: Kept) -> list[Any]:
    router = APIRouter(prefix=PREFIX, include_in_schema=False)

    def path_of(key: str) -> Path:
        try:
            return kept.path(key)
        except InputError:
            raise HTTPException(404, GONE) from None

    @router.get("/{key}/{offset}")
    def open_one(key: str, offset: int) -> Any:
        with path_of(key).open("rb") as file:
            try:
                file.seek(offset)
                result = from_dict(json.loads(file.readline()))
            except (ValueError, OSError):
                raise HTTPException(404, GONE) from None
        return [packing.reading(scores) for scores in sides(result)]

    @router.get("/{key}")
    def export(
        key: str,
        format: str,
        unit: str = "",
        group: str = "",
        rows: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
        state: RunState = "complete",
    ) -> Any:
        """The browser says how many `rows` it shows: after a stop, the file may hold a few more."""
        path = path_of(key)

        def results() -> Iterator[Result]:
            with path.open("rb") as file:
                for line in islice((line for line in file if line.endswith(b"\n")), rows):
                    yield _ended_as(state, from_dict(json.loads(line)))

        try:
            layout = Layout.of(results() if format == "csv" else [])
            writer = writer_for(format, unit or None, layout, group or None)
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        parts = (part.encode(errors="backslashreplace") for part in written(results(), writer))
        return StreamingResponse(parts, media_type="application/octet-stream", headers=AS_A_FILE)

    return list(router.routes)


def _ended_as(state: RunState, result: Any) -> Any:
    if state == "complete":  # results that were opened again keep their own state
        return result
    if isinstance(result, Pair):
        return replace(result, good=_ended_as(state, result.good), bad=_ended_as(state, result.bad))
    return replace(result, run_state=state)
