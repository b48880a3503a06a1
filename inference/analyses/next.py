"""What comes next: the likeliest tokens or whole words after a text."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Never

import numpy as np

from inference.analysis import Analysis, Progress, rereads
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Record, optional
from inference.results.result import Row, TextResult
from inference.results.tokens import NextWord
from inference.scoring.next_token import (
    Prediction,
    check_can_predict,
    request_prediction,
    top_indices,
    wait_for_prediction,
)
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import OpenText, Scorable
from inference.scoring.token_records import BITS_PER_NAT
from inference.scoring.word_search import default_search_limit, likeliest_words
from inference.settings import Count, Sampling, ScoreOptions, Settings, setting
from inference.text.messages import Conversation

# The sampling settings that change the probabilities of a text's first new token.
FILTERS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@dataclass(frozen=True, kw_only=True)
class NextOptions(Settings):
    count: Count = setting(10, "How many guesses to list.")
    search_limit: Count | None = setting(
        None, "The most beginnings of words to try. Default: 20 for each word, and at least 200."
    )


@dataclass(frozen=True, slots=True)
class NextToken(Record):
    id: int
    text: str
    logprob: float
    after_sampling: float | None = optional(None)  # its probability under the sampling settings


@dataclass(frozen=True, kw_only=True, repr=False)
class Next(TextResult):
    """The guesses after its `text`, the likeliest first."""

    guesses: tuple[Any, ...] = ()
    rest: float | None = None  # the probability of all else

    def __repr__(self) -> str:
        listed = ", ".join(
            f"{guess.text!r} {math.exp(guess.logprob):.1%}" for guess in self.guesses
        )
        return f"{type(self).__name__}(model={self.model!r}, text={self.text[-40:]!r}: {listed})"

    def own_cells(self, unit: str) -> Iterable[Row]:
        """Yield a row for each guess. "rest" is the probability of all that is not listed."""
        entropy = getattr(self, "entropy", None)  # only `NextTokens` has this field
        for rank, guess in enumerate(self.guesses, 1):
            yield {
                **guess.to_dict(),
                "text": self.text,  # the text before the guess; the guess's own goes in "guess"
                "rank": rank,
                "guess": guess.text,
                "probability": math.exp(guess.logprob),
                "entropy": entropy,
                "rest": self.rest,
            }


@dataclass(frozen=True, kw_only=True, repr=False)
class NextTokens(Next):
    COLUMNS: ClassVar = {
        "token": [
            "text",
            "rank",
            "guess",
            "id",
            "logprob",
            "probability",
            "after_sampling",
            "entropy",
            "rest",
        ]
    }

    guesses: tuple[NextToken, ...] = ()
    entropy: float | None = None  # in bits
    sampling: Mapping[str, float] | None = optional(None)  # the settings of `after_sampling`
    rest_after_sampling: float | None = optional(None)

    def with_sampling(self, sampling: Sampling, prediction: Prediction) -> "NextTokens":
        """Return a copy that also has each guess's probability under these sampling settings."""
        probabilities = prediction.after_sampling(sampling)  # [vocabulary]
        guesses = tuple(
            replace(guess, after_sampling=float(probabilities[guess.id])) for guess in self.guesses
        )
        settings = {name: getattr(sampling, name) for name in FILTERS}
        unlisted = np.delete(probabilities, [guess.id for guess in guesses])
        rest = float(unlisted.sum(dtype=np.float64))
        return replace(self, guesses=guesses, rest_after_sampling=rest, sampling=settings)


@dataclass(frozen=True, kw_only=True, repr=False)
class NextWords(Next):
    COLUMNS: ClassVar = {
        "word": ["text", "rank", "guess", "logprob", "probability", "is_certain", "rest"]
    }

    guesses: tuple[NextWord, ...] = ()
    certain: int = 0  # how many of the first guesses are certain to be the likeliest

    def own_cells(self, unit: str) -> Iterable[Row]:
        """Add to each guess's row whether the search proved it to be among the likeliest words."""
        certain_count = self.certain
        for row in super().own_cells(unit):
            yield row | {"is_certain": row["rank"] <= certain_count}


def open_text(
    job: Job, text: Scorable | OpenText, context: Context, options: ScoreOptions
) -> PreparedText:
    """Prepare a text for the model to continue. A conversation is cut before its last reply."""
    check_can_predict(job.info)
    if isinstance(text, Conversation):
        if context:
            raise InputError("A conversation is its own context; leave out `context`.")
        _reply, context = text.last_reply_and_context(
            prefers_plain_text=job.tokenizer.chat.is_fallback
        )
        text = ""
    if not isinstance(text, OpenText):
        text = OpenText(text)
    return PreparedText(job, text, context, options)


def next_tokens(
    job: Job,
    text: Scorable,
    context: Context,
    options: ScoreOptions,
    wanted: NextOptions,
    sampling: Sampling | None = None,
) -> Analysis[Never, NextTokens]:
    """List the likeliest tokens after a text.

    With `sampling`, each token also gets its probability of being sampled under those settings.
    """
    result, prediction = yield from tokens_after(open_text(job, text, context, options), wanted)
    if sampling is None:
        return result
    return result.with_sampling(sampling.with_published_defaults(job.info.sampling), prediction)


@rereads(times=2)
def next_words(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, wanted: NextOptions
) -> Analysis[Never, NextWords]:
    """List the likeliest whole words after a text."""
    return words_after(open_text(job, text, context, options), wanted)


def tokens_after(
    text: PreparedText, wanted: NextOptions
) -> Analysis[Never, tuple[NextTokens, Prediction]]:
    """Return the likeliest tokens after a prepared text, and the prediction that they are from."""
    ids = text.ids_before(len(text.ids))
    labels = text.job.tokenizer.vocabulary.labels
    stream = request_prediction(text.job, ids)
    yield Progress(0, 1)
    prediction = wait_for_prediction(stream, ids)
    logprobs = prediction.logprobs()  # [vocabulary]
    finite = logprobs[np.isfinite(logprobs)]  # without the tokens that the model rules out
    top_ids = top_indices(logprobs, min(wanted.count, len(finite))).tolist()
    guesses = tuple(
        NextToken(top_id, labels[top_id], float(logprobs[top_id])) for top_id in top_ids
    )
    entropy = abs(float(np.exp(finite) @ finite)) * BITS_PER_NAT  # −Σ p log p
    rest = _remaining_probability(guesses)
    result = text.result(NextTokens, guesses=guesses, entropy=entropy, rest=rest)
    return result, prediction


def words_after(text: PreparedText, wanted: NextOptions) -> Analysis[Never, NextWords]:
    """Return the likeliest whole words after a prepared text."""
    limit = wanted.search_limit or default_search_limit(wanted.count)
    limit = text.job.limits.capped("search", limit)
    search = yield from likeliest_words(text, len(text.ids), wanted.count, limit)
    notes = [search.uncertainty_note] if search.certain_count < wanted.count else []
    rest = _remaining_probability(search.words)
    return text.result(
        NextWords, notes, guesses=search.words, certain=search.certain_count, rest=rest
    )


def _remaining_probability(guesses: Iterable[NextToken | NextWord]) -> float:
    """Return the probability of all that is not among the guesses."""
    return max(1 - sum(math.exp(guess.logprob) for guess in guesses), 0)
