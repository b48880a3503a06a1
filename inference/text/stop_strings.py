"""Finding stop strings in text that arrives in pieces."""

from collections.abc import Sequence


def find_stop(text: str, stops: Sequence[str]) -> int | None:
    """Return the index at which the first stop string begins, or None if there is none."""
    starts = [text.find(stop) for stop in stops]
    return min((start for start in starts if start >= 0), default=None)


def settled_length(text: str, stops: Sequence[str]) -> int:
    """Return the length of `text` without any ending that could still grow into a stop string."""
    longest = max(map(len, stops), default=0)
    for start in range(max(len(text) - longest + 1, 0), len(text)):
        if any(stop.startswith(text[start:]) for stop in stops):
            return start
    return len(text)
