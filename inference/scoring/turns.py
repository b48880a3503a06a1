"""Finding a conversation's messages in the text that its template made of them."""

from collections.abc import Iterator, Sequence

from inference.records import Message
from inference.results.tokens import Turn
from inference.scoring.prepared_text import PreparedText


def find_turns(text: PreparedText) -> Iterator[Turn]:
    """Yield where each message lies in the text, up to the last scored reply."""
    conversation = text.conversation
    if conversation is None:
        return
    next_message = 0
    previous_end = 0
    for reply_index, span in zip(conversation.scored, text.turns, strict=True):
        start, end = text.offsets[span.start], text.offsets[span.stop]
        messages_between = conversation.messages[next_message:reply_index]
        yield from _find_unscored(messages_between, text.text, previous_end, start)
        yield Turn("assistant", start, end, is_scored=True)
        next_message = reply_index + 1
        previous_end = end


def _find_unscored(messages: Sequence[Message], text: str, start: int, end: int) -> list[Turn]:
    """Return a turn for each unscored message, by searching `text[start:end]` for its content.

    If a message is empty or the template has rewritten it, as with a tool call, the whole stretch
    becomes one turn with the role `context`.
    """
    turns = []
    search_from = start
    for message in messages:
        content = message["content"].strip()
        position = text.find(content, search_from, end)
        if not content or position < 0:
            return [Turn("context", start, end, is_scored=False)]
        search_from = position + len(content)
        turns.append(Turn(message["role"], position, search_from, is_scored=False))
    return turns
