"""Cutting a long text into windows that the model can read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from inference.errors import InputError
from inference.settings import LARGEST_DEFAULT_WINDOW, ScoreOptions


class Window(NamedTuple):
    """The ids that the model reads at once."""

    ids: tuple[int, ...]
    first: int  # the index of the first id that is scored

    @property
    def scored_count(self) -> int:
        return len(self.ids) - self.first

    def scoring_only(self, start: int, stop: int) -> "Window":
        """Return a window that scores only the slice `start:stop` of this window's scored ids."""
        return Window(self.ids[: self.first + stop], first=self.first + start)


def window_and_stride(options: ScoreOptions, context_length: int) -> tuple[int, int]:
    """Fill in the defaults of the window and the stride, and check them against the model."""
    window = options.window or min(context_length, LARGEST_DEFAULT_WINDOW)
    stride = options.stride or window // 2
    if window > context_length:
        raise InputError(
            f"`window` is {window:,}, but this model reads at most {context_length:,} tokens; "
            "choose a smaller window.",
            "window",
        )
    # The copy is made only for its validation, which refuses a stride as long as the window.
    replace(options, window=window, stride=stride)
    return window, stride


def tokens_reread(length: int, window: int, stride: int) -> int:
    """Estimate how many more tokens the model reads with this stride than with half a window.

    Half a window is the default stride, which reads a long text about twice.
    """
    later_windows = max(length - window, 0) // stride
    # Each later window reads `window` tokens to score `stride` of them. The default stride would
    # read two tokens for each token that it scores.
    extra_per_window = window - 2 * stride
    return max(later_windows * extra_per_window, 0)


def cut_windows(
    ids: Sequence[int], first: int, has_start: bool, window: int, stride: int
) -> Iterator[Window]:
    """Yield windows that score each id from index `first` on exactly once.

    Each later window scores up to `stride` new ids, and is filled with the ids before them. With
    `has_start`, `ids[0]` is the start token, which begins every window.
    """
    if first < window:  # the first window starts at `ids[0]`, and scores all that fits
        end = min(window, len(ids))
        yield Window(tuple(ids[:end]), first)
    else:  # the unscored ids alone fill a window
        end = first
    start_ids = ids[:1] if has_start else []
    while end < len(ids):
        scored_count = min(stride, len(ids) - end)
        end += scored_count
        start = end - window + len(start_ids)
        yield Window((*start_ids, *ids[start:end]), window - scored_count)
