"""The length of the prefix that two texts, or two lists of ids or messages, share."""

from collections.abc import Sequence


def common_prefix_length(a: Sequence[object], b: Sequence[object]) -> int:
    for index, (item_a, item_b) in enumerate(zip(a, b, strict=False)):
        if item_a != item_b:
            return index
    return min(len(a), len(b))
