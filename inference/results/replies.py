"""A scored conversation without its template, so that two models' readings of it compare."""

from bisect import bisect_left
from dataclasses import replace
from itertools import groupby

from inference.results.scores import Scores
from inference.results.tokens import RANK_BAND_ENDS, Summary, Token, Word


def is_conversation(scores: Scores) -> bool:
    return any(token.rank is None for token in scores.tokens[1:])


def replies_alone(scores: Scores) -> Scores:
    """Keep each reply from its first word to its last, on a line of its own."""
    if not is_conversation(scores):
        return scores
    text, tokens, words = "", list[Token](), list[Word]()
    for turn in (
        [*run] for counts, run in groupby(scores.tokens, lambda t: bool(t.rank)) if counts
    ):
        if not (own := [w for w in scores.words if turn[0].start <= w.start < turn[-1].end]):
            continue
        first, last, cut = own[0].start, own[-1].end, len(text)
        text += ("\n" if text else "") + scores.text[first:last]
        shift = len(text) - last
        for token in (each for each in turn if each.start < last):
            start, cut = cut, max(min(token.end, last) + shift, cut)
            tokens.append(replace(token, text=text[start:cut], start=start, end=cut))
        words += [replace(word, start=word.start + shift, end=word.end + shift) for word in own]
    summary = _summary(text, tokens)
    return replace(scores, text=text, tokens=(*tokens,), words=(*words,), summary=summary, turns=())


def _summary(text: str, tokens: list[Token]) -> Summary:
    bands = [bisect_left(RANK_BAND_ENDS, token.rank or 0) for token in tokens]
    buckets = tuple(map(bands.count, range(len(RANK_BAND_ENDS) + 1)))
    if not tokens:
        return Summary(0, 0, None, None, None, buckets, None)
    bits, count = sum(token.surprisal or 0.0 for token in tokens), len(tokens)
    return Summary(
        count, count, bits, 2 ** (bits / count), bits / len(text.encode()), buckets, None
    )
