"""Runs `score`, `pairs` or `choices` over every row under every model, and sums up.

In a word table, many participants may have read the same word. Such "repeats" are scored once, and
the result stands for all their rows. A "journal" is a file of the results as JSON lines, from which
`--resume` rebuilds an output that cannot just be appended to.
"""

import argparse
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from inference.analyses.exported import validator_for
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
from token_surprise.cli import formatting
from token_surprise.cli.models import Models
from token_surprise.cli.output import (
    Output,
    check_output,
    is_device,
    open_output,
    raise_if_failure_would_overwrite,
)
from token_surprise.cli.reporting import Report, report
from token_surprise.exports import export, summaries
from token_surprise.exports.atomic_files import Fingerprinter, PartialFile, atomic_write
from token_surprise.exports.writers import OWN_TABLE, Writer, summary_text

# A run may be resumed although these differ. The files count by their names and contents instead.
FLAGS_OUTSIDE_THE_FINGERPRINT = ("run", "flags_seen", "resume", "output", "files")


class _OpenedRun(NamedTuple):
    """A run's results, which are computed as they are taken, and the output that they go to."""

    results: Iterator[Result]
    output: Output
    needs_head: bool = True  # a resumed file may have its head already


@dataclass
class Experiment:
    """One run of an analysis over every row of the inputs, under each model in turn."""

    flags: argparse.Namespace
    files: Sequence[File]
    inputs: Inputs
    result_type: type[Result]
    options: ScoreOptions
    analyse: Callable[[Job, Iterable[Entry], int, ScoreOptions], Analysis[Any, None]]
    terminal_writer: Writer  # for the format `ansi`
    worst_count: int | None = None  # write only so many rows of each model
    measure: str | None = None  # what those rows are ranked by, and what the summary averages

    def run(self) -> None:
        """Score the rows, and write the results, their summary and the plot."""
        format = formatting.chosen_format(self.flags)
        models = Models(self.flags, self.options)
        overview = self._new_overview()
        is_summary_only = self._is_summary_only(format)
        if is_summary_only:
            writer = self._summary_writer(format, overview)
        else:
            writer = self._row_writer(models)
        is_output_a_file = self.flags.output is not None and not is_device(self.flags.output)
        if self.flags.resume and not is_output_a_file:
            raise InputError("--resume needs the run's --output, which must be a file.")
        writes_every_row_as_csv = writer.table is not None and not self.worst_count
        if is_summary_only or writes_every_row_as_csv:
            # An input table may repeat each word for every participant. Score the word only once:
            # the summary counts the repeats, and the CSV copies the result to each of their rows.
            self.inputs = self.inputs.without_repeats()

        run_report = Report(self.inputs)  # prints progress and failures to standard error
        if is_output_a_file:
            context_manager = self._open_resumable(models, run_report, format)
        else:
            context_manager = self._open_stream(models, run_report)
        with context_manager as opened_run:
            self._write_and_tally(opened_run, writer, overview)
            _show_summary(overview, format, opened_run.output)
            # Raising inside the `with` keeps the new file from replacing the earlier one.
            raise_if_failure_would_overwrite(self.flags.output, run_report.failure)
            raise_if_failure_would_overwrite(self._plot_path, run_report.failure)
        if self._plot_path:
            caption = formatting.wants_caption(self.flags)
            export(overview.conditions, self._plot_path, caption=caption)
        run_report.end()

    @property
    def _plot_path(self) -> Path | None:
        return getattr(self.flags, "plot", None)  # only `score` has the flag

    def _new_overview(self) -> Overview:
        """Return an empty summary, to which each result will be added."""
        averaged_measure = self.measure if self.result_type is Scores else None
        wants_ungrouped_means = bool(self.flags.summary or self._plot_path)
        return Overview(averaged_measure, wants_ungrouped_means)

    def _is_summary_only(self, format: str) -> bool:
        """Tell whether the summary is written in place of the rows."""
        if self.flags.summary:
            return True
        # A picture of grouped rows shows their means.
        return format == "svg" and self.result_type is Scores and bool(self.flags.group)

    def _row_writer(self, models: Models) -> Writer:
        """Return the writer of each row's result, in the chosen format."""
        terminal_writer = self.terminal_writer
        if models.are_several:
            terminal_writer = formatting.with_model_titles(terminal_writer)
        return formatting.chosen_writer(
            self.flags,
            self.inputs,
            self.result_type,
            terminal_writer,
            has_several_models=models.are_several,
            has_ifd=self.options.ifd,
        )

    def _summary_writer(self, format: str, overview: Overview) -> Writer:
        """Return a writer that skips the rows, and ends with their summary."""
        check_output(self.flags.output, self.flags.files)
        adds_columns_to_input = format == OWN_TABLE
        is_picture = format in ("html", "svg")
        has_means_to_plot = self.result_type is Scores
        if adds_columns_to_input or (is_picture and not has_means_to_plot):
            raise InputError("--summary is a table; give --format ansi, json or csv.")
        if format == "ansi":  # `_show_summary` writes it
            return Writer(head="", part=lambda _: "")
        has_caption = formatting.wants_caption(self.flags)
        render_summary = partial(summary_text, overview, format, self.flags.output, has_caption)
        return Writer(head="", part=lambda _: "", tail=render_summary)

    @contextmanager
    def _open_stream(self, models: Models, run_report: Report) -> Iterator[_OpenedRun]:
        """Open standard output, a device or a pipe, where a run always starts at its first row."""
        with open_output(self.flags.output) as output:
            yield _OpenedRun(self._results(models, run_report, done_before=0), output)

    @contextmanager
    def _open_resumable(
        self, models: Models, run_report: Report, format: str
    ) -> Iterator[_OpenedRun]:
        """Open the output file. With --resume, go on after the rows of an interrupted run."""
        fingerprinter = self._fingerprinter(models)
        with atomic_write(self.flags.output, fingerprinter, self.flags.resume) as file:
            earlier = file.row_counts
            run_report.count_earlier(earlier.rows, earlier.failures)
            results = self._results(models, run_report, earlier.rows)
            if self._needs_journal(format, models):
                # `file` only logs the results for --resume. The output is written anew from all
                # of them, the interrupted run's included.
                output = file.open_separate_output()
                yield _OpenedRun(self._with_journal(file, results), output)
            else:
                yield _OpenedRun(results, file, needs_head=earlier.rows == 0)

    def _needs_journal(self, format: str, models: Models) -> bool:
        """Tell whether `--resume` would need the earlier results as records, to write them again.

        Appending to the output is enough only if each result is written alone, as soon as it comes.
        """
        # Accuracies and means are taken over all the results.
        if self.result_type is not Scores or self.inputs.has_groups:
            return True
        if self._is_summary_only(format) or self._plot_path:
            return True
        # Only JSON and CSV write one model's results without regard to the others'.
        if models.are_several and format not in ("json", "csv"):
            return True
        # A ranking, a picture, and a table whose repeated rows must be filled back in, can each be
        # written only after a model's last result.
        restores_repeated_rows = bool(self.inputs.repeats)
        return bool(self.worst_count) or format == "svg" or restores_repeated_rows

    def _results(self, models: Models, run_report: Report, done_before: int) -> Iterator[Result]:
        """Yield each model's results in turn, skipping the first `done_before` of the whole run."""
        results_per_model = self.inputs.count
        entries_per_result = 2 if self.result_type is Pair else 1

        def work(job: Job, model_number: int) -> Iterator[Result]:
            # Only the model that was interrupted has rows to skip. Earlier ones are not run.
            skipped = max(done_before - model_number * results_per_model, 0)
            entries = islice(self.inputs.entries(), skipped * entries_per_result, None)
            analysis = self.analyse(job, entries, results_per_model - skipped, self.options)
            return run_report.track(analysis, skipped)

        finished_models = done_before // results_per_model
        return models.run(work, run_report, first=finished_models)

    def _with_journal(self, journal: PartialFile, results: Iterator[Result]) -> Iterator[Result]:
        """Yield an interrupted run's results from the journal, then add and yield the new ones."""
        # `validator_for` has `@cache`, so mypy accepts only a plain `type` as its argument.
        result_type: type = self.result_type
        for line in journal.earlier_lines():
            validator = validator_for(result_type)
            yield validator.validate_python(json.loads(line))
        for result in results:
            failed_rows = self.inputs.count_rows_for(result.origin) if result.fault else 0
            journal.write_row(to_json(result), failed_rows)
            yield result

    def _write_and_tally(self, opened_run: _OpenedRun, writer: Writer, overview: Overview) -> None:
        """Write the format's head, the results and its tail, and add each result to `overview`."""
        results, output, needs_head = opened_run
        if needs_head:
            output.write(writer.head)
        tallied_results = overview.tally_each(results, self.inputs.count_rows_for)
        self._write_rows(output, writer, tallied_results)
        output.write(writer.tail())

    def _write_rows(self, output: Output, writer: Writer, results: Iterator[Any]) -> None:
        """Write all the results, or only the worst if `--worst` is given.

        If repeated input rows were scored only once, a table gets a copy of the result for each.
        """
        if self.inputs.repeats and writer.table:
            # Each model gives `inputs.count` results, which together fill in its table.
            while model_results := list(islice(results, self.inputs.count)):
                for part in writer.table.with_repeats(model_results, self.inputs.repeats):
                    output.write(part)
            return
        chosen = worst(results, self.worst_count, self.measure) if self.worst_count else results
        for result in chosen:
            output.write_row(writer.part(result), failed_rows=1 if result.fault else 0)

    def _fingerprinter(self, models: Models) -> Fingerprinter:
        """Return a function from a count of rows to a fingerprint of what decided those rows.

        That is the flags, the input files and the models' versions. `--resume` continues only a run
        whose fingerprint is the same.
        """
        flags = {
            name: value
            for name, value in vars(self.flags).items()
            if name not in FLAGS_OUTSIDE_THE_FINGERPRINT
        }
        settings = [flags, self.options, self.inputs.readings, models.load_options]
        file_names = [file.name for file in self.files]
        digest = hashlib.sha256(ascii([*settings, *file_names]).encode())
        for file in self.files:
            for chunk in file.chunks():
                digest.update(chunk)

        def fingerprint(rows: int) -> str:
            # Each model writes all its rows in turn. Only the models that have written a row are
            # included, so that a later model's files can be repaired before --resume.
            rows_per_model = self.inputs.count
            models_begun = min(math.ceil(rows / rows_per_model), len(models.load_options))
            versions = [models.version(number) for number in range(models_begun)]
            return ascii([digest.hexdigest(), *versions])

        return fingerprint


def _show_summary(overview: Overview, format: str, output: Output) -> None:
    """Write the summary after the rows in the format `ansi`, and else to standard error."""
    summary = summaries.render(overview.rows)
    if not summary:
        return
    if format == "ansi":
        output.write(summary + "\n")
    else:
        report(summary)
