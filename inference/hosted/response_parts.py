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
CHAT_LOGPROBS_ADVICE = "logprobs set to true"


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
    byte_values: list[Byte] | None = Field(None, validation_alias="bytes")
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
        if self.byte_values is not None:
            return bytes(self.byte_values)
        match = SPELLED_BYTES.fullmatch(self.token)
        if not match:
            return self.token.encode(errors="surrogatepass")
        # The token spells out its bytes, as in bytes:\xe2\x80 or <0xE2>.
        escaped, single_byte_hex = match.groups()
        if single_byte_hex:
            return bytes.fromhex(single_byte_hex)
        # Latin-1 encodes each of the characters 0 to 255 as the byte with that value.
        one_character_per_byte = ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), escaped)
        return one_character_per_byte.encode("latin-1")


class Step(Guess):
    """A token of the reply, with the likeliest ones in its place."""

    top_logprobs: list[Guess] = []


@dataclass
class Reply:
    """One choice of an answer, or the part of it that one event of a stream holds."""

    logprobs: list[Step] | None = None  # one for each token, or None if they were not requested
    text: str = ""
    calls: str = ""  # its tool calls, as text
    has_ended: bool = False
    # What to add to a request to get log-probabilities. The error for a reply without any says it.
    logprobs_advice: str = CHAT_LOGPROBS_ADVICE
    is_plain_completion: bool = False  # its log-probabilities are from /v1/completions
    reasoning: str = ""  # the reasoning's text, if the host sends it separately
    reasoning_token_count: int = 0  # how many of the first tokens are reasoning

    @property
    def length(self) -> int:
        """The reply's length in characters, for the size limit. A token counts as at least one."""
        token_texts = (step.token_bytes.decode(errors="ignore") for step in self.logprobs or ())
        length_of_tokens = sum(len(text) or 1 for text in token_texts)
        return max(length_of_tokens, len(self.reasoning) + len(self.text) + len(self.calls))

    def extend(self, more: "Reply") -> None:
        """Append the next part of a stream."""
        if more.logprobs is not None:
            self.logprobs = self.logprobs or []
            self.logprobs += more.logprobs
        self.text += more.text
        self.calls += more.calls
        self.reasoning += more.reasoning
        self.reasoning_token_count += more.reasoning_token_count
        self.has_ended |= more.has_ended
        # The advice on how to request log-probabilities depends on the API, which is guessed from
        # a chunk's shape. An empty last chunk can look like another API's, so ignore its advice.
        is_empty_after_text = self.text and not more.text
        if not is_empty_after_text:
            self.logprobs_advice = more.logprobs_advice
        self.is_plain_completion |= more.is_plain_completion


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
        """This part's text, to join with others. A name starts a new call, and so a new line."""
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
    def tool_call_text(self) -> str:
        """Its tool calls, as one text."""
        return "".join(call.function.call_text for call in self.tool_calls)
