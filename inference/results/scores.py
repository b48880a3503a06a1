"""A scored text, and a minimal pair of them."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from inference.files.cell_values import folded
from inference.records import names_of, optional
from inference.results.measures import (
    TOKEN_MEASURES,
    longest_run,
    measure_tokens,
    probability_of,
    total,
    unscored_summary,
    worst_of,
)
from inference.results.result import Result, Row, TextResult
from inference.results.tokens import RANK_BAND_ENDS, NextWord, Summary, Token, Turn, Word

NO_SUMMARY = unscored_summary(0, rank_buckets=(0,) * (len(RANK_BAND_ENDS) + 1))
TOKEN_FIELDS = names_of(Token, without=["id", "alternatives"])
SUMMARY_FIELDS = names_of(Summary, without=["rank_buckets"])
# The columns about a word's most surprising token, each with that token's field.
WORST_TOKEN_COLUMNS = {f"worst_token_{name}": name for name in ("rank", "mass_above", "entropy")}
RANK_BUCKET_COLUMNS = ["ranks_1_10", "ranks_11_100", "ranks_101_1000", "ranks_beyond"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores(TextResult):
    """A text's tokens and words, with how surprising each was to the model."""

    COLUMNS: ClassVar = {
        "token": ["token_number", "token_id", *TOKEN_FIELDS, "most_likely", "probability"],
        "word": [
            "word_number",
            *names_of(Word, without=["completions"]),
            "probability",
            *WORST_TOKEN_COLUMNS,
        ],
        "text": [
            "text",
            "context",
            "word_count",
            "surprisal",
            *SUMMARY_FIELDS,
            *RANK_BUCKET_COLUMNS,
            "longest_run",
            "ifd",
        ],
    }
    MEASURES: ClassVar = {
        "text": ["surprisal", *TOKEN_MEASURES, "ifd", "completions"],
        "word": ["surprisal", *TOKEN_MEASURES, "completions"],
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
        """Return one field of every token, with NaN where a token has no value."""
        return np.array([getattr(token, name) for token in self.tokens], dtype=float)

    @property
    def longest_run(self) -> int | None:
        """The most tokens in a row that were each the model's first choice, or None if unknown."""
        return longest_run(self.tokens)

    @property
    def bits_per_token(self) -> float | None:
        bits, count = self.summary.bits, self.summary.scored_tokens
        return None if bits is None or not count else bits / count

    @property
    def is_target(self) -> bool:
        """Whether this text is a part of a longer one: an item's region, or a target in context.

        Such a part is measured by its words' total surprisal, and not by a mean per token.
        """
        columns = [folded(cell.column) for cell in self.cells_read]
        return self.item is not None or (bool(self.context) and "target" in columns)

    def __repr__(self) -> str:
        return f"Scores(model={self.model!r}, text={self.text[:40]!r}, summary={self.summary})"

    @classmethod
    def failed(cls, **known: Any) -> Self:
        return cls(**known, summary=NO_SUMMARY, tokens=(), words=())

    def own_cells(self, unit: str) -> list[Row]:
        if unit == "word":
            return self._word_rows()
        if unit == "token":
            return self._token_rows()
        return [self._text_row()]

    def _token_rows(self) -> list[Row]:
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

    def _text_row(self) -> Row:
        """Return the one row that summarises the whole text."""
        is_region = self.item is not None  # one part of an item, such as a phrase of a sentence
        # A region starts with the space that joins it to the one before. The user did not type it.
        text = self.text.lstrip() if is_region else self.text
        if self.error:
            return {"text": text}
        rank_buckets = self.summary.rank_buckets or ()  # empty if any rank is unknown
        return {
            "text": text,
            **{name: getattr(self.summary, name) for name in SUMMARY_FIELDS},
            **dict(zip(RANK_BUCKET_COLUMNS, rank_buckets, strict=False)),
            "word_count": len(self.words),
            "surprisal": word_surprisal(self),
            "longest_run": self.longest_run,
            "ifd": self.ifd,
        }

    def _word_rows(self) -> list[Row]:
        rows = []
        for number, (word, tokens) in enumerate(self._words_with_tokens(), 1):
            row = {
                "word_number": number,
                **word.to_dict(),
                "probability": probability_of(word.bits),
            }
            worst = worst_of(tokens)
            for column, field in WORST_TOKEN_COLUMNS.items():
                row[column] = getattr(worst, field, None)
            rows.append(row)
        return rows

    def _words_with_tokens(self) -> Iterator[tuple[Word, Sequence[Token]]]:
        for word, indices in zip(self.words, word_tokens(self), strict=True):
            yield word, self.tokens[indices.start : indices.stop]

    def measured(self, unit: str) -> list[Row]:
        """Return the measures to add to the user's input table, for the "text" or each "word"."""
        if unit == "text":
            return [self._text_measures()]
        rows = []
        for number, (word, tokens) in enumerate(self._words_with_tokens(), 1):
            row: Row = {"word_number": number, "word": word.text, "surprisal": word.surprisal}
            # A word that is only partly scored has no bits, and its measures would be too low.
            if word.bits is not None:
                row |= measure_tokens(tokens)
            row["completions"] = _completions_cell(word.completions)
            rows.append(row)
        return rows

    def _text_measures(self) -> Row:
        """Return the measures of the whole text, as one row."""
        # If a host left out some log-probabilities, `bits` is None. Sums over the remaining tokens
        # would mislead.
        lacks_logprobs = self.settings.is_hosted and self.summary.bits is None
        token_measures = {} if lacks_logprobs else measure_tokens(self.tokens)
        return {
            "surprisal": word_surprisal(self),
            **token_measures,
            "ifd": self.ifd,
            "completions": _completions_cell(self.completions),
        }

    @classmethod
    def usual_measures(cls, rows_have_own_context: bool) -> Sequence[str]:
        """Return the measures that are added to the user's input table when none are named.

        Rows have their own context if each follows earlier rows' words, or a context in its own
        cells. Such rows get their first token's entropy and rank. Rows that share one context get
        means, because their first token's entropy would be the same in every row.
        """
        if rows_have_own_context:
            return ["surprisal", "entropy", "rank", "bits"]
        return ["bits", "bits_per_token", "mean_entropy", "surprisal"]


@dataclass(frozen=True, kw_only=True)
class Pair(Result):
    """A minimal pair. `margin` is how many bits more surprising the bad sentence is."""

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
    def text_results(self) -> tuple[Scores, Scores]:
        return self.good, self.bad

    @property
    def fault(self) -> str | None:
        """The reason why there is no verdict, if any. A pair can fail when neither text did."""
        return self.error

    def own_cells(self, unit: str) -> list[Row]:
        if unit != "text":
            good_rows = [{"side": "good", **row} for row in self.good.rows(unit)]
            bad_rows = [{"side": "bad", **row} for row in self.bad.rows(unit)]
            return good_rows + bad_rows
        row = {
            "good": self.good.text,
            "bad": self.bad.text,
            "bits_good": self.good.summary.bits,
            "bits_bad": self.bad.summary.bits,
            "margin": self.margin,
            "preferred": self.preferred,
        }
        return [row]


Scored = Scores | Pair  # the results that have a heatmap


def _completions_cell(words: Sequence[NextWord] | None) -> str | None:
    """Write words and their probabilities in one cell, as in "tea 0.312; coffee 0.101"."""
    if words is None:
        return None
    return "; ".join(f"{word.text} {math.exp(word.logprob):.3g}" for word in words)


def word_tokens(scores: Scores) -> Iterator[range]:
    """Yield the range of each word's tokens, which includes any whitespace before the word."""
    tokens = scores.tokens
    token_starts = [token.start for token in tokens]
    first = 0
    for word in scores.words:
        stop = bisect_left(token_starts, word.end)
        word_is_scored = word.surprisal_uncorrected is not None
        if word_is_scored:
            # A scored word starts after any unscored tokens, which lie between a chat's turns.
            for index in reversed(range(first, stop)):
                if not tokens[index].is_scored:
                    first = index + 1
                    break
        yield range(first, stop)
        first = stop


def word_surprisal(scores: Scores) -> float | None:
    """Add up the words' surprisal, corrected for word boundaries. Return None if any is unknown."""
    # A blank region of a table's item has no text and 0 bits. A text that failed has None bits.
    is_blank_region = not scores.text and scores.summary.bits == 0
    if is_blank_region:
        return 0.0
    if not scores.words:
        return None
    return total([word.surprisal for word in scores.words])
