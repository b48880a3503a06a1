"""The likeliest whole words at a place in a text, by a best-first search over their beginnings.

A word is never likelier than its beginning. So once the likeliest beginning that is left falls
below the last word on the list, no word is missing from it.
"""

import heapq
import math
from typing import NamedTuple, Never

import numpy as np

from inference.analysis import Analysis, Progress
from inference.results.tokens import NextWord
from inference.scoring.next_token import (
    ask_for_prediction,
    check_can_predict,
    likeliest,
    prediction_from,
)
from inference.scoring.prepared_text import PreparedText
from inference.text import word_shapes

WORD_ROOM = 16  # tokens of the model's context that are left free for a word
SMALLEST_BATCH = 8
TRIES_PER_WORD, FEWEST_TRIES = 20, 200


class Beginning(NamedTuple):
    cost: float  # minus its log-probability, as a heap gives its smallest item first
    ids: tuple[int, ...]


class FoundWords(NamedTuple):
    words: tuple[NextWord, ...]
    certain: int  # no other word is likelier than so many of the first

    @property
    def doubt(self) -> str:
        return (
            f"The search reached its limit, and only the first {self.certain} of these words are "
            "certain to be the likeliest."
        )


def usual_search_limit(count: int) -> int:
    return max(TRIES_PER_WORD * count, FEWEST_TRIES)


def likeliest_words(
    text: PreparedText, index: int, count: int, limit: int
) -> Analysis[Never, FoundWords]:
    """Search in the place of this token. `limit` is the most beginnings that the model reads."""
    check_can_predict(text.job.info)
    return _Search(text, index, count, limit).run()


class _Search:
    def __init__(self, text: PreparedText, index: int, count: int, limit: int) -> None:
        self._text, self._count, self._limit = text, count, limit
        self._job = text.job
        self._vocabulary = text.job.tokenizer.vocabulary
        self._tokens = word_shapes.word_tokens_of(self._vocabulary)
        self._space = text.space_before_a_word(index)
        self._before = text.with_room_for(WORD_ROOM, text.read_before(index))
        self._frontier = [Beginning(0.0, ())]
        self._words: list[NextWord] = []  # the likeliest so far, in order
        self._left_out = -math.inf  # the log-probability of the likeliest beginning not kept

    def run(self) -> Analysis[Never, FoundWords]:
        tried = 0
        while batch := self._next_batch(self._limit - tried):
            reads = [self._text.with_room_for(0, [*self._before, *each.ids]) for each in batch]
            streams = [ask_for_prediction(self._job, ids) for ids in reads]
            yield Progress(tried, 0)
            for beginning, stream, ids in zip(batch, streams, reads, strict=True):
                self._go_on(beginning, prediction_from(stream, ids).logprobs())
            tried += len(batch)
        unseen = max(self._left_out, -self._frontier[0].cost if self._frontier else -math.inf)
        certain = sum(word.logprob >= unseen for word in self._words)
        return FoundWords(tuple(self._words), certain)

    @property
    def _floor(self) -> float:
        """Give the log-probability that a word needs to get on the list."""
        return self._words[-1].logprob if len(self._words) == self._count else -math.inf

    def _next_batch(self, most: int) -> list[Beginning]:
        """Take the likeliest beginnings that may still lead to a word for the list."""
        batch: list[Beginning] = []
        size = min(max(self._count + 2, SMALLEST_BATCH), most)
        while self._frontier and len(batch) < size and -self._frontier[0].cost > self._floor:
            beginning = heapq.heappop(self._frontier)
            shape = word_shapes.shape_of(self._bytes_of(beginning))
            if word_shapes.UNSPACED_WORD.fullmatch(shape):
                self._add_word(beginning, ends=1.0)
            elif word_shapes.BEGINNING.fullmatch(shape):
                batch.append(beginning)
        return batch

    def _go_on(self, beginning: Beginning, logprobs: np.ndarray) -> None:
        """Take a beginning as a word, and as the start of longer ones."""
        size = len(logprobs)
        if word_shapes.WORD.fullmatch(word_shapes.shape_of(self._bytes_of(beginning))):
            ends = np.exp(logprobs[~self._tokens.continuations[:size]]).sum()
            self._add_word(beginning, float(ends))
        needs_space = self._space and not beginning.ids
        fitting = self._tokens.openings if needs_space else self._tokens.pieces
        totals = logprobs - beginning.cost
        ids = np.flatnonzero(fitting[:size] & (totals > self._floor))
        ids = ids[likeliest(totals[ids], self._limit + 1)].tolist()
        if len(ids) > self._limit:  # the search would end before it got to the others
            self._left_out = max(self._left_out, float(totals[ids.pop()]))
        for index, total in zip(ids, totals[ids].tolist(), strict=True):
            heapq.heappush(self._frontier, Beginning(-total, (*beginning.ids, index)))

    def _add_word(self, beginning: Beginning, ends: float) -> None:
        """Other tokens may spell the same word, but only those of the tokenizer count."""
        word = self._bytes_of(beginning).decode()
        own_ids = self._job.tokenizer.ids_of(self._space + word, is_marked=False, goes_on=True)
        if ends > 0 and tuple(own_ids) == beginning.ids:
            self._words.append(NextWord(word, math.log(ends) - beginning.cost))
            self._words.sort(key=lambda each: -each.logprob)
            del self._words[self._count :]

    def _bytes_of(self, beginning: Beginning) -> bytes:
        spelled = b"".join(self._vocabulary.bytes[index] for index in beginning.ids)
        return spelled[len(self._space) :]
