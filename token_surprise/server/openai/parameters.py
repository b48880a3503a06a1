"""The bodies of OpenAI's routes. What we lack is refused by name, if it would change the answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field, model_validator

from inference.backends.protocol import Steering
from inference.errors import InputError
from inference.limits import Limits
from inference.records import Message
from inference.serving.zero_gpu import USUAL_LONGEST_REPLY
from inference.settings import (
    PUBLISHER_SETTINGS,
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
from token_surprise.server.request_body import (
    ChatMessage,
    Texts,
    checked_by,
    model_with_settings,
    split_batch,
)

if TYPE_CHECKING:
    from inference.text.grammar import Guide

OPENAI_DEFAULTS: dict[str, Any] = {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
SAMPLING = {
    name: Sampling.specs()[name]
    for name in (*OPENAI_DEFAULTS, *PENALTIES, "min_p", "seed", "stop", "ignore_eos")
}
WITHOUT_EFFECT = (
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"),
    *("prompt_cache_retention", "prompt_cache_options", "prediction", "client_metadata"),
)
# With these values, a parameter asks for what happens anyway.
NEUTRAL_VALUES: dict[str, tuple[Any, ...]] = {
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
MAX_TOKEN_ID_DIGITS = 9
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


def _checked_messages(sent: object) -> list[Message]:
    """Check a conversation. OpenAI's role `developer` becomes `system`."""
    messages = []
    # Anything but a list counts as no messages, which `check_messages` refuses.
    for number, message in enumerate(sent if isinstance(sent, list) else [], 1):
        if isinstance(message, dict):
            _refuse_unknown_keys(message, number)
            if message.get("role") == "developer":
                message = {**message, "role": "system"}
        messages.append(message)
    return check_messages(messages)


def _refuse_unknown_keys(message: Message, number: int) -> None:
    """Refuse a message that has a non-empty field which its role does not take here."""
    known = ("role", "content", "name", *MESSAGE_KEYS.get(str(message.get("role")), ()))
    for key, value in message.items():
        if value and key not in known:
            raise InputError(
                f"This server does not support {key:.60} in message {number}; leave it out."
            )


def _is_token_id(key: str) -> bool:
    return key.isdecimal() and len(key) <= MAX_TOKEN_ID_DIGITS


def _checked_biases(sent: object) -> dict[int, float]:
    """Check `logit_bias`, and return it with its keys as integer token ids."""
    if not isinstance(sent, dict) or not all(map(_is_token_id, sent)):
        raise InputError('logit_bias must give token ids a number each, as in {"13": -100}.')
    return {int(key): checked("logit_bias", Bias, value) for key, value in sent.items()}


class Function(BaseModel, strict=True, extra="allow"):
    name: str = Field(pattern=r"^\w[\w.-]{0,63}$")
    description: str | None = None
    parameters: dict[str, Any] = {"properties": {}, "additionalProperties": False}
    strict: bool | None = None

    @model_validator(mode="after")
    def has_no_other_schema(self) -> "Function":
        """Refuse a schema under another key, such as `input_schema`, where it would be ignored."""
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


SharedFields = model_with_settings(
    "SharedFields", SAMPLING | SharedSettings.specs(), **OPENAI_DEFAULTS
)


class OpenAiBody(SharedFields):  # type: ignore[valid-type, misc]
    stream_options: StreamOptions = StreamOptions()
    logit_bias: Annotated[Any, checked_by(_checked_biases, dict[str, float])] = Field({})

    @model_validator(mode="before")
    @classmethod
    def drop_what_changes_nothing(cls, sent: dict[str, Any]) -> dict[str, Any]:
        """Drop the fields that cannot affect the answer, so that they are not refused."""
        if sent.get("top_k") == -1:  # vLLM's clients switch it off this way
            sent = {**sent, "top_k": 0}
        neutral = {**NEUTRAL_VALUES, "best_of": (sent.get("n", 1),)}
        if not sent.get("tools"):
            neutral |= {"tool_choice": ("none", "auto"), "parallel_tool_calls": (True, False)}
        return {
            name: value
            for name, value in sent.items()
            if name not in WITHOUT_EFFECT and value not in neutral.get(name, ())
        }

    # ZeroGPU reserves its time by these two properties.
    @property
    def max_new_tokens(self) -> int:
        return self.max_tokens

    @property
    def replies(self) -> int:
        return self.n

    def steering(self, guide: "Guide | None" = None) -> Steering | None:
        """Return the logit bias and the grammar's token mask together, or None without either."""
        return Steering(self.logit_bias, guide) if self.logit_bias or guide else None

    def _sampling(self, max_tokens: int, alternatives: int) -> Sampling:
        """Return the request's sampling settings."""
        values = {name: getattr(self, name) for name in SAMPLING}
        values |= {"max_new_tokens": max_tokens, "alternatives": alternatives}
        left_to_model_defaults = frozenset(PUBLISHER_SETTINGS) - self.model_fields_set
        # OpenAI's replies have no ranks, so vLLM is spared the second request that finds them.
        return Sampling(**values, true_ranks=False, unset_fields=left_to_model_defaults)


ChatFields = model_with_settings("ChatFields", ChatSettings.specs(), OpenAiBody)


