"""The hosts' JSON, as their client libraries define it, and the pieces of a reply in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_camel

UNKNOWN = -9999.0
Logprob = Annotated[float, Field(le=1e-3)] | None  # a host's rounding may pass 0
Byte = Annotated[int, Field(ge=0, le=255)]
SPELLED_BYTES = re.compile(r"bytes:((?:\\x[0-9a-f]{2}|[ -~])+)|<0x([0-9A-F]{2})>")
COMPLETIONS = ("chat.completion", "chat.completion.chunk", "text_completion")
ENDINGS = ("response.completed", "response.incomplete", "response.failed")
REASONING = AliasChoices("reasoning_content", "reasoning", "thinking")
FOR_CHAT = "logprobs set to true"
FOR_RESPONSES = '"message.output_text.logprobs" in include'
FOR_GEMINI = "responseLogprobs set to true"


class Wire(BaseModel, alias_generator=to_camel, populate_by_name=True, defer_build=True):
    @model_validator(mode="before")
    @classmethod
    def null_is_absent(cls, given: Any) -> Any:
        is_object = isinstance(given, dict)
        return (
            {key: each for key, each in given.items() if each is not None} if is_object else given
        )


class Guess(Wire):
    token: str = ""
    logprob: Logprob = Field(
        None, validation_alias=AliasChoices("logprob", "logProbability", "log_probability")
    )
    spelling: list[Byte] | None = Field(None, validation_alias="bytes")
    id: int | None = Field(None, validation_alias=AliasChoices("id", "tokenId", "token_id"))

    @property
    def known(self) -> float | None:
        return None if self.logprob is None or self.logprob <= UNKNOWN else min(self.logprob, 0)

    @property
    def data(self) -> bytes:
        if self.spelling is not None:
            return bytes(self.spelling)
        if not (match := SPELLED_BYTES.fullmatch(self.token)):
            return self.token.encode(errors="surrogatepass")
        escaped = match[1] or f"\\x{match[2]}"
        return re.sub(r"\\x([\da-fA-F]{2})", lambda m: chr(int(m[1], 16)), escaped).encode(
            "latin-1"
        )


class Step(Guess):
    """A token of the reply, with the likeliest ones in its place."""

    top_logprobs: list[Guess] = []


@dataclass
class Piece:
    """Some of one choice. A stream has many."""

    steps: list[Step] | None = None  # None if the request did not ask for them
    text: str = ""
    calls: str = ""
    has_ended: bool = False
    option: str = FOR_CHAT  # what asks for log-probabilities
    always_lists_itself: bool = False
    reasoning: str = ""  # its text, if the host gives it apart
    reasoning_steps: int = 0  # how many of the first steps the host gave as the reasoning's

    @property
    def length(self) -> int:
        """Count its characters. A token counts as one at least."""
        in_tokens = sum(len(step.data.decode(errors="ignore")) or 1 for step in self.steps or ())
        return max(in_tokens, len(self.reasoning) + len(self.text) + len(self.calls))

    def extend(self, more: "Piece") -> None:
        if more.steps is not None:
            self.steps = self.steps or []
            self.steps += more.steps
        self.text, self.calls = self.text + more.text, self.calls + more.calls
        self.reasoning += more.reasoning
        self.reasoning_steps += more.reasoning_steps
        self.has_ended |= more.has_ended
        if more.text or not self.text:  # a last chunk may look like another route's
            self.option = more.option
        self.always_lists_itself |= more.always_lists_itself


class Sent(NamedTuple):
    """A whole answer, or one event of a stream."""

    id: str
    model: str
    pieces: dict[int, Piece]  # by choice
    is_all: bool = False  # it repeats what the stream has sent


def _as_text(arguments: Any) -> Any:
    return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments


def _if_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


class Call(Wire):
    name: str = ""
    arguments: Annotated[str, BeforeValidator(_as_text)] = Field(
        default="", validation_alias=AliasChoices("arguments", "args")
    )

    def __str__(self) -> str:
        return f"\n{self.name} {self.arguments}" if self.name else self.arguments


class ToolCall(Wire):
    function: Call = Field(default_factory=Call)


class Message(Wire):
    content: str = ""
    reasoning: Annotated[str, BeforeValidator(_if_text)] = Field(
        default="", validation_alias=REASONING
    )
    tool_calls: list[ToolCall] = []
    token_id: int | None = None

    @property
    def calls(self) -> str:
        return "".join(str(each.function) for each in self.tool_calls)


class Logprobs(Wire):
    reasoning: list[Step] = Field([], validation_alias=REASONING)
    content: list[Step] = []
    refusal: list[Step] = []
    tokens: list[str] = []
    token_logprobs: list[Logprob] = []
    top_logprobs: list[dict[str, Logprob] | None] = []

    @model_validator(mode="after")
    def lists_agree(self) -> "Logprobs":
        if {len(self.token_logprobs), len(self.top_logprobs or self.tokens)} != {len(self.tokens)}:
            raise ValueError("its lists differ in length")
        return self

    def steps(self) -> Iterator[Step]:
        yield from (*self.reasoning, *self.content, *self.refusal)
        tops = self.top_logprobs or [None] * len(self.tokens)
        for token, logprob, top in zip(self.tokens, self.token_logprobs, tops, strict=True):
            listed = _listed(top or {})
            yield Step.model_validate({"token": token, "logprob": logprob, "top_logprobs": listed})


def _listed(top: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"token": token, "logprob": logprob} for token, logprob in top.items()]


class Choice(Wire):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    text: str = ""
    logprobs: Logprobs | None = None
    finish_reason: str = ""

    @model_validator(mode="before")
    @classmethod
    def number_is_one_step(cls, given: Any) -> Any:
        """A chunk of Together's stream is one token, whose `logprobs` is a bare number."""
        if not isinstance(given, dict) or type(given.get("logprobs")) not in (int, float):
            return given
        said, top = Message.model_validate(given.get("delta") or {}), given.get("top_logprobs")
        step = {
            "token": said.reasoning or said.content or given.get("text") or said.calls,
            "logprob": given["logprobs"],
            "id": said.token_id,
            "top_logprobs": _listed(top) if isinstance(top, dict) else top,
        }
        return {**given, "logprobs": {"reasoning" if said.reasoning else "content": [step]}}

    def piece(self) -> Piece:
        steps = list(self.logprobs.steps()) if self.logprobs else None
        has_ended = bool(self.finish_reason or self.message)
        if said := self.message or self.delta:
            piece = Piece(steps, said.content, said.calls, has_ended, reasoning=said.reasoning)
            piece.reasoning_steps = len(self.logprobs.reasoning) if self.logprobs else 0
            return piece
        lists_itself = bool(self.logprobs and self.logprobs.tokens)
        return Piece(steps, self.text, "", has_ended, "logprobs set to 5", lists_itself)


