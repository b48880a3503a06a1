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
from typing import IO, Any

import numpy as np

from inference.analyses.exported import adapter_for
from inference.errors import InputError
from inference.records import to_json
from inference.results.result import Result
from inference.scoring.next_token import Prediction

MOST_OWNERS, IDLE_SECONDS = 1000, 3600  # an open page asks for its results more often than that
PREDICTION = ".npz"
GONE = "The server no longer has these results; score again."


class StoredResults:
    """One run's results, a line of JSON for each. Only its visitor's browser is told the `key`."""

    def __init__(self, folder: str, login: str | None) -> None:
        self.login = login  # under which they were made, if the server has logins
        self.key, self.used = secrets.token_urlsafe(), math.inf  # until its run has ended
        self.kinds: dict[int, Any] = {}  # each result's class, by the offset of its line
        self.is_gone = False
        self._path, self._lock = Path(folder, self.key), threading.Lock()

    def add(self, result: Result) -> int:
        """Give the offset at which the result can be found again."""
        with self._open("ab") as file:
            offset = file.tell()
            file.write(to_json(result).encode())
        self.kinds[offset] = type(result)
        return offset

    def at(self, offset: int) -> Result:
        if offset not in self.kinds:
            raise InputError(GONE)
        with self._open("rb") as file:
            file.seek(offset)
            return adapter_for(self.kinds[offset]).validate_python(json.loads(file.readline()))

    def first(self, count: int | None) -> Iterator[Result]:
        with self._open("rb") as file:
            for kind, line in zip(list(self.kinds.values())[:count], file, strict=False):
                yield adapter_for(kind).validate_python(json.loads(line))

    def add_prediction(self, prediction: Prediction) -> None:
        """Keep the logits that the first result was made from."""
        with self._open("wb", PREDICTION) as file:
            np.savez(file, ids=prediction.ids, logits=prediction.logits)

    def prediction(self) -> Prediction:
        try:
            with self._open("rb", PREDICTION) as file, np.load(file) as arrays:
                return Prediction(arrays["ids"].tolist(), arrays["logits"])
        except FileNotFoundError:
            raise InputError(GONE) from None

    def remove(self) -> None:
        with self._lock:
            self.is_gone = True
            self._path.unlink(missing_ok=True)
            self._path.with_suffix(PREDICTION).unlink(missing_ok=True)

    @property
    def is_on_disk(self) -> bool:
        """Tell whether the file, or the folder for a new one, is still there."""
        return self._path.exists() if self.kinds else self._path.parent.exists()

    def _open(self, mode: str, suffix: str = "") -> IO[bytes]:
        with self._lock:
            if self.is_gone or not self.is_on_disk:  # nobody would remove a file that was made anew
                raise InputError(GONE)
            return self._path.with_suffix(suffix).open(mode)


class ResultStore:
    def __init__(self) -> None:
        self.folder = _new_folder()
        self._owned: dict[tuple[str, str], list[StoredResults]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def fresh(self, visitor: str, tab: str, login: str | None = None) -> Iterator[StoredResults]:
        """A place for a run's results. Any that it gets replace the tab's earlier ones."""
        owner = visitor, tab
        with self._lock:
            if not os.path.isdir(self.folder.name):
                self.folder = _new_folder()
            results = StoredResults(self.folder.name, login)
            owned = self._owned[owner] = [*self._owned.pop(owner, []), results]
        self.sweep()
        try:
            yield results
        finally:
            results.used = time.time()
            _remove(owned[:-1] if results.kinds else [results])
            with self._lock:
                if owner in self._owned:
                    self._owned[owner] = [each for each in self._owned[owner] if not each.is_gone]

    def sweep(self) -> None:
        with self._lock:
            for owner, theirs in sorted(self._owned.items(), key=lambda each: _last_use(each[1])):
                if len(self._owned) > MOST_OWNERS or time.time() - _last_use(theirs) > IDLE_SECONDS:
                    _remove(self._owned.pop(owner))

    def remove_all_of(self, login: str) -> None:
        with self._lock:
            _remove(
                [each for owned in self._owned.values() for each in owned if each.login == login]
            )

    def find(self, key: str) -> StoredResults:
        with self._lock:
            found = [each for owned in self._owned.values() for each in owned if each.key == key]
        if not (found and found[0].kinds and found[0].is_on_disk):
            raise InputError(GONE)
        found[0].used = max(found[0].used, time.time())
        return found[0]


def _new_folder() -> tempfile.TemporaryDirectory[str]:
    os.makedirs(tempfile.gettempdir(), exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="token-surprise-")


def _last_use(kept: list[StoredResults]) -> float:
    return max((each.used for each in kept), default=0)


def _remove(kept: list[StoredResults]) -> None:
    for each in kept:
        each.remove()
