"""A scored conversation without its template, so that two models' readings of it compare."""

from dataclasses import replace
from itertools import groupby, takewhile

from inference.results.measures import summary_of
from inference.results.scores import Scores
from inference.results.tokens import Token, Word


def is_conversation(scores: Scores) -> bool:
    has_gaps = not all(token.is_scored for token in scores.tokens[1:])
    return has_gaps and not scores.settings.is_hosted


def replies_alone(scores: Scores) -> Scores:
    """Keep each reply from its first word to its last, on a line of its own.

    What comes before the first reply becomes the context, so that a system prompt is on record.
    """
    if not is_conversation(scores):
        return scores
    text, tokens, words = "", list[Token](), list[Word]()
    for turn in ([*run] for counts, run in groupby(scores.tokens, lambda t: t.is_scored) if counts):
        if not (own := [w for w in scores.words if turn[0].start <= w.start < turn[-1].end]):
            continue
        first, last, cut = own[0].start, own[-1].end, len(text)
        text += ("\n" if text else "") + scores.text[first:last]
        shift = len(text) - last
        for token in (each for each in turn if each.start < last):
            start, cut = cut, max(min(token.end, last) + shift, cut)
            tokens.append(replace(token, text=text[start:cut], start=start, end=cut))
        words += [replace(word, start=word.start + shift, end=word.end + shift) for word in own]
    summary = summary_of(text, tokens)
    kept = replace(scores, text=text, tokens=(*tokens,), words=(*words,), summary=summary, turns=())
    opening = takewhile(lambda each: not each.is_scored, scores.turns)
    asked = [{"role": each.role, "content": scores.text[each.start : each.end]} for each in opening]
    return replace(kept, context=(*asked,) or scores.context)
