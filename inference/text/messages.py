"""Checking the messages of a chat, and of a conversation that is to be scored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inference.errors import InputError
from inference.records import Context, Message
from inference.text import reasoning
from inference.text.validation import check_text

ROLES = ("system", "user", "assistant", "tool")
PART_KINDS = ("text", "reasoning", "tool_call")
TOOL_KEYS = ("tool_call_id", "name")
WEIGHT_KEYS = ("weight", "loss_weight")  # OpenAI's and LLaMA-Factory's


@dataclass(frozen=True)
class Conversation:
    """A finished chat. `scored` has the indices of the assistant's messages to score."""

    messages: Sequence[Message]
    scored: Sequence[int]
    tools: Sequence[Mapping[str, Any]] = ()
    is_exchange: bool = False  # it was given as a question and its answer, and not as turns

    @classmethod
    def of(cls, raw_messages: Sequence[Any], tools: Sequence[Any] = ()) -> "Conversation":
        """Check the messages, and choose the replies to score.

        A reply is read but not scored if it is the first message, or if its weight is 0.
        """
        messages = _check_each(raw_messages)
        scored = [
            index
            for index, message in enumerate(messages)
            if index > 0
            and message["role"] == "assistant"
            and not _has_zero_weight(raw_messages[index])
        ]
        if not scored:
            raise InputError("The conversation has no reply of the assistant's to score.")
        return cls(messages, scored, tools)

    def with_system_prompt(self, system_prompt: str) -> "Conversation":
        """Return the conversation with this system prompt in place of any that it has."""
        has_system_prompt = self.messages[0]["role"] == "system"
        turns = self.messages[1:] if has_system_prompt else self.messages
        messages = with_system_prompt(system_prompt, turns)
        shift = len(messages) - len(self.messages)
        return replace(self, messages=messages, scored=[index + shift for index in self.scored])

    @property
    def question(self) -> str:
        """All that comes before the last message, as plain lines."""
        return "\n".join(message["content"] for message in self.messages[:-1])

    def last_reply_and_context(self, prefers_plain_text: bool) -> tuple[str, Context]:
        """Return the last scored reply and its context.

        The context is the messages before the reply. With `prefers_plain_text`, the context of a
        single question and answer (`is_exchange`) is the question as plain text.
        """
        index = self.scored[-1]
        reply = self.messages[index]["content"]
        if self.is_exchange and prefers_plain_text:
            return reply, self.question
        return reply, self.messages[:index]

    def __str__(self) -> str:
        return "\n".join(f"{message['role']}: {message['content']}" for message in self.messages)


def check_messages(messages: object) -> list[Message]:
    """Return the messages of a chat, checked. The last may be the first words of the reply."""
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InputError('Give a list of messages, such as [{"role": "user", "content": "Hi"}].')
    checked = _check_each(messages)
    prompt_messages = checked[:-1] if checked[-1]["role"] == "assistant" else checked
    if not prompt_messages or prompt_messages[-1]["role"] == "assistant":
        raise InputError("There is no message from the user to answer; add one at the end.")
    if prompt_messages[-1]["role"] == "user" and not prompt_messages[-1]["content"].strip():
        raise InputError("The message is empty; type something to send.")
    return checked


def from_user(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


def with_system_prompt(prompt: str | None, messages: Sequence[Message]) -> list[Message]:
    return [{"role": "system", "content": prompt}, *messages] if prompt else list(messages)


def _has_zero_weight(message: Mapping[str, Any]) -> bool:
    return any(message.get(key) == 0 for key in WEIGHT_KEYS)


def _check_each(messages: Sequence[object]) -> list[Message]:
    return [_check_message(message, number) for number, message in enumerate(messages, 1)]


def _check_message(message: object, number: int) -> Message:
    """Return a message with only the keys that templates take. Errors name it by its `number`."""
    if not isinstance(message, Mapping) or message.get("role") not in ROLES:
        raise InputError(f"Message {number} needs a role that is one of {', '.join(ROLES)}.")
    role = message["role"]
    if isinstance(message.get("content"), list):
        message = {**message, **_from_parts(message["content"], number)}
    calls = message.get("tool_calls") if role == "assistant" else None

    checked = {"role": role}
    for key, text in _text_fields(message, has_calls=bool(calls)).items():
        checked[key] = check_text(text, f"{key} of message {number}")
    if calls:
        checked["tool_calls"] = _check_calls(calls, number)
    return checked


def _text_fields(message: Mapping[str, Any], has_calls: bool) -> dict[str, Any]:
    """Pick a message's content, and any name, call id or reasoning that its role may have."""
    role = message["role"]
    texts = {"content": message.get("content")}
    if has_calls and not texts["content"]:  # OpenAI's format has null beside a tool call
        texts["content"] = ""
    optional_keys = TOOL_KEYS if role == "tool" else ("name",)
    for key in optional_keys:
        if message.get(key):
            texts[key] = message[key]
    if role == "assistant":
        for key in reasoning.KEYS:
            if message.get(key):
                texts[reasoning.MAIN_KEY] = message[key]
                break
    return texts


def _from_parts(parts: list[object], number: int) -> Message:
    """Turn a list of parts into a message's content, and any reasoning and tool calls.

    OpenAI's clients and Gradio put a part's text in `text`, and LLaMA-Factory in `value`.
    """
    texts: dict[str, list[str]] = {kind: [] for kind in PART_KINDS}
    for part in parts:
        fields = part if isinstance(part, Mapping) else {}
        kind = fields.get("type")
        if "text" in fields and kind != "reasoning":  # such as "input_text", or no type at all
            kind = "text"
        text = fields.get("text", fields.get("value"))
        if kind not in PART_KINDS or not isinstance(text, str):
            raise InputError(f"Message {number} has a part that is not text; send text only.")
        texts[kind].append(text)

    message: Message = {"content": "".join(texts["text"])}
    if thought := "".join(texts["reasoning"]):
        message[reasoning.MAIN_KEY] = thought
    if texts["tool_call"]:
        message["tool_calls"] = texts["tool_call"]
    return message


def _check_calls(calls: Any, number: int) -> list[dict[str, Any]]:
    try:
        return [_normalize_call(call) for call in calls]
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"Each tool call of message {number} needs a function's name, and its arguments as a "
            "JSON object."
        ) from None


def _normalize_call(call: Any) -> dict[str, Any]:
    """Return a tool call as templates take it, with its arguments as a dict.

    OpenAI's format has the arguments as a JSON string.
    """
    if isinstance(call, str):  # from a "tool_call" part
        call = json.loads(call)
    function = call.get("function") or call  # some data sets do not nest it
    name = check_text(function["name"], "name")
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    normalized = {"type": "function", "function": {"name": name, "arguments": dict(arguments)}}
    if call.get("id"):
        normalized["id"] = str(call["id"])
    return normalized


def continues_last_message(messages: Sequence[Message]) -> bool:
    """Tell whether a reply would go on from words that the assistant has already written."""
    return messages[-1]["role"] == "assistant" and bool(messages[-1]["content"])