class ChatBody(ChatFields):  # type: ignore[valid-type, misc]
    is_chat: ClassVar[bool] = True
    messages: Annotated[Any, checked_by(_checked_messages, list[ChatMessage])]
    chat_template_kwargs: dict[str, Any] = Field({}, description="Such as enable_thinking.")
    reasoning_effort: str | None = Field(None, description="For a template that has this variable.")
    verbosity: str | None = Field(None, description="Only such a template reads it.")
    tools: list[Tool] = Field([], description="They reach the model through its chat template.")
    tool_choice: Literal["none", "auto", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat | None = None

    @model_validator(mode="before")
    @classmethod
    def keep_allowed_tools(cls, sent: dict[str, Any]) -> dict[str, Any]:
        """Turn a `tool_choice` of the type allowed_tools into fewer tools and a plain choice."""
        choice = sent.get("tool_choice")
        if not isinstance(choice, dict) or choice.get("type") != "allowed_tools":
            return sent
        try:
            allowed = choice["allowed_tools"]
            tools_by_name = {tool["function"]["name"]: tool for tool in sent["tools"]}
            tools = [tools_by_name[tool["function"]["name"]] for tool in allowed["tools"]]
            return {**sent, "tools": tools, "tool_choice": allowed["mode"]}
        except (KeyError, TypeError):
            why = "allowed_tools needs a mode, and functions that are among the tools."
            raise InputError(why, "tool_choice") from None

    @property
    def template_tools(self) -> list[dict[str, Any]]:
        """The tools that the chat template is given, as they were sent."""
        tools = [] if self.tool_choice == "none" else self.tools
        return [tool.model_dump(exclude_unset=True) for tool in tools]

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in ("none", "auto")

    @property
    def callable_functions(self) -> list[Function]:
        """The functions that the reply may call: all, or the one that `tool_choice` names."""
        functions = [tool.function for tool in self.tools]
        if not isinstance(self.tool_choice, Tool):
            return functions
        return [
            function for function in functions if function.name == self.tool_choice.function.name
        ]

    @property
    def reply_schema(self) -> dict[str, Any] | None:
        """The JSON schema that `response_format` asks for, if any."""
        if not self.response_format:
            return None
        if self.response_format.json_schema:
            return self.response_format.json_schema.content
        return {"type": "object"}

    def template_variables(self, chat: ChatFormat) -> dict[str, Any]:
        """Return the template's variables, with verbosity and effort only if it reads them."""
        variables = dict(self.chat_template_kwargs)
        if self.verbosity and chat.template_mentions("verbosity"):
            variables["verbosity"] = self.verbosity
        if self.reasoning_effort == "none" and chat.template_mentions("enable_thinking"):
            variables["enable_thinking"] = False
        elif self.reasoning_effort and chat.template_mentions("reasoning_effort"):
            variables["reasoning_effort"] = self.reasoning_effort
        return variables

    def check(self, limits: Limits) -> None:
        """Check what depends on several fields, and settle `max_tokens`."""
        if self.top_logprobs and not self.logprobs:
            raise InputError("top_logprobs needs logprobs; set that to true.", "top_logprobs")
        if self.must_call and not self.callable_functions:
            raise InputError(
                "tool_choice asks for a tool that is not in tools; add it.", "tool_choice"
            )
        self._check_schema_settings()
        self.max_tokens: int = (
            self.max_completion_tokens or self.max_tokens or self._default_max_tokens(limits)
        )
        limits.check("tokens", self.n * self.max_tokens, "The request asks for")

    def _check_schema_settings(self) -> None:
        """Refuse a malformed `response_format`, and what a reply under a schema cannot do."""
        if self.response_format:
            needs_schema = self.response_format.type == "json_schema"
            has_schema = self.response_format.json_schema is not None
            if needs_schema != has_schema:
                why = "response_format needs a json_schema for that type, and none for json_object."
                raise InputError(why, "response_format")
        continues_reply = self.messages[-1]["role"] == "assistant"
        keeps_to_schema = self.response_format is not None or self.must_call
        if keeps_to_schema and (continues_reply or self.ignore_eos):
            raise InputError(
                "A reply that keeps to a schema starts and ends by itself; leave out ignore_eos, "
                "and end the messages with the user's or a tool's."
            )

    def _default_max_tokens(self, limits: Limits) -> int:
        """Return the most tokens that each of the `n` replies may have within the limits."""
        wanted = USUAL_LONGEST_REPLY if is_zero_gpu() else UNTIL_THE_CONTEXT_ENDS
        per_reply = limits.capped("new_tokens", wanted)
        total = limits.capped("tokens", self.n * per_reply)
        return max(total // self.n, 1)

    def sampling(self) -> Sampling:
        return self._sampling(self.max_tokens, self.top_logprobs)


CompletionFields = model_with_settings("CompletionFields", CompletionSettings.specs(), OpenAiBody)


class CompletionBody(CompletionFields):  # type: ignore[valid-type, misc]
    is_chat: ClassVar[bool] = False
    prompt: Texts

    @property
    def replies(self) -> int:
        prompts, _ = split_batch(self.prompt)
        return self.n * len(prompts)

    @property
    def scores_prompt(self) -> bool:
        """Whether the prompt is echoed with its log-probabilities."""
        return self.echo and self.logprobs is not None

    def check(self, limits: Limits) -> None:
        prompts, _ = split_batch(self.prompt)
        limits.check("rows", len(prompts), "The request has")
        # A text's tokens are counted later, once they are known.
        lengths = [len(prompt) if isinstance(prompt, list) else 0 for prompt in prompts]
        self.check_tokens(limits, lengths)

    def check_tokens(self, limits: Limits, prompt_lengths: list[int]) -> None:
        """Check the tokens of all the replies and echoed prompts against the limit."""
        echoed = sum(prompt_lengths) if self.echo else 0
        total = self.n * (len(prompt_lengths) * self.max_tokens + echoed)
        limits.check("tokens", total, "The request asks for")

    def sampling(self) -> Sampling:
        # A request with max_tokens=0 only reads the prompt. `Sampling` refuses 0, so 1 stands in.
        return self._sampling(max_tokens=self.max_tokens or 1, alternatives=self.logprobs or 0)
