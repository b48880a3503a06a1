"""Writing a request's choices, together and a delta at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from itertools import islice, product
from typing import Any, NamedTuple

from inference.backends.protocol import TEXTS_IN_FLIGHT, Cancel
from inference.errors import TooLong
from inference.generation import Generation
from inference.model import Model
from inference.results.records import GeneratedToken, Token
from inference.text.tokenizer import Tokenizer
from token_surprise.server.openai import logprobs
from token_surprise.server.openai.parameters import CompletionRequest


class Delta(NamedTuple):
    choice: int
    text: str
    logprobs: dict[str, list[Any]] | None
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Prompt(NamedTuple):
    given: Any
    ids: list[int]
    texts: list[str]  # one for each id, if it is echoed


class _Choice(NamedTuple):
    deltas: Iterator[Delta]
    has_begun: Callable[[], bool]


def write(model: Model, cancel: Cancel, asked: CompletionRequest) -> Iterator[Delta]:
    prompts = [_read_prompt(model, each, asked) for each in asked.prompts]
    waiting = (
        _start(model, cancel, asked, choice, prompt)
        for choice, (prompt, _) in enumerate(product(prompts, range(asked.n)))
    )
    # A choice that still waits for the model must not hold up those that are being written.
    submitted, running = deque(islice(waiting, TEXTS_IN_FLIGHT)), deque[Iterator[Delta]]()
    while (submitted or running) and not cancel.is_set():
        while submitted and (not running or submitted[0].has_begun()):
            running.append(submitted.popleft().deltas)
        if (delta := next(running[0], None)) is None:
            running.popleft()
            submitted.extend(islice(waiting, 1))
        else:
            yield delta
            running.rotate(-1)


def _read_prompt(model: Model, prompt: Any, asked: CompletionRequest) -> _Prompt:
    """Every prompt is checked before any is answered."""
    if asked.is_chat:
        return _Prompt(prompt, [], [])
    ids = model.prompt_ids(prompt)
    model.check_ids(ids)
    if asked.writes:
        model.room_after(len(ids))
    elif len(ids) > model.info.context_length:
        raise TooLong(
            f"The prompt has {len(ids):,} tokens, but this model reads at most "
            f"{model.info.context_length:,}; shorten it, or use /v1/score, which has windows."
        )
    return _Prompt(prompt, ids, _prompt_texts(model.tokenizer, prompt, ids) if asked.echo else [])


def _start(
    model: Model, cancel: Cancel, asked: CompletionRequest, choice: int, prompt: _Prompt
) -> _Choice:
    """The work is submitted at once, so that the choices share passes."""
    number, ids = choice % asked.n, prompt.ids
    sampling = asdict(asked.sampling.for_choice(number))
    reads = asked.echo and asked.logprobs
    tokens: Iterator[Token] = iter(())
    if asked.is_chat:
        tokens = generation = model.chat(prompt.given, drop_turns=False, cancel=cancel, **sampling)
        ids = list(generation.prompt_ids)
    elif asked.writes:
        tokens = model.generate(ids, echo=reads, cancel=cancel, **sampling)
    elif reads:
        options = {"window": model.info.context_length, "alternatives": sampling["alternatives"]}
        scoring = model.start_scoring(ids, start_token=False, cancel=cancel, **options)
        tokens = (token for part in scoring for token in part)
    vocabulary = model.tokenizer.vocabulary

    def delta(run: list[Token], offset: int, **counts: Any) -> Delta:
        if not asked.logprobs:
            numbers = None
        elif asked.is_chat:
            numbers = logprobs.for_chat(run, vocabulary)
        else:
            numbers = logprobs.for_completion(run, vocabulary, offset)
        return Delta(choice, "".join(token.text for token in run), numbers, **counts)

    def deltas() -> Iterator[Delta]:
        uncounted, offset = len(ids) * (number == 0), 0
        if asked.echo:
            echoed = list(_as_given(prompt, tokens if reads else None))
            reason = None if asked.writes else "length"
            yield delta(echoed, 0, finish_reason=reason, prompt_tokens=uncounted)
            uncounted, offset = 0, echoed[-1].end if echoed else 0
        elif not asked.writes:
            yield delta([], 0, finish_reason="length", prompt_tokens=uncounted)
        for run in logprobs.whole_characters(tokens, vocabulary):
            reason = run[-1].finish_reason if isinstance(run[-1], GeneratedToken) else None
            counts = {"prompt_tokens": uncounted, "completion_tokens": len(run)}
            yield delta(run, offset, finish_reason=reason, **counts)
            uncounted = 0

    return _Choice(deltas(), lambda: isinstance(tokens, Generation) and tokens.has_begun)


def _as_given(prompt: _Prompt, records: Iterable[Token] | None) -> Iterator[Token]:
    """The prompt's tokens, with texts that join to it."""
    records = records or (Token(index, "", 0, 0) for index in prompt.ids)
    end = 0
    for text, token in zip(prompt.texts, records, strict=False):
        start, end = end, end + len(text)
        yield replace(token, text=text, start=start, end=end)


def _prompt_texts(tokenizer: Tokenizer, prompt: Any, ids: list[int]) -> list[str]:
    """Special tokens are spelled out, but for a start token that the tokenizer added."""
    vocabulary, is_text = tokenizer.vocabulary, isinstance(prompt, str)
    is_led = is_text and ids[0] == tokenizer.own_start_id
    added = [""] if is_led and not prompt.startswith(vocabulary.labels[ids[0]]) else []
    own = ids[len(added) :]
    texts = [
        text + vocabulary.special.get(index, "")
        for text, index in zip(vocabulary.texts(own), own, strict=True)
    ]
    # Only a tokenizer that changes the text has to be asked where each token lies.
    if is_text and "".join(texts) != prompt and (plain := tokenizer.split(prompt)).ids == own:
        return added + plain.texts
    return added + texts
