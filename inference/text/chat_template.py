"""A model's chat template, and the shape in which it must be given a conversation.

Templates differ in what they accept, and many silently drop the rest. So we render probes, which
are tiny made-up conversations, and look at what comes out.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError, TemplateSyntaxError

from inference.errors import InputError, first_line
from inference.records import Message

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

PLACEHOLDER = "\ufdd1"  # stands in for a message, to see what a template writes around it
DATE_FUNCTION_NAME = "strftime_now"  # the function with which a template tells the date
DATE_CODES = "aAbBcdDeFHIjmMpRSTuUwWxXyYzZ"  # of strftime
ZERO_PADDED_CODES = "dHIjmMS"  # as in %d, which is 07, and %-d, which is 7
CALL_ID_PLACEHOLDER = "a1b2c3d4e"  # Mistral's templates take only nine letters or digits
PROBE_NAME = "probe_name"
PROBE_ARGUMENTS = {"probe_key": "probe value"}
PROBE_CALL: Message = {
    "role": "assistant",
    "content": "",
    "tool_calls": [
        {
            "id": CALL_ID_PLACEHOLDER,
            "type": "function",
            "function": {"name": PROBE_NAME, "arguments": PROBE_ARGUMENTS},
        }
    ],
}

Variables = Mapping[str, Any]


def placeholder_messages(*roles: str) -> list[Message]:
    """Return a message for each role, whose content is the placeholder."""
    return [{"role": role, "content": PLACEHOLDER} for role in roles]


class Template:
    """A Jinja chat template, which gets each conversation in a shape that it can take."""

    def __init__(self, pretrained: "PreTrainedTokenizerBase", day: date) -> None:
        """Fix the date that the template sees at `day`, so that no score depends on the clock."""
        self._pretrained = pretrained
        self._date_macro = _fixed_date_macro(day)
        self._probe_cache: dict[tuple[str, bool], str] = {}

    def write(self, messages: Sequence[Message], wants_reply: bool, variables: Variables) -> str:
        """Adapt the messages to the template, and render them."""
        adapted = self._with_system_messages_placed(messages, variables)
        has_calls = any("tool_calls" in message for message in adapted)
        if has_calls and self._takes_arguments_as_text(variables):
            adapted = [_with_arguments_as_text(message) for message in adapted]
        if self._takes_only_parts(variables):
            adapted = [_with_content_parts(message) for message in adapted]
        return self._render(adapted, wants_reply, variables)

    def _render(self, messages: Sequence[Message], wants_reply: bool, variables: Variables) -> str:
        """Run the template on the messages as they are. Its errors become an `InputError`."""
        source = self._pretrained.get_chat_template(tools=variables.get("tools"))
        if DATE_FUNCTION_NAME in source:  # fix the date, so that no score depends on the day
            source = self._date_macro + source
        arguments = {**variables, "chat_template": source}
        try:
            return self._pretrained.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=wants_reply, **arguments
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
        """Return what the template writes for these messages, or None if it refuses them."""
        has_tools = "tools" in variables  # a model may have a separate template for tools
        key = repr(messages), has_tools
        if key not in self._probe_cache:
            # A refusal is not cached, since this request's own variables may be its cause.
            with suppress(InputError):
                text = self._render(messages, wants_reply=False, variables=variables)
                self._probe_cache[key] = text
        return self._probe_cache.get(key)

    def _takes_only_parts(self, variables: Variables) -> bool:
        """Tell whether a message's content must be a list of parts.

        Templates that were made for images may leave out a message that is just a text.
        """
        plain = {"role": "user", "content": PLACEHOLDER}
        if PLACEHOLDER in (self._probe([plain], variables) or ""):
            return False
        return PLACEHOLDER in (self._probe([_with_content_parts(plain)], variables) or "")

    def _takes_arguments_as_text(self, variables: Variables) -> bool:
        """Tell whether a call's arguments must be JSON text already, as for DeepSeek-V3."""
        question = {"role": "user", "content": "a"}
        as_dict = self._probe([question, PROBE_CALL], variables)
        # A template that expects text refuses a dict, or prints it as Python does.
        mishandles_dict = as_dict is None or repr(PROBE_ARGUMENTS) in as_dict
        if not mishandles_dict:
            return False
        as_text = self._probe([question, _with_arguments_as_text(PROBE_CALL)], variables)
        return json.dumps(PROBE_ARGUMENTS) in (as_text or "")

    def _takes_system_after(self, messages: Sequence[Message], variables: Variables) -> bool:
        """Tell whether the template renders a system message that comes after these messages.

        A short stand-in chat is rendered with and without the system message. The answer is yes if
        the first output holds more messages.
        """
        earlier_roles = []
        if messages and messages[0]["role"] == "system":  # the chat has a system prompt already
            earlier_roles.append("system")
        if messages and messages[-1]["role"] != "system":  # the new message comes mid-conversation
            earlier_roles += ["user", "assistant"]
        count_with_system = self._count_rendered([*earlier_roles, "system", "user"], variables)
        count_without_system = self._count_rendered([*earlier_roles, "user"], variables)
        if count_without_system is None:
            # The template refuses the chat anyway, so the system message is not to blame.
            return True
        return count_with_system is not None and count_with_system > count_without_system

    def _count_rendered(self, roles: Sequence[str], variables: Variables) -> int | None:
        """Count the messages that the template writes for these roles. None if it refuses them."""
        messages = placeholder_messages(*roles)
        if self._takes_only_parts(variables):
            messages = [_with_content_parts(message) for message in messages]
        text = self._probe(messages, variables)
        return None if text is None else text.count(PLACEHOLDER)

    def _with_system_messages_placed(
        self, messages: Sequence[Message], variables: Variables
    ) -> list[Message]:
        """Return the messages, without a system message anywhere that the template rejects one.

        Such a message is appended to a system or user message just before it. Failing that it
        becomes a user message, and a user message right after it is merged into it.
        """
        placed: list[Message] = []
        awaits_user = False  # whether the last system message became a message of the user's
        for message in messages:
            role = message["role"]
            previous_role = placed[-1]["role"] if placed else None
            is_misplaced = role == "system" and not self._takes_system_after(placed, variables)
            can_join_previous = is_misplaced and previous_role in ("system", "user")
            if can_join_previous or (awaits_user and role == "user"):
                content = f"{placed[-1]['content']}\n\n{message['content']}"
                placed[-1] = {**message, "role": previous_role, "content": content}
            elif is_misplaced:
                placed.append({**message, "role": "user"})
            else:
                placed.append(message)
            awaits_user = is_misplaced and placed[-1]["role"] == "user"
        return placed


def _fixed_date_macro(day: date) -> str:
    """Return a Jinja macro `strftime_now` that always formats this date.

    A template variable cannot override transformers' `strftime_now`, but a macro can. The macro's
    body is a chain of filters, one for each date code: `format | replace('%Y', '2026') | ...`.
    """
    values = {f"%{code}": day.strftime(f"%{code}") for code in DATE_CODES}
    for code in ZERO_PADDED_CODES:  # "%-d" is "%d" without its leading zero
        values[f"%-{code}"] = str(int(values[f"%{code}"]))
    filters = "".join(f" | replace({code!r}, {value!r})" for code, value in values.items())
    return f"{{% macro {DATE_FUNCTION_NAME}(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}\n"


def _with_content_parts(message: Message) -> Message:
    return {**message, "content": [{"type": "text", "text": message["content"]}]}


def _with_arguments_as_text(message: Message) -> Message:
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        calls.append({**call, "function": {**call["function"], "arguments": arguments}})
    return {**message, "tool_calls": calls}
