"""The one generation loop. It turns a back end's sampled ids into token records with text."""

import logging
import math
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from inference.analysis import Analysis, Progress
from inference.backends.protocol import Request, Steering, Stream
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Message
from inference.results.tokens import FinishReason, GeneratedToken
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import OpenText
from inference.scoring.token_records import Kind, read_tokens
from inference.settings import Sampling, ScoreOptions
from inference.text.messages import check_messages
from inference.text.stop_strings import find_stop, settled_length
from inference.text.tokenizer import Tokenizer
from inference.text.validation import check_text
from inference.text.vocabulary import Detokenizer, Vocabulary

logger = logging.getLogger(__name__)

Tokens = Generator[GeneratedToken, None, None]


class Generation(Iterator[GeneratedToken]):
    """A reply as it is written. Closing or dropping it ends the computation."""

    def __init__(
        self,
        job: Job,
        prompt: Sequence[int],
        sampling: Sampling,
        *,
        begun: Sequence[int] = (),
        echo: bool = False,
        detokenizer: Detokenizer | None = None,
        steering: Steering | None = None,
    ) -> None:
        """`begun` are the reply's first tokens. With `echo`, the prompt's tokens get records."""
        self.prompt_ids, self.begun_ids = tuple(prompt), tuple(begun)
        self.dropped_messages = 0
        ids, vocabulary = (*prompt, *begun), job.tokenizer.vocabulary
        sampling = sampling.under(job.info.sampling)
        length = min(sampling.max_new_tokens, job.info.tokens_left_after(len(ids)))
        end_ids = frozenset() if sampling.ignore_eos else job.info.end_ids
        first = 1 if echo else len(prompt)
        request = Request(ids, first, replace(sampling, max_new_tokens=length), end_ids)
        self._stream = job.submit(replace(request, steering=steering))
        tokens = _read(self._stream, vocabulary)
        detokenizer = detokenizer or Detokenizer(vocabulary, opens_text=False)
        reply = _decode(tokens, len(begun) + length, end_ids, detokenizer)
        self._tokens = _end_at_stop(reply, sampling.stop)
        if echo:  # nothing predicts the first token, so the back end gives nothing for it
            read = chain([GeneratedToken(prompt[0], "", 0, 0)], islice(tokens, len(prompt) - 1))
            self._tokens = chain(with_texts(read, vocabulary.texts(prompt)), self._tokens)

    @property
    def has_begun(self) -> bool:
        """Whether the back end has answered yet. Ask before you take the first token."""
        return self._stream.has_waiting

    def __next__(self) -> GeneratedToken:
        return next(self._tokens)

    def close(self) -> None:
        """End the reply. Any thread may call this."""
        self._stream.close()


def prompt_ids(tokenizer: Tokenizer, prompt: str | Sequence[int]) -> list[int]:
    if isinstance(prompt, list | tuple) and all(type(index) is int for index in prompt):
        ids = list(prompt)
    else:
        ids = tokenizer.encode_marked(check_text(prompt, "prompt"))
        ids = ids and tokenizer.with_own_start(ids)
    if not ids:
        raise InputError("The prompt is empty; give some text to continue.")
    return ids


