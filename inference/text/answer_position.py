"""Where an answer stands in what a chat format writes."""

from collections.abc import Sequence

from inference.errors import InputError
from inference.records import Message
from inference.text.chat_format import ChatFormat
from inference.text.chat_template import MARK


def around_answer(chat: ChatFormat, messages: Sequence[Message]) -> tuple[str, str]:
    """Give what the format writes before an answer to these messages, and after it."""
    text = chat.text([*messages, {"role": "assistant", "content": MARK}], wants_reply=False)
    header, is_found, ending = text.rpartition(MARK)
    if not is_found:
        raise InputError("This model's chat template leaves replies out; choose another model.")
    return header, ending


def answer_prompt(chat: ChatFormat, messages: Sequence[Message]) -> str:
    """Give the prompt up to where an answer begins, which is past any place for reasoning."""
    prompt, (header, _) = chat.text(messages, True), around_answer(chat, messages)
    style = chat.style
    if style.answer_opening:
        return prompt + style.answer_opening
    if style.is_open(prompt):
        return header if style.is_skipped(header) else style.written_after(prompt, "")
    if style.trigger and style.trigger in prompt and not style.is_skipped(prompt):
        return prompt + style.empty
    if header.startswith(prompt):
        return header
    return prompt + header[len(header.rstrip(" ")) :]
