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
MAX_TOKENS_PER_CHARACTER = 4
FEW_WORDS = re.compile(r"\s*\S+(?:[^\S\n]+\S+){0,3}")  # up to four, on one line
LAST_WORD = re.compile(r"(?<=\S)\s+\S+$")  # it never matches the only word
REPLACEMENT_CHARACTER = "\ufffd"  # the text of a character whose bytes are incomplete


@dataclass(frozen=True, slots=True)
class Lead(Record):
    """One guess for a token, and the words that the model writes after it."""

    id: int
    text: str
    logprob: float | None
    continuation: str  # what follows `text`


@dataclass(frozen=True, kw_only=True)
class Leads(TextResult):
    """Where each guess for one token leads. Its `text` is that token's."""

    COLUMNS: ClassVar = {"guess": ["token", *names_of(Lead)]}

    guesses: tuple[Lead, ...] = ()

    def own_cells(self, unit: str) -> list[Row]:
        return [{"token": self.text, **guess.to_dict()} for guess in self.guesses]


@rereads(times=2)
def leads(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, token_index: int = -1
) -> Analysis[Never, Leads]:
    """Find the model's guesses for one token, and continue each of them greedily."""
    job.info.check_causal()
    prepared = PreparedText(job, text, context, options)
    index = prepared.checked_index(token_index)
    ids = (*prepared.ids_before(index), prepared.ids[index])
    request = Request.to_score(ids, first=len(ids) - 1, alternatives=options.alternatives)
    stream = job.submit(request)  # it scores only the last of `ids`
    yield Progress(0, options.alternatives)
    stats = TokenStats.join(list(stream))  # row 0 is for the token, and row 1 for what follows it
    guess_ids = stats.top_ids[0].tolist()
    logprobs = stats.top_logprobs[0].tolist()
    endings = continuations(prepared, [(index, guess_id) for guess_id in guess_ids])
    labels = job.tokenizer.vocabulary.labels
    guesses = tuple(
        Lead(guess_id, labels[guess_id], logprob, ending)
        for guess_id, logprob, ending in zip(guess_ids, logprobs, endings, strict=True)
    )
    result = prepared.result(Leads, guesses=guesses)
    return replace(result, text=prepared.texts[index])  # `Leads.text` is only the token's text


def continuations(text: PreparedText, forks: Sequence[tuple[int, int]]) -> list[str]:
    """Return the few words that greedy decoding writes after each fork.

    A fork is (a token's index in the text, the id of a token to put in its place). The forks are
    decoded in one batch, and reuse the text's cached prefix.
    """
    job = text.job
    prompts = [_fork_prompt(text, index, guess_id) for index, guess_id in forks]
    # A stream is None if its guess is an end token, which nothing follows.
    streams = [_submit_greedy(job, prompt) for prompt in prompts]
    endings = [
        "" if stream is None else _first_words(job, prompt, stream)
        for prompt, stream in zip(prompts, streams, strict=True)
    ]
    job.cancel.check()  # a cancelled generation ends without an error, so raise `Stopped` here
    return endings


def _fork_prompt(text: PreparedText, index: int, guess_id: int) -> tuple[int, ...]:
    """Return the ids before `index` and then the guess, leaving room for `NEW_TOKENS` more."""
    ids = [*text.ids_before(index), guess_id]
    return tuple(text.leave_room_for(new_tokens=NEW_TOKENS, ids=ids))


def _submit_greedy(job: Job, prompt: tuple[int, ...]) -> Stream | None:
    """Submit a request to continue the prompt, unless its last token ends the text."""
    if prompt[-1] in job.info.end_ids:
        return None
    # With `first` at the prompt's end, only the new tokens get stats.
    return job.submit(Request(prompt, first=len(prompt), sampling=GREEDY, end_ids=job.info.end_ids))


def _first_words(job: Job, prompt: Sequence[int], stream: Stream) -> str:
    """Wait for a continuation, and return up to four whole words of its first line."""
    new_ids = [token_id for stats in stream for token_id in stats.ids.tolist()]
    prompt_end = prompt[-MAX_TOKENS_PER_CHARACTER:]  # it may hold the start of a character
    texts = job.tokenizer.vocabulary.texts([*prompt_end, *new_ids])
    text = "".join(texts[len(prompt_end) :]).rstrip(REPLACEMENT_CHARACTER)
    if job.info.end_ids.isdisjoint(new_ids):  # it was cut off, perhaps in the middle of a word
        text = LAST_WORD.sub("", text)
    match = FEW_WORDS.match(text)
    return match[0] if match else ""
