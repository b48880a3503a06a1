"""Finding stop strings in text that arrives in pieces."""

from collections.abc import Sequence


def find_stop(text: str, stops: Sequence[str]) -> int | None:
    """Give the index at which the first stop string begins."""
    return min((index for stop in stops if (index := text.find(stop)) >= 0), default=None)


def settled_length(text: str, stops: Sequence[str]) -> int:
    """How much of `text` can no longer become part of a stop string, whatever follows."""
    longest = max(map(len, stops), default=0)
    for start in range(max(len(text) - longest + 1, 0), len(text)):
        if any(stop.startswith(text[start:]) for stop in stops):
            return start
    return len(text)
