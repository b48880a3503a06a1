"""The types that every host's response, or "answer", is read into.

A `Reply` is one choice of an answer, a `Step` is one of its tokens, and a `Guess` is one entry of
that token's `top_logprobs`. `Wire` is the base of the models that mirror a host's JSON.
"""

import json
import re
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_camel

UNKNOWN_LOGPROB = -9999.0  # a host sends this, or less, where it has no number
Logprob = Annotated[float, Field(le=1e-3)] | None  # a host's rounding may pass 0
Byte = Annotated[int, Field(ge=0, le=255)]
# A token that is no whole character is spelled as in bytes:\xe2\x80, or as in <0xE2>.
SPELLED_BYTES = re.compile(r"bytes:((?:\\x[0-9a-f]{2}|[ -~])+)|<0x([0-9A-F]{2})>")
ESCAPED_BYTE = re.compile(r"\\x([\da-fA-F]{2})")
REASONING_KEYS = AliasChoices("reasoning_content", "reasoning", "thinking")
CHAT_OPTION = "logprobs set to true"


class Wire(BaseModel, alias_generator=to_camel, populate_by_name=True, defer_build=True):
    """An object in a host's JSON. Its keys may be in camel case, and null counts as absent."""

    @model_validator(mode="before")
    @classmethod
    def drop_nulls(cls, raw: object) -> object:
        if not isinstance(raw, dict):
            return raw
        return {key: value for key, value in raw.items() if value is not None}


class Guess(Wire):
    """A token and its log-probability at one position."""

    token: str = ""
    logprob: Logprob = Field(
        None, validation_alias=AliasChoices("logprob", "logProbability", "log_probability")
    )
    spelling: list[Byte] | None = Field(None, validation_alias="bytes")
    id: int | None = Field(None, validation_alias=AliasChoices("id", "tokenId", "token_id"))

    @property
    def valid_logprob(self) -> float | None:
        """The log-probability, which is at most 0, or None if the host gave no real one."""
        if self.logprob is None or self.logprob <= UNKNOWN_LOGPROB:
            return None
        return min(self.logprob, 0)

    @property
    def token_bytes(self) -> bytes:
        """The token's bytes: the host's `bytes` field, or else those that its text stands for."""
        if self.spelling is not None:
            return bytes(self.spelling)
        match = SPELLED_BYTES.fullmatch(self.token)
        if not match:
            return self.token.encode(errors="surrogatepass")
        # The token spells out its bytes, as in bytes:\xe2\x80 or <0xE2>. Latin-1 turns the
        # characters 0 to 255 into just those bytes.
        escaped = match[1] or f"\\x{match[2]}"
        one_character_per_byte = ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), escaped)
        return one_character_per_byte.encode("latin-1")


class Step(Guess):
    """A token of the reply, with the likeliest ones in its place."""

    top_logprobs: list[Guess] = []


@dataclass
class Reply:
    """One choice of an answer, or the part of it that one event of a stream holds."""

    steps: list[Step] | None = None  # None if the request did not ask for log-probabilities
    text: str = ""
    calls: str = ""  # its tool calls, as text
    has_ended: bool = False
    logprobs_option: str = CHAT_OPTION  # how a request to this route asks for log-probabilities
    always_lists_chosen: bool = False  # the chosen token is in `top_logprobs`, however unlikely
    reasoning: str = ""  # the reasoning's text, if the host sends it separately
    reasoning_steps: int = 0  # how many of the first steps are reasoning tokens

    @property
    def length(self) -> int:
        """The reply's length in characters, for the size limit. A token counts as at least one."""
        token_texts = (step.token_bytes.decode(errors="ignore") for step in self.steps or ())
        length_of_tokens = sum(len(text) or 1 for text in token_texts)
        return max(length_of_tokens, len(self.reasoning) + len(self.text) + len(self.calls))

    def extend(self, more: "Reply") -> None:
        """Append the next part of a stream."""
        if more.steps is not None:
            self.steps = self.steps or []
            self.steps += more.steps
        self.text += more.text
        self.calls += more.calls
        self.reasoning += more.reasoning
        self.reasoning_steps += more.reasoning_steps
        self.has_ended |= more.has_ended
        # `logprobs_option`, the request parameter that an error advises, is inferred from a chunk's
        # shape. A last chunk without text can have another API's shape, so keep the old value.
        is_empty_after_text = self.text and not more.text
        if not is_empty_after_text:
            self.logprobs_option = more.logprobs_option
        self.always_lists_chosen |= more.always_lists_chosen


class Payload(NamedTuple):
    """What one JSON value holds: a whole answer, or one event of a stream."""

    id: str
    model: str
    replies: dict[int, Reply]  # by the choice's index
    is_complete: bool = False  # it holds the whole answer, and replaces the earlier events


def _dict_to_json(arguments: object) -> object:
    return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments


def _text_or_empty(value: object) -> str:
    return value if isinstance(value, str) else ""


class Call(Wire):
    """A tool call. In a stream, only its first part has the name."""

    name: str = ""
    arguments: Annotated[str, BeforeValidator(_dict_to_json)] = Field(
        default="", validation_alias=AliasChoices("arguments", "args")
    )

    @property
    def call_text(self) -> str:
        """The name and the arguments on a new line, or just the arguments if there is no name."""
        return f"\n{self.name} {self.arguments}" if self.name else self.arguments


class ToolCall(Wire):
    function: Call = Field(default_factory=Call)


class Message(Wire):
    """The assistant's message, or a stream's part of it, as OpenAI and Ollama send it."""

    content: str = ""
    reasoning: Annotated[str, BeforeValidator(_text_or_empty)] = Field(
        default="", validation_alias=REASONING_KEYS
    )
    tool_calls: list[ToolCall] = []
    token_id: int | None = None

    @property
    def calls(self) -> str:
        """Its tool calls, as one text."""
        return "".join(call.function.call_text for call in self.tool_calls)