def reply_to(
    job: Job,
    messages: Sequence[Message],
    sampling: Sampling,
    begin: str | Sequence[int | str] = (),
    drop_turns: bool = False,
    variables: Mapping[str, Any] | None = None,
    tools: Sequence[Any] = (),
    steering: Steering | None = None,
) -> Generation:
    """Start a reply to a conversation. `Model.chat` describes the arguments."""
    chat = job.tokenizer.chat.with_variables(variables or {}).with_tools(tools)
    messages = check_messages(messages)
    opens_text = messages[-1]["role"] != "assistant" or not messages[-1]["content"]
    begun = chat.encode_beginning(begin, opens_text)
    reserved = max(len(begun) + 1, min(sampling.max_new_tokens, job.info.context_length // 2))
    room = job.info.context_length - reserved if drop_turns else sys.maxsize
    ids, dropped = chat.fit(messages, room)
    if dropped:
        logger.warning("The oldest %d messages do not fit the context; left out.", dropped)
    sampling = replace(sampling, stop=sampling.stop + chat.stop)
    spelling = chat.detokenizer(opens_text)
    generation = Generation(
        job, ids, sampling, begun=begun, detokenizer=spelling, steering=steering
    )
    generation.dropped_messages = dropped
    return generation


class Opening(NamedTuple):
    """What is known of a reply before its first token."""

    prompt: str
    dropped_messages: int
    given_tokens: int  # the reply's first ones, which were not sampled
    room: int  # how many tokens the model's context leaves for the reply


def converse(
    job: Job,
    messages: Sequence[Message],
    sampling: Sampling,
    begin: str | Sequence[int | str] = (),
    drop_turns: bool = False,
) -> Analysis[Opening | GeneratedToken, None]:
    """`reply_to` as an analysis, for a server to run."""
    reply = reply_to(job, messages, sampling, begin, drop_turns)
    prompt, given = job.tokenizer.vocabulary.spell_out(reply.prompt_ids), len(reply.begun_ids)
    room = job.info.context_length - len(reply.prompt_ids)
    yield Progress(0, 0, [Opening(prompt, reply.dropped_messages, given, room)])
    for done, token in enumerate(reply, 1):
        yield Progress(done, 0, [token])


def continue_text(
    job: Job, text: OpenText, context: Context, options: ScoreOptions, sampling: Sampling
) -> Analysis[GeneratedToken, bool]:
    """Go on from just what scoring would read, and tell whether the model ended the text.

    It does so with any token that spells nothing, and that token is not given.
    """
    prepared = PreparedText(job, text, context, options)
    prompt = prepared.with_room_for(
        sampling.max_new_tokens, prepared.read_before(len(prepared.ids))
    )
    spelled = job.tokenizer.vocabulary.bytes
    with closing(Generation(job, prompt, sampling)) as tokens:
        yield Progress(0, 0)
        for done, token in enumerate(tokens, 1):
            if token.id in job.info.end_ids or not spelled[token.id]:
                return True
            yield Progress(done, 0, [token])
    return False


def with_texts(tokens: Iterable[Kind], texts: Sequence[str]) -> Iterator[Kind]:
    """Give each token its text. No more tokens are taken than there are texts."""
    end = 0
    for text, token in zip(texts, tokens, strict=False):
        start, end = end, end + len(text)
        yield replace(token, text=text, start=start, end=end)


def _read(stream: Stream, vocabulary: Vocabulary) -> Tokens:
    """Yield the tokens with their numbers, but without their text."""
    with closing(stream):
        for stats in stream:
            tokens = read_tokens(GeneratedToken, stats, vocabulary.labels, [""] * stats.size)
            for token, chances in zip(tokens, stats.after_sampling.tolist(), strict=True):
                is_known = chances and not math.isnan(chances[0])
                yield replace(token, after_sampling=tuple(chances)) if is_known else token


def _decode(tokens: Tokens, most: int, end_ids: frozenset[int], detokenizer: Detokenizer) -> Tokens:
    end = 0
    with closing(tokens):
        for count, token in enumerate(tokens, 1):
            reason: FinishReason | None
            if token.id in end_ids:
                reason, text = "stop", detokenizer.flush()
            else:
                reason = "length" if count == most else None
                text = detokenizer.add(token.id, last=count == most)
            start, end = end, end + len(text)
            yield replace(token, text=text, start=start, end=end, finish_reason=reason)
            if reason:
                return


def _end_at_stop(tokens: Tokens, stops: Sequence[str]) -> Iterator[GeneratedToken]:
    """Hold back tokens that may begin a stop string. Those that make one up lose that text."""
    held: list[GeneratedToken] = []
    for token in tokens:
        held.append(token)
        text, offset = "".join(each.text for each in held), held[0].start
        if (found := find_stop(text, stops)) is not None:
            tokens.close()
            held[-1] = replace(token, finish_reason="stop")
            yield from (_cut(each, offset + found) for each in held)
            return
        settled = offset + settled_length(text, stops)
        while held and held[0].end <= settled:
            yield held.pop(0)
    yield from held


def _cut(token: GeneratedToken, limit: int) -> GeneratedToken:
    start, end = min(token.start, limit), min(token.end, limit)
    return replace(token, text=token.text[: end - start], start=start, end=end)
