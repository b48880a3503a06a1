"""The places in a reply where the model most nearly said something else.

A token's runner-up is the likeliest other token in its place. A close call is a token whose
runner-up was at least a fifth as likely as the token itself.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from inference.analyses.leads import Lead, continuations
from inference.analysis import Analysis, progress_only, rereads
from inference.job import Job
from inference.records import Context, Record
from inference.results.result import TextResult
from inference.results.tokens import Alternative, Token
from inference.scoring.scorable import Scorable
from inference.scoring.scorer import TextScorer
from inference.settings import ScoreOptions

MAX_DOUBTS = 3
MAX_CANDIDATES = 8  # the closest calls, whose runners-up are continued
WIDEST_MARGIN = math.log(5)  # the runner-up is at least a fifth as likely
COMPARED_WORDS = 3
ARTICLES = {"a", "an", "the"}


@dataclass(frozen=True, slots=True)
class Doubt(Record):
    index: int
    runner_up: Lead


@dataclass(frozen=True, kw_only=True)
class Doubts(TextResult):
    places: tuple[Doubt, ...] = ()  # in the text's order


class _CloseCall(NamedTuple):
    margin: float  # the token's log-probability minus the runner-up's
    token_index: int
    runner_up: Alternative


@rereads(times=2)
def doubts(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, skip: Collection[int] = ()
) -> Analysis[Token, Doubts]:
    """Find the closest calls where the runner-up, continued greedily, leads to different words.

    `skip` has the indices of tokens to pass over, such as those that the user wrote.
    """
    job.info.check_causal()
    scorer = TextScorer(job, text, context, replace(options, alternatives=2))
    scores = yield from progress_only(scorer.run())
    closest_first = sorted(_close_calls(job, scores.tokens, skip), key=lambda call: call.margin)
    candidates = closest_first[:MAX_CANDIDATES]
    forks = [(call.token_index, call.runner_up.id) for call in candidates]
    places = []  # the closest call first
    for call, continuation in zip(candidates, continuations(scorer.text, forks), strict=True):
        runner_up = call.runner_up
        written = scores.text[scores.tokens[call.token_index].start :]
        if not say_the_same(written, _visible_text(job, runner_up) + continuation):
            lead = Lead(runner_up.id, runner_up.text, runner_up.logprob, continuation)
            places.append(Doubt(call.token_index, lead))
    in_text_order = sorted(places[:MAX_DOUBTS], key=lambda doubt: doubt.index)
    return scorer.text.result(Doubts, places=tuple(in_text_order))


def _close_calls(job: Job, tokens: Sequence[Token], skip: Collection[int]) -> list[_CloseCall]:
    """List the tokens whose runner-up is another word, and at least a fifth as likely."""
    calls = []
    for index, token in enumerate(tokens):
        runner_up = _runner_up(token)
        if index in skip or not token.text or runner_up is None:
            continue
        margin = (token.logprob or 0) - (runner_up.logprob or 0)
        if margin <= WIDEST_MARGIN and _words(token.text) != _words(_visible_text(job, runner_up)):
            calls.append(_CloseCall(margin, index, runner_up))
    return calls


def _visible_text(job: Job, alternative: Alternative) -> str:
    """Return an alternative's text, which is empty for a token that ends the reply."""
    return "" if alternative.id in job.info.end_ids else alternative.text


def _runner_up(token: Token) -> Alternative | None:
    return next((other for other in token.alternatives if other.id != token.id), None)


def say_the_same(written: str, other: str) -> bool:
    """Tell whether `written` starts with the first few words of `other`.

    Case, punctuation and articles are ignored.
    """
    written_words = _words(written)
    other_words = _words(other)[:COMPARED_WORDS]
    if not other_words:  # such as the end of the reply, which matches only another end
        return not written_words
    return written_words[: len(other_words)] == other_words


def _words(text: str) -> list[str]:
    """List a text's words, without case, punctuation and articles."""
    return [word for word in re.findall(r"\w+", text.casefold()) if word not in ARTICLES]
