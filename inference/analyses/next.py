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
    ask_for_prediction,
    check_can_predict,
    likeliest,
    prediction_from,
)
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import OpenText, Scorable
from inference.scoring.token_records import BITS_PER_NAT
from inference.scoring.word_search import likeliest_words, usual_search_limit
from inference.settings import Count, Sampling, ScoreOptions, Settings, setting
from inference.text.messages import Conversation

# The sampling settings that change the chances of a text's first new token.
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
        listed = ", ".join(f"{each.text!r} {math.exp(each.logprob):.1%}" for each in self.guesses)
        return f"{type(self).__name__}(model={self.model!r}, text={self.text[-40:]!r}: {listed})"

    def own_cells(self, unit: str) -> Iterable[Row]:
        shared = {name: getattr(self, name, None) for name in ("text", "entropy", "rest")}
        for rank, guess in enumerate(self.guesses, 1):
            own = {"rank": rank, "guess": guess.text, "probability": math.exp(guess.logprob)}
            yield guess.to_dict() | own | shared


@dataclass(frozen=True, kw_only=True, repr=False)
class NextTokens(Next):
    COLUMNS: ClassVar = {
        "token": [
            *("text", "rank", "guess", "id", "logprob", "probability", "after_sampling"),
            *("entropy", "rest"),
        ]
    }

    guesses: tuple[NextToken, ...] = ()
    entropy: float | None = None  # in bits
    sampling: Mapping[str, float] | None = optional(None)  # the settings of `after_sampling`
    rest_after_sampling: float | None = optional(None)

    def under(self, sampling: Sampling, prediction: Prediction) -> "NextTokens":
        """Add what these settings make of each guess."""
        chances = prediction.after_sampling(sampling)
        guesses = [replace(each, after_sampling=float(chances[each.id])) for each in self.guesses]
        settings = {name: getattr(sampling, name) for name in FILTERS}
        others = np.delete(chances, [each.id for each in guesses])
        rest = float(others.sum(dtype=np.float64))
        return replace(self, guesses=tuple(guesses), rest_after_sampling=rest, sampling=settings)


@dataclass(frozen=True, kw_only=True, repr=False)
class NextWords(Next):
    COLUMNS: ClassVar = {
        "word": ["text", "rank", "guess", "logprob", "probability", "is_certain", "rest"]
    }

    guesses: tuple[NextWord, ...] = ()
    certain: int = 0  # no other word is likelier than so many of the first guesses

    def own_cells(self, unit: str) -> Iterable[Row]:
        for row in super().own_cells(unit):
            yield row | {"is_certain": row["rank"] <= self.certain}


def open_text(
    job: Job, text: Scorable | OpenText, context: Context, options: ScoreOptions
) -> PreparedText:
    """Prepare a text to go on. Of a data set's conversation, it is the last reply that is open."""
    check_can_predict(job.info)
    if isinstance(text, Conversation):
        if context:
            raise InputError("A conversation is its own context; leave out `context`.")
        _, context = text.last_reply(job.tokenizer.chat.is_makeshift)
        text = ""
    return PreparedText(
        job, text if isinstance(text, OpenText) else OpenText(text), context, options
    )


def next_tokens(
    job: Job,
    text: Scorable,
    context: Context,
    options: ScoreOptions,
    wanted: NextOptions,
    sampling: Sampling | None = None,
) -> Analysis[Never, NextTokens]:
    found, prediction = yield from tokens_after(open_text(job, text, context, options), wanted)
    return found.under(sampling.under(job.info.sampling), prediction) if sampling else found


@rereads(times=2)
def next_words(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, wanted: NextOptions
) -> Analysis[Never, NextWords]:
    return words_after(open_text(job, text, context, options), wanted)


def tokens_after(
    text: PreparedText, wanted: NextOptions
) -> Analysis[Never, tuple[NextTokens, Prediction]]:
    ids, labels = text.read_before(len(text.ids)), text.job.tokenizer.vocabulary.labels
    stream = ask_for_prediction(text.job, ids)
    yield Progress(0, 1)
    prediction = prediction_from(stream, ids)
    logprobs = prediction.logprobs()
    possible = logprobs[np.isfinite(logprobs)]
    top = likeliest(logprobs, min(wanted.count, len(possible))).tolist()
    guesses = tuple(NextToken(index, labels[index], float(logprobs[index])) for index in top)
    entropy = abs(float(np.exp(possible) @ possible)) * BITS_PER_NAT
    found = text.result(NextTokens, guesses=guesses, entropy=entropy, rest=_rest(guesses))
    return found, prediction


def words_after(text: PreparedText, wanted: NextOptions) -> Analysis[Never, NextWords]:
    limit = text.job.limits.capped(
        "search", wanted.search_limit or usual_search_limit(wanted.count)
    )
    found = yield from likeliest_words(text, len(text.ids), wanted.count, limit)
    notes = [found.doubt] if found.certain < wanted.count else []
    rest = _rest(found.words)
    return text.result(NextWords, notes, guesses=found.words, certain=found.certain, rest=rest)


def _rest(guesses: Iterable[NextToken | NextWord]) -> float:
    return max(1 - sum(math.exp(each.logprob) for each in guesses), 0)