class Completion(Wire):
    id: str = ""
    model: str = ""
    choices: list[Choice]

    def sent(self) -> Sent:
        pieces = {n if c.index is None else c.index: c.piece() for n, c in enumerate(self.choices)}
        return Sent(self.id, self.model, pieces)


class Part(Call):
    """An item of a response's output, or a part of one."""

    type: str = ""
    text: str = ""
    logprobs: list[Step] = []
    content: list["Part"] = []


class Response(Wire):
    id: str = ""
    model: str = ""
    output: list[Part] = []

    def sent(self) -> Sent:
        parts = [part for item in self.output for part in (item, *item.content)]
        text = "".join(part.text for part in parts if part.type == "output_text")
        steps = [step for part in parts for step in part.logprobs]
        calls = "".join(map(str, parts))
        is_asked = steps or (calls and not text)  # a call has no place for them
        piece = Piece(steps if is_asked else None, text, calls, True, FOR_RESPONSES)
        return Sent(self.id, self.model, {0: piece}, is_all=True)


class Event(Wire):
    type: str
    response: Response | None = None
    delta: str = ""
    logprobs: list[Step] = []

    def sent(self) -> Sent:
        if self.response:
            whole = self.response.sent()
            return whole if self.type in ENDINGS else whole._replace(pieces={}, is_all=False)
        piece = Piece(self.logprobs or None, self.delta, option=FOR_RESPONSES)
        return Sent("", "", {0: piece} if self.type == "response.output_text.delta" else {})


