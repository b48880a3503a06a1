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
from inference.text.chat_template import PLACEHOLDER
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import Conversation


class Turn(NamedTuple):
    """A scored reply with its prompt. The numbers are indices into `ids`."""

    ids: list[int]
    history_length: int  # how many leading ids the earlier turns cover
    start: int  # the reply's first token, where scoring starts
    stop: int  # after the token that ends the reply
    is_continuation: bool  # whether that history is exactly the ids of the turn before


class _Reply(NamedTuple):
    """The ids of a reply with its prompt, and the range of those that the assistant wrote."""

    ids: list[int]
    start: int
    stop: int


def turns_of(
    chat: ChatFormat, conversation: Conversation, end_ids: frozenset[int]
) -> Iterator[Turn]:
    """Yield each scored reply, tokenised after the prompt that would have produced it.

    The last turn's ids also hold any messages after it, if the template leaves the reply as it is.
    """
    messages = conversation.messages
    chat = chat.with_tools(conversation.tools)
    chat.check_tools(messages)
    turn_end_ids = chat.turn_end_ids(end_ids)
    previous_ids: list[int] = []
    previous_index = 0
    for index in conversation.scored:
        earlier = messages[:index]
        reply = _encode_reply(chat, earlier, messages[index], turn_end_ids)
        is_continuation = bool(previous_ids) and reply.ids[: len(previous_ids)] == previous_ids
        history_length = len(previous_ids)
        if previous_ids and not is_continuation:  # the template has rewritten the earlier turns
            previous_end = _end_of_turn(chat, earlier, previous_index, reply.ids, turn_end_ids)
            history_length = min(previous_end, reply.start)
        ids = reply.ids[: reply.stop]
        previous_ids = ids
        previous_index = index
        is_last_reply = index == conversation.scored[-1]
        if is_last_reply:  # also keep what follows it, which is shown but not scored
            conversation_ids = chat.message_ids(messages, wants_reply=False)
            is_reply_unchanged = conversation_ids[: reply.stop] == ids
            # `reply.ids` ends with the template's text after the reply, and has no later messages.
            ids = conversation_ids if is_reply_unchanged else reply.ids
        yield Turn(ids, history_length, reply.start, reply.stop, is_continuation)


def _encode_reply(
    chat: ChatFormat, earlier: Sequence[Message], reply: Message, turn_end_ids: frozenset[int]
) -> _Reply:
    """Tokenise a reply after its prompt, and find the tokens that the assistant wrote."""
    _, answer = reasoning.split(reply)
    without_reasoning = {key: value for key, value in reply.items() if key not in reasoning.KEYS}
    without_reasoning["content"] = answer
    header, ending = around_answer(chat, earlier)  # the template's text before and after an answer
    prefix, prefix_and_reply = _prefix_and_text(chat, earlier, reply, without_reasoning, header)

    ids = chat.ids_of(prefix_and_reply)
    prefix_ids = chat.ids_of(prefix.rstrip(" "))  # a last space belongs to the reply's first token
    start = common_prefix_length(prefix_ids, ids)
    # The reply runs up to and including its end-of-turn token.
    if not ending.strip():  # this template ends a turn only when another message follows
        ids += _turn_end_from_next_turn(chat, [*earlier, without_reasoning], turn_end_ids)
        return _Reply(ids, start, stop=len(ids))
    # Search only the template's ending, so an end-of-turn token inside the reply cannot cut it.
    ending_start = max(len(ids) - len(chat.ids_of(ending)), start)
    for position in range(ending_start, len(ids)):
        if ids[position] in turn_end_ids:
            return _Reply(ids, start, stop=position + 1)
    return _Reply(ids, start, stop=len(ids))


