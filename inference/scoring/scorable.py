"""The kinds of input that can be scored, their checks, and notes on their invisible characters."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeGuard

from inference.errors import InputError
from inference.records import Context, Message, TextOrIds
from inference.text.chat_format import ChatFormat
from inference.text.invisible_characters import INVISIBLE
from inference.text.messages import Conversation, check_messages
from inference.text.validation import check_text


@dataclass(frozen=True)
class OpenText:
    """A text that may go on, or be empty. A single space at its end belongs to the next token."""

    text_or_ids: object  # it is checked when the text is prepared
    appended: Sequence[int] = ()  # tokens that follow as they are, however it would be tokenised


Scorable = TextOrIds | OpenText | Conversation | Sequence[Message]
CheckedContext = str | tuple[Message, ...]


def check_not_empty(text: object) -> None:
    if text in ("", [], ()):
        raise InputError("The text is empty; give some text to score.")


def checked_context(context: Context) -> CheckedContext:
    if isinstance(context, str):
        return check_text(context, "context")
    return tuple(check_messages(context))


def checked_input(
    chat: ChatFormat, text: object, context: Context
) -> tuple[str | list[int] | Conversation, CheckedContext]:
    """Check a text and its context, and return them in the form that this model reads.

    A list of messages becomes a `Conversation`. For a model with no chat template, a single
    question and answer become a plain context and text.
    """
    text = _array_as_list(text)
    if isinstance(text, list | tuple) and text and isinstance(text[0], Mapping):
        text = Conversation.of(text)
    if isinstance(text, Conversation):
        if context:
            raise InputError("A conversation is its own context; leave out `context`.")
        is_plain_text = text.is_exchange and chat.is_fallback
        if not is_plain_text:
            return text, ""
        text, context = text.last_reply_and_context(prefers_plain_text=True)
    if isinstance(text, str):
        check_not_empty(text)
        return check_text(text, "text"), checked_context(context)
    if _is_ids(text):
        check_not_empty(text)
        return list(map(int, text)), checked_context(context)
    advice = "; for several texts use score_many" if isinstance(text, list | tuple) else ""
    raise InputError(f"Give one text or its token ids, and not {text!r:.40}{advice}.")


def checked_open_text(text: OpenText) -> tuple[str | list[int], list[int]]:
    """Check an open text. Return its text or ids, and the ids that are appended to it."""
    text_or_ids = _array_as_list(text.text_or_ids)
    if isinstance(text_or_ids, str):
        return check_text(text_or_ids, "text"), _checked_ids(text.appended)
    return _checked_ids(text_or_ids), _checked_ids(text.appended)


def _array_as_list(value: object) -> object:
    """Turn an array or a tensor into a list, and leave anything else as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def _is_ids(value: object) -> TypeGuard[Sequence[int]]:
    return isinstance(value, list | tuple) and all(isinstance(item, Integral) for item in value)


def _checked_ids(ids: object) -> list[int]:
    if not _is_ids(ids):
        raise InputError(
            f"Give one text or its token ids, and not {ids!r:.40}; messages go in `context`."
        )
    return list(map(int, ids))


def notes_on_invisible(text: str, has_context: bool, is_open: bool = False) -> list[str]:
    """Return notes on unseen characters that change a text's score, such as a trailing space.

    Whitespace is expected at the start after a context, and at the end of a text that may go on.
    """
    notes = []
    if text[0].isspace() and not has_context:
        notes.append(f"The text starts with {_whitespace_name(text[0])}, which is scored too.")
    if text[-1].isspace() and not is_open:
        notes.append(f"The text ends with {_whitespace_name(text[-1])}, which is scored too.")
    if invisible := INVISIBLE.search(text):
        name = unicodedata.name(invisible[0]).lower()
        notes.append(
            f"The text holds a {name} (U+{ord(invisible[0]):04X}), which is scored as such."
        )
    if not unicodedata.is_normalized("NFC", text):
        notes.append("The text has accents apart from their letters (NFD), and is scored so.")
    return notes


def _whitespace_name(whitespace: str) -> str:
    return {"\n": "a line break", "\r": "a line break", "\t": "a tab"}.get(whitespace, "a space")
