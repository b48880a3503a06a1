"""A conversation as the model would have met it: each reply after the prompt for that reply.

Many templates drop the reasoning of earlier turns, so no one sequence holds all the replies.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inference.errors import InputError
from inference.records import Message
from inference.text import reasoning
from inference.text.answer_position import answer_prompt, around_answer
from inference.text.chat_format import ChatFormat
from inference.text.chat_template import MARK
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import Conversation


class Turn(NamedTuple):
    """`ids` are a prompt and its reply. They count from `start`, and are shown from `shown`."""

    ids: list[int]
    shown: int
    start: int
    stop: int  # after the token that ends the reply
    goes_on: bool  # whether the ids before `shown` are just those of the turn before


def turns_of(
    chat: ChatFormat, conversation: Conversation, end_ids: frozenset[int]
) -> Iterator[Turn]:
    """Yield each scored turn. The last one's ids also hold what is left of the conversation."""
    chat, messages = chat.with_tools(conversation.tools), conversation.messages
    chat.check_tools(messages)
    closers, read, previous = chat.closers(end_ids), list[int](), 0
    for index in conversation.scored:
        ids, start, stop = _reply(chat, messages[:index], messages[index], closers)
        goes_on = bool(read) and ids[: len(read)] == read
        shown = len(read)
        if read and not goes_on:
            shown = min(_end_of_turn(chat, messages[:index], previous, ids, closers), start)
        read, previous = ids[:stop], index
        if index == conversation.scored[-1]:
            whole = chat.written(messages, wants_reply=False)
            yield Turn(whole if whole[:stop] == read else ids, shown, start, stop, goes_on)
        else:
            yield Turn(read, shown, start, stop, goes_on)


def _reply(
    chat: ChatFormat, earlier: Sequence[Message], reply: Message, closers: frozenset[int]
) -> tuple[list[int], int, int]:
    """Give the ids of a reply with its prompt, and where the assistant's own start and stop."""
    thought, answer = reasoning.split(reply)
    bare = {key: value for key, value in reply.items() if key not in reasoning.KEYS}
    bare["content"] = answer
    header, ending = around_answer(chat, earlier)
    prompt, text = chat.text(earlier, True), chat.text([*earlier, bare], False)
    if text.startswith(header.rstrip()):
        written = text[common_prefix_length(header, text) :]
        supplied = answer_prompt(chat, earlier)
        text = supplied + written
    else:  # a call of a tool may have a header of its own
        supplied, written = prompt, text[common_prefix_length(prompt, text) :]
    if thought:
        supplied = chat.style.reopened(prompt)[0] if chat.style.is_skipped(prompt) else prompt
        text = _with_reasoning(chat, earlier, reply, bare, written)
    ids = chat.ids_of(text)
    start = common_prefix_length(chat.ids_of(supplied.rstrip(" ")), ids)
    if not ending.strip():
        ids += _closer_from_next_turn(chat, [*earlier, bare], closers)
        return ids, start, len(ids)
    last = range(max(len(ids) - len(chat.ids_of(ending)), start), len(ids))
    return ids, start, next((n + 1 for n in last if ids[n] in closers), len(ids))


def _closer_from_next_turn(
    chat: ChatFormat, messages: Sequence[Message], closers: frozenset[int]
) -> list[int]:
    """Some models, such as GLM, end a reply by writing the token that opens the next turn."""
    calls = messages[-1].get("tool_calls")
    following = {"role": "tool" if calls else "user", "content": "a"}
    if calls:
        following |= {"tool_call_id": calls[0].get("id"), "name": calls[0]["function"]["name"]}
    alone, continued = (
        [index for index in chat.written(each, wants_reply=False) if index in closers]
        for each in (messages, [*messages, following])
    )
    return continued[len(alone) :][:1]


def _with_reasoning(
    chat: ChatFormat, earlier: Sequence[Message], reply: Message, bare: Message, written: str
) -> str:
    """Let the template write the reasoning if it will. `written` is the turn without it."""
    prompt, (thought, _) = chat.text(earlier, True), reasoning.split(reply)
    forms = [{**bare, **dict.fromkeys(reasoning.KEYS, thought)}]
    forms += [reply] if reasoning.is_in(reply["content"]) and not chat.has_own_reasoning else []
    least = len(chat.text([*earlier, bare], False)) + len(thought)
    for form in forms:
        text = chat.text([*earlier, form], False)
        if len(text) >= least:
            return text
    if chat.has_own_reasoning and chat.style is reasoning.TAGS:  # we do not know its markers
        raise InputError(
            f"This model's chat template cannot write the reasoning of message {len(earlier) + 1}; "
            "leave it out, or choose another model."
        )
    return chat.style.written_after(prompt, chat.escaped(thought)) + written


def _end_of_turn(
    chat: ChatFormat, earlier: Sequence[Message], turn: int, ids: list[int], closers: frozenset[int]
) -> int:
    """Find where an earlier turn ends in a later prompt, by marking the message after it."""
    marked = [
        {**each, "content": MARK + each["content"]} if n == turn + 1 else each
        for n, each in enumerate(earlier)
    ]
    following = common_prefix_length(chat.written(marked, wants_reply=True), ids)
    return next((n + 1 for n in reversed(range(following)) if ids[n] in closers), following)
