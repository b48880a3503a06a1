"""Short previews that show the user what the model will read for an entry."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from inference.files.entry import Entry
from inference.text.joining import context_and_joiner
from inference.text.messages import Conversation

PREVIEW_CHARACTERS = 200
BRACKETED_CHARACTERS = 120  # of a scored text, and of what comes before it
FOLLOWING_CHARACTERS = 40  # of what follows it
CHOICE_CHARACTERS = 40


class Parts(NamedTuple):
    """A scored text, with what stands around it."""

    before: str
    scored: str
    after: str


def preview(entry: Entry, joiner: str | None) -> str:
    """Return the end of an entry's context, followed by the start of its text."""
    before = _end_of(_context_with_joiner(entry, entry.text, joiner), PREVIEW_CHARACTERS)
    return before + _start_of(entry.text, PREVIEW_CHARACTERS)


def bracketed_preview(entries: Sequence[Entry], joiner: str | None) -> str:
    """Show one row's entries on a line, with what is scored in brackets: "The [owl] hunts."."""
    sentence = entries[0].item  # the whole text, if the entry is only a part of one
    are_parts_of_one_sentence = sentence and sentence is entries[-1].item
    if are_parts_of_one_sentence:  # each entry would show the whole sentence again
        entries = entries[:1]
    return " · ".join(_bracketed_entry(entry, joiner) for entry in entries).replace("\n", "↵")


def shortened(text: str, length: int) -> str:
    """Return the start of a text, on one line."""
    return _start_of(" ".join(text.split()), length)


def _bracketed_entry(entry: Entry, joiner: str | None) -> str:
    """Show one entry, shortened, with its scored text in brackets: "The [owl] hunts."."""
    before, scored, after = _parts(entry, joiner)
    stripped = scored.lstrip(" ")
    leading_space = scored[: len(scored) - len(stripped)]  # it is shown before the bracket
    before = _end_of(before + leading_space, BRACKETED_CHARACTERS)
    if not entry.choices:  # `_choice_parts` has already stripped and shortened each choice
        scored = _start_of(stripped, BRACKETED_CHARACTERS)
    return f"{before}[{scored}]{_start_of(after, FOLLOWING_CHARACTERS)}"


def _parts(entry: Entry, joiner: str | None) -> Parts:
    """Split what the model reads for an entry into the scored text and what surrounds it."""
    if entry.choices:
        return _choice_parts(entry, joiner)
    if entry.conversation:
        return _conversation_parts(entry.conversation)
    item = entry.item
    if not item:
        return Parts(
            before=_context_with_joiner(entry, entry.text, joiner), scored=entry.text, after=""
        )
    context = _context_with_joiner(entry, item.text, joiner)
    if item.has_target:
        opening, target, rest = item.regions
        return Parts(before=context + opening, scored=target, after=rest)
    # Words or regions are all scored, so the whole item is shown.
    return Parts(before=context, scored=item.text, after=" …" if item.has_missing_word else "")


def _choice_parts(entry: Entry, joiner: str | None) -> Parts:
    """Return a prompt and its choices, with a tick after the right one: "owl ✓ | bat"."""
    if entry.conversation:
        prompt = entry.conversation.question
    else:
        prompt = _context_with_joiner(entry, entry.text, joiner) + entry.text
    choices = []
    for choice in entry.choices:
        tick = " ✓" if choice == entry.answer else ""
        choices.append(shortened(choice, CHOICE_CHARACTERS) + tick)
    return Parts(before=f"{prompt} ", scored=" | ".join(choices), after="")


def _conversation_parts(conversation: Conversation) -> Parts:
    """Return a conversation's first scored reply, with the turns before it."""
    lines = [f"{message['role']}: {message['content']}" for message in conversation.messages]
    first_scored = conversation.scored[0]
    before = "\n".join([*lines[:first_scored], "assistant: "])
    reply = conversation.messages[first_scored]
    text = reply["content"] or json.dumps(reply.get("tool_calls", ""), ensure_ascii=False)
    has_more_turns = len(lines) > first_scored + 1
    return Parts(before=before, scored=text, after=" …" if has_more_turns else "")


def _context_with_joiner(entry: Entry, text: str, joiner: str | None) -> str:
    """Return the context with the joiner that leads to `text`, or "" if the context is a chat."""
    context = entry.item.context if entry.item else entry.context
    if not isinstance(context, str):
        return ""
    trimmed_context, chosen_joiner = context_and_joiner(context, text, joiner)
    return trimmed_context + chosen_joiner


def _start_of(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _end_of(text: str, length: int) -> str:
    return text if len(text) <= length else f"…{text[-length:]}"
