"""The measure `completions`: the likeliest words in the place of a text or of its words."""

from dataclasses import replace

from inference.analysis import finish
from inference.errors import InputError
from inference.results.scores import Scores, word_tokens
from inference.results.tokens import NextWord
from inference.scoring.branches import word_start
from inference.scoring.prepared_text import PreparedText
from inference.scoring.word_search import default_search_limit, likeliest_words

COMPLETION_COUNT = 5
UNCERTAIN_NOTE = "A search for completions reached its limit, so a likelier word may be missing."


def with_completions(
    scores: Scores, text: PreparedText, unit: str, region_start: int = 0
) -> Scores:
    """Return the scores with the likeliest words that could stand where the text starts.

    With the `unit` "word", each word gets its own completions instead. If the scores are of one
    region of `text`, `region_start` is the index of that region's first token.
    """
    if text.turns:
        raise InputError("A conversation has no one place for `completions`; score plain texts.")
    notes = set()

    def completions_at(index_in_region: int) -> tuple[NextWord, ...]:
        index_in_text = word_start(text, region_start + index_in_region)
        # A first token with nothing before it has no prediction.
        if index_in_text < len(text.unpredicted_tokens()):
            return ()
        search_limit = default_search_limit(COMPLETION_COUNT)
        search = finish(likeliest_words(text, index_in_text, COMPLETION_COUNT, search_limit))
        if search.certain_count < COMPLETION_COUNT:
            notes.add(UNCERTAIN_NOTE)
        return search.words

    if unit == "word":
        words = [
            replace(word, completions=completions_at(indices.start) if indices else ())
            for word, indices in zip(scores.words, word_tokens(scores), strict=True)
        ]
        scores = replace(scores, words=tuple(words))
    else:
        scores = replace(scores, completions=completions_at(0) if scores.tokens else ())
    return replace(scores, notes=(*scores.notes, *notes))
