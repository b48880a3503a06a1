"""The one generation loop. It turns a back end's sampled ids into token records with text."""

import logging
import math
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from inference.analysis import UNKNOWN_TOTAL, Analysis, Progress
from inference.backends.protocol import Request, Steering, Stream
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Message
from inference.results.tokens import FinishReason, GeneratedToken
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import OpenText
from inference.scoring.token_records import Kind, make_tokens
from inference.settings import Sampling, ScoreOptions
from inference.text.messages import check_messages, continues_last_message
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
        forced_ids: Sequence[int] = (),
        echo: bool = False,
        detokenizer: Detokenizer | None = None,
        steering: Steering | None = None,
    ) -> None:
        """Submit the request to the back end, and set up the stream of token records.

        The reply starts with the `forced_ids`, and the rest is sampled. With `echo`, the prompt's
        tokens get records too, before the reply's.
        """
        self.prompt_ids = tuple(prompt)
        self.forced_ids = tuple(forced_ids)
        self.dropped_messages = 0  # `reply_to` sets it to how many old messages did not fit
        ids = (*prompt, *forced_ids)
        vocabulary = job.tokenizer.vocabulary
        sampling = sampling.with_published_defaults(job.info.sampling)
        max_new_tokens = min(sampling.max_new_tokens, job.info.tokens_left_after(len(ids)))
        end_ids = frozenset() if sampling.ignore_eos else job.info.end_ids
        # Nothing predicts the prompt's first token, so an echo's stats start at the second.
        first_scored = 1 if echo else len(prompt)
        sampling = replace(sampling, max_new_tokens=max_new_tokens)
        self._stream = job.submit(Request(ids, first_scored, sampling, end_ids, steering=steering))

        tokens = _tokens_without_text(self._stream, vocabulary)
        detokenizer = detokenizer or Detokenizer(vocabulary, opens_text=False)
        reply = _detokenize(tokens, len(forced_ids) + max_new_tokens, end_ids, detokenizer)
        self._tokens = _end_at_stop(reply, sampling.stop)
        if echo:
            first_token = GeneratedToken(prompt[0], text="", start=0, end=0)
            # The stream starts with the rest of the prompt. `reply` lazily reads what follows it.
            prompt_tokens = chain([first_token], islice(tokens, len(prompt) - 1))
            self._tokens = chain(with_texts(prompt_tokens, vocabulary.texts(prompt)), self._tokens)

    @property
    def has_begun(self) -> bool:
        """Whether the back end's first output is waiting. Valid only until a token is taken."""
        return self._stream.has_waiting

    def __next__(self) -> GeneratedToken:
        return next(self._tokens)

    def close(self) -> None:
        """End the reply. Any thread may call this."""
        self._stream.close()


