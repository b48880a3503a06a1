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
    style = chat.style  # how this model marks its reasoning
    if style.answer_opening:  # gpt-oss goes straight to its final channel
        return prompt + style.answer_opening
    if style.ends_in_open_reasoning(prompt):  # the block must be closed before the answer
        if style.ends_in_closed_reasoning(header):  # prefer the template's own closing
            return header
        return style.with_reasoning(prompt, reasoning="")
    # A mark in the prompt, such as Gemma's <|think|>, asks for reasoning. Give an empty block.
    expects_reasoning = style.trigger and style.trigger in prompt
    if expects_reasoning and not style.ends_in_closed_reasoning(prompt):
        return prompt + style.empty_block
    if header.startswith(prompt):  # the header only adds what precedes every answer
        return header
    # The header does not go on from the prompt, so take only its spaces before the answer.
    trailing_spaces = header[len(header.rstrip(" ")) :]
    return prompt + trailing_spaces
