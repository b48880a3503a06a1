"""What `score`, `pairs` and `choices` do with a file: every row, under every model, summed up."""

import argparse
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from inference.analyses.exported import adapter_for
from inference.analyses.overview import Overview
from inference.analyses.worst import worst
from inference.analysis import Analysis
from inference.errors import InputError
from inference.files.entry import Entry
from inference.files.input_file import File
from inference.files.inputs import Inputs
from inference.job import Job
from inference.records import to_json
from inference.results.result import Result
from inference.results.scores import Pair, Scores
from inference.settings import ScoreOptions
from token_surprise.cli import common
from token_surprise.cli.models import Models
from token_surprise.cli.output import (
    Output,
    check_output,
    is_device,
    open_output,
    spare_earlier_output,
)
from token_surprise.cli.reporting import Report, report
from token_surprise.exports import export, summaries
from token_surprise.exports.drafts import NOTHING, Draft, Recipe, drafted
from token_surprise.exports.writers import OWN_TABLE, Writer, summary_text

NO_PART_OF_A_RECIPE = ("run", "given", "resume", "output", "files")


@dataclass
class Experiment:
    flags: argparse.Namespace
    files: Sequence[File]
    inputs: Inputs
    kind: type[Result]
    options: ScoreOptions
    analyse: Callable[[Job, Iterable[Entry], int, ScoreOptions], Analysis[Any, None]]
    terminal: Writer
    most: int | None = None  # write only so many rows of each model, the highest `by` a measure
    by: str | None = None

    def run(self) -> None:
        flags, format = self.flags, common.chosen_format(self.flags)
        models, plot = Models(flags, self.options), getattr(flags, "plot", None)
        # A picture of grouped rows is of their means.
        is_summary = flags.summary or (format == "svg" and self.kind is Scores and flags.group)
        overview = Overview(self.by if self.kind is Scores else None, bool(flags.summary or plot))
        writer = self._writer(format, is_summary, models, overview)
        can_resume = flags.output and not is_device(flags.output)
        if flags.resume and not can_resume:
            raise InputError("--resume needs the run's --output, which must be a file.")
        if is_summary or (writer.table and not self.most):
            self.inputs = self.inputs.without_repeats()
        said = Report(self.inputs)
        # Unless each result is written by itself, a later run needs the earlier results whole.
        is_summed_up = self.kind is not Scores or self.inputs.has_groups or is_summary or plot
        is_joined = models.are_several and format not in ("json", "csv")
        is_held = self.most or format == "svg" or self.inputs.repeats
        needs_journal = is_summed_up or is_joined or is_held
        with ExitStack() as stack:
            output: Output
            if can_resume:
                draft = stack.enter_context(
                    drafted(flags.output, self._recipe(models), flags.resume)
                )
                output, earlier = draft, draft.written
            else:
                output, earlier = stack.enter_context(open_output(flags.output)), NOTHING
            said.count_earlier(earlier.rows, earlier.failures)
            results = self._results(models, said, earlier.rows)
            if can_resume and needs_journal:
                output, results = draft.as_journal(), self._journaled(draft, results)
            if needs_journal or not earlier.rows:
                output.write(writer.head)
            self._write(output, writer, overview.passing(results, self.inputs.rows_like))
            output.write(writer.tail())
            if summary := summaries.render(overview.rows):
                if format == "ansi":
                    output.write(summary + "\n")
                else:
                    report(summary)
            for path in (flags.output, plot):
                spare_earlier_output(path, said.failure)
        if plot:
            export(overview.conditions, plot, caption=common.wants_caption(flags))
        said.end()

    def _write(self, output: Output, writer: Writer, results: Iterator[Any]) -> None:
        if self.inputs.repeats and writer.table:
            while of_one_model := list(islice(results, self.inputs.count)):
                for part in writer.table.with_repeats(of_one_model, self.inputs.repeats):
                    output.write(part)
            return
        for result in worst(results, self.most, self.by) if self.most else results:
            output.write_row(writer.part(result), int(bool(result.fault)))

    def _writer(self, format: str, is_summary: bool, models: Models, overview: Overview) -> Writer:
        if not is_summary:
            terminal = common.titled(self.terminal) if models.are_several else self.terminal
            known = {"has_several_models": models.are_several, "has_ifd": self.options.ifd}
            return common.chosen_writer(self.flags, self.inputs, self.kind, terminal, **known)
        check_output(self.flags.output, self.flags.files)
        if format == OWN_TABLE or (format in ("html", "svg") and self.kind is not Scores):
            raise InputError("--summary is a table; give --format ansi, json or csv.")
        whole = partial(summary_text, overview, format, self.flags.output)
        return Writer("", lambda _: "", str if format == "ansi" else whole)

    def _results(self, models: Models, said: Report, done: int) -> Iterator[Any]:
        """`done` counts the results of an earlier run, which went through the models in turn."""
        count, each_row = self.inputs.count, 2 if self.kind is Pair else 1

        def work(job: Job, number: int) -> Iterator[Any]:
            own = max(done - number * count, 0)
            entries = islice(self.inputs.entries(), own * each_row, None)
            return said.following(self.analyse(job, entries, count - own, self.options), own)

        return models.run(work, said, done // count)

    def _journaled(self, journal: Draft, results: Iterator[Any]) -> Iterator[Any]:
        kind: type = self.kind
        for line in journal.earlier_lines():
            yield adapter_for(kind).validate_python(json.loads(line))
        for result in results:
            failures = self.inputs.rows_like(result.origin) if result.fault else 0
            journal.write_row(to_json(result), failures)
            yield result

    def _recipe(self, models: Models) -> Recipe:
        asked = {k: v for k, v in vars(self.flags).items() if k not in NO_PART_OF_A_RECIPE}
        known = [asked, self.options, self.inputs.readings, models.offered]
        digest = hashlib.sha256(ascii([*known, *(file.name for file in self.files)]).encode())
        for file in self.files:
            for chunk in file.chunks():
                digest.update(chunk)

        def recipe(rows: int) -> str:
            """A model that has no rows yet may still change, as when its files are mended."""
            begun = min(math.ceil(rows / self.inputs.count), len(models.offered))
            return ascii([digest.hexdigest(), *map(models.version, range(begun))])

        return recipe
