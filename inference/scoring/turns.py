"""Finding a conversation's messages in the text that its template made of them."""

from collections.abc import Iterator, Sequence

from inference.records import Message
from inference.results.tokens import Turn
from inference.scoring.prepared_text import PreparedText


def find_turns(text: PreparedText) -> Iterator[Turn]:
    if not (conversation := text.conversation):
        return
    earlier, end = 0, 0
    for index, span in zip(conversation.scored, text.turns, strict=True):
        start = text.offsets[span.start]
        yield from _unscored(conversation.messages[earlier:index], text.text, end, start)
        earlier, end = index + 1, text.offsets[span.stop]
        yield Turn("assistant", start, end, is_scored=True)


def _unscored(messages: Sequence[Message], text: str, start: int, end: int) -> list[Turn]:
    """If the template has rewritten a message, such as a tool's call, all are one `context`."""
    turns, after = [], start
    for message in messages:
        content = message["content"].strip()
        if not content or (found := text.find(content, after, end)) < 0:
            return [Turn("context", start, end, is_scored=False)]
        after = found + len(content)
        turns.append(Turn(message["role"], found, after, is_scored=False))
    return turns
