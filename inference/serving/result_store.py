"""Results that visitors may still open or export. They lie on disk while a page asks for them.

A closed connection does not show that a visitor has left, as it may only have dropped.
"""

import json
import math
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from inference.analyses.exported import validator_for
from inference.errors import InputError
from inference.records import to_json
from inference.results.result import Result
from inference.scoring.next_token import Prediction

MAX_TABS = 1000  # whose results are stored, of all visitors together
IDLE_SECONDS = 3600  # an open page asks for its results more often than that
PREDICTION_SUFFIX = ".npz"


class ResultsGone(InputError):
    def __init__(self) -> None:
        super().__init__("The server no longer has these results; score again.")


class StoredResults:
    """One run's results, a line of JSON for each. Only its visitor's browser is told the `key`."""

    def __init__(self, folder: str, login: str | None) -> None:
        self.login = login  # under which they were made, if the server has logins
        self.key = secrets.token_urlsafe()
        self.last_used = math.inf  # infinite until the run ends, so that it is never idle
        self.type_by_offset: dict[int, type] = {}  # each result's class, by the offset of its line
        self.is_gone = False
        self._path = Path(folder, self.key)
        self._lock = threading.Lock()

    def add(self, result: Result) -> int:
        """Append a result, and return the offset at which it can be found again."""
        with self._open("ab") as file:
            offset = file.tell()
            file.write(to_json(result).encode())
        self.type_by_offset[offset] = type(result)
        return offset

    def at(self, offset: int) -> Result:
        """Return the result at an offset that `add` gave."""
        if offset not in self.type_by_offset:
            raise ResultsGone
        with self._open("rb") as file:
            file.seek(offset)
            return validator_for(self.type_by_offset[offset]).validate_python(
                json.loads(file.readline())
            )

    def first(self, count: int | None) -> Iterator[Result]:
        """Yield the first `count` results, or all the results if `count` is None."""
        with self._open("rb") as file:
            kinds = list(self.type_by_offset.values())[:count]
            for kind, line in zip(kinds, file, strict=False):
                yield validator_for(kind).validate_python(json.loads(line))

    def add_prediction(self, prediction: Prediction) -> None:
        """Store the logits that the first result was made from."""
        with self._open("wb", PREDICTION_SUFFIX) as file:
            np.savez(file, ids=prediction.ids, logits=prediction.logits)

    def load_prediction(self) -> Prediction:
        """Load the logits that `add_prediction` stored."""
        try:
            with self._open("rb", PREDICTION_SUFFIX) as file, np.load(file) as arrays:
                return Prediction(arrays["ids"].tolist(), arrays["logits"])
        except FileNotFoundError:
            raise ResultsGone from None

    def remove(self) -> None:
        """Delete the files. Any later attempt to read or add results fails."""
        with self._lock:
            self.is_gone = True
            self._path.unlink(missing_ok=True)
            self._path.with_suffix(PREDICTION_SUFFIX).unlink(missing_ok=True)

    @property
    def is_empty(self) -> bool:
        """Whether no result has been added yet."""
        return not self.type_by_offset

    @property
    def is_on_disk(self) -> bool:
        """Whether the results are still on disk, and have not been deleted."""
        if self.is_empty:  # there is no file yet, so check its folder
            return self._path.parent.exists()
        return self._path.exists()

    def _open(self, mode: str, suffix: str = "") -> IO[bytes]:
        """Open one of the run's files, or raise `ResultsGone` if they have been removed."""
        with self._lock:
            # Opening to write would recreate a removed file, which nobody would then clean up.
            if self.is_gone or not self.is_on_disk:
                raise ResultsGone
            return self._path.with_suffix(suffix).open(mode)


class ResultStore:
    """The stored results of all visitors, in one temporary folder."""

    def __init__(self) -> None:
        self.folder = _new_folder()
        # The runs of each visitor and tab, oldest first.
        self._runs: dict[tuple[str, str], list[StoredResults]] = {}
        # Nothing more is stored for these logins. A user who signs in again gets a new login.
        self._signed_out_logins: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def new_results(
        self, visitor: str, tab: str, login: str | None = None
    ) -> Iterator[StoredResults]:
        """Yield an empty `StoredResults` for one run in a visitor's tab.

        If the run adds any results, they replace the tab's earlier ones when the block ends. If it
        adds none, the earlier ones stay.
        """
        tab_id = (visitor, tab)
        with self._lock:
            if login in self._signed_out_logins:  # the user signed out while the request was queued
                raise ResultsGone
            # The system may have cleaned out its temporary files.
            if not os.path.isdir(self.folder.name):
                self.folder = _new_folder()
            results = StoredResults(self.folder.name, login)
            # Move the tab to the end of the dict. If there are too many tabs and all are running,
            # `sweep` removes them in dict order, so this newest run goes last.
            earlier_runs = self._runs.pop(tab_id, [])
            self._runs[tab_id] = [*earlier_runs, results]
        self.sweep()
        try:
            yield results
        finally:
            results.last_used = time.time()
            if results.is_empty:
                results.remove()
            else:
                _remove(earlier_runs)
            with self._lock:
                if tab_id in self._runs:
                    self._runs[tab_id] = [run for run in self._runs[tab_id] if not run.is_gone]

    def sweep(self) -> None:
        """Remove the results of idle tabs, and of the least recently used beyond `MAX_TABS`."""
        with self._lock:
            for tab_id in sorted(self._runs, key=self._last_use):
                is_idle = time.time() - self._last_use(tab_id) > IDLE_SECONDS
                if is_idle or len(self._runs) > MAX_TABS:
                    _remove(self._runs.pop(tab_id))

    def remove_all_of(self, login: str) -> None:
        """Remove the results that were made under this login, and store no more for it."""
        with self._lock:
            self._signed_out_logins.add(login)
            _remove([run for run in self._all_runs() if run.login == login])

    def find(self, key: str) -> StoredResults:
        """Return the results that have this key, and note that they were used."""
        with self._lock:
            results = next((run for run in self._all_runs() if run.key == key), None)
        if results is None or results.is_empty or not results.is_on_disk:
            raise ResultsGone
        # `last_used` is infinite during a run, and must stay so until the run ends.
        results.last_used = max(results.last_used, time.time())
        return results

    def _all_runs(self) -> Iterator[StoredResults]:
        for runs in self._runs.values():
            yield from runs

    def _last_use(self, tab_id: tuple[str, str]) -> float:
        return max((run.last_used for run in self._runs[tab_id]), default=0)


def _new_folder() -> tempfile.TemporaryDirectory[str]:
    os.makedirs(tempfile.gettempdir(), exist_ok=True)  # a system clean-up may have removed it
    return tempfile.TemporaryDirectory(prefix="token-surprise-")


def _remove(runs: list[StoredResults]) -> None:
    for run in runs:
        run.remove()
