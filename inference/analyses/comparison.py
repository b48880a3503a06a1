"""Two scorings of one text, side by side.

The two scorings, `a` and `b`, are the comparison's sides. They may be of two models with different
tokenizers, so bits are compared over spans that end where both sides end a token.
"""

import pickle
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from inference.analysis import Analysis, parts_of
from inference.errors import InputError
from inference.records import Origin, Record
from inference.results.measures import difference
from inference.results.replies import scores_of_replies
from inference.results.result import SETTING_COLUMNS, Result, Row, settings_cells
from inference.results.scores import Scores

# A change is always from the first scoring to the second.
PER_TOKEN = ("bits_per_token_a", "bits_per_token_b", "change_per_token")
ABSOLUTE_CHANGES = ("size_of_change", "size_of_change_per_token")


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
        """How many bits more surprising the span is in the second scoring."""
        return difference(earlier=self.bits_a, later=self.bits_b)


class Change(NamedTuple):
    """A span of a comparison or a divergence, in the one form that plots and tables take."""

    text: str
    start: int
    end: int
    bits_a: float | None
    bits_b: float | None
    kl: float | None = None

    @property
    def change(self) -> float | None:
        """`bits_b - bits_a`, or None if either is unknown."""
        return difference(earlier=self.bits_a, later=self.bits_b)


@dataclass(frozen=True, kw_only=True)
class Compared(Result):
    """What a comparison and a divergence share."""

    COLUMNS: ClassVar[dict[str, Sequence[str]]] = {
        "token": [*Change._fields, "change"],
        "word": [*Change._fields, "change"],
        "text": ["text", "bits_a", "bits_b", "change", *PER_TOKEN],
    }
    MEASURES: ClassVar[dict[str, Sequence[str]]] = {
        "text": ["change", *PER_TOKEN, *ABSOLUTE_CHANGES]
    }
    RANKED_BY: ClassVar = "size_of_change_per_token"
    SHARED_COLUMNS: ClassVar = [
        "error",
        *(f"{name}_{side}" for side in "ab" for name in ("model", "context", *SETTING_COLUMNS)),
    ]

    text: str
    a: Scores
    b: Scores

    @property
    def text_results(self) -> tuple[Scores, Scores]:
        return self.a, self.b

    def with_origin(self, origin: Origin, notes: Sequence[str]) -> Self:
        """Return a copy in which both scorings record their input's file, row and notes."""
        return replace(
            self, a=self.a.with_origin(origin, notes), b=self.b.with_origin(origin, notes)
        )

    def changes(self, unit: str) -> list[Change]:
        """Return both sides' bits span by span: for each word, or else for each run of tokens.

        A run of tokens ends wherever both sides end a token.
        """
        if self.fault:
            return []
        if unit == "word":
            return list(_shared_words(self.a, self.b))
        spans = compare(self.a, self.b).spans
        return [Change(span.text, span.start, span.end, span.bits_a, span.bits_b) for span in spans]

    def totals(self) -> Row:
        """Return the whole text's figures. The change per token is over the first side's tokens."""
        a, b = self.a.summary, self.b.summary
        change = difference(earlier=a.bits, later=b.bits)
        per_token = None if change is None or not a.scored_tokens else change / a.scored_tokens
        return {
            "bits_a": a.bits,
            "bits_b": b.bits,
            "change": change,
            "bits_per_token_a": self.a.bits_per_token,
            "bits_per_token_b": self.b.bits_per_token,
            "change_per_token": per_token,
            "size_of_change": None if change is None else abs(change),
            "size_of_change_per_token": None if per_token is None else abs(per_token),
        }

    def own_cells(self, unit: str) -> list[Row]:
        if self.fault:
            return [{"text": self.text}]
        if unit == "text":
            return [{"text": self.text, **self.totals()}]
        return [span._asdict() | {"change": span.change} for span in self.changes(unit)]

    def shared_cells(self) -> Row:
        cells: Row = {"file": self.a.file, "row_number": self.a.row_number, "error": self.fault}
        for side, scores in zip("ab", self.text_results, strict=True):
            cells |= {f"model_{side}": scores.model, f"context_{side}": scores.context}
            cells |= settings_cells(scores.settings, f"_{side}")
        return cells


@dataclass(frozen=True, kw_only=True)
class Comparison(Compared):
    """The bits that two scorings give one text, in all and span by span."""

    bits_a: float | None
    bits_b: float | None
    spans: tuple[ComparedSpan, ...]


