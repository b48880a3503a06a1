"""Runs an analysis under each `--model`, and holds one of them in memory at a time."""

import argparse
import gc
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from inference.backends.factory import planned_version
from inference.errors import InputError
from inference.job import Job
from inference.load import check_loadable, load_model
from inference.model import Model
from inference.settings import LoadOptions, ScoreOptions
from token_surprise.cli.flags import named_models
from token_surprise.cli.reporting import Report, report

Part = TypeVar("Part")


def load_to_score(loading: LoadOptions, options: ScoreOptions) -> Model:
    """Load a model, but first refuse a window or a stride that does not suit it."""
    if options.window or options.stride:
        check_loadable(loading, options)
    return load_model(loading)


class _Loaded(NamedTuple):
    number: int
    model: Model


class Models:
    """The models of a command, numbered from 0 in the order of their flags."""

    def __init__(self, flags: argparse.Namespace, options: ScoreOptions) -> None:
        self.load_options = named_models(flags)
        self.are_several = len(self.load_options) > 1
        self._score_options = options
        self._loaded: _Loaded | None = None
        self._versions: dict[int, str] = {}

    def load(self, number: int) -> Model:
        """Return a model. If it has to be loaded, free the previous one first."""
        if self._loaded:
            if self._loaded.number == number:
                return self._loaded.model
            self._loaded.model.backend.stop()
            self._loaded = None
            gc.collect()
        options = self.load_options[number]
        model = load_to_score(options, self._score_options)
        self._loaded = _Loaded(number, model)
        # For `--resume`, `self.version` may have recorded this model's version before loading.
        # The model must not have changed since then.
        expected_version = self._versions.setdefault(number, model.info.version)
        if model.info.version != expected_version:
            raise InputError(f"{options.model} has just changed; run again.")
        return model

    def version(self, number: int) -> str:
        """Return the version of a model as it was loaded, or else as it would be loaded now."""
        if number not in self._versions:
            self._versions[number] = planned_version(self.load_options[number])
        return self._versions[number]

    def run(
        self, work: Callable[[Job, int], Iterator[Part]], run_report: Report, first: int = 0
    ) -> Iterator[Part]:
        """Yield the results of `work(job, model_number)` under each model, from the `first` on.

        If a later model cannot be loaded, the run ends with the results so far, and the error goes
        into `run_report`.
        """
        count = len(self.load_options)
        for number in range(first, count):
            if self.are_several:
                report(f"Model {number + 1} of {count}: {self.load_options[number].model}")
            try:
                self.load(number)
            except InputError as error:
                if number == 0:
                    raise
                run_report.fail(f"{error} The earlier models' results are kept.")
                return
            # `load` now returns the cached model. No variable here holds that model, so that it can
            # be freed before the next one loads.
            yield from work(self.load(number).job(), number)
