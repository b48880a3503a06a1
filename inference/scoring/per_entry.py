"""Running an analysis on each entry of some files, so that a bad row spoils only its result.

An entry is one row's text. An item is a longer text that is scored whole, such as a sentence whose
words are in separate rows. Each of its rows then gets the scores of one region of it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from inference.analysis import Analysis, Progress, finish, progress_only, start_now, together
from inference.errors import InputError
from inference.files.entry import Entry, Item
from inference.job import Job
from inference.results.scores import NO_SUMMARY, Scores
from inference.scoring.completions import with_completions
from inference.scoring.next_token import check_can_predict
from inference.scoring.prepared_text import Kind
from inference.scoring.score_settings import settings_without_text
from inference.scoring.scorer import TextScorer, score
from inference.settings import ScoreOptions

CROSSING_TOKEN_NOTE = (
    "A token crosses this region's edge, and counts for the region that it starts in."
)

# An analysis of a text and its context.
OfText = Callable[[Job, Any, Any, ScoreOptions], Analysis[Any, Kind]]


def for_each(
    entries: Iterable[Entry],
    count: int,
    start: Callable[[Entry], Analysis[Any, Any]],
    failed: Callable[[Entry, str], Any],
) -> Analysis[Any, None]:
    """Run the analysis that `start` makes for each entry, and yield the results in order.

    Several entries run at a time. An error that concerns only one row goes to `failed`, which makes
    that row's result. Any other error is raised.

    Progress counts rows out of `count`, which is 0 if unknown. With only one row, it counts the
    steps of that row's analysis instead.
    """

    def attempt(entry: Entry) -> Analysis[Any, Any]:
        try:
            result = yield from start(entry)
        except InputError as error:
            result = failed(entry, entry.row_error_message(error))
            yield Progress(done=0, total=0)  # `together` starts each analysis by taking one step
        return result.with_origin(entry.origin, entry.notes)

    yield Progress(done=0, total=count)
    for done, analysis in enumerate(together(map(attempt, entries)), 1):
        if count == 1:  # pass on every step, so that a single text shows progress too
            result = yield from progress_only(analysis)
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
    """Run an analysis on each entry's text and context. `kind` is the class of its result."""

    def start(entry: Entry) -> Analysis[Any, Kind]:
        return analysis(job, entry.scorable, entry.context, options)

    return for_each(entries, count, start, failure_factory(kind, job, options))


def score_entries(
    job: Job, entries: Iterable[Entry], count: int, options: ScoreOptions
) -> Analysis[Scores, None]:
    """Score each entry.

    An entry may be one region of a longer text, its `item`. That text is scored only once, and each
    of its entries gets the scores of its own region.
    """
    if options.completions:
        check_can_predict(job.info)
    item_scorers: WeakKeyDictionary[Item, _ItemScorer] = WeakKeyDictionary()

    def start(entry: Entry) -> Analysis[Any, Scores]:
        """Score one entry: a whole text or conversation, or a region of a longer text."""
        scorable, item = entry.scorable, entry.item
        if item is None:  # it is not a region
            content = scorable if isinstance(scorable, str) else [scorable.messages, scorable.tools]
            job.limits.check_input_size(content, entry.context)
            return (yield from score(job, scorable, entry.context, options))
        _check_can_score_regions(job, item, options)
        if item not in item_scorers:
            item_scorers[item] = _submit_item(job, item, options)
        yield Progress(done=0, total=0)  # lets later entries start before the next line blocks
        return item_scorers[item].wait_for_region(entry.region)

    return for_each(entries, count, start, failure_factory(Scores, job, options))


def _check_can_score_regions(job: Job, item: Item, options: ScoreOptions) -> None:
    """Refuse an item whose regions cannot be scored by this model, or with these options."""
    # If a word is missing, the item's text stops before it. A masked model also reads the words
    # after a region, so it needs the whole text.
    if item.has_missing_word and job.info.is_masked:
        raise InputError("A later word is missing from its item, which a masked model reads.")
    if options.ifd:
        raise InputError("A region or a target has no prompt of its own; leave out `ifd`.")


def _submit_item(job: Job, item: Item, options: ScoreOptions) -> "_ItemScorer":
    """Start scoring an item's whole text, and return without waiting for the model."""
    job.limits.check_input_size(item.text, item.context)
    scorer = TextScorer(job, item.text, item.context, options)
    # Pass a copy of the item. The result is stored with the item as its weak key, and a value that
    # refers to its own key is never freed.
    return _ItemScorer(scorer, replace(item), options)


def failure_factory(
    kind: type[Kind], job: Job, options: ScoreOptions
) -> Callable[[Entry, str], Kind]:
    """Return a function that makes a failed row's result, from its entry and error message.

    Options that would fail every row raise their error here, before any row is run.
    """
    model = job.info.model
    settings = settings_without_text(job, options)

    def failed(entry: Entry, error: str) -> Kind:
        context = _printable(entry.context) if isinstance(entry.context, str) else ""
        text = _printable(entry.text)
        return kind.failed(model=model, settings=settings, text=text, context=context, error=error)

    return failed


class _ItemScorer:
    """Scores an item once, and gives each of its rows the scores of that row's region."""

    def __init__(self, scorer: TextScorer, item: Item, options: ScoreOptions) -> None:
        self._scorer = scorer
        self._item = item
        self._completion_unit = options.completions
        self._scoring = start_now(scorer.run())  # submit now, so that several items share a batch
        self._scores_with_completions: dict[int, Scores] = {}  # by region

    def wait_for_region(self, index: int) -> Scores:
        """Return one region's scores, with the likeliest words if `completions` asks for them."""
        regions = self._regions_or_error  # cached, and its first use waits for the model
        if isinstance(regions, InputError):
            raise regions
        scores = regions[index]
        if self._item.has_target:  # then the target is the only region that is asked for
            _check_target_is_scored(scores)
        if not self._completion_unit:
            return scores
        if index not in self._scores_with_completions:
            first_token = self._scorer.region_starts(self._item.ends)[index]
            self._scores_with_completions[index] = with_completions(
                scores, self._scorer.text, self._completion_unit, first_token
            )
        return self._scores_with_completions[index]

    @cached_property
    def _regions_or_error(self) -> list[Scores] | InputError:
        """Each region's scores, or else the error that each of the item's rows gets."""
        try:
            finish(self._scoring)
        except InputError as error:
            return error
        regions = zip(self._scorer.regions(self._item.ends), self._item.regions, strict=True)
        return [_as_region(scores, text) for scores, text in regions]


def _check_target_is_scored(target: Scores) -> None:
    """Refuse a target with an unscored token, which can only be the text's first.

    A target is the one part of a sentence that the user wants scored.
    """
    if not all(token.is_scored for token in target.tokens):
        raise InputError("Nothing comes before its target to predict it; give `start_token=True`.")


def _as_region(scores: Scores, region_text: str) -> Scores:
    """Return a region's scores, with 0 bits if empty, or a note if a token crosses its edge."""
    if not region_text:
        return replace(scores, summary=replace(NO_SUMMARY, bits=0.0))
    if scores.text != region_text:
        return replace(scores, notes=(*scores.notes, CROSSING_TOKEN_NOTE))
    return scores


def _printable(text: str) -> str:
    """Escape lone surrogates, which UTF-8 cannot encode."""
    return text.encode(errors="backslashreplace").decode()
