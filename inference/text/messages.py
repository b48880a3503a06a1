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
TOOL_KEYS = ("tool_call_id", "name")
WEIGHT_KEYS = ("weight", "loss_weight")  # OpenAI's and LLaMA-Factory's


@dataclass(frozen=True)
class Conversation:
    """A finished chat. The turns at the indices in `scored` are the assistant's, and count."""

    messages: Sequence[Message]
    scored: Sequence[int]
    tools: Sequence[Mapping[str, Any]] = ()
    is_exchange: bool = False  # it was given as a question and its answer, and not as turns

    @classmethod
    def of(cls, given: Sequence[Any], tools: Sequence[Any] = ()) -> "Conversation":
        """A turn with a weight of 0 is read but not scored."""
        messages = [_check_message(message, number) for number, message in enumerate(given, 1)]
        turns = [n for n, message in enumerate(messages) if n and message["role"] == "assistant"]
        if not (scored := [n for n in turns if 0 not in map(given[n].get, WEIGHT_KEYS)]):
            raise InputError("The conversation has no reply of the assistant's to score.")
        return cls(messages, scored, tools)

    def under(self, system_prompt: str) -> "Conversation":
        """Give it with this system prompt in place of its own."""
        own = self.messages[1:] if self.messages[0]["role"] == "system" else self.messages
        messages = with_system_prompt(system_prompt, own)
        shift = len(messages) - len(self.messages)
        return replace(self, messages=messages, scored=[n + shift for n in self.scored])

    @property
    def question(self) -> str:
        """Give all that comes before the last message, as plain lines."""
        return "\n".join(each["content"] for each in self.messages[:-1])

    def last_reply(self, lacks_template: bool) -> tuple[str, Context]:
        """Give the last scored reply and its context. That of an exchange may be plain text."""
        earlier, reply = self.messages[: self.scored[-1]], self.messages[self.scored[-1]]
        return reply["content"], self.question if self.is_exchange and lacks_template else earlier

    def __str__(self) -> str:
        return "\n".join(f"{each['role']}: {each['content']}" for each in self.messages)


def check_messages(messages: object) -> list[Message]:
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InputError('Give a list of messages, such as [{"role": "user", "content": "Hi"}].')
    checked = [_check_message(message, number) for number, message in enumerate(messages, 1)]
    answered = checked[:-1] if checked[-1]["role"] == "assistant" else checked
    if not answered or answered[-1]["role"] == "assistant":
        raise InputError("There is no message from the user to answer; add one at the end.")
    if answered[-1]["role"] == "user" and not answered[-1]["content"].strip():
        raise InputError("The message is empty; type something to send.")
    return checked


def from_user(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


def with_system_prompt(prompt: str | None, messages: Sequence[Message]) -> list[Message]:
    return [{"role": "system", "content": prompt}, *messages] if prompt else list(messages)


def _check_message(message: Any, number: int) -> Message:
    if not isinstance(message, Mapping) or message.get("role") not in ROLES:
        raise InputError(f"Message {number} needs a role that is one of {', '.join(ROLES)}.")
    role, content = message["role"], message.get("content")
    if isinstance(content, list):
        message = {**message, **_from_parts(content, number)}
        content = message["content"]
    keys = TOOL_KEYS if role == "tool" else ("name",)
    texts = {key: message[key] for key in keys if message.get(key)}
    if role == "assistant" and (
        thought := next(filter(None, map(message.get, reasoning.KEYS)), "")
    ):
        texts[reasoning.KEYS[0]] = thought
    calls = message.get("tool_calls") if role == "assistant" else None
    texts = {"content": content or "" if calls else content, **texts}
    checked = {key: check_text(text, f"{key} of message {number}") for key, text in texts.items()}
    called = {"tool_calls": _check_calls(calls, number)} if calls else {}
    return {"role": role, **checked, **called}


def _from_parts(parts: list[Any], number: int) -> Message:
    """OpenAI's clients and Gradio put a part's text in `text`, and LLaMA-Factory in `value`."""
    found: dict[str, list[str]] = {"text": [], "reasoning": [], "tool_call": []}
    for part in (each if isinstance(each, Mapping) else {} for each in parts):
        kind = "text" if "text" in part and part.get("type") != "reasoning" else part.get("type")
        text = part.get("text", part.get("value"))
        if kind not in list(found) or not isinstance(text, str):
            raise InputError(f"Message {number} has a part that is not text; send text only.")
        found[kind].append(text)
    others = {reasoning.KEYS[0]: "".join(found["reasoning"]), "tool_calls": found["tool_call"]}
    return {"content": "".join(found["text"]), **{k: each for k, each in others.items() if each}}


def _check_calls(calls: Any, number: int) -> list[dict[str, Any]]:
    """Give each call as templates take it. OpenAI writes its arguments as a text."""
    checked = []
    try:
        for call in calls:
            call = json.loads(call) if isinstance(call, str) else call
            function = call.get("function") or call
            name, arguments = check_text(function["name"], "name"), function.get("arguments") or {}
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            own = {"type": "function", "function": {"name": name, "arguments": dict(arguments)}}
            checked.append(own | ({"id": str(call["id"])} if call.get("id") else {}))
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"Each tool call of message {number} needs a function's name, and its arguments as a "
            "JSON object."
        ) from None
    return checked
