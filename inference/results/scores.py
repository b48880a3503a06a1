"""A scored text, and a minimal pair of them."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from inference.files.cell_values import folded
from inference.records import names_of, optional
from inference.results.measures import OF_TOKENS, longest_run, of_tokens, probability_of, worst_of
from inference.results.result import Result, Row, TextResult
from inference.results.tokens import RANK_BAND_ENDS, NextWord, Summary, Token, Turn, Word

NO_SUMMARY = Summary(0, 0, None, None, None, (0,) * (len(RANK_BAND_ENDS) + 1), None)
TOKEN_FIELDS = names_of(Token, without=["id", "alternatives"])
SUMMARY_FIELDS = names_of(Summary, without=["rank_buckets"])
OF_WORST = {f"worst_token_{name}": name for name in ("rank", "mass_above", "entropy")}
BAND_COLUMNS = ["ranks_1_10", "ranks_11_100", "ranks_101_1000", "ranks_beyond"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores(TextResult):
    COLUMNS: ClassVar = {
        "token": ["token_number", "token_id", *TOKEN_FIELDS, "most_likely", "probability"],
        "word": ["word_number", *names_of(Word, without=["completions"]), "probability", *OF_WORST],
        "text": [
            "text",
            "context",
            "word_count",
            "surprisal",
            *SUMMARY_FIELDS,
            *BAND_COLUMNS,
            "longest_run",
            "ifd",
        ],
    }
    MEASURES: ClassVar = {
        "text": ["surprisal", *OF_TOKENS, "ifd", "completions"],
        "word": ["surprisal", *OF_TOKENS, "completions"],
    }

    summary: Summary
    tokens: tuple[Token, ...]
    words: tuple[Word, ...]
    turns: tuple[Turn, ...] = optional(())  # of a conversation
    ifd: float | None = optional(None)  # its perplexity after its prompt ÷ its perplexity alone
    completions: tuple[NextWord, ...] | None = optional(None)  # the likeliest words in its place

    @property
    def logprobs(self) -> np.ndarray:
        return self._array("logprob")

    @property
    def surprisals(self) -> np.ndarray:
        return self._array("surprisal")

    @property
    def ranks(self) -> np.ndarray:
        return self._array("rank")

    @property
    def entropies(self) -> np.ndarray:
        return self._array("entropy")

    def _array(self, name: str) -> np.ndarray:
        """Give a number for each token, which is NaN where it has none."""
        return np.array([getattr(token, name) for token in self.tokens], dtype=float)

    @property
    def longest_run(self) -> int | None:
        return longest_run(self.tokens)

    @property
    def bits_per_token(self) -> float | None:
        bits, count = self.summary.bits, self.summary.scored_tokens
        return None if bits is None or not count else bits / count

    @property
    def is_target(self) -> bool:
        """A target or a region is measured by its words' surprisal, and not by a mean of tokens."""
        columns = [folded(cell.column) for cell in self.cells_read]
        return self.item is not None or (bool(self.context) and "target" in columns)

    def __repr__(self) -> str:
        return f"Scores(model={self.model!r}, text={self.text[:40]!r}, summary={self.summary})"

    @classmethod
    def failed(cls, **known: Any) -> Self:
        return cls(**known, summary=NO_SUMMARY, tokens=(), words=())

    def own_cells(self, unit: str) -> list[Row]:
        if unit == "word":
            return list(self._word_rows())
        if unit == "token":
            return [
                {
                    "token_number": number,
                    "token_id": token.id,
                    **{name: getattr(token, name) for name in TOKEN_FIELDS},
                    "most_likely": token.alternatives[0].text if token.alternatives else None,
                    "probability": probability_of(token.surprisal),
                }
                for number, token in enumerate(self.tokens, 1)
            ]
        figures = {
            **{name: getattr(self.summary, name) for name in SUMMARY_FIELDS},
            **dict(zip(BAND_COLUMNS, self.summary.rank_buckets or (), strict=False)),
            "word_count": len(self.words),
            "surprisal": word_surprisal(self),
            "longest_run": self.longest_run,
            "ifd": self.ifd,
        }
        text = self.text if self.item is None else self.text.lstrip()  # as it was typed
        return [{"text": text, **({} if self.error else figures)}]

    def _word_rows(self) -> Iterator[Row]:
        for number, (word, own) in enumerate(zip(self.words, word_tokens(self), strict=True), 1):
            worst = worst_of(self.tokens[own.start : own.stop])
            row = {
                "word_number": number,
                **word.to_dict(),
                "probability": probability_of(word.bits),
            }
            yield row | {column: getattr(worst, name, None) for column, name in OF_WORST.items()}

    def measured(self, unit: str) -> list[Row]:
        if unit == "text":
            is_unknown = self.settings.is_hosted and self.summary.bits is None
            own = {} if is_unknown else of_tokens(self.tokens)
            asked = {"ifd": self.ifd, "completions": _listed(self.completions)}
            return [{"surprisal": word_surprisal(self), **own, **asked}]
        rows = []
        for number, (word, span) in enumerate(zip(self.words, word_tokens(self), strict=True), 1):
            row = {"word_number": number, "word": word.text, "surprisal": word.surprisal}
            if word.bits is not None:  # or else a sum would be of only some of its tokens
                row |= of_tokens(self.tokens[span.start : span.stop])
            rows.append(row | {"completions": _listed(word.completions)})
        return rows

    @classmethod
    def usual_measures(cls, goes_on: bool) -> Sequence[str]:
        """Where nothing comes before a row, its first token's entropy is the same in every row."""
        if goes_on:
            return ["surprisal", "entropy", "rank", "bits"]
        return ["bits", "bits_per_token", "mean_entropy", "surprisal"]


