"""Guesses a reply's next tokens from the text so far, so that one pass can check several."""

from collections.abc import Sequence
from itertools import cycle, islice

# How many of the latest tokens must have come before, and how many are then guessed. A few more
# rows cost a pass almost nothing, as reading the weights sets its pace.
DRAFT_LENGTHS = {9: 11, 6: 7, 3: 3, 2: 2, 1: 2}
# Credit is counted in passes. A guess that holds saves one, and each guess costs a part of one.
GUESS_COST = 0.05
ALLOWANCE = 0.015  # for each step: about what drafts can waste in the long run
FIRST_CREDIT = 0.5
MAX_CREDIT = 3.0


class Drafter:
    """Drafts by prompt lookup, and pauses while wrong guesses cost more than right ones save."""

    def __init__(self) -> None:
        self._text = ""  # a character for each token, because a string is quick to search
        self._credit = FIRST_CREDIT

    def draft(self, ids: Sequence[int], max_tokens: int) -> list[int]:
        """Give what followed the latest tokens when they last came."""
        self._text += "".join(map(chr, ids[len(self._text) :]))
        self._credit = min(self._credit + ALLOWANCE, MAX_CREDIT)
        if self._credit < 0:
            return []
        for match_length, draft_length in DRAFT_LENGTHS.items():
            match_start = self._text.rfind(self._text[-match_length:], 0, -1)
            if match_start >= 0:
                match_end = match_start + match_length
                following = ids[match_end : match_end + draft_length]
                # If the text ends sooner, it is going round a short loop.
                return list(islice(cycle(following), min(draft_length, max_tokens)))
        return []

    def learn(self, guessed: int, accepted: int) -> None:
        self._credit += accepted - GUESS_COST * guessed
