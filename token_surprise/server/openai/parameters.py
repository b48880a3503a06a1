"""The bodies of OpenAI's routes. What we lack is refused by name, if it would change the answer."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field, model_validator

from inference.backends.protocol import Steering
from inference.errors import InputError
from inference.limits import Limits
from inference.serving.zero_gpu import USUAL_LONGEST_REPLY
from inference.settings import (
    PUBLISHED,
    Alternatives,
    Count,
    Natural,
    Replies,
    Sampling,
    Settings,
    checked,
    is_zero_gpu,
    setting,
)
from inference.text import reasoning
from inference.text.chat_format import ChatFormat
from inference.text.messages import check_messages
from token_surprise.server.fields import ChatMessage, Texts, checked_by, split_batch, with_settings

THEIR_DEFAULTS: dict[str, Any] = {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
SAMPLING = {
    name: Sampling.specs()[name]
    for name in (*THEIR_DEFAULTS, *PENALTIES, "min_p", "seed", "stop", "ignore_eos")
}
WITHOUT_EFFECT = (
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"),
    *("prompt_cache_retention", "prompt_cache_options", "prediction", "client_metadata"),
)
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "suffix": ("",),
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("auto",),
    "function_call": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "parallel_tool_calls": (True,),
    "modalities": (["text"],),
}
UNTIL_THE_CONTEXT_ENDS = 2**31
# Clients send a reply back with what they added to it, which no template reads.
MESSAGE_KEYS = {
    "assistant": ("tool_calls", *reasoning.KEYS, "parsed", "provider_specific_fields"),
    "tool": ("tool_call_id",),
}
Bias = Annotated[float, Field(ge=-100, le=100)]


@dataclass(frozen=True, kw_only=True)
class SharedSettings(Settings):
    n: Replies = setting(1, "Replies to each prompt.")
    stream: bool = setting(False, "Send server-sent events.")


@dataclass(frozen=True, kw_only=True)
class CompletionSettings(Settings):
    max_tokens: Natural = setting(16, "The most new tokens. 0 only reads the prompt.")
    echo: bool = setting(False, "Give the prompt first, with its log-probabilities.")
    logprobs: Alternatives | None = setting(None, "Give them, and this many likeliest tokens.")


@dataclass(frozen=True, kw_only=True)
class ChatSettings(Settings):
    max_completion_tokens: Count | None = setting(None, "Default: all that fit, within the limit.")
    max_tokens: Count | None = setting(None, "An older name for the same.")
    logprobs: bool = setting(False, "Give each token's log-probability and bytes.")
    top_logprobs: Alternatives = setting(0, "How many of the likeliest tokens to list with each.")


def _messages(given: Any) -> list[Any]:
    messages = []
    for number, message in enumerate(given if isinstance(given, list) else [], 1):
        if isinstance(message, dict):
            known = ("role", "content", "name", *MESSAGE_KEYS.get(str(message.get("role")), ()))
            for key in (key for key in message if key not in known and message[key]):
                raise InputError(
                    f"This server does not support {key:.60} in message {number}; leave it out."
                )
            if message.get("role") == "developer":
                message = {**message, "role": "system"}
        messages.append(message)
    return check_messages(messages)


def _biases(given: Any) -> dict[int, float]:
    if not isinstance(given, dict) or not all(key.isdecimal() and len(key) < 10 for key in given):
        raise InputError('logit_bias must give token ids a number each, as in {"13": -100}.')
    return {int(key): checked("logit_bias", Bias, value) for key, value in given.items()}


class Function(BaseModel, strict=True, extra="allow"):
    name: str = Field(pattern=r"^\w[\w.-]{0,63}$")
    description: str | None = None
    parameters: dict[str, Any] = {"properties": {}, "additionalProperties": False}
    strict: bool | None = None

    @model_validator(mode="after")
    def has_no_other_schema(self) -> "Function":
        for name, value in (self.model_extra or {}).items():
            if isinstance(value, dict) and "properties" in value and name != "output_schema":
                raise InputError(f"A function's schema goes in parameters, not in {name:.60}.")
        return self

    @property
    def arguments_schema(self) -> dict[str, Any]:
        return {"type": "object", **self.parameters}


class Tool(BaseModel, strict=True):
    type: Literal["function"]
    function: Function


class JsonSchema(BaseModel, strict=True):
    content: dict[str, Any] = Field(alias="schema")


class ResponseFormat(BaseModel, strict=True):
    type: Literal["json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class StreamOptions(BaseModel, strict=True):
    include_usage: bool | None = None


SharedFields = with_settings("SharedFields", SAMPLING | SharedSettings.specs(), **THEIR_DEFAULTS)


class OpenAiBody(SharedFields):  # type: ignore[valid-type, misc]
    stream_options: StreamOptions = StreamOptions()
    logit_bias: Annotated[Any, checked_by(_biases, dict[str, float])] = Field({})

    @model_validator(mode="before")
    @classmethod
    def drop_what_changes_nothing(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("top_k") == -1:  # vLLM's clients switch it off this way
            given = {**given, "top_k": 0}
        neutral = {**NEUTRAL, "best_of": (given.get("n", 1),)}
        if not given.get("tools"):
            neutral |= {"tool_choice": ("none", "auto"), "parallel_tool_calls": (True, False)}
        return {
            name: value
            for name, value in given.items()
            if name not in WITHOUT_EFFECT and value not in neutral.get(name, ())
        }

    @property
    def max_new_tokens(self) -> int:
        return self.max_tokens

    @property
    def replies(self) -> int:
        return self.n

    def steering(self, guide: Any = None) -> Steering | None:
        return Steering(self.logit_bias, guide) if self.logit_bias or guide else None

    def _sampling(self, length: int, alternatives: int) -> Sampling:
        own = {name: getattr(self, name) for name in SAMPLING}
        own |= {"max_new_tokens": length, "alternatives": alternatives, "true_ranks": False}
        return Sampling(**own, left_open=frozenset(PUBLISHED) - self.model_fields_set)


class ChatBody(with_settings("ChatFields", ChatSettings.specs(), OpenAiBody)):  # type: ignore[misc]
    is_chat: ClassVar[bool] = True
    messages: Annotated[Any, checked_by(_messages, list[ChatMessage])]
    chat_template_kwargs: dict[str, Any] = Field({}, description="Such as enable_thinking.")
    reasoning_effort: str | None = Field(None, description="For a template that has this variable.")
    verbosity: str | None = Field(None, description="Only such a template reads it.")
    tools: list[Tool] = Field([], description="They reach the model through its chat template.")
    tool_choice: Literal["none", "auto", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat | None = None

    @model_validator(mode="before")
    @classmethod
    def keep_allowed_tools(cls, given: dict[str, Any]) -> dict[str, Any]:
        choice = given.get("tool_choice")
        if not isinstance(choice, dict) or choice.get("type") != "allowed_tools":
            return given
        try:
            allowed = choice["allowed_tools"]
            offered = {tool["function"]["name"]: tool for tool in given["tools"]}
            tools = [offered[tool["function"]["name"]] for tool in allowed["tools"]]
            return {**given, "tools": tools, "tool_choice": allowed["mode"]}
        except (KeyError, TypeError):
            why = "allowed_tools needs a mode, and functions that are among the tools."
            raise InputError(why, "tool_choice") from None

    @property
    def tools_shown(self) -> list[dict[str, Any]]:
        """Give the tools for the template, as they were sent."""
        tools = [] if self.tool_choice == "none" else self.tools
        return [tool.model_dump(exclude_unset=True) for tool in tools]

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in ("none", "auto")

    @property
    def functions_offered(self) -> list[Function]:
        chosen = self.tool_choice.function.name if isinstance(self.tool_choice, Tool) else None
        return [tool.function for tool in self.tools if chosen in (None, tool.function.name)]

    @property
    def reply_schema(self) -> Any:
        if not (format := self.response_format):
            return None
        return format.json_schema.content if format.json_schema else {"type": "object"}

    def template_variables(self, chat: ChatFormat) -> dict[str, Any]:
        """A hint that this model has no use for changes nothing, and is left out."""
        variables = dict(self.chat_template_kwargs)
        if self.verbosity and chat.has_variable("verbosity"):
            variables["verbosity"] = self.verbosity
        if self.reasoning_effort == "none" and chat.has_variable("enable_thinking"):
            variables["enable_thinking"] = False
        elif self.reasoning_effort and chat.has_variable("reasoning_effort"):
            variables["reasoning_effort"] = self.reasoning_effort
        return variables

    def check(self, limits: Limits) -> None:
        if self.top_logprobs and not self.logprobs:
            raise InputError("top_logprobs needs logprobs; set that to true.", "top_logprobs")
        if self.must_call and not self.functions_offered:
            raise InputError(
                "tool_choice asks for a tool that is not in tools; add it.", "tool_choice"
            )
        format = self.response_format
        if format and (format.type == "json_schema") != bool(format.json_schema):
            why = "response_format needs a json_schema for that type, and none for json_object."
            raise InputError(why, "response_format")
        is_begun = self.messages[-1]["role"] == "assistant"
        if (format or self.must_call) and (is_begun or self.ignore_eos):
            raise InputError(
                "A reply that keeps to a schema starts and ends by itself; leave out ignore_eos, "
                "and end the messages with the user's or a tool's."
            )
        self.max_tokens: int = self.max_completion_tokens or self.max_tokens or self._most(limits)
        limits.check("tokens", self.n * self.max_tokens, "The request asks for")

    def _most(self, limits: Limits) -> int:
        """Give the length of a reply for which none was asked: its share of the limits."""
        wanted = USUAL_LONGEST_REPLY if is_zero_gpu() else UNTIL_THE_CONTEXT_ENDS
        in_all = limits.capped("tokens", self.n * limits.capped("new_tokens", wanted))
        return max(in_all // self.n, 1)

    def sampling(self) -> Sampling:
        return self._sampling(self.max_tokens, self.top_logprobs)


class CompletionBody(with_settings("CompletionFields", CompletionSettings.specs(), OpenAiBody)):  # type: ignore[misc]
    is_chat: ClassVar[bool] = False
    prompt: Texts

    @property
    def replies(self) -> int:
        return self.n * len(split_batch(self.prompt)[0])

    def check(self, limits: Limits) -> None:
        prompts, _ = split_batch(self.prompt)
        limits.check("rows", len(prompts), "The request has")
        # A text's tokens are counted later, once they are known.
        self.check_tokens(limits, [len(each) if isinstance(each, list) else 0 for each in prompts])

    def check_tokens(self, limits: Limits, prompt_lengths: list[int]) -> None:
        echoed = sum(prompt_lengths) if self.echo else 0
        in_all = self.n * (len(prompt_lengths) * self.max_tokens + echoed)
        limits.check("tokens", in_all, "The request asks for")

    def sampling(self) -> Sampling:
        return self._sampling(self.max_tokens or 1, self.logprobs or 0)
