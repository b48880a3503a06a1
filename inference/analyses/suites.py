"""Judging a SyntaxGym suite: each region's surprisal, and whether the predictions hold.

A suite has items. An item has one sentence for each condition, cut into numbered regions. A
prediction is a formula that compares the regions' surprisal across an item's conditions.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean, stdev
from typing import Any, ClassVar

from inference.analyses.comparison import reduce_by_span
from inference.analysis import Analysis, Progress, parts_of
from inference.files.syntaxgym.formulas import Place
from inference.files.syntaxgym.suite import Sentence, Suite, SuiteItem
from inference.job import Job
from inference.records import Origin, Record, names_of
from inference.results.result import (
    SETTING_COLUMNS,
    Result,
    Row,
    ScoreSettings,
    notes_of,
    settings_cells,
)
from inference.results.scores import Scores
from inference.scoring.per_entry import score_entries
from inference.settings import ScoreOptions


@dataclass(frozen=True, slots=True)
class RegionBits(Record):
    condition: str
    region_number: int
    region_name: str
    text: str
    bits: float


@dataclass(frozen=True, slots=True)
class JudgedItem(Record):
    """An item's verdict. `predictions` says whether each holds, and `passed` whether all do."""

    item_number: Any
    passed: bool | None = None
    predictions: tuple[bool, ...] = ()
    regions: tuple[RegionBits, ...] = ()
    error: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Prediction(Record):
    formula: str
    accuracy: float | None


@dataclass(frozen=True, slots=True)
class RegionMean(Record):
    condition: str
    region_number: int
    region_name: str
    bits: float
    standard_error: float


@dataclass(frozen=True, kw_only=True)
class SuiteResult(Result):
    """A suite's verdict. `accuracy` is `passed` ÷ `judged`. An item with an error is not judged."""

    COLUMNS: ClassVar = {
        "region": ["suite", "item_number", *names_of(RegionBits), "passed", "predictions"]
    }
    SHARED_COLUMNS: ClassVar = ["error", "model", *SETTING_COLUMNS]

    name: str
    file: str
    model: str
    settings: ScoreSettings
    accuracy: float | None
    passed: int
    judged: int
    predictions: tuple[Prediction, ...]
    means: tuple[RegionMean, ...]
    items: tuple[JudgedItem, ...]

    @property
    def origin(self) -> Origin:
        return Origin(self.file)

    @property
    def verdict(self) -> str:
        if self.accuracy is not None:
            return f"{self.name}: {self.passed} of {self.judged} items pass ({self.accuracy:.1%})"
        why = "" if self.predictions else ", as it has no predictions"
        return f"{self.name}: no item was judged{why}"

    def own_cells(self, unit: str) -> Iterator[Row]:
        for number, item in enumerate(self.items, 1):
            cells = {"row_number": number, **item.to_dict()}
            for region in cells["regions"] or [{}]:  # an item with an error still gets a row
                yield cells | region

    def shared_cells(self) -> Row:
        cells = {"file": self.file, "suite": self.name, "model": self.model}
        return cells | settings_cells(self.settings)


def judge(job: Job, suite: Suite, options: ScoreOptions) -> Analysis[Scores, SuiteResult]:
    """Score a suite's sentences, and test its predictions on each item.

    Each step yields the scores of one item's sentences, whose `row` says whether it has passed.
    """
    if options.start_token is None:
        # As in SyntaxGym's published runs, there is a start token only if the tokenizer adds one.
        options = replace(options, start_token=job.tokenizer.added_start_id is not None)
    entries = list(suite.entries())
    all_scores = parts_of(score_entries(job, entries, len(entries), options))
    yield Progress(0, len(suite.items))
    items: list[JudgedItem] = []
    for item in suite.items:
        # An item without sentences has one entry, which holds its error.
        item_scores = list(islice(all_scores, len(item.sentences) or 1))
        verdict = _judge_item(suite, item, item_scores)
        items.append(verdict)
        rows = [_with_verdict(scores, verdict.passed) for scores in item_scores]
        yield Progress(len(items), len(suite.items), rows)
    settings = item_scores[-1].settings  # the last sentence's settings stand for the suite's
    return _suite_result(suite, job.info.model, settings, items)


def _suite_result(
    suite: Suite, model: str, settings: ScoreSettings, items: Sequence[JudgedItem]
) -> SuiteResult:
    """Sum up the items' verdicts: the accuracy in all and by prediction, and the regions' means."""
    judged = [item for item in items if item.passed is not None]
    predictions = []
    for n, formula in enumerate(suite.predictions):
        accuracy = _share_true([item.predictions[n] for item in judged])
        predictions.append(Prediction(formula.text, accuracy))
    return SuiteResult(
        name=suite.name,
        file=suite.file,
        model=model,
        settings=settings,
        accuracy=_share_true([bool(item.passed) for item in judged]),
        passed=sum(1 for item in judged if item.passed),
        judged=len(judged),
        predictions=tuple(predictions),
        means=tuple(_region_means(items)),
        items=tuple(items),
    )


def _with_verdict(scores: Scores, passed: bool | None) -> Scores:
    return replace(scores, row={**(scores.row or {}), "passed": passed})


def _share_true(truths: list[bool]) -> float | None:
    return fmean(truths) if truths else None


def _judge_item(suite: Suite, item: SuiteItem, item_scores: Sequence[Scores]) -> JudgedItem:
    """Test each of the suite's predictions on the scores of one item's sentences."""
    for scores in item_scores:
        if scores.error:
            return JudgedItem(item.number, error=scores.error)
    regions: list[RegionBits] = []
    for sentence, scores in zip(item.sentences, item_scores, strict=True):
        regions += _regions(suite, sentence, scores)
    bits = defaultdict[Place, float](float)
    for region in regions:
        bits[region.condition, region.region_number] = region.bits
        bits[region.condition, None] += region.bits  # the whole sentence
    truths = tuple(formula.holds(bits) for formula in suite.predictions)
    return JudgedItem(
        item_number=item.number,
        passed=all(truths) if truths else None,
        predictions=truths,
        regions=tuple(regions),
        notes=tuple(notes_of(*item_scores)),
    )


def _regions(suite: Suite, sentence: Sentence, scores: Scores) -> Iterator[RegionBits]:
    """Yield each region of a sentence, with the total bits of the tokens that start in it."""
    # As in SyntaxGym, a first token that nothing predicts counts as 0.
    surprisals = ((token.start, token.surprisal or 0.0) for token in scores.tokens)
    sums = reduce_by_span(surprisals, sentence.ends, reduce=sum)
    for (number, text), bits in zip(sentence.regions.items(), sums, strict=True):
        name = suite.region_names.get(number, str(number))
        yield RegionBits(sentence.condition, number, name, text, bits or 0.0)


def _region_means(items: Sequence[JudgedItem]) -> Iterator[RegionMean]:
    """Yield each region's mean bits over the items, for each condition."""
    bits_by_region = defaultdict(list)
    for item in items:
        for region in item.regions:
            key = region.condition, region.region_number, region.region_name
            bits_by_region[key].append(region.bits)
    for (condition, number, name), bits in bits_by_region.items():
        standard_error = stdev(bits) / len(bits) ** 0.5 if len(bits) > 1 else 0.0
        yield RegionMean(condition, number, name, fmean(bits), standard_error)
