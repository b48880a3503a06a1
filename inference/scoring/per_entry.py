"""An analysis of each entry of some files: several at a time, in order, each to its own fate."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from inference.analysis import Analysis, Progress, begun, finish, throttled, together
from inference.errors import InputError
from inference.files.entry import Entry, Item
from inference.job import Job
from inference.results.scores import NO_SUMMARY, Scores
from inference.scoring.completions import with_completions
from inference.scoring.next_token import check_can_predict
from inference.scoring.prepared_text import Kind, run_settings
from inference.scoring.scorer import TextScorer, score
from inference.settings import ScoreOptions

CUT_ELSEWHERE = "A token crosses this region's edge, and counts for the region that it starts in."

OfText = Callable[[Job, Any, Any, ScoreOptions], Analysis[Any, Kind]]  # of a text and its context


def for_each(
    entries: Iterable[Entry],
    count: int,
    start: Callable[[Entry], Analysis[Any, Any]],
    failed: Callable[[Entry, str], Any],
) -> Analysis[Any, None]:
    """Find each entry's result. A row's own fault goes to `failed`, and any other is raised.

    Progress counts the rows. If there is only one, it is that row's own.
    """

    def attempt(entry: Entry) -> Analysis[Any, Any]:
        try:
            result = yield from start(entry)
        except InputError as error:
            result = failed(entry, entry.own_fault(error))
            yield Progress(0, 0)  # an analysis yields at least once
        return result.placed(entry.origin, entry.notes)

    yield Progress(0, count)
    for done, analysis in enumerate(together(map(attempt, entries)), 1):
        if count == 1:
            result = yield from throttled(analysis, partial(replace, found=()))
        else:
            result = finish(analysis)
        yield Progress(done, count, [result])


def analyse_entries(
    analysis: OfText[Kind],
    kind: type[Kind],
    job: Job,
    entries: Iterable[Entry],
    count: int,
    options: ScoreOptions,
) -> Analysis[Kind, None]:
    def start(entry: Entry) -> Analysis[Any, Kind]:
        return analysis(job, entry.scorable, entry.context, options)

    return for_each(entries, count, start, failing(kind, job, options))


def score_entries(
    job: Job, entries: Iterable[Entry], count: int, options: ScoreOptions
) -> Analysis[Scores, None]:
    """The rows that make up one item share one reading of it."""
    if options.completions:
        check_can_predict(job.info)
    items: WeakKeyDictionary[Item, _ScoredItem] = WeakKeyDictionary()

    def start(entry: Entry) -> Analysis[Any, Scores]:
        text, item = entry.scorable, entry.item
        if item is None:
            read = text if isinstance(text, str) else [text.messages, text.tools]
            job.limits.check_reading(read, entry.context)
            return (yield from score(job, text, entry.context, options))
        if item.is_cut and job.info.is_masked:
            raise InputError("A later word is missing from its item, which a masked model reads.")
        if options.ifd:
            raise InputError("A region or a target has no prompt of its own; leave out `ifd`.")
        if item not in items:
            job.limits.check_reading(item.text, item.context)
            reading = TextScorer(job, item.text, item.context, options)
            # It gets a copy, as a reference to the item would keep these scores for ever.
            items[item] = _ScoredItem(reading, replace(item), options)
        yield Progress(0, 0)
        return items[item].region(entry.region)

    return for_each(entries, count, start, failing(Scores, job, options))


def failing(kind: type[Kind], job: Job, options: ScoreOptions) -> Callable[[Entry, str], Kind]:
    """Give what makes the result of a row that failed. What would spoil every row is raised now."""
    known = {"model": job.info.model, "settings": run_settings(job, options)}

    def failed(entry: Entry, error: str) -> Kind:
        context = _printable(entry.context) if isinstance(entry.context, str) else ""
        return kind.failed(**known, text=_printable(entry.text), context=context, error=error)

    return failed


class _ScoredItem:
    """An item that is being read. Its rows each ask for their region."""

    def __init__(self, reading: TextScorer, item: Item, options: ScoreOptions) -> None:
        self._reading, self._item, self._completions = reading, item, options.completions
        self._run = begun(reading.run())
        self._completed: dict[int, Scores] = {}

    def region(self, index: int) -> Scores:
        if isinstance(self._regions, InputError):
            raise self._regions
        scores = self._regions[index]
        if self._item.is_one_row and not all(token.is_scored for token in scores.tokens):
            raise InputError(
                "Nothing comes before its target to predict it; give `start_token=True`."
            )
        if self._completions and index not in self._completed:
            text, first = self._reading.text, self._reading.region_starts(self._item.ends)[index]
            self._completed[index] = with_completions(scores, text, self._completions, first)
        return self._completed.get(index, scores)

    @cached_property
    def _regions(self) -> list[Scores] | InputError:
        try:
            finish(self._run)
        except InputError as error:
            return error  # it is kept, as each of the item's rows gets it
        regions = zip(self._reading.regions(self._item.ends), self._item.regions, strict=True)
        return [_as_region(scores, text) for scores, text in regions]


def _as_region(scores: Scores, text: str) -> Scores:
    if not text:
        return replace(scores, summary=replace(NO_SUMMARY, bits=0.0))
    return scores if text == scores.text else replace(scores, notes=(*scores.notes, CUT_ELSEWHERE))


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
