"""Guesses a reply's next tokens from the text so far, so that one pass can check several."""

from collections.abc import Sequence
from itertools import cycle, islice

# The length of the n-gram to look up, and how many tokens are guessed if it occurred earlier. A few
# more rows cost a pass almost nothing, because the pass is memory-bound.
DRAFT_LENGTHS = {9: 11, 6: 7, 3: 3, 2: 2, 1: 2}
# Credit is counted in passes. An accepted guess saves a pass, and every guess costs this much.
GUESS_COST = 0.05
CREDIT_PER_STEP = 0.015  # about what drafts can waste in the long run
FIRST_CREDIT = 0.5
MAX_CREDIT = 3.0


class Drafter:
    """Drafts by prompt lookup, and pauses while wrong guesses cost more than right ones save."""

    def __init__(self) -> None:
        self._ids_as_chars = ""  # `chr` of each token id so far, as a string is quick to search
        self._credit = FIRST_CREDIT

    def draft(self, ids: Sequence[int], max_tokens: int) -> list[int]:
        """Guess up to `max_tokens` tokens: those that followed the final n-gram the last time.

        For example, after "a b c d a b" the guess is "c d".
        """
        new_ids = ids[len(self._ids_as_chars) :]
        self._ids_as_chars += "".join(map(chr, new_ids))  # a string, so that `rfind` can search it
        self._credit = min(self._credit + CREDIT_PER_STEP, MAX_CREDIT)
        if self._credit < 0:  # wrong guesses have cost more than right ones saved, so pause
            return []
        for match_length, draft_length in DRAFT_LENGTHS.items():
            # The search stops before the last token, so that the n-gram does not match itself.
            final_ngram = self._ids_as_chars[-match_length:]
            match_start = self._ids_as_chars.rfind(final_ngram, 0, -1)
            if match_start >= 0:
                match_end = match_start + match_length
                following = ids[match_end : match_end + draft_length]
                # `following` is short only if the text is repeating itself, so repeat it too.
                return list(islice(cycle(following), min(draft_length, max_tokens)))
        return []

    def learn(self, guessed: int, accepted: int) -> None:
        """Update the credit with the result of a draft."""
        self._credit += accepted - GUESS_COST * guessed