def _prefix_and_text(
    chat: ChatFormat,
    earlier: Sequence[Message],
    reply: Message,
    without_reasoning: Message,
    header: str,
) -> tuple[str, str]:
    """Return what the model would have been given, and the whole text to the end of its reply.

    `without_reasoning` is `reply` with its reasoning removed. `header` is all that the template
    writes before an ordinary answer.
    """
    prompt = chat.text(earlier, wants_reply=True)
    rendered = chat.text([*earlier, without_reasoning], wants_reply=False)
    has_usual_header = rendered.startswith(header.rstrip())  # a tool call may have another header
    answer_start = common_prefix_length(header if has_usual_header else prompt, rendered)
    answer_text = rendered[answer_start:]

    thought, _ = reasoning.split(reply)
    if thought:  # the reasoning is scored too, so the prefix stops where it begins
        prefix = prompt
        if chat.style.ends_in_closed_reasoning(prompt):  # the template wrote an empty block
            prefix, _ = chat.style.reopened(prompt)
        return prefix, _text_with_reasoning(chat, earlier, reply, without_reasoning, answer_text)
    if has_usual_header:  # an answer without reasoning follows a prompt that skips reasoning
        prefix = answer_prompt(chat, earlier)
        return prefix, prefix + answer_text
    return prompt, rendered  # a tool call's own header is scored as part of the reply


def _turn_end_from_next_turn(
    chat: ChatFormat, messages: Sequence[Message], turn_end_ids: frozenset[int]
) -> list[int]:
    """Return the closing token that a further message would add, in a list of at most one.

    Some models, such as GLM, end a reply by writing the token that opens the next turn.
    """

    def turn_end_ids_in(chat_messages: Sequence[Message]) -> list[int]:
        ids = chat.message_ids(chat_messages, wants_reply=False)
        return [token_id for token_id in ids if token_id in turn_end_ids]

    calls = messages[-1].get("tool_calls")
    following = {"role": "tool" if calls else "user", "content": "a"}
    if calls:
        following |= {"tool_call_id": calls[0].get("id"), "name": calls[0]["function"]["name"]}
    count = len(turn_end_ids_in(messages))
    # The first `count` were there already, so the next is the one that `following` adds.
    return turn_end_ids_in([*messages, following])[count : count + 1]


def _text_with_reasoning(
    chat: ChatFormat,
    earlier: Sequence[Message],
    reply: Message,
    without_reasoning: Message,
    answer_text: str,
) -> str:
    """Render the prompt and a reply with its reasoning.

    If the template drops the reasoning, the reasoning is inserted between the model's markers.
    `without_reasoning` is `reply` with its reasoning removed. `answer_text` is that message as
    rendered, after the assistant's header.
    """
    prompt = chat.text(earlier, wants_reply=True)
    thought, _ = reasoning.split(reply)
    with_every_reasoning_key = {**without_reasoning, **dict.fromkeys(reasoning.KEYS, thought)}
    variants = [with_every_reasoning_key]  # templates differ in which key they read
    if reasoning.has_tags(reply["content"]) and not chat.has_native_reasoning:
        variants.append(reply)  # with the tags in its content
    # A shorter text shows that the template has dropped the reasoning.
    min_length = len(chat.text([*earlier, without_reasoning], wants_reply=False)) + len(thought)
    for variant in variants:
        text = chat.text([*earlier, variant], wants_reply=False)
        if len(text) >= min_length:
            return text
    # TAGS is also the fallback style. A model that has it, yet does not reason in <think> tags,
    # uses markers that we do not know.
    has_unknown_markers = chat.has_native_reasoning and chat.style is reasoning.TAGS
    if has_unknown_markers:
        raise InputError(
            f"This model's chat template cannot write the reasoning of message {len(earlier) + 1}; "
            "leave it out, or choose another model."
        )
    return chat.style.with_reasoning(prompt, chat.escaped(thought)) + answer_text


def _end_of_turn(
    chat: ChatFormat,
    messages: Sequence[Message],
    message_index: int,
    prompt_ids: list[int],
    turn_end_ids: frozenset[int],
) -> int:
    """Return the index in `prompt_ids` at which `messages[message_index]` ends.

    `prompt_ids` starts with the rendered `messages`. They are rendered again, with a mark at the
    start of the next message. The turn ends at the last end-of-turn token before that mark.
    """
    marked = list(messages)
    if message_index + 1 < len(messages):
        following = messages[message_index + 1]
        marked[message_index + 1] = {**following, "content": PLACEHOLDER + following["content"]}
    following_start = common_prefix_length(chat.message_ids(marked, wants_reply=True), prompt_ids)
    for position in reversed(range(following_start)):
        if prompt_ids[position] in turn_end_ids:
            return position + 1
    return following_start