class TopCandidates(Wire):
    candidates: list[Guess] = []


class LogprobsResult(Wire):
    chosen_candidates: list[Step] = []
    top_candidates: list[TopCandidates] = []

    @model_validator(mode="after")
    def join_lists(self) -> "LogprobsResult":
        if len(self.top_candidates) not in (0, len(self.chosen_candidates)):
            raise ValueError("its lists differ in length")
        for step, top in zip(self.chosen_candidates, self.top_candidates, strict=False):
            step.top_logprobs = top.candidates
        return self


class ContentPart(Wire):
    text: str = ""
    thought: bool = False
    function_call: Call | None = None


class Content(Wire):
    parts: list[ContentPart] = []


class Candidate(Wire):
    index: int | None = None
    content: Content = Field(default_factory=Content)
    logprobs_result: LogprobsResult | None = None
    finish_reason: str = ""

    def piece(self) -> Piece:
        steps = self.logprobs_result.chosen_candidates if self.logprobs_result else None
        text = "".join(part.text for part in self.content.parts if not part.thought)
        calls = "".join(str(part.function_call or "") for part in self.content.parts)
        return Piece(steps, text, calls, bool(self.finish_reason), FOR_GEMINI)


class Gemini(Wire):
    response_id: str = ""
    model_version: str = ""
    candidates: list[Candidate]

    def sent(self) -> Sent:
        numbered = enumerate(self.candidates)
        pieces = {n if c.index is None else c.index: c.piece() for n, c in numbered}
        return Sent(self.response_id, self.model_version, pieces)


class Ollama(Wire):
    """Its own routes, /api/chat and /api/generate."""

    model: str = ""
    message: Message = Field(default_factory=Message)
    response: str = ""
    thinking: str = ""
    logprobs: list[Step] | None = None
    done: bool

    def sent(self) -> Sent:
        text = self.message.content + self.response
        reasoning = self.message.reasoning + self.thinking
        piece = Piece(self.logprobs, text, self.message.calls, self.done, reasoning=reasoning)
        return Sent("", self.model, {0: piece})


def format_of(value: Any) -> type[Completion | Response | Event | Gemini | Ollama] | None:
    """A test's rows have `choices` too, but those are no objects with such keys."""
    if not isinstance(value, dict):
        return None

    def lists(name: str, *keys: str) -> bool:
        first = value[name][0] if isinstance(value.get(name), list) and value[name] else None
        return isinstance(first, dict) and not first.keys().isdisjoint(keys)

    kind = value.get("object")
    if kind in COMPLETIONS or lists("choices", "message", "delta", "logprobs", "finish_reason"):
        return Completion
    if value.get("choices") == [] and value.keys() & {"created", "prompt_filter_results", "usage"}:
        return Completion  # a chunk without a token, such as the first of Azure's streams
    if str(value.get("type")).startswith("response."):
        return Event
    if {"model", "created_at", "done"} <= value.keys() and value.keys() & {"message", "response"}:
        return Ollama
    keys = ("logprobsResult", "logprobs_result", "finishReason", "finish_reason")
    is_geminis = lists("candidates", *keys) or (
        lists("candidates", "content") and isinstance(value["candidates"][0]["content"], dict)
    )
    return Response if kind == "response" else Gemini if is_geminis else None
