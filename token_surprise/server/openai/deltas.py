"""Generates all the choices of a request together, one delta at a time.

As in OpenAI's API, a choice is one of a request's replies, and a delta is its next piece.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from inference.analysis import Analysis, as_analysis, parts_of, start_now
from inference.errors import TooLong
from inference.generation import Generation, prompt_ids, reply_to, with_texts
from inference.job import Job
from inference.records import TextOrIds
from inference.results.tokens import Token
from inference.scoring.scorer import score
from inference.settings import ScoreOptions
from inference.text.tokenizer import Tokenizer
from token_surprise.server.openai import logprobs, tools
from token_surprise.server.openai.parameters import ChatBody, CompletionBody
from token_surprise.server.openai.replies import Delta
from token_surprise.server.request_body import split_batch

REPLIES_IN_FLIGHT = 64


class StartedChoice(NamedTuple):
    """A choice whose work has been submitted, so that it shares passes with the others."""

    deltas: Iterator[Delta]
    generation: Generation | None  # None if the prompt is only read

    @property
    def has_begun(self) -> bool:
        return self.generation is not None and self.generation.has_begun


class _Prompt(NamedTuple):
    ids: list[int]
    echo_texts: list[str]  # one for each id if the prompt is echoed, and else none


def chat_deltas(job: Job, body: ChatBody) -> Analysis[Delta, None]:
    """Generate the choices of a chat completion."""
    choices = _ChatChoices(job, body)
    unsubmitted = (choices.start(choice, body) for choice in range(body.n))
    deltas = _round_robin(job, unsubmitted)
    return as_analysis(deltas)


class _ChatChoices:
    """Starts the choices of one chat request, which share its template and its tools."""

    def __init__(self, job: Job, body: ChatBody) -> None:
        self._job = job
        self._tools = body.template_tools
        self._variables = body.template_variables(job.tokenizer.chat)
        self._chat = job.tokenizer.chat.with_variables(self._variables).with_tools(self._tools)
        self._call_format = tools.call_format(job, self._chat) if self._tools else None

    def start(self, choice: int, body: ChatBody) -> StartedChoice:
        """Submit one choice. `body` is the request's, or a stricter one for a second try."""
        sampling = body.sampling().for_choice(choice)
        steering = body.steering(tools.guide_for(self._job, body, self._chat, self._call_format))
        reply = reply_to(
            self._job,
            body.messages,
            sampling,
            variables=self._variables,
            tools=self._tools,
            steering=steering,
        )
        # The raw text keeps the special tokens that are needed to parse tool calls.
        with_raw_text = self._deltas_with_raw_text(choice, reply, body)
        if not self._call_format:
            return StartedChoice((delta for delta, _raw_text in with_raw_text), reply)
        deltas = tools.with_calls(with_raw_text, body, self._call_format)
        return StartedChoice(self._retry_invalid_calls(deltas, body), reply)

    def _deltas_with_raw_text(
        self, choice: int, reply: Generation, body: ChatBody
    ) -> Iterator[tools.DeltaWithRawText]:
        """Yield a reply's deltas, with the reasoning split from the answer.

        Each comes with its raw text: the answer plus any special token of a tool call, which the
        plain text leaves out.
        """
        vocabulary = self._job.tokenizer.vocabulary
        # The usage counts the prompt once: in the first delta of the first choice.
        unreported_prompt_length = len(reply.prompt_ids) if choice == 0 else 0
        splitter = self._chat.splitter(body.messages)
        for tokens in logprobs.whole_characters(reply, vocabulary):
            token_logprobs = logprobs.for_chat(tokens, vocabulary) if body.logprobs else None
            finish_reason = tokens[-1].finish_reason
            special_text = vocabulary.special.get(tokens[-1].id, "")
            is_in_call = self._is_call_token(special_text) and not splitter.is_reasoning
            # Before a call's token, flush any text that the splitter holds back.
            must_flush = bool(finish_reason) or is_in_call
            reasoning, answer = splitter.add(_text_of(tokens), flush=must_flush)
            delta = Delta(
                choice,
                answer,
                token_logprobs,
                finish_reason,
                prompt_tokens=unreported_prompt_length,
                completion_tokens=len(tokens),
                reasoning=reasoning,
            )
            yield tools.DeltaWithRawText(delta, answer + special_text if is_in_call else answer)
            unreported_prompt_length = 0

    def _is_call_token(self, special: str) -> bool:
        """Tell whether a special token is one that the model writes tool calls with."""
        if not special or not self._call_format:
            return False
        return self._call_format.is_part_of_call(special)

    def _retry_invalid_calls(self, deltas: Iterator[Delta], body: ChatBody) -> Iterator[Delta]:
        """Yield the deltas, but generate again if a tool call breaks a `strict` schema.

        The second try is constrained to the schema. The first is not, because a model writes its
        best calls in its own format.
        """
        tokens_left = body.max_tokens
        for delta in deltas:
            tokens_left -= delta.completion_tokens
            if not any(tools.breaks_strict_schema(call, body) for call in delta.calls):
                yield delta
                continue
            # Calls come in the last delta. The client gets none of them, but is told their usage.
            if not tokens_left:
                yield delta._replace(calls=(), finish_reason="length")
                return
            yield delta._replace(calls=(), finish_reason=None)
            # "required" constrains the decoding. Such calls are not checked, so no third try comes.
            stricter = {"tool_choice": "required", "max_tokens": tokens_left}
            yield from self.start(delta.choice, body.model_copy(update=stricter)).deltas


