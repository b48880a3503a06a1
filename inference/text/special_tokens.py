"""Finding special tokens in a text, and escaping those that a message only quotes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from inference.text.validation import check_text
from inference.text.vocabulary import Vocabulary

# Noncharacters, put inside a message's spelling of a special token to tell it from the template's.
ESCAPE = "\ufdd0\ufdef\ufdd0"
MATCHES_NOTHING = "(?!)"


def pattern_for(tokens: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that captures any of these tokens, and prefers the longest."""
    longest_first = sorted(tokens, key=len, reverse=True)
    alternatives = "|".join(map(re.escape, longest_first))
    return re.compile(f"({alternatives or MATCHES_NOTHING})")


class SpecialTokens:
    """A vocabulary's special tokens, as they are spelled in a text."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.ids = {text: index for index, text in vocabulary.special.items()}
        self.pattern = pattern_for(self.ids)

    def escape(self, text: str) -> str:
        """Break up each special token in the text, so that it is tokenised as ordinary text."""
        return self.pattern.sub(lambda match: ESCAPE.join(match[0]), text)

    def escape_all(self, value: Any) -> Any:
        """Check and escape every string in a JSON value, including its keys."""
        if isinstance(value, Mapping):
            return {self.escape_all(key): self.escape_all(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.escape_all(item) for item in value]
        if isinstance(value, str):
            return self.escape(check_text(value, "conversation"))
        return value
