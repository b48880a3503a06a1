"""What may be given to be scored, and the facts about it that are hard to see."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from inference.errors import InputError
from inference.records import Context, Message, TextOrIds
from inference.text.chat_format import ChatFormat
from inference.text.invisible_characters import UNSEEN
from inference.text.messages import Conversation, check_messages
from inference.text.validation import check_text


@dataclass(frozen=True)
class OpenText:
    """A text that may go on, or be empty. A single space at its end belongs to the next token."""

    typed: Any  # a text, or its token ids
    appended: Sequence[int] = ()  # tokens that follow as they are, however it would be tokenised


Scorable = TextOrIds | OpenText | Conversation | Sequence[Message]
Checked = str | tuple[Message, ...]


def check_not_empty(text: Any) -> None:
    if text in ("", [], ()):
        raise InputError("The text is empty; give some text to score.")


def checked_context(context: Context) -> Checked:
    is_text = isinstance(context, str)
    return check_text(context, "context") if is_text else tuple(check_messages(context))


def as_read_by(
    chat: ChatFormat, text: Any, context: Context
) -> tuple[str | list[int] | Conversation, Checked]:
    """Check a text and its context. A model with no template reads an answer as plain text."""
    given = text.tolist() if hasattr(text, "tolist") else text
    if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
        given = Conversation.of(given)
    if isinstance(given, Conversation):
        if context:
            raise InputError("A conversation is its own context; leave out `context`.")
        if not (given.is_exchange and chat.is_makeshift):
            return given, ""
        given, context = given.last_reply(lacks_template=True)
    is_ids = isinstance(given, list | tuple) and all(isinstance(i, Integral) for i in given)
    if not is_ids and not isinstance(given, str):
        advice = "; for several texts use score_many" if isinstance(given, list | tuple) else ""
        raise InputError(f"Give one text or its token ids, and not {given!r:.40}{advice}.")
    check_not_empty(given)
    return [*map(int, given)] if is_ids else check_text(given, "text"), checked_context(context)


def checked_open(text: OpenText) -> tuple[str | list[int], list[int]]:
    """Give what was typed, and the ids that follow it."""
    typed = text.typed.tolist() if hasattr(text.typed, "tolist") else text.typed
    if not isinstance(typed, str):
        return _checked_ids(typed), _checked_ids(text.appended)
    return check_text(typed, "text"), _checked_ids(text.appended)


def _checked_ids(ids: Any) -> list[int]:
    if not (isinstance(ids, list | tuple) and all(isinstance(each, Integral) for each in ids)):
        raise InputError(
            f"Give one text or its token ids, and not {ids!r:.40}; messages go in `context`."
        )
    return [*map(int, ids)]


def unseen_facts(text: str, has_context: bool, is_open: bool = False) -> list[str]:
    """A string is scored as it is, so these say what in it cannot be seen."""
    facts = []
    if text[0].isspace() and not has_context:
        facts.append(f"The text starts with {_name(text[0])}, which is scored too.")
    if text[-1].isspace() and not is_open:
        facts.append(f"The text ends with {_name(text[-1])}, which is scored too.")
    if unseen := UNSEEN.search(text):
        name = unicodedata.name(unseen[0]).lower()
        facts.append(f"The text holds a {name} (U+{ord(unseen[0]):04X}), which is scored as such.")
    if not unicodedata.is_normalized("NFC", text):
        facts.append("The text has accents apart from their letters (NFD), and is scored so.")
    return facts


def _name(whitespace: str) -> str:
    return {"\n": "a line break", "\r": "a line break", "\t": "a tab"}.get(whitespace, "a space")
