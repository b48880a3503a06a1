"""A request to `/v1/responses`, as the chat request that it stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from inference.errors import InputError
from inference.limits import Limits
from inference.settings import Count, Settings, setting
from token_surprise.server.openai import parameters
from token_surprise.server.openai.parameters import ChatBody, ChatSettings, SharedSettings
from token_surprise.server.request_body import model_with_settings

Json = dict[str, Any]
INCLUDE_LOGPROBS = "message.output_text.logprobs"
NEED_STORAGE = ("previous_response_id", "conversation", "prompt", "background")
WITHOUT_EFFECT = (*parameters.WITHOUT_EFFECT, "stream_options", "max_tool_calls")
SAME_AS_IN_CHAT = (
    "model",
    "stream",
    "parallel_tool_calls",
    "chat_template_kwargs",
    *parameters.SAMPLING,
)
OWN_NAME_BY_CHAT_NAME = {  # what this route calls a field of the chat route
    "messages": "input",
    "max_completion_tokens": "max_output_tokens",
    "max_tokens": "max_output_tokens",
    "response_format": "text",
    "reasoning_effort": "reasoning",
}


@dataclass(frozen=True, kw_only=True)
class ResponseSettings(Settings):
    max_output_tokens: Count | None = setting(None, "Default: all that fit, within the limit.")


class Text(BaseModel, strict=True, extra="forbid"):
    format: Json = {"type": "text"}
    verbosity: str | None = None


class Reasoning(BaseModel, strict=True):
    effort: str | None = None


SPECS = parameters.SAMPLING | ResponseSettings.specs()
SPECS |= {"stream": SharedSettings.specs()["stream"]}
SPECS |= {"top_logprobs": ChatSettings.specs()["top_logprobs"]}
ResponseFields = model_with_settings("ResponseFields", SPECS, **parameters.OPENAI_DEFAULTS)


class ResponseBody(ResponseFields):  # type: ignore[valid-type, misc]
    input: str | list[Json] = Field([], description="A text, or messages, calls and their outputs.")
    instructions: str = Field("", description="The system prompt.")
    tools: list[Json] = Field([], description="Functions.")
    tool_choice: Literal["none", "auto", "required"] | Json = "auto"
    parallel_tool_calls: bool = True
    text: Text = Text()
    reasoning: Reasoning = Reasoning()
    include: list[str] = Field([], description=f"{INCLUDE_LOGPROBS} gives the log-probabilities.")
    chat_template_kwargs: Json = Field({}, description="Such as enable_thinking.")

    @model_validator(mode="before")
    @classmethod
    def drop_or_refuse_unused_fields(cls, sent: Json) -> Json:
        """Drop fields that cannot affect the answer. Refuse those that this route lacks."""
        for name in NEED_STORAGE:
            if sent.get(name):
                raise InputError(
                    f"This server stores nothing, so it has no {name}; send the whole "
                    "conversation.",
                    name,
                )
        chat_only_fields = sent.keys() & OWN_NAME_BY_CHAT_NAME.keys()
        if chat_only_fields:
            name = min(chat_only_fields)
            raise InputError(f"This route has no {name}; use {OWN_NAME_BY_CHAT_NAME[name]}.", name)
        ignored = [*WITHOUT_EFFECT, *NEED_STORAGE]
        if sent.get("truncation") == "disabled":
            ignored.append("truncation")
        return {name: value for name, value in sent.items() if name not in ignored}

    def as_chat(self, limits: Limits) -> ChatBody:
        """Return the chat request that asks for the same. An error names this route's field."""
        response_format = self._response_format()
        fields = {
            name: getattr(self, name) for name in SAME_AS_IN_CHAT if name in self.model_fields_set
        }
        fields |= {
            "messages": self._messages(),
            "max_completion_tokens": self.max_output_tokens,
            "tools": [_as_chat_tool(tool) for tool in self.tools],
            "tool_choice": self._tool_choice(),
            "response_format": response_format,
            "verbosity": self.text.verbosity,
            "reasoning_effort": self.reasoning.effort,
            "logprobs": INCLUDE_LOGPROBS in self.include or self.top_logprobs > 0,
            "top_logprobs": self.top_logprobs,
        }
        try:
            return ChatBody.read(fields, limits)
        except InputError as error:
            error.name = OWN_NAME_BY_CHAT_NAME.get(error.name or "", error.name)
            raise

    def _response_format(self) -> Json:
        """Convert `text.format` to the chat route's `response_format`."""
        format = self.text.format
        if format.get("type") != "json_schema":
            return format
        if "schema" not in format:
            raise InputError("text.format has no schema beside its type; put it there.", "text")
        return {"type": "json_schema", "json_schema": format}

    def _tool_choice(self) -> str | Json:
        """Convert `tool_choice` to the chat route's form."""
        choice = self.tool_choice
        if isinstance(choice, str):
            return choice
        if choice.get("type") != "allowed_tools":
            return _as_chat_tool(choice)
        tools = [_as_chat_tool(tool) for tool in _objects_in(choice, "tools")]
        allowed = {"mode": choice.get("mode"), "tools": tools}
        return {"type": "allowed_tools", "allowed_tools": allowed}

    def _messages(self) -> list[Json]:
        """Return the instructions and the input as chat messages.

        A reply's reasoning, text and calls come as several items, but make one message.
        """
        items = self.input
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        # The system message is dropped at the end if it is empty. Until then, `last` always exists.
        messages: list[Json] = [{"role": "system", "content": self.instructions}]
        for message in map(_as_chat_message, items):
            last = messages[-1]
            is_same_turn = last["role"] == message["role"] == "assistant"
            both_have_text = last["content"] and message["content"]
            if is_same_turn and not both_have_text:
                messages[-1] = _merged(last, message)
            else:
                messages.append(message)
        return messages if self.instructions else messages[1:]