def prompt_ids(tokenizer: Tokenizer, prompt: str | Sequence[int]) -> list[int]:
    """Tokenise a prompt with the tokenizer's own start token, or take its ids as they are."""
    if isinstance(prompt, list | tuple) and all(type(index) is int for index in prompt):
        ids = list(prompt)
    else:
        ids = tokenizer.encode_parsing_special(check_text(prompt, "prompt"))
        if ids:  # a start token must not hide that the prompt is empty
            ids = tokenizer.with_added_start(ids)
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
    starts_new_reply = not continues_last_message(messages)
    forced_ids = chat.encode_beginning(begin, opens_reply=starts_new_reply)
    max_prompt_tokens = sys.maxsize
    if drop_turns:
        # Leave room for the reply, but reserve at most half of the context for sampled tokens.
        reply_tokens = min(sampling.max_new_tokens, job.info.context_length // 2)
        min_reply_tokens = len(forced_ids) + 1  # at least one token is sampled
        max_prompt_tokens = job.info.context_length - max(min_reply_tokens, reply_tokens)
    ids, dropped = chat.fit(messages, max_prompt_tokens)
    if dropped:
        logger.warning("The oldest %d messages do not fit the context; left out.", dropped)
    sampling = replace(sampling, stop=sampling.stop + chat.stop)
    detokenizer = chat.detokenizer(opens_reply=starts_new_reply)
    generation = Generation(
        job, ids, sampling, forced_ids=forced_ids, detokenizer=detokenizer, steering=steering
    )
    generation.dropped_messages = dropped
    return generation


class ReplyStart(NamedTuple):
    """What is known of a reply before its first token."""

    prompt: str
    dropped_messages: int
    forced_tokens: int  # the reply's first ones, which were not sampled
    max_reply_tokens: int  # how many tokens the model's context leaves for the reply


def converse(
    job: Job,
    messages: Sequence[Message],
    sampling: Sampling,
    begin: str | Sequence[int | str] = (),
    drop_turns: bool = False,
) -> Analysis[ReplyStart | GeneratedToken, None]:
    """Generate a chat's reply as an analysis, which yields `ReplyStart` and then each token.

    The reply is forced to start with `begin`. With `drop_turns`, the oldest turns are left out if
    the conversation does not fit the context.
    """
    reply = reply_to(job, messages, sampling, begin, drop_turns)
    opening = ReplyStart(
        prompt=job.tokenizer.vocabulary.spell_out(reply.prompt_ids),
        dropped_messages=reply.dropped_messages,
        forced_tokens=len(reply.forced_ids),
        max_reply_tokens=job.info.context_length - len(reply.prompt_ids),
    )
    yield Progress(done=0, total=UNKNOWN_TOTAL, found=[opening])
    for done, token in enumerate(reply, 1):
        yield Progress(done, total=UNKNOWN_TOTAL, found=[token])


def continue_text(
    job: Job, text: OpenText, context: Context, options: ScoreOptions, sampling: Sampling
) -> Analysis[GeneratedToken, bool]:
    """Generate after a text, from exactly the ids that scoring would read.

    Return True if the model ended the text, with an end-of-text token or any other token that has
    no bytes. That token is not yielded.
    """
    prepared = PreparedText(job, text, context, options)
    ids = prepared.ids_before(len(prepared.ids))
    prompt = prepared.leave_room_for(sampling.max_new_tokens, ids)
    token_bytes = job.tokenizer.vocabulary.bytes
    with closing(Generation(job, prompt, sampling)) as tokens:
        yield Progress(done=0, total=UNKNOWN_TOTAL)
        for done, token in enumerate(tokens, 1):
            if token.id in job.info.end_ids or not token_bytes[token.id]:
                return True
            yield Progress(done, total=UNKNOWN_TOTAL, found=[token])
    return False


def with_texts(tokens: Iterable[Kind], texts: Sequence[str]) -> Iterator[Kind]:
    """Yield the tokens with their texts and offsets set. Tokens beyond `texts` stay unconsumed."""
    end = 0
    for text, token in zip(texts, tokens, strict=False):
        start, end = end, end + len(text)
        yield replace(token, text=text, start=start, end=end)


def _tokens_without_text(stream: Stream, vocabulary: Vocabulary) -> Tokens:
    """Turn the back end's statistics into token records, whose texts are still empty."""
    with closing(stream):
        for stats in stream:
            empty_texts = [""] * stats.size
            tokens = make_tokens(GeneratedToken, stats, vocabulary.labels, empty_texts)
            for token, probabilities in zip(tokens, stats.after_sampling.tolist(), strict=True):
                # The row is empty or NaN if no probabilities after sampling were recorded.
                is_known = probabilities and not math.isnan(probabilities[0])
                yield replace(token, after_sampling=tuple(probabilities)) if is_known else token


def _detokenize(
    tokens: Tokens, max_tokens: int, end_ids: frozenset[int], detokenizer: Detokenizer
) -> Tokens:
    """Yield the tokens with their texts and offsets set, and the last with its finish reason."""
    end = 0
    with closing(tokens):
        for count, token in enumerate(tokens, 1):
            reason: FinishReason | None
            if token.id in end_ids:
                reason = "stop"
                text = detokenizer.flush()
            else:
                is_last = count == max_tokens
                reason = "length" if is_last else None
                text = detokenizer.add(token.id, last=is_last)
            start, end = end, end + len(text)
            yield replace(token, text=text, start=start, end=end, finish_reason=reason)
            if reason:
                return


def _end_at_stop(tokens: Tokens, stops: Sequence[str]) -> Iterator[GeneratedToken]:
    """End the reply at its first stop string, and cut that string from the tokens' texts.

    Tokens that may begin a stop string are held back until later text confirms or rules it out.
    """
    pending: list[GeneratedToken] = []
    for token in tokens:
        pending.append(token)
        text = "".join(pending_token.text for pending_token in pending)
        offset = pending[0].start
        stop_start = find_stop(text, stops)
        if stop_start is not None:
            tokens.close()
            pending[-1] = replace(token, finish_reason="stop")
            for pending_token in pending:
                yield _cut(pending_token, offset + stop_start)
            return
        # No stop string can start before this offset, so the tokens up to it are safe to yield.
        settled_end = offset + settled_length(text, stops)
        while pending and pending[0].end <= settled_end:
            yield pending.pop(0)
    yield from pending


def _cut(token: GeneratedToken, limit: int) -> GeneratedToken:
    """Drop the part of a token's text that lies beyond this offset in the reply."""
    start, end = min(token.start, limit), min(token.end, limit)
    return replace(token, text=token.text[: end - start], start=start, end=end)
