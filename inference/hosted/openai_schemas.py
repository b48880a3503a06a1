"""The JSON of OpenAI's Completions, Chat Completions and Responses, which many hosts copy."""

from collections.abc import Iterator, Mapping

from pydantic import Field, model_validator

from inference.hosted.response_parts import (
    REASONING_KEYS,
    Call,
    Logprob,
    Message,
    Payload,
    Reply,
    Step,
    Wire,
)

FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# How a request to each route asks for log-probabilities.
COMPLETIONS_LOGPROBS_ADVICE = "logprobs set to 5"
RESPONSES_LOGPROBS_ADVICE = '"message.output_text.logprobs" in include'


class Logprobs(Wire):
    """A choice's log-probabilities."""

    # A chat has a record for each token.
    reasoning: list[Step] = Field([], validation_alias=REASONING_KEYS)
    content: list[Step] = Field(default_factory=list)
    refusal: list[Step] = Field(default_factory=list)
    # A plain completion has parallel lists.
    tokens: list[str] = Field(default_factory=list)
    token_logprobs: list[Logprob] = Field(default_factory=list)
    top_logprobs: list[dict[str, Logprob] | None] = Field(default_factory=list)

    @model_validator(mode="after")
    def check_lengths(self) -> "Logprobs":
        count = len(self.tokens)
        if len(self.token_logprobs) != count or len(self.top_logprobs) not in (0, count):
            raise ValueError("its lists differ in length")
        return self

    def per_token(self) -> Iterator[Step]:
        """Yield a `Step` for each token, from either a chat's records or the parallel lists."""
        yield from self.reasoning
        yield from self.content
        yield from self.refusal
        tops = self.top_logprobs or [None] * len(self.tokens)
        for token, logprob, top in zip(self.tokens, self.token_logprobs, tops, strict=True):
            guesses = _as_top_logprobs_list(top or {})
            yield Step.model_validate({"token": token, "logprob": logprob, "top_logprobs": guesses})


def _as_top_logprobs_list(logprobs: Mapping[str, object]) -> list[dict[str, object]]:
    """Turn a dict of tokens and their log-probabilities into the list that a chat has."""
    return [{"token": token, "logprob": logprob} for token, logprob in logprobs.items()]


class Choice(Wire):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    text: str = ""
    logprobs: Logprobs | None = None
    finish_reason: str = ""

    @model_validator(mode="before")
    @classmethod
    def expand_bare_logprob(cls, raw: object) -> object:
        """Rewrite a chunk from Together AI, whose `logprobs` is one number, in OpenAI's form."""
        if not isinstance(raw, dict) or type(raw.get("logprobs")) not in (int, float):
            return raw
        delta = Message.model_validate(raw.get("delta") or {})
        top = raw.get("top_logprobs")
        token_record = {
            "token": delta.reasoning or delta.content or raw.get("text") or delta.tool_call_text,
            "logprob": raw["logprobs"],
            "id": delta.token_id,
            "top_logprobs": _as_top_logprobs_list(top) if isinstance(top, dict) else top,
        }
        key = "reasoning" if delta.reasoning else "content"
        return {**raw, "logprobs": {key: [token_record]}}

    def to_reply(self) -> Reply:
        """Convert a chat's choice, which has a message or a delta, or a plain completion's."""
        logprobs = list(self.logprobs.per_token()) if self.logprobs else None
        # A stream's chunk has a `delta`, so a `message` means that the reply is whole.
        has_ended = bool(self.finish_reason or self.message)
        message = self.message or self.delta
        if message:
            return Reply(
                logprobs=logprobs,
                text=message.content,
                calls=message.tool_call_text,
                has_ended=has_ended,
                reasoning=message.reasoning,
                reasoning_token_count=len(self.logprobs.reasoning) if self.logprobs else 0,
            )
        return Reply(
            logprobs=logprobs,
            text=self.text,
            has_ended=has_ended,
            logprobs_advice=COMPLETIONS_LOGPROBS_ADVICE,
            # Only a plain completion has its log-probabilities in parallel lists.
            is_plain_completion=bool(self.logprobs and self.logprobs.tokens),
        )


class Completion(Wire):
    """An answer of Completions or Chat Completions, or a chunk of its stream."""

    id: str = ""
    model: str = ""
    choices: list[Choice]

    def to_payload(self) -> Payload:
        replies = {}
        for position, choice in enumerate(self.choices):
            index = position if choice.index is None else choice.index
            replies[index] = choice.to_reply()
        return Payload(self.id, self.model, replies)


class Part(Call):
    """An item of a response's output, or a part of one."""

    type: str = ""
    text: str = ""
    logprobs: list[Step] = Field(default_factory=list)
    content: list["Part"] = Field(default_factory=list)


class Response(Wire):
    """An answer of the Responses API."""

    id: str = ""
    model: str = ""
    output: list[Part] = Field(default_factory=list)

    def to_payload(self) -> Payload:
        parts = []
        for item in self.output:
            parts += [item, *item.content]
        text = "".join(part.text for part in parts if part.type == "output_text")
        token_logprobs = [token for part in parts for token in part.logprobs]
        calls = "".join(part.call_text for part in parts)  # "" for a part that is no tool call
        # `logprobs=None` tells the user to ask for log-probabilities. Tool calls never come with
        # any, so a reply of only calls gets an empty list instead.
        has_only_calls = calls and not text
        reply = Reply(
            logprobs=token_logprobs if token_logprobs or has_only_calls else None,
            text=text,
            calls=calls,
            has_ended=True,
            logprobs_advice=RESPONSES_LOGPROBS_ADVICE,
        )
        return Payload(self.id, self.model, {0: reply}, is_complete=True)


class Event(Wire):
    """An event in a stream of the Responses API."""

    type: str
    response: Response | None = None
    delta: str = ""
    logprobs: list[Step] = Field(default_factory=list)

    def to_payload(self) -> Payload:
        """Convert the event. Only a text delta or a final event holds any of the reply."""
        if self.response:
            if self.type in FINAL_EVENTS:
                return self.response.to_payload()
            # An early event, such as response.created, only names the answer and its model.
            return Payload(self.response.id, self.response.model, replies={})
        if self.type != "response.output_text.delta":
            return Payload(id="", model="", replies={})
        reply = Reply(
            logprobs=self.logprobs or None,
            text=self.delta,
            logprobs_advice=RESPONSES_LOGPROBS_ADVICE,
        )
        return Payload(id="", model="", replies={0: reply})