def _merged(first: Json, second: Json) -> Json:
    """Merge two of the assistant's messages, of which at most one has text."""
    thoughts = [message.get("reasoning_content") for message in (first, second)]
    return {
        "role": "assistant",
        "content": second["content"] or first["content"],
        "reasoning_content": "\n\n".join(thought for thought in thoughts if thought),
        "tool_calls": [*first.get("tool_calls", ()), *second.get("tool_calls", ())],
    }


def _as_chat_tool(tool: Json) -> Json:
    """Convert a tool to the chat route's form, which nests its fields under "function"."""
    kind = tool.get("type")
    if kind != "function":
        why = f"This server runs no hosted tools, such as {kind!r:.40}; give it only functions."
        raise InputError(why, "tools")
    if "name" not in tool:
        raise InputError("A tool has no name beside its type; put it there.", "tools")
    function = {key: value for key, value in tool.items() if key != "type" and value is not None}
    return {"type": "function", "function": function}


def _as_chat_message(item: Json) -> Json:
    """Convert one input item to a chat message."""
    match item.get("type", "message"):
        case "message":
            return {"role": item.get("role"), "content": item.get("content")}
        case "reasoning":
            thought = "".join(str(part.get("text", "")) for part in _objects_in(item, "content"))
            return {"role": "assistant", "content": "", "reasoning_content": thought}
        case "function_call":
            function = {"name": item.get("name"), "arguments": item.get("arguments")}
            call = {"id": item.get("call_id"), "function": function}
            return {"role": "assistant", "content": "", "tool_calls": [call]}
        case "function_call_output":
            return {
                "role": "tool",
                "content": item.get("output"),
                "tool_call_id": item.get("call_id"),
            }
        case kind:
            raise InputError(
                f"This server stores nothing and runs no hosted tools, so it cannot read an item "
                f"of the type {kind!r:.40}; send messages, reasoning, calls and their outputs.",
                "input",
            )


def _objects_in(holder: Json, name: str) -> Iterator[Json]:
    """Return the objects that a field lists, and refuse any other value."""
    entries = holder.get(name) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"An item's {name} must be a list of objects; see /docs.", "input")
    return iter(entries)
