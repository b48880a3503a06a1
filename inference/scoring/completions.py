"""The measure `completions`: the likeliest words in the place of a text or of its words."""

from dataclasses import replace

from inference.analysis import finish
from inference.errors import InputError
from inference.results.scores import Scores, word_tokens
from inference.results.tokens import NextWord
from inference.scoring.prepared_text import PreparedText
from inference.scoring.word_search import likeliest_words, usual_search_limit

COUNT = 5
UNCERTAIN = "A search for completions reached its limit, so a likelier word may be missing."


def with_completions(scores: Scores, text: PreparedText, unit: str, first: int = 0) -> Scores:
    """Add completions to the scores of a text, or of its region that starts at token `first`."""
    if text.turns:
        raise InputError("A conversation has no one place for `completions`; score plain texts.")
    notes = set()

    def at(token: int) -> tuple[NextWord, ...]:
        index = text.word_start(first + token)
        if index < len(text.unscored()):
            return ()
        found = finish(likeliest_words(text, index, COUNT, usual_search_limit(COUNT)))
        if found.certain < COUNT:
            notes.add(UNCERTAIN)
        return found.words

    if unit == "word":
        places = zip(scores.words, word_tokens(scores), strict=True)
        words = [replace(word, completions=at(own.start) if own else ()) for word, own in places]
        scores = replace(scores, words=tuple(words))
    else:
        scores = replace(scores, completions=at(0) if scores.tokens else ())
    return replace(scores, notes=(*scores.notes, *notes))
