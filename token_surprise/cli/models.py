"""Runs an analysis under each `--model`, and holds one of them in memory at a time."""

import argparse
import gc
from collections.abc import Callable, Iterator
from typing import Any

from inference.errors import InputError
from inference.job import Job
from inference.model import Model
from inference.settings import ScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import named_models
from token_surprise.cli.reporting import report


class Models:
    def __init__(self, flags: argparse.Namespace, options: ScoreOptions) -> None:
        self.offered, self._options = named_models(flags), options
        self.are_several = len(self.offered) > 1
        self._held: tuple[int, Model] | None = None
        self._failure: InputError | None = None

    def load(self, number: int) -> Model:
        if not self._held or self._held[0] != number:
            if self._held:
                self._held[1].backend.stop()
            self._held = None
            gc.collect()
            self._held = number, common.load_to_score(self.offered[number], self._options)
        return self._held[1]

    def run(self, work: Callable[[Job, int], Iterator[Any]], first: int = 0) -> Iterator[Any]:
        """`work` takes a job and the model's number. A later model's failure waits for `end`."""
        for number, options in list(enumerate(self.offered))[first:]:
            if self.are_several:
                report(f"Model {number + 1} of {len(self.offered)}: {options.model}")
            try:
                self.load(number)
            except InputError as error:
                if not number:
                    raise
                self._failure = InputError(f"{error} The earlier models' results are kept.")
                return
            yield from work(self.load(number).job(), number)

    def end(self) -> None:
        """Call this once the output is written."""
        if self._failure:
            raise self._failure
