"""Where each of the model's guesses for a token leads, if it goes on greedily from there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Never

from inference.analysis import Analysis, Progress, rereads
from inference.backends.protocol import Request, Stream, TokenStats
from inference.job import Job
from inference.records import Context, Record, names_of
from inference.results.result import Row, TextResult
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable
from inference.settings import Sampling, ScoreOptions

NEW_TOKENS = 8
GREEDY = Sampling(max_new_tokens=NEW_TOKENS, temperature=0, alternatives=0, true_ranks=False)
FEW_WORDS = re.compile(r"\s*\S+(?:[^\S\n]+\S+){0,3}")
LAST_WORD = re.compile(r"(?<=\S)\s+\S+$")


@dataclass(frozen=True, slots=True)
class Lead(Record):
    id: int
    text: str
    logprob: float | None
    continuation: str  # what follows `text`


@dataclass(frozen=True, kw_only=True)
class Leads(TextResult):
    """Its `text` is the token's own."""

    COLUMNS: ClassVar = {"guess": ["token", *names_of(Lead)]}

    guesses: tuple[Lead, ...] = ()

    def own_cells(self, unit: str) -> list[Row]:
        return [{"token": self.text, **guess.to_dict()} for guess in self.guesses]


@rereads(times=2)
def leads(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, token_index: int = -1
) -> Analysis[Never, Leads]:
    job.info.check_causal()
    prepared = PreparedText(job, text, context, options)
    index = prepared.checked_index(token_index)
    read = (*prepared.read_before(index), prepared.ids[index])
    stream = prepared.job.submit(Request.to_score(read, len(read) - 1, options.alternatives))
    yield Progress(0, options.alternatives)
    readings, labels = TokenStats.join([*stream]), job.tokenizer.vocabulary.labels
    ids, logprobs = readings.top_ids[0].tolist(), readings.top_logprobs[0].tolist()
    roads = continuations(prepared, [(index, guess) for guess in ids])
    guesses = map(Lead, ids, [labels[guess] for guess in ids], logprobs, roads)
    return replace(prepared.result(Leads, guesses=tuple(guesses)), text=prepared.texts[index])


def continuations(text: PreparedText, forks: Sequence[tuple[int, int]]) -> list[str]:
    """Go on from each fork, which is a token's index and another id in its place.

    They share their passes, and what the text's job has read already.
    """
    job = text.job
    wholes = [[*text.read_before(index), guess] for index, guess in forks]
    starts = [tuple(text.with_room_for(NEW_TOKENS, ids)) for ids in wholes]
    requests = (Request(ids, len(ids), GREEDY, job.info.end_ids) for ids in starts)
    streams = [None if each.ids[-1] in each.end_ids else job.submit(each) for each in requests]
    found = [_words(job, ids, own) if own else "" for ids, own in zip(starts, streams, strict=True)]
    job.cancel.check()
    return found


def _words(job: Job, start: Sequence[int], stream: Stream) -> str:
    """Give up to four words of one line. The last token may end in the middle of a word."""
    new = [index for readings in stream for index in readings.ids.tolist()]
    begun = start[-4:]  # a character has at most four tokens
    text = "".join(job.tokenizer.vocabulary.texts([*begun, *new])[len(begun) :]).rstrip("\ufffd")
    if not job.info.end_ids & {*new}:
        text = LAST_WORD.sub("", text)
    return found[0] if (found := FEW_WORDS.match(text)) else ""
