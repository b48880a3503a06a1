"""Judging a SyntaxGym suite: each region's surprisal, and whether the predictions hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean, stdev
from typing import Any, ClassVar

from inference.analyses.comparison import sums_by_span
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
    """`predictions` says for each of the suite's whether it holds. `passed` needs them all."""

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
    """`accuracy` is `passed` ÷ `judged`. An item with an error is not judged."""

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
            yield from (cells | region for region in cells["regions"] or [{}])

    def shared_cells(self) -> Row:
        named = {"file": self.file, "suite": self.name, "model": self.model}
        return named | settings_cells(self.settings)


def judge(job: Job, suite: Suite, options: ScoreOptions) -> Analysis[Scores, SuiteResult]:
    """It finds each sentence's scores. Their `row` says whether the item has passed."""
    if options.start_token is None:  # as in the published runs
        options = replace(options, start_token=job.tokenizer.own_start_id is not None)
    entries, items = list(suite.entries()), list[JudgedItem]()
    sentences = parts_of(score_entries(job, entries, len(entries), options))
    yield Progress(0, len(suite.items))
    for item in suite.items:
        scored = list(islice(sentences, len(item.sentences) or 1))
        items.append(judged := _judged(suite, item, scored))
        found = [replace(s, row={**(s.row or {}), "passed": judged.passed}) for s in scored]
        yield Progress(len(items), len(suite.items), found)
    counted = [item for item in items if item.passed is not None]
    return SuiteResult(
        name=suite.name,
        file=suite.file,
        model=job.info.model,
        settings=scored[-1].settings,
        accuracy=_share([item.passed for item in counted]),
        passed=sum(bool(item.passed) for item in counted),
        judged=len(counted),
        predictions=tuple(
            Prediction(formula.text, _share([item.predictions[n] for item in counted]))
            for n, formula in enumerate(suite.predictions)
        ),
        means=tuple(_means(items)),
        items=tuple(items),
    )


def _share(truths: list[Any]) -> float | None:
    return fmean(truths) if truths else None


def _judged(suite: Suite, item: SuiteItem, scored: Sequence[Scores]) -> JudgedItem:
    if error := next((each.error for each in scored if each.error), None):
        return JudgedItem(item.number, error=error)
    both = zip(item.sentences, scored, strict=True)
    regions = [region for sentence, scores in both for region in _regions(suite, sentence, scores)]
    bits = defaultdict[Place, float](float)
    for region in regions:
        bits[region.condition, region.region_number] = region.bits
        bits[region.condition, None] += region.bits
    truths = tuple(formula.holds(bits) for formula in suite.predictions)
    passed = all(truths) if truths else None
    return JudgedItem(item.number, passed, truths, tuple(regions), None, (*notes_of(*scored),))


def _regions(suite: Suite, sentence: Sentence, scores: Scores) -> Iterator[RegionBits]:
    # As in SyntaxGym, a first token that nothing predicts counts as 0.
    sums = sums_by_span(((t.start, t.surprisal or 0.0) for t in scores.tokens), sentence.ends)
    for (number, text), bits in zip(sentence.regions.items(), sums, strict=True):
        name = suite.region_names.get(number, str(number))
        yield RegionBits(sentence.condition, number, name, text, bits or 0.0)


def _means(items: Sequence[JudgedItem]) -> Iterator[RegionMean]:
    values = defaultdict(list)
    for region in (region for item in items for region in item.regions):
        values[region.condition, region.region_number, region.region_name].append(region.bits)
    for place, bits in values.items():
        yield RegionMean(*place, fmean(bits), stdev(bits) / len(bits) ** 0.5 if bits[1:] else 0.0)
