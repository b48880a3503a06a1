"""Results that visitors may still open or export. They lie on disk until the visitor leaves."""

import json
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import gradio as gr
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from components import rows
from components.exports.formats import writer_for, written
from inference.analyses.pairs import Pair, Result, sides
from inference.errors import InputError
from inference.exports.stored import from_dict
from inference.exports.tidy import Layout
from inference.results import RunState

ROUTE = "/gradio_api/results"  # whatever stands in front of Gradio passes this prefix on
# For those whose leaving is never reported.
MOST_OWNERS, MOST_SECONDS = 1000, 24 * 3600
GONE = "The server no longer has these results; score again."


class Kept:
    """A file's name is a secret that only its visitor's browser is told."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="token-surprise-")
        self._owned: dict[tuple[str, str], list[Path]] = {}  # by visitor and tab, oldest first
        self._lock = threading.Lock()
        self.router = APIRouter(prefix=ROUTE, include_in_schema=False)
        self.router.add_api_route("/{key}", self._export)
        self.router.add_api_route("/{key}/{offset}", self._open)

    @contextmanager
    def fresh(self, request: gr.Request, tab: str) -> Iterator[Path]:
        """An empty file for a run's results. Any that it gets replace the tab's earlier ones."""
        path, owner = Path(self.folder.name, secrets.token_urlsafe()), (request.session_hash, tab)
        path.touch()
        with self._lock:
            owned = self._owned[owner] = [*self._owned.pop(owner, []), path]
            for oldest, paths in list(self._owned.items()):
                if len(self._owned) <= MOST_OWNERS and any(map(_is_recent, paths)):
                    break
                _remove(self._owned.pop(oldest))
        try:
            yield path
        finally:
            is_filled = path.exists() and path.stat().st_size
            _remove(owned[:-1] if is_filled else [path])
            with self._lock:
                if owner in self._owned:
                    self._owned[owner] = [each for each in self._owned[owner] if each.exists()]

    async def drop(self, request: gr.Request) -> None:
        with self._lock:
            for owner in [owner for owner in self._owned if owner[0] == request.session_hash]:
                _remove(self._owned.pop(owner))

    def _path(self, key: str) -> Path:
        with self._lock:
            found = [path for owned in self._owned.values() for path in owned if path.name == key]
        if not (found and found[0].exists()):
            raise HTTPException(404, GONE)
        return found[0]

    def _open(self, key: str, offset: int) -> Any:
        with self._path(key).open("rb") as file:
            try:
                file.seek(offset)
                result = from_dict(json.loads(file.readline()))
            except (ValueError, OSError):
                raise HTTPException(404, GONE) from None
        return [rows.reading(scores) for scores in sides(result)]

    def _export(
        self,
        key: str,
        format: str,
        unit: str = "",
        group: str = "",
        rows: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
        state: RunState = "complete",
    ) -> Any:
        """The browser says how many `rows` it shows: after a stop, the file may hold a few more."""
        path = self._path(key)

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
        # Never as a page: what a visitor wrote must not be served as one of ours.
        headers = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}
        return StreamingResponse(parts, media_type="application/octet-stream", headers=headers)


def _ended_as(state: RunState, result: Any) -> Any:
    if state == "complete":  # results that were opened again keep their own state
        return result
    if isinstance(result, Pair):
        return replace(result, good=_ended_as(state, result.good), bad=_ended_as(state, result.bad))
    return replace(result, run_state=state)


def open_to_write(path: Path) -> BinaryIO:
    """Never makes the file anew: nobody would remove it, if its visitor has just left."""
    try:
        return path.open("r+b")
    except FileNotFoundError:
        raise InputError(GONE) from None


def _is_recent(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime < MOST_SECONDS
    except FileNotFoundError:
        return False


def _remove(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
