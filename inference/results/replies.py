"""A scored conversation without its template, so that two models' scores can be compared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from inference.records import Message
from inference.results.measures import summary_of
from inference.results.scores import Scores
from inference.results.tokens import Token, Word


def is_conversation(scores: Scores) -> bool:
    """Tell whether these scores are of a conversation, in which only the replies are scored.

    In a plain text, only the first token can be unscored, so any later gap means a conversation.
    The exception is a hosted reply, which has gaps wherever its host gave no numbers.
    """
    has_gaps = not all(token.is_scored for token in scores.tokens[1:])
    return has_gaps and not scores.settings.is_hosted


def scores_of_replies(scores: Scores) -> Scores:
    """Return a conversation's scores for its replies only, without the template's text.

    Each reply runs from its first word to its last, and a line break joins the replies. The
    messages before the first reply become the context, so that a system prompt is on record. Scores
    of a plain text are returned unchanged.
    """
    if not is_conversation(scores):
        return scores
    text = ""
    tokens: list[Token] = []
    words: list[Word] = []
    for reply in _scored_runs(scores.tokens):
        reply_words = [
            word for word in scores.words if reply[0].start <= word.start < reply[-1].end
        ]
        if not reply_words:
            continue
        reply_start, reply_end = reply_words[0].start, reply_words[-1].end
        first_token_start = len(text)
        if text:
            text += "\n"  # this becomes part of the reply's first token
        text += scores.text[reply_start:reply_end]
        new_reply_end = len(text)
        shift = new_reply_end - reply_end  # from an offset in the old text to one in the new
        tokens += _moved_tokens(reply, text, first_token_start, shift)
        for word in reply_words:
            words.append(replace(word, start=word.start + shift, end=word.end + shift))
    return replace(
        scores,
        text=text,
        context=_opening_messages(scores) or scores.context,
        tokens=tuple(tokens),
        words=tuple(words),
        summary=summary_of(text, tokens),
        turns=(),
    )


def _moved_tokens(
    tokens: Sequence[Token], text: str, first_token_start: int, shift: int
) -> Iterator[Token]:
    """Yield a reply's tokens with their offsets moved by `shift` into the new `text`.

    The tokens are trimmed or extended to cover exactly `text[first_token_start:]`. Whitespace
    around the reply is dropped. In every reply but the first, the first token also takes the line
    break that comes before the reply.
    """
    start = first_token_start
    for token in tokens:
        if token.start + shift >= len(text):  # whitespace after the last word
            continue
        # Clamp the end, as a token may lie in the stripped whitespace on either side of the reply.
        end = max(min(token.end + shift, len(text)), start)
        yield replace(token, text=text[start:end], start=start, end=end)
        start = end


def _scored_runs(tokens: Sequence[Token]) -> list[list[Token]]:
    """Return each unbroken run of scored tokens, which is one reply."""
    runs = groupby(tokens, lambda token: token.is_scored)
    return [list(run) for is_scored, run in runs if is_scored]


def _opening_messages(scores: Scores) -> tuple[Message, ...]:
    """Return the messages before the first scored reply."""
    turns = takewhile(lambda turn: not turn.is_scored, scores.turns)
    return tuple(
        {"role": turn.role, "content": scores.text[turn.start : turn.end]} for turn in turns
    )