def completion_deltas(job: Job, body: CompletionBody) -> Analysis[Delta, None]:
    """Generate a completion's choices: `n` for each prompt, numbered across all the prompts."""
    sent_prompts, _is_batch = split_batch(body.prompt)
    # Every prompt is checked before any is answered.
    prompts = [_read_prompt(job, prompt, body) for prompt in sent_prompts]
    body.check_tokens(job.limits, [len(prompt.ids) for prompt in prompts])
    # This is lazy, so that each choice is submitted only when `_round_robin` has room for it.
    unsubmitted = (
        _start_completion(job, body, choice, prompts[choice // body.n])
        for choice in range(len(prompts) * body.n)
    )
    deltas = _round_robin(job, unsubmitted)
    return as_analysis(deltas)


def _round_robin(job: Job, unsubmitted: Iterator[StartedChoice]) -> Iterator[Delta]:
    """Yield a delta of each running choice in turn, until all the choices have ended.

    `unsubmitted` is lazy: taking a choice from it submits that choice to the model. A choice joins
    the rotation only once it has output or no other is running, because waiting for its first delta
    would block the others.
    """
    submitted = deque(islice(unsubmitted, REPLIES_IN_FLIGHT))
    running: deque[Iterator[Delta]] = deque()
    while (submitted or running) and not job.cancel.is_set():
        while submitted and (not running or submitted[0].has_begun):
            running.append(submitted.popleft().deltas)
        delta = next(running[0], None)
        if delta is None:  # that choice has ended, which makes room for another
            running.popleft()
            submitted.extend(islice(unsubmitted, 1))
        else:
            yield delta
            running.rotate(-1)


def _read_prompt(job: Job, prompt: TextOrIds, body: CompletionBody) -> _Prompt:
    """Tokenize a prompt, and refuse one that does not fit the model."""
    ids = prompt_ids(job.tokenizer, prompt)
    job.info.check_ids(ids)
    if body.max_tokens:
        job.info.tokens_left_after(len(ids))  # this raises if no reply fits
    elif len(ids) > job.info.context_length:
        raise TooLong(
            f"The prompt has {len(ids):,} tokens, but this model reads at most "
            f"{job.info.context_length:,}; shorten it, or use /v1/score, which has windows."
        )
    return _Prompt(ids, _prompt_texts(job.tokenizer, prompt, ids) if body.echo else [])


def _start_completion(
    job: Job, body: CompletionBody, choice: int, prompt: _Prompt
) -> StartedChoice:
    """Submit one choice, which may echo its prompt, continue it, or both."""
    vocabulary = job.tokenizer.vocabulary
    reply_number = choice % body.n  # among this prompt's replies
    reply = None
    if body.max_tokens:
        sampling = body.sampling().for_choice(reply_number)
        reply = Generation(
            job, prompt.ids, sampling, echo=body.scores_prompt, steering=body.steering()
        )
    # A scored prompt's tokens come from `reply` itself, if there is one, before its new tokens.
    prompt_token_source = _prompt_tokens_to_echo(job, body, prompt.ids, reply)

    def logprobs_of(tokens: Sequence[Token], offset: int) -> dict[str, list[Any]] | None:
        if body.logprobs is None:
            return None
        return logprobs.for_completion(tokens, vocabulary, offset)

    def deltas() -> Iterator[Delta]:
        """Yield the echoed prompt if there is one, and then the reply."""
        # The usage counts a prompt once: in the first delta of its first reply.
        unreported_prompt_length = len(prompt.ids) if reply_number == 0 else 0
        # With max_tokens=0 there is no reply. This delta must then be sent to end the choice, even
        # if there is nothing to echo.
        if body.echo or not reply:
            echo_tokens = list(with_texts(prompt_token_source, prompt.echo_texts))
            finish_reason = None if reply else "length"
            echo_logprobs = logprobs_of(echo_tokens, offset=0)
            yield Delta(
                choice,
                _text_of(echo_tokens),
                echo_logprobs,
                finish_reason,
                prompt_tokens=unreported_prompt_length,
            )
            unreported_prompt_length = 0
        echo_length = sum(map(len, prompt.echo_texts))  # in characters; 0 without an echo
        for tokens in logprobs.whole_characters(reply or (), vocabulary):
            yield Delta(
                choice,
                _text_of(tokens),
                logprobs_of(tokens, offset=echo_length),
                tokens[-1].finish_reason,
                prompt_tokens=unreported_prompt_length,
                completion_tokens=len(tokens),
            )
            unreported_prompt_length = 0

    return StartedChoice(deltas(), reply)


def _prompt_tokens_to_echo(
    job: Job, body: CompletionBody, ids: list[int], reply: Generation | None
) -> Iterable[Token]:
    """Return a source of the prompt's tokens, scored if the request asks for that.

    The caller sets their texts and offsets, and takes no more tokens than the prompt has.
    """
    if not body.scores_prompt:
        return (Token(token_id, text="", start=0, end=0) for token_id in ids)
    if reply:
        return reply  # it yields the prompt's tokens first
    # max_tokens is 0, so the prompt is only scored.
    window = job.info.context_length
    options = ScoreOptions(start_token=False, window=window, alternatives=body.logprobs)
    scoring = score(job, ids, context="", options=options)
    submitted_scoring = start_now(scoring)  # submit it now, to share passes with the other choices
    return parts_of(submitted_scoring)  # the scored tokens


def _text_of(tokens: Iterable[Token]) -> str:
    return "".join(token.text for token in tokens)


def _prompt_texts(tokenizer: Tokenizer, prompt: TextOrIds, ids: list[int]) -> list[str]:
    """Return the text of each of a prompt's tokens.

    Special tokens are spelled out, but a start token that the tokenizer added has no text.
    """
    vocabulary = tokenizer.vocabulary
    if not isinstance(prompt, str):  # token ids, to which nothing was added
        return vocabulary.texts(ids, spells_special=True)
    has_start_token = ids[0] == tokenizer.added_start_id
    is_added = has_start_token and not prompt.startswith(vocabulary.labels[ids[0]])
    added = [""] if is_added else []
    text_ids = ids[len(added) :]
    texts = vocabulary.texts(text_ids, spells_special=True)
    # If the tokenizer normalized the prompt, cut the original text at the tokens' offsets.
    if "".join(texts) != prompt:
        tokenized = tokenizer.split(prompt)
        if tokenized.ids == text_ids:
            texts = tokenized.texts
    return added + texts
