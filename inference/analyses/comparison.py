"""Two readings of one text, side by side."""

import pickle
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

from inference.analysis import Analysis, parts_of
from inference.errors import InputError
from inference.records import Origin, Record
from inference.results.measures import difference
from inference.results.replies import replies_alone
from inference.results.result import SETTING_COLUMNS, Result, Row, settings_cells
from inference.results.scores import Scores

# A change is always from the first reading to the second.
PER_TOKEN = ("bits_per_token_a", "bits_per_token_b", "change_per_token")
SIZES = ("size_of_change", "size_of_change_per_token")


@dataclass(frozen=True, slots=True)
class ComparedSpan(Record):
    """A stretch of the text. A side's bits are None if those of any of its tokens are."""

    text: str
    start: int
    end: int
    bits_a: float | None
    bits_b: float | None

    @property
    def change(self) -> float | None:
        """How many bits more surprising the span is in the second reading."""
        return difference(self.bits_a, self.bits_b)


class Change(NamedTuple):
    """A span of either kind of result, for whatever draws or tabulates them."""

    text: str
    start: int
    end: int
    bits_a: float | None
    bits_b: float | None
    kl: float | None = None

    @property
    def change(self) -> float | None:
        return difference(self.bits_a, self.bits_b)


@dataclass(frozen=True, kw_only=True)
class Compared(Result):
    """What a comparison and a divergence share."""

    COLUMNS: ClassVar[dict[str, Sequence[str]]] = {
        "token": [*Change._fields, "change"],
        "word": [*Change._fields, "change"],
        "text": ["text", "bits_a", "bits_b", "change", *PER_TOKEN],
    }
    MEASURES: ClassVar[dict[str, Sequence[str]]] = {"text": ["change", *PER_TOKEN, *SIZES]}
    RANKED_BY: ClassVar = "size_of_change_per_token"
    SHARED_COLUMNS: ClassVar = [
        "error",
        *(f"{name}_{side}" for side in "ab" for name in ("model", "context", *SETTING_COLUMNS)),
    ]

    text: str
    a: Scores
    b: Scores

    @property
    def sides(self) -> tuple[Scores, Scores]:
        return self.a, self.b

    def placed(self, origin: Origin, notes: Sequence[str]) -> Self:
        return replace(self, a=self.a.placed(origin, notes), b=self.b.placed(origin, notes))

    def changes(self, unit: str) -> list[Change]:
        """Give a span for each word, or else for each stretch that both readings cut alike."""
        if self.fault:
            return []
        if unit == "word":
            return list(_shared_words(self.a, self.b))
        spans = compare(self.a, self.b).spans
        return [Change(s.text, s.start, s.end, s.bits_a, s.bits_b) for s in spans]

    def totals(self) -> Row:
        """Give the whole text's figures. Both sides' change is spread over the first's tokens."""
        a, b = self.a.summary, self.b.summary
        change = difference(a.bits, b.bits)
        per_token = None if change is None or not a.scored_tokens else change / a.scored_tokens
        return {
            "bits_a": a.bits,
            "bits_b": b.bits,
            "change": change,
            "bits_per_token_a": self.a.bits_per_token,
            "bits_per_token_b": self.b.bits_per_token,
            "change_per_token": per_token,
            "size_of_change": change and abs(change),
            "size_of_change_per_token": per_token and abs(per_token),
        }

    def own_cells(self, unit: str) -> list[Row]:
        if self.fault:
            return [{"text": self.text}]
        if unit == "text":
            return [{"text": self.text, **self.totals()}]
        return [each._asdict() | {"change": each.change} for each in self.changes(unit)]

    def shared_cells(self) -> Row:
        cells: Row = {"file": self.a.file, "row_number": self.a.row_number, "error": self.fault}
        for side, scores in zip("ab", self.sides, strict=True):
            cells |= {f"model_{side}": scores.model, f"context_{side}": scores.context}
            cells |= settings_cells(scores.settings, f"_{side}")
        return cells


@dataclass(frozen=True, kw_only=True)
class Comparison(Compared):
    bits_a: float | None
    bits_b: float | None
    spans: tuple[ComparedSpan, ...]


def compare(a: Scores, b: Scores) -> Comparison:
    """Cut a text wherever both readings end a token, and give each side's bits for each span."""
    if a.error or b.error:
        return Comparison(text=a.text, bits_a=None, bits_b=None, spans=(), a=a, b=b)
    if a.text != b.text:  # two models may each have written one conversation in their own way
        a, b = replies_alone(a), replies_alone(b)
    if a.text != b.text:
        raise InputError("These scores are of different texts; score the same text twice.")
    shared = {token.end for token in a.tokens} & {token.end for token in b.tokens}
    ends = sorted(shared - {0}) or [0]
    spans = (
        ComparedSpan(a.text[start:end], start, end, bits_a, bits_b)
        for (start, end), bits_a, bits_b in zip(
            pairwise([0, *ends]), _bits(a, ends), _bits(b, ends), strict=True
        )
    )
    return Comparison(
        text=a.text, bits_a=a.summary.bits, bits_b=b.summary.bits, spans=tuple(spans), a=a, b=b
    )


def compare_runs(
    first: Analysis[Any, None], second: Analysis[Any, None]
) -> Analysis[Comparison, None]:
    """Each run makes half of the progress. The first ends, and waits on disk, before the second."""
    with tempfile.TemporaryFile() as waiting, closing(first), closing(second):
        for step in first:
            for scores in step.found:
                pickle.dump(scores, waiting)
            yield replace(step, total=2 * step.total, found=())
        waiting.seek(0)
        for step in second:
            found = [_compared(pickle.load(waiting), scores) for scores in step.found]
            yield replace(step, done=step.total + step.done, total=2 * step.total, found=found)


def compare_in_step(
    first: Analysis[Any, None], second: Analysis[Any, None]
) -> Analysis[Comparison, None]:
    """Take a row from each run in turn, so that rows come at once. Both models must be loaded."""
    others = parts_of(second)
    with closing(first), closing(second):
        for step in first:
            yield replace(step, found=[_compared(scores, next(others)) for scores in step.found])


def _compared(a: Scores, b: Scores) -> Comparison:
    try:
        return compare(a, b)
    except InputError:  # it spoils only its own row
        return compare(
            a, replace(b, error="The two models' templates write its reply differently.")
        )


def _bits(scores: Scores, ends: list[int]) -> list[float | None]:
    return sums_by_span(((token.start, token.surprisal) for token in scores.tokens), ends)


def _shared_words(a: Scores, b: Scores) -> Iterator[Change]:
    """Words that share a token in one reading are taken together in both."""
    ends = sorted({word.end for word in a.words} & {word.end for word in b.words})
    starts = [word.start for word in a.words]
    sums = (sums_by_span(((w.start, w.bits) for w in s.words), ends) for s in (a, b))
    for before, end, *bits in zip([0, *ends], ends, *sums, strict=False) if ends else ():
        start = starts[bisect_left(starts, before)]
        yield Change(a.text[start:end], start, end, *bits)


def sums_by_span(
    values: Iterable[tuple[int, float | None]],
    ends: list[int],
    join: Callable[[list[float]], float] = sum,
) -> list[float | None]:
    """Add up tokens' values by where they start. A sum is unknown if any of its values is."""
    spans: list[list[Any]] = [[] for _ in ends]
    for start, value in values:
        spans[min(bisect_left(ends, start + 1), len(ends) - 1)].append(value)
    return [None if not own or None in own else join(own) for own in spans]
