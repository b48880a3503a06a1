"""The places in a reply where the model most nearly said something else."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from inference.analyses.leads import Lead, continuations
from inference.analysis import Analysis, rereads, throttled
from inference.job import Job
from inference.records import Context, Record
from inference.results.result import TextResult
from inference.results.tokens import Alternative, Token
from inference.scoring.scorable import Scorable
from inference.scoring.scorer import TextScorer
from inference.settings import ScoreOptions

LISTED, TRIED = 3, 8
WIDEST_MARGIN = math.log(5)  # the runner-up is at least a fifth as likely
ARTICLES, COMPARED_WORDS = {"a", "an", "the"}, 3


@dataclass(frozen=True, slots=True)
class Doubt(Record):
    index: int
    runner_up: Lead


@dataclass(frozen=True, kw_only=True)
class Doubts(TextResult):
    places: tuple[Doubt, ...] = ()  # in the text's order


@rereads(times=2)
def doubts(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, given: Collection[int] = ()
) -> Analysis[Token, Doubts]:
    """`given` are the indices of tokens to pass over, such as those that a visitor wrote."""
    job.info.check_causal()
    reading = TextScorer(job, text, context, replace(options, alternatives=2))
    scores = yield from throttled(reading.run(), lambda step: replace(step, found=()))
    close = []

    def spelled(other: Alternative) -> str:
        return "" if other.id in job.info.end_ids else other.text

    for index, token in enumerate(scores.tokens):
        if index not in given and token.text and (other := _runner_up(token)):
            margin = (token.logprob or 0) - (other.logprob or 0)
            if margin <= WIDEST_MARGIN and _words(token.text) != _words(spelled(other)):
                close.append((margin, index, other))
    tried = sorted(close)[:TRIED]
    roads = continuations(reading.text, [(index, other.id) for _, index, other in tried])
    places = [
        Doubt(index, Lead(other.id, other.text, other.logprob, road))
        for (_, index, other), road in zip(tried, roads, strict=True)
        if not say_the_same(scores.text[scores.tokens[index].start :], spelled(other) + road)
    ]
    return reading.text.result(Doubts, places=tuple(sorted(places[:LISTED], key=lambda p: p.index)))


def _runner_up(token: Token) -> Alternative | None:
    return next((other for other in token.alternatives if other.id != token.id), None)


def say_the_same(written: str, other: str) -> bool:
    ours, theirs = _words(written), _words(other)[:COMPARED_WORDS]
    return ours[: len(theirs) or 1] == theirs


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.casefold()) if word not in ARTICLES]
