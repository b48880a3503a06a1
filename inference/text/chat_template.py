"""A model's chat template, and the shape in which it must be given a conversation.

Templates differ in what they take, and many drop the rest in silence. So each is tried on probes.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from jinja2 import TemplateError, TemplateSyntaxError

from inference.errors import InputError, first_line
from inference.records import Message

MARK = "\ufdd1"  # stands in for a message, to see what a template writes around it
CLOCK = "strftime_now"  # the function with which a template tells the date
DATE_CODES = "aAbBcdDeFHIjmMpRSTuUwWxXyYzZ"
PROBE_ID = "a1b2c3d4e"  # of a call. Mistral's templates take only nine letters or digits
PROBE_NAME, PROBE_ARGUMENTS = "probe_name", {"probe_key": "probe value"}
PROBE_CALL: Message = {
    "role": "assistant",
    "content": "",
    "tool_calls": [
        {
            "id": PROBE_ID,
            "type": "function",
            "function": {"name": PROBE_NAME, "arguments": PROBE_ARGUMENTS},
        }
    ],
}

Variables = Mapping[str, Any]


class Template:
    def __init__(self, pretrained: Any, day: date) -> None:
        """The template is told that it is this `day`, so that no number depends on the clock."""
        self._pretrained, self._clock = pretrained, _stopped_clock(day)
        self._probed: dict[tuple[str, bool], str] = {}

    def write(self, messages: Sequence[Message], wants_reply: bool, variables: Variables) -> str:
        fitted = self._with_system_messages_placed(messages, variables)
        if any("tool_calls" in each for each in fitted) and self._takes_arguments_as_text(
            variables
        ):
            fitted = [_with_arguments_as_text(each) for each in fitted]
        if self._takes_only_parts(variables):
            fitted = [_in_parts(each) for each in fitted]
        return self._render(fitted, wants_reply, variables)

    def _render(self, messages: Sequence[Message], wants_reply: bool, variables: Variables) -> str:
        source = self._pretrained.get_chat_template(tools=variables.get("tools"))
        given = {**variables, "chat_template": self._clock + source if CLOCK in source else source}
        try:
            return self._pretrained.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=wants_reply, **given
            )
        except TemplateSyntaxError as error:
            raise InputError(
                "The model's chat template, in chat_template.jinja or tokenizer_config.json, is "
                f"cut short or damaged ({first_line(error)}); download or copy it again."
            ) from error
        except (TemplateError, TypeError) as error:
            raise InputError(
                f"The model's chat template refuses this conversation ({first_line(error)}); "
                "change that, or choose another model."
            ) from error

    def _probe(self, messages: Sequence[Message], variables: Variables) -> str | None:
        """Give what the template writes for these messages, or None if it refuses them."""
        key = repr(messages), "tools" in variables
        if key not in self._probed:
            with suppress(InputError):  # a refusal is not kept, as one request may have caused it
                self._probed[key] = self._render(messages, False, variables)
        return self._probed.get(key)

    def _takes_only_parts(self, variables: Variables) -> bool:
        """Templates that were made for images may leave out a message that is just a text."""
        plain = {"role": "user", "content": MARK}
        if MARK in (self._probe([plain], variables) or ""):
            return False
        return MARK in (self._probe([_in_parts(plain)], variables) or "")

    def _takes_arguments_as_text(self, variables: Variables) -> bool:
        """Some templates, such as DeepSeek-V3's, want a call's arguments to be JSON already."""
        question = {"role": "user", "content": "a"}
        written = self._probe([question, PROBE_CALL], variables)
        if written is not None and repr(PROBE_ARGUMENTS) not in written:
            return False
        as_text = self._probe([question, _with_arguments_as_text(PROBE_CALL)], variables)
        return json.dumps(PROBE_ARGUMENTS) in (as_text or "")

    def _takes_system_after(self, messages: Sequence[Message], variables: Variables) -> bool:
        """Tell whether a system message may follow such messages, without any being lost."""
        roles = ["system"] if messages and messages[0]["role"] == "system" else []
        if messages and messages[-1]["role"] != "system":
            roles += ["user", "assistant"]
        earlier = [{"role": role, "content": MARK} for role in roles]
        system, user = ({"role": role, "content": MARK} for role in ("system", "user"))
        probes = [[*earlier, system, user], [*earlier, user]]
        if self._takes_only_parts(variables):
            probes = [[_in_parts(message) for message in each] for each in probes]
        with_it, without_it = (self._probe(each, variables) for each in probes)
        if without_it is None:
            return True  # the template refuses something else
        return (with_it or "").count(MARK) > without_it.count(MARK)

    def _with_system_messages_placed(
        self, messages: Sequence[Message], variables: Variables
    ) -> list[Message]:
        """A system message that the template cannot take where it stands joins a neighbour."""
        placed: list[Message] = []
        is_open = False  # whether the last message was a system message, and now is the user's
        for message in messages:
            role, previous = message["role"], placed[-1]["role"] if placed else None
            is_misplaced = role == "system" and not self._takes_system_after(placed, variables)
            if (is_misplaced and previous in ("system", "user")) or (is_open and role == "user"):
                content = f"{placed[-1]['content']}\n\n{message['content']}"
                placed[-1] = {**message, "role": previous, "content": content}
            else:
                placed.append({**message, "role": "user"} if is_misplaced else message)
            is_open = is_misplaced and placed[-1]["role"] == "user"
        return placed


def _stopped_clock(day: date) -> str:
    """Write a macro that hides transformers' clock, which no variable can replace."""
    parts = {f"%{code}": day.strftime(f"%{code}") for code in DATE_CODES}
    parts |= {f"%-{code}": str(int(parts[f"%{code}"])) for code in "dHIjmMS"}  # without a first 0
    filters = "".join(f" | replace({code!r}, {text!r})" for code, text in parts.items())
    return f"{{% macro {CLOCK}(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}\n"


def _in_parts(message: Message) -> Message:
    return {**message, "content": [{"type": "text", "text": message["content"]}]}


def _with_arguments_as_text(message: Message) -> Message:
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        calls.append({**call, "function": {**call["function"], "arguments": arguments}})
    return {**message, "tool_calls": calls}
