"""An entry in one line, as the model will read it."""

import json
from collections.abc import Sequence

from inference.files.entry import Entry
from inference.text.joining import join

PREVIEW_CHARACTERS = 200
BRACKETED_CHARACTERS = 120


def preview(entry: Entry, joiner: str | None) -> str:
    """Show a text as it is joined to its context."""
    before = _end_of(_before(entry, entry.text, joiner), PREVIEW_CHARACTERS)
    return before + _start_of(entry.text, PREVIEW_CHARACTERS)


def bracketed(entries: Sequence[Entry], joiner: str | None) -> str:
    """Show the entries of one row, with what is scored in brackets."""
    are_regions = entries[0].item and entries[0].item is entries[-1].item
    shown = entries[:1] if are_regions else entries
    return " · ".join(_bracketed(entry, joiner) for entry in shown).replace("\n", "↵")


def shortened(text: str, length: int) -> str:
    return _start_of(" ".join(text.split()), length)


def _bracketed(entry: Entry, joiner: str | None) -> str:
    before, scored, after = _parts(entry, joiner)
    space = scored[: len(scored) - len(scored.lstrip(" "))]
    start = _end_of(before + space, BRACKETED_CHARACTERS)
    scored = scored if entry.choices else _start_of(scored.lstrip(" "), BRACKETED_CHARACTERS)
    return f"{start}[{scored}]{_start_of(after, BRACKETED_CHARACTERS // 3)}"


def _parts(entry: Entry, joiner: str | None) -> tuple[str, str, str]:
    """Give what stands before the scored text, that text, and what follows it."""
    item, conversation = entry.item, entry.conversation
    if entry.choices:
        prompt = (
            conversation.question
            if conversation
            else _before(entry, entry.text, joiner) + entry.text
        )
        marked = [shortened(t, 40) + (" ✓" if t == entry.answer else "") for t in entry.choices]
        return f"{prompt} ", " | ".join(marked), ""
    if conversation:
        said = [f"{each['role']}: {each['content']}" for each in conversation.messages]
        first = conversation.scored[0]
        before = "\n".join([*said[:first], "assistant: "])
        reply = conversation.messages[first]
        shown = reply["content"] or json.dumps(reply.get("tool_calls", ""), ensure_ascii=False)
        return before, shown, " …" if said[first + 1 :] else ""
    if item and item.is_one_row:
        opening, target, rest = item.regions
        return _before(entry, item.text, joiner) + opening, target, rest
    text = item.text if item else entry.text
    return _before(entry, text, joiner), text, " …" if item and item.is_cut else ""


def _before(entry: Entry, text: str, joiner: str | None) -> str:
    context = entry.item.context if entry.item else entry.context
    return "".join(join(context, text, joiner)) if isinstance(context, str) else ""


def _start_of(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _end_of(text: str, length: int) -> str:
    return text if len(text) <= length else f"…{text[-length:]}"
