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
    """Yield each scored reply, tokenised after the prompt that would have produced it."""
    messages = conversation.messages
    chat = chat.with_tools(conversation.tools)
    chat.check_tools(messages)
    turn_end_ids = chat.turn_end_ids(end_ids)
    previous_ids: list[int] = []  # the conversation through the previous scored reply
    previous_message_index = 0
    for message_index in conversation.scored:
        earlier = messages[:message_index]
        reply = _encode_reply(chat, earlier, messages[message_index], turn_end_ids)
        is_continuation = bool(previous_ids) and reply.ids[: len(previous_ids)] == previous_ids
        # The history is the part of `reply.ids` that runs through the previous scored reply.
        if previous_ids and not is_continuation:  # the template has rewritten the earlier turns
            turn_end = _end_of_turn(chat, earlier, previous_message_index, reply.ids, turn_end_ids)
            history_length = min(turn_end, reply.start)  # it must not overlap this reply
        else:
            history_length = len(previous_ids)
        ids_through_reply = reply.ids[: reply.stop]
        is_last_reply = message_index == conversation.scored[-1]
        # Messages after the last reply are not scored, but are included so that they can be shown.
        ids = _with_later_messages(chat, messages, reply) if is_last_reply else ids_through_reply
        yield Turn(ids, history_length, reply.start, reply.stop, is_continuation)
        previous_ids, previous_message_index = ids_through_reply, message_index


def _with_later_messages(chat: ChatFormat, messages: Sequence[Message], reply: _Reply) -> list[int]:
    """Return the whole conversation's ids, so that messages after the last reply can be shown.

    If the template then changes the reply or its prompt, return the ids without those messages.
    """
    conversation_ids = chat.message_ids(messages, wants_reply=False)
    is_reply_unchanged = conversation_ids[: reply.stop] == reply.ids[: reply.stop]
    return conversation_ids if is_reply_unchanged else reply.ids


def _encode_reply(
    chat: ChatFormat, earlier: Sequence[Message], reply: Message, turn_end_ids: frozenset[int]
) -> _Reply:
    """Tokenise a reply after its prompt, and find the tokens that the assistant wrote."""
    before_answer, ending = around_answer(chat, earlier)  # what the template writes on each side
    prompt, prompt_and_reply = _render_prompt_and_reply(chat, earlier, reply, before_answer)
    ids = chat.ids_of(prompt_and_reply)
    prompt_ids = chat.ids_of(prompt.rstrip(" "))  # a last space belongs to the reply's first token
    start = common_prefix_length(prompt_ids, ids)
    # The reply runs up to and including its end-of-turn token.
    if not ending.strip():  # this template ends a turn only when another message follows
        ids += _turn_end_from_next_turn(chat, [*earlier, _without_reasoning(reply)], turn_end_ids)
        return _Reply(ids, start, stop=len(ids))
    # Search only the template's ending, so an end-of-turn token inside the reply cannot cut it.
    ending_start = max(len(ids) - len(chat.ids_of(ending)), start)
    for position in range(ending_start, len(ids)):
        if ids[position] in turn_end_ids:
            return _Reply(ids, start, stop=position + 1)
    return _Reply(ids, start, stop=len(ids))


def _without_reasoning(reply: Message) -> Message:
    """Return a copy of a reply that has only its answer and any tool calls."""
    _, answer = reasoning.split(reply)
    other_fields = {key: value for key, value in reply.items() if key not in reasoning.KEYS}
    return {**other_fields, "content": answer}


def _render_prompt_and_reply(
    chat: ChatFormat, earlier: Sequence[Message], reply: Message, before_answer: str
) -> tuple[str, str]:
    """Return the unscored prompt before a reply, and that prompt followed by the reply.

    `before_answer` is the rendered conversation, up to where an ordinary answer's content begins.
    """
    generation_prompt = chat.text(earlier, wants_reply=True)
    chat_without_reasoning = chat.text([*earlier, _without_reasoning(reply)], wants_reply=False)
    # A tool call's turn may open differently from an ordinary answer's.
    opens_like_an_answer = chat_without_reasoning.startswith(before_answer.rstrip())
    before_content = before_answer if opens_like_an_answer else generation_prompt
    content_start = common_prefix_length(before_content, chat_without_reasoning)
    answer_text = chat_without_reasoning[content_start:]

    thought, _answer = reasoning.split(reply)
    if thought:  # the reasoning is scored too, so the prompt stops where the reasoning begins
        prompt = chat.style.reopened_if_closed(generation_prompt)
        return prompt, _text_with_reasoning(chat, earlier, reply, answer_text)
    if opens_like_an_answer:  # an answer without reasoning follows a prompt that skips reasoning
        prompt = answer_prompt(chat, earlier)
        return prompt, prompt + answer_text
    # What is left is a turn with its own opening, such as a tool call. That opening is scored too.
    return generation_prompt, chat_without_reasoning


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
    chat: ChatFormat, earlier: Sequence[Message], reply: Message, answer_text: str
) -> str:
    """Render the prompt and a reply with its reasoning.

    `answer_text` is the rendered reply, without its reasoning or its turn's opening. If the
    template drops the reasoning, the result is put together from the prompt, the reasoning between
    the model's markers, and `answer_text`.
    """
    prompt = chat.text(earlier, wants_reply=True)
    thought, _ = reasoning.split(reply)
    bare_reply = _without_reasoning(reply)
    # Templates differ in the key that they read the reasoning from, so it goes under every one.
    reply_with_every_key = {**bare_reply, **dict.fromkeys(reasoning.KEYS, thought)}
    variants = [reply_with_every_key]
    if reasoning.has_tags(reply["content"]) and not chat.has_own_reasoning_markers:
        variants.append(reply)  # with the tags in its content
    # A shorter text shows that the template has dropped the reasoning.
    min_length = len(chat.text([*earlier, bare_reply], wants_reply=False)) + len(thought)
    for variant in variants:
        text = chat.text([*earlier, variant], wants_reply=False)
        if len(text) >= min_length:
            return text
    # `chat.style` falls back to TAGS when the model's own markers are not recognised.
    has_unknown_markers = chat.has_own_reasoning_markers and chat.style is reasoning.TAGS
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
