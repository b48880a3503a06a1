"""Writes a request's choices together, one delta at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from inference.analysis import Analysis, begun, from_parts, parts_of
from inference.errors import TooLong
from inference.generation import Generation, prompt_ids, reply_to, with_texts
from inference.job import Job
from inference.results.tokens import Token
from inference.scoring.scorer import score
from inference.settings import ScoreOptions
from inference.text.tokenizer import Tokenizer
from token_surprise.server.fields import split_batch
from token_surprise.server.openai import logprobs, tools
from token_surprise.server.openai.parameters import ChatBody, CompletionBody
from token_surprise.server.openai.replies import Delta

REPLIES_IN_FLIGHT = 64


class Started(NamedTuple):
    """A choice whose work has been submitted, so that it shares passes with the others."""

    deltas: Iterator[Delta]
    generation: Generation | None


def write_chat(job: Job, body: ChatBody) -> Analysis[Delta, None]:
    vocabulary = job.tokenizer.vocabulary
    shown, variables = body.tools_shown, body.template_variables(job.tokenizer.chat)
    chat = job.tokenizer.chat.with_variables(variables).with_tools(shown)
    calls = tools.call_format(job, chat) if shown else None

    def deltas(choice: int, reply: Generation) -> Iterator[tuple[Delta, str]]:
        read = len(reply.prompt_ids) if choice == 0 else 0
        splitter = chat.splitter(body.messages)
        for run in logprobs.whole_characters(reply, vocabulary):
            numbers = logprobs.for_chat(run, vocabulary) if body.logprobs else None
            ending, special = run[-1].finish_reason, vocabulary.special.get(run[-1].id, "")
            is_in_call = (
                calls and special and calls.has_token(special) and not splitter.is_reasoning
            )
            thought, answer = splitter.add(_text(run), is_last=bool(ending or is_in_call))
            delta = Delta(choice, answer, numbers, ending, read, len(run), reasoning=thought)
            yield delta, answer + special if is_in_call else answer
            read = 0

    def start(choice: int, asked: ChatBody = body) -> Started:
        own = asked.sampling().for_choice(choice)
        steering = asked.steering(tools.guide_for(job, asked, chat, calls))
        reply = reply_to(job, asked.messages, own, (), False, variables, shown, steering)
        parts = deltas(choice, reply)
        if not calls:
            return Started((delta for delta, _ in parts), reply)
        return Started(strictly(tools.with_calls(parts, asked, calls), asked), reply)

    def strictly(written: Iterator[Delta], asked: ChatBody) -> Iterator[Delta]:
        """A model calls best in its own way, so it is guided only once a call has gone wrong."""
        left = asked.max_tokens
        for delta in written:
            left -= delta.completion_tokens
            if not any(tools.breaks_strict_schema(call, asked) for call in delta.calls):
                yield delta
                continue
            yield delta._replace(calls=(), finish_reason=None if left else "length")
            if left:
                forced = asked.model_copy(update={"tool_choice": "required", "max_tokens": left})
                yield from start(delta.choice, forced).deltas

    return from_parts(_in_turns(job, map(start, range(body.n))))


def write_completion(job: Job, body: CompletionBody) -> Analysis[Delta, None]:
    # Every prompt is checked before any is answered.
    prompts = [_read_prompt(job, each, body) for each in split_batch(body.prompt)[0]]
    body.check_tokens(job.limits, [len(ids) for ids, _ in prompts])
    numbered = enumerate(product(prompts, range(body.n)))
    started = (_complete(job, body, n, *prompt) for n, (prompt, _) in numbered)
    return from_parts(_in_turns(job, started))


def _in_turns(job: Job, waiting: Iterator[Started]) -> Iterator[Delta]:
    """A choice that still waits for the model must not hold up those that are being written."""
    submitted, running = deque(islice(waiting, REPLIES_IN_FLIGHT)), deque[Iterator[Delta]]()
    while (submitted or running) and not job.cancel.is_set():
        while submitted and (not running or getattr(submitted[0].generation, "has_begun", False)):
            running.append(submitted.popleft().deltas)
        if (delta := next(running[0], None)) is None:
            running.popleft()
            submitted.extend(islice(waiting, 1))
        else:
            yield delta
            running.rotate(-1)


def _read_prompt(job: Job, prompt: Any, body: CompletionBody) -> tuple[list[int], list[str]]:
    """Give its ids, and a text for each of them if it is to be echoed."""
    ids = prompt_ids(job.tokenizer, prompt)
    job.info.check_ids(ids)
    if body.max_tokens:
        job.info.tokens_left_after(len(ids))
    elif len(ids) > job.info.context_length:
        raise TooLong(
            f"The prompt has {len(ids):,} tokens, but this model reads at most "
            f"{job.info.context_length:,}; shorten it, or use /v1/score, which has windows."
        )
    return ids, _prompt_texts(job.tokenizer, prompt, ids) if body.echo else []


def _complete(
    job: Job, body: CompletionBody, choice: int, ids: list[int], texts: list[str]
) -> Started:
    vocabulary, number = job.tokenizer.vocabulary, choice % body.n
    is_scored = body.echo and body.logprobs is not None
    reply = None
    prompt: Iterable[Token] = (Token(index, "", 0, 0) for index in ids)
    if body.max_tokens:
        sampling = body.sampling().for_choice(number)
        reply = Generation(job, ids, sampling, echo=is_scored, steering=body.steering())
        prompt = reply if is_scored else prompt
    elif is_scored:
        window = job.info.context_length
        options = ScoreOptions(start_token=False, window=window, alternatives=body.logprobs)
        prompt = parts_of(begun(score(job, ids, "", options)))

    def delta(run: list[Any], offset: int, reason: str | None, read: int, new: int = 0) -> Delta:
        numbers = logprobs.for_completion(run, vocabulary, offset)
        return Delta(
            choice, _text(run), None if body.logprobs is None else numbers, reason, read, new
        )

    def deltas() -> Iterator[Delta]:
        read, offset = len(ids) if number == 0 else 0, sum(map(len, texts))
        if body.echo or not reply:
            yield delta(list(with_texts(prompt, texts)), 0, None if reply else "length", read)
            read = 0
        for run in logprobs.whole_characters(reply or (), vocabulary):
            yield delta(run, offset, run[-1].finish_reason, read, len(run))
            read = 0

    return Started(deltas(), reply)


def _text(run: Iterable[Token]) -> str:
    return "".join(token.text for token in run)


def _prompt_texts(tokenizer: Tokenizer, prompt: Any, ids: list[int]) -> list[str]:
    """Special tokens are spelled out, but for a start token that the tokenizer added."""
    vocabulary, is_text = tokenizer.vocabulary, isinstance(prompt, str)
    is_led = is_text and ids[0] == tokenizer.own_start_id
    added = [""] if is_led and not prompt.startswith(vocabulary.labels[ids[0]]) else []
    own = ids[len(added) :]
    texts = vocabulary.texts(own, spells_special=True)
    # Only a tokenizer that changes the text has to be asked where each token lies.
    if is_text and "".join(texts) != prompt and (plain := tokenizer.split(prompt)).ids == own:
        return added + plain.texts
    return added + texts