@dataclass(frozen=True, kw_only=True)
class Pair(Result):
    """`margin` is how many bits more surprising the bad sentence is than the good one."""

    COLUMNS: ClassVar = {
        "token": ["side", *Scores.COLUMNS["token"]],
        "word": ["side", *Scores.COLUMNS["word"]],
        "text": ["good", "bad", "context", "bits_good", "bits_bad", "margin", "preferred"],
    }
    MEASURES: ClassVar = {"text": ["margin", "preferred", "bits_good", "bits_bad"]}

    preferred: Literal["good", "bad", "tie"] | None
    margin: float | None
    error: str | None
    good: Scores
    bad: Scores

    @property
    def sides(self) -> tuple[Scores, Scores]:
        return self.good, self.bad

    @property
    def fault(self) -> str | None:
        return self.error

    def own_cells(self, unit: str) -> list[Row]:
        sides = {"good": self.good, "bad": self.bad}
        if unit != "text":
            return [{"side": name, **row} for name in sides for row in sides[name].rows(unit)]
        texts = {name: scores.text for name, scores in sides.items()}
        bits = {f"bits_{name}": scores.summary.bits for name, scores in sides.items()}
        return [{**texts, **bits, "margin": self.margin, "preferred": self.preferred}]


Scored = Scores | Pair  # the results that have a heatmap


def _listed(words: Sequence[NextWord] | None) -> str | None:
    """Write words and their probabilities in one cell, as in "tea 0.312; coffee 0.101"."""
    if words is None:
        return None
    return "; ".join(f"{word.text} {math.exp(word.logprob):.3g}" for word in words)


def word_tokens(scores: Scores) -> Iterator[range]:
    """Yield the indices of each word's tokens. They start with the whitespace before it."""
    tokens, first = scores.tokens, 0
    starts = [token.start for token in tokens]
    for word in scores.words:
        after = bisect_left(starts, word.end)
        if word.surprisal_uncorrected is not None:  # a conversation's turns have gaps between them
            first = next(
                (n + 1 for n in range(first, after)[::-1] if not tokens[n].is_scored), first
            )
        yield range(first, after)
        first = after


def word_surprisal(scores: Scores) -> float | None:
    """Add up the words' corrected surprisal. The sum is unknown if any word's is."""
    if scores.summary.bits == 0 and not scores.text:  # an empty region
        return 0.0
    known = [word.surprisal for word in scores.words if word.surprisal is not None]
    return sum(known) if known and len(known) == len(scores.words) else None
