"""Runs an analysis under each `--model`, and holds one of them in memory at a time."""

import argparse
import gc
from collections.abc import Callable, Iterator
from typing import Any

from inference.backends.factory import planned_version
from inference.errors import InputError
from inference.job import Job
from inference.model import Model
from inference.settings import ScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import named_models
from token_surprise.cli.reporting import Report, report


class Models:
    def __init__(self, flags: argparse.Namespace, options: ScoreOptions) -> None:
        self.offered, self._options = named_models(flags), options
        self.are_several = len(self.offered) > 1
        self._held: tuple[int, Model] | None = None
        self._versions: dict[int, str] = {}

    def load(self, number: int) -> Model:
        if not self._held or self._held[0] != number:
            if self._held:
                self._held[1].backend.stop()
            self._held = None
            gc.collect()
            self._held = number, common.load_to_score(self.offered[number], self._options)
            version = self._held[1].info.version
            if self._versions.setdefault(number, version) != version:
                raise InputError(f"{self.offered[number].model} has just changed; run again.")
        return self._held[1]

    def version(self, number: int) -> str:
        """Give the version of a model as it was loaded, or else as it would be now."""
        if number not in self._versions:
            self._versions[number] = planned_version(self.offered[number])
        return self._versions[number]

    def run(
        self, work: Callable[[Job, int], Iterator[Any]], said: Report, first: int = 0
    ) -> Iterator[Any]:
        """`work` takes a job and the model's number. A later model's failure is only `said`."""
        for number, options in list(enumerate(self.offered))[first:]:
            if self.are_several:
                report(f"Model {number + 1} of {len(self.offered)}: {options.model}")
            try:
                self.load(number)
            except InputError as error:
                if not number:
                    raise
                said.fail(f"{error} The earlier models' results are kept.")
                return
            yield from work(self.load(number).job(), number)