def compare(a: Scores, b: Scores) -> Comparison:
    """Compare two scorings of one text, in total and span by span.

    A span ends wherever both scorings end a token.
    """
    if a.error or b.error:
        return Comparison(text=a.text, bits_a=None, bits_b=None, spans=(), a=a, b=b)
    if a.text != b.text:  # two chat templates may render the same conversation differently
        a, b = scores_of_replies(a), scores_of_replies(b)
    if a.text != b.text:
        raise InputError("These scores are of different texts; score the same text twice.")
    shared_ends = {token.end for token in a.tokens} & {token.end for token in b.tokens}
    shared_ends.discard(0)  # a token that ends at 0 has no text
    ends = sorted(shared_ends) or [0]  # with no shared end, there is one empty span
    starts = [0, *ends[:-1]]
    spans = tuple(
        ComparedSpan(a.text[start:end], start, end, bits_a, bits_b)
        for start, end, bits_a, bits_b in zip(
            starts, ends, _token_bits_by_span(a, ends), _token_bits_by_span(b, ends), strict=True
        )
    )
    return Comparison(
        text=a.text, bits_a=a.summary.bits, bits_b=b.summary.bits, spans=spans, a=a, b=b
    )


def compare_runs(
    first: Analysis[Any, None], second: Analysis[Any, None]
) -> Analysis[Comparison, None]:
    """Compare two runs row by row, running one after the other.

    The first run's scores wait on disk. Each run makes half of the progress.
    """
    with tempfile.TemporaryFile() as spool, closing(first), closing(second):
        for step in first:
            for scores in step.found:
                pickle.dump(scores, spool)
            yield replace(step, total=2 * step.total, found=())
        spool.seek(0)
        for step in second:
            rows = [_compare_row(pickle.load(spool), scores) for scores in step.found]
            yield replace(step, done=step.total + step.done, total=2 * step.total, found=rows)


def compare_in_lockstep(
    first: Analysis[Any, None], second: Analysis[Any, None]
) -> Analysis[Comparison, None]:
    """Compare two runs row by row, running both at once, so that rows come early.

    Both models must be loaded.
    """
    second_scores = parts_of(second)
    with closing(first), closing(second):
        for step in first:
            yield replace(
                step, found=[_compare_row(scores, next(second_scores)) for scores in step.found]
            )


def _compare_row(a: Scores, b: Scores) -> Comparison:
    """Compare one row's scores. If their texts differ, that spoils only this row."""
    try:
        return compare(a, b)
    except InputError:
        failed_b = replace(b, error="The two models' templates write its reply differently.")
        return compare(a, failed_b)


def _token_bits_by_span(scores: Scores, ends: list[int]) -> list[float | None]:
    return reduce_by_span(((token.start, token.surprisal) for token in scores.tokens), ends)


def _word_bits_by_span(scores: Scores, ends: list[int]) -> list[float | None]:
    return reduce_by_span(((word.start, word.bits) for word in scores.words), ends)


def _shared_words(a: Scores, b: Scores) -> Iterator[Change]:
    """Yield each word with both sides' bits. Words that one side merges are merged on both."""
    ends = sorted({word.end for word in a.words} & {word.end for word in b.words})
    if not ends:
        return
    word_starts = [word.start for word in a.words]
    sums_a, sums_b = _word_bits_by_span(a, ends), _word_bits_by_span(b, ends)
    previous_end = 0
    for end, bits_a, bits_b in zip(ends, sums_a, sums_b, strict=True):
        # The span starts at its first word, past any whitespace after the span before.
        start = word_starts[bisect_left(word_starts, previous_end)]
        yield Change(a.text[start:end], start, end, bits_a, bits_b)
        previous_end = end


def reduce_by_span(
    values: Iterable[tuple[int, float | None]],
    ends: list[int],
    reduce: Callable[[list[float]], float] = sum,
) -> list[float | None]:
    """Group (offset, value) pairs by span, and reduce each span's values, by default to their sum.

    The spans are consecutive, and end at `ends`: [(0, 1), (2, 2), (5, 4)] with the ends [5, 9]
    gives [3, 4]. A span gets None if it has no value, or if any of its values is None.
    """
    values_by_span: list[list[Any]] = [[] for _ in ends]
    for offset, value in values:
        # The first span that ends after the offset, or else the last span.
        span_index = min(bisect_right(ends, offset), len(ends) - 1)
        values_by_span[span_index].append(value)
    return [reduce(span) if span and None not in span else None for span in values_by_span]
