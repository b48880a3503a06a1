"""Cutting a long text into windows that the model can read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inference.errors import InputError
from inference.settings import LARGEST_DEFAULT_WINDOW, ScoreOptions


def window_and_stride(options: ScoreOptions, context_length: int) -> tuple[int, int]:
    window = options.window or min(context_length, LARGEST_DEFAULT_WINDOW)
    stride = options.stride or window // 2
    if window > context_length:
        raise InputError(
            f"`window` is {window:,}, but this model reads at most {context_length:,} tokens; "
            "choose a smaller window.",
            "window",
        )
    replace(options, window=window, stride=stride)  # checks the stride against a default window
    return window, stride


def tokens_reread(length: int, window: int, stride: int) -> int:
    """How many tokens the windows hold beyond twice the text, which the default stride costs."""
    later_windows = max(length - window, 0) // stride
    return max(later_windows * (window - 2 * stride), 0)


def cut_windows(
    ids: Sequence[int], first: int, has_start: bool, window: int, stride: int
) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield each window's ids and the index in it of the first id that it scores.

    Each id from `first` on is scored once. With `has_start`, `ids[0]` leads every window.
    """
    end = min(window, len(ids))
    if first < window:
        yield tuple(ids[:end]), first
    else:
        end = first
    lead = ids[:1] if has_start else []
    while end < len(ids):
        scored = min(stride, len(ids) - end)
        end += scored
        yield (*lead, *ids[end - window + len(lead) : end]), window - scored
