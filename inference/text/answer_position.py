"""Finding where an answer begins and ends in the text that a chat format writes."""

from collections.abc import Sequence

from inference.errors import InputError
from inference.records import Message
from inference.text.chat_format import ChatFormat
from inference.text.chat_template import PLACEHOLDER


def around_answer(chat: ChatFormat, messages: Sequence[Message]) -> tuple[str, str]:
    """Return what the format writes before an answer to these messages, and after it."""
    text = chat.text([*messages, {"role": "assistant", "content": PLACEHOLDER}], wants_reply=False)
    header, is_found, ending = text.rpartition(PLACEHOLDER)
    if not is_found:
        raise InputError("This model's chat template leaves replies out; choose another model.")
    return header, ending


def answer_prompt(chat: ChatFormat, messages: Sequence[Message]) -> str:
    """Return the prompt up to where the answer begins, so that the model skips any reasoning.

    `prompt` is what the template writes to ask for a reply, and `header` is what it writes before a
    finished answer. The two can differ, as by an empty reasoning block or a space.
    """
    prompt = chat.text(messages, wants_reply=True)
    header, _ = around_answer(chat, messages)
    style = chat.style
    if style.answer_opening:  # gpt-oss goes straight to its final channel
        return prompt + style.answer_opening
    if style.is_open(prompt):  # it has opened a reasoning block, which must be closed
        if style.is_skipped(header):  # the template's own way to close it
            return header
        return style.with_reasoning(prompt, reasoning="")
    # A mark in the prompt, such as Gemma's <|think|>, asks for reasoning. Give an empty block.
    expects_reasoning = style.trigger and style.trigger in prompt
    if expects_reasoning and not style.is_skipped(prompt):
        return prompt + style.empty
    if header.startswith(prompt):
        return header
    # The header does not go on from the prompt, so take only its spaces before the answer.
    trailing_spaces = header[len(header.rstrip(" ")) :]
    return prompt + trailing_spaces
