"""The likeliest whole words at a place in a text, by a best-first search over their prefixes.

A word is never likelier than its prefix. So once the likeliest prefix that is left falls
below the last word on the list, no word is missing from it.
"""

import heapq
import math
from typing import NamedTuple, Never

import numpy as np

from inference.analysis import UNKNOWN_TOTAL, Analysis, Progress
from inference.results.tokens import NextWord
from inference.scoring.branches import space_before_any_word
from inference.scoring.next_token import (
    check_can_predict,
    request_prediction,
    top_indices,
    wait_for_prediction,
)
from inference.scoring.prepared_text import PreparedText
from inference.text import word_shapes

MAX_WORD_TOKENS = 16  # tokens of the model's context that are left free for a word
SMALLEST_BATCH = 8
SPARE_PER_BATCH = 2  # a batch has this many more prefixes than words are wanted
TRIES_PER_WORD = 20
MIN_TRIES = 200


class Prefix(NamedTuple):
    """The first tokens of a word."""

    cost: float  # minus its log-probability, as a heap gives its smallest item first
    ids: tuple[int, ...]

    @property
    def logprob(self) -> float:
        return -self.cost


class WordSearchResult(NamedTuple):
    words: tuple[NextWord, ...]
    certain_count: int  # how many of the first words are certain to be the likeliest

    @property
    def uncertainty_note(self) -> str:
        return (
            f"The search reached its limit, and only the first {self.certain_count} of these "
            "words are certain to be the likeliest."
        )


def default_search_limit(count: int) -> int:
    return max(TRIES_PER_WORD * count, MIN_TRIES)


def likeliest_words(
    text: PreparedText, index: int, count: int, limit: int
) -> Analysis[Never, WordSearchResult]:
    """Search for `count` words in this token's place. The model reads at most `limit` prefixes."""
    check_can_predict(text.job.info)
    return _Search(text, token_index=index, word_count=count, max_prefixes=limit).run()


class _Search:
    """One best-first search. The frontier holds the word prefixes that are still to be tried."""

    def __init__(
        self, text: PreparedText, token_index: int, word_count: int, max_prefixes: int
    ) -> None:
        self._text = text
        self._word_count = word_count
        self._max_prefixes = max_prefixes
        self._job = text.job
        self._vocabulary = text.job.tokenizer.vocabulary
        self._token_masks = word_shapes.word_tokens_of(self._vocabulary)
        self._leading_space = space_before_any_word(text, token_index)  # " " or ""
        ids_before = text.ids_before(token_index)
        self._context_ids = text.leave_room_for(new_tokens=MAX_WORD_TOKENS, ids=ids_before)
        self._frontier = [Prefix(cost=0.0, ids=())]  # a heap, which starts with the empty prefix
        self._words: list[NextWord] = []  # the likeliest so far, in order
        self._best_pruned = -math.inf  # the log-probability of the likeliest prefix left out

    def run(self) -> Analysis[Never, WordSearchResult]:
        """Expand prefixes in batches, until none can beat the listed words or the limit is hit."""
        tried = 0
        while batch := self._next_batch(self._max_prefixes - tried):
            inputs = [self._input_for(prefix) for prefix in batch]
            streams = [request_prediction(self._job, ids) for ids in inputs]
            yield Progress(done=tried, total=UNKNOWN_TOTAL)
            for prefix, stream, ids in zip(batch, streams, inputs, strict=True):
                self._expand(prefix, wait_for_prediction(stream, ids).logprobs())
            tried += len(batch)
        # A word's rank is certain if no prefix that was left untried is likelier than it.
        best_untried = self._best_pruned
        if self._frontier:
            best_untried = max(best_untried, self._frontier[0].logprob)
        certain_count = sum(1 for word in self._words if word.logprob >= best_untried)
        return WordSearchResult(tuple(self._words), certain_count)

    def _input_for(self, prefix: Prefix) -> list[int]:
        """Return the context and the prefix, cut to fit if the prefix outgrew the room left."""
        return self._text.leave_room_for(new_tokens=0, ids=[*self._context_ids, *prefix.ids])

    @property
    def _logprob_to_beat(self) -> float:
        """The log-probability that a word must exceed to become one of the top words."""
        return self._words[-1].logprob if len(self._words) == self._word_count else -math.inf

    def _next_batch(self, tries_left: int) -> list[Prefix]:
        """Pop the likeliest prefixes that may still lead to one of the top words.

        A word in a script without spaces is complete as it is, so it is added to the top words
        here, with no forward pass. A prefix that cannot begin a word is dropped.
        """
        batch: list[Prefix] = []
        size = min(max(self._word_count + SPARE_PER_BATCH, SMALLEST_BATCH), tries_left)
        while self._frontier and len(batch) < size:
            can_reach_top = self._frontier[0].logprob > self._logprob_to_beat
            if not can_reach_top:
                break
            prefix = heapq.heappop(self._frontier)
            character_classes = word_shapes.shape_of(self._bytes_of(prefix))  # "it's" gives "aa-a"
            if word_shapes.UNSPACED_WORD.fullmatch(character_classes):
                self._add_word(prefix, end_probability=1.0)
            elif word_shapes.WORD_PREFIX.fullmatch(character_classes):
                batch.append(prefix)
        return batch

    def _expand(self, prefix: Prefix, logprobs: np.ndarray) -> None:
        """Try a prefix as a whole word, and put its likeliest extensions on the frontier.

        `logprobs` is the model's distribution for the token after the prefix.
        """
        masks = self._token_masks
        vocabulary_size = len(logprobs)
        if word_shapes.WORD.fullmatch(word_shapes.shape_of(self._bytes_of(prefix))):
            # The word ends here if the next token is any that does not continue it.
            end_probability = np.exp(logprobs[~masks.continues_word[:vocabulary_size]]).sum()
            self._add_word(prefix, float(end_probability))
        # If a space precedes the word, the word's first token carries it. No other token has one.
        needs_space = self._leading_space and not prefix.ids
        is_allowed = masks.pieces_with_space if needs_space else masks.pieces_without_space
        totals = logprobs + prefix.logprob  # [vocabulary]: the log-probability of each extension
        candidates = np.flatnonzero(is_allowed[:vocabulary_size] & (totals > self._logprob_to_beat))
        # Keep the best `_max_prefixes`. Fetch one more, to record the best pruned extension.
        ids = candidates[top_indices(totals[candidates], self._max_prefixes + 1)].tolist()
        if len(ids) > self._max_prefixes:
            pruned_id = ids.pop()
            self._best_pruned = max(self._best_pruned, float(totals[pruned_id]))
        for token_id, total in zip(ids, totals[ids].tolist(), strict=True):
            heapq.heappush(self._frontier, Prefix(-total, (*prefix.ids, token_id)))

    def _add_word(self, prefix: Prefix, end_probability: float) -> None:
        """List a prefix as a word, unless the tokenizer would spell that word with other tokens."""
        word = self._bytes_of(prefix).decode()
        word_ids = self._job.tokenizer.ids_of(
            self._leading_space + word, parse_special=False, is_continuation=True
        )
        if end_probability > 0 and tuple(word_ids) == prefix.ids:
            self._words.append(NextWord(word, prefix.logprob + math.log(end_probability)))
            self._words.sort(key=lambda next_word: -next_word.logprob)
            del self._words[self._word_count :]

    def _bytes_of(self, prefix: Prefix) -> bytes:
        """Return a prefix's bytes, without the space before the word."""
        with_space = b"".join(self._vocabulary.bytes[token_id] for token_id in prefix.ids)
        return with_space[len(self._leading_space) :]
