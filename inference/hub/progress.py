"""Tells whoever waits for a model how far its download is."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from inference.errors import in_gigabytes

# It gets a phrase such as "120 MB of 724 MB", and None when a file is complete.
OnDownload = Callable[[str | None], None]
MIN_REPORTED_BYTES = 5_000_000

_listener: ContextVar[OnDownload | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_downloads(listener: OnDownload) -> Iterator[None]:
    """Send this thread's download progress to the listener within the block, and draw no bars."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def progress_arguments(filename: str) -> dict[str, Any]:
    """Return the keywords with which `hf_hub_download` reports on this file."""
    listener = _listener.get()
    return {"tqdm_class": _bar_for(filename, listener)} if listener else {}


def _bar_for(filename: str, listener: OnDownload) -> type:
    """Return a tqdm class that calls the listener in place of drawing."""
    shard = re.search(r"-0*(\d+)-of-0*(\d+)\.", filename)
    shard_suffix = f", part {shard[1]} of {shard[2]}" if shard else ""

    class Bar(tqdm):
        max_bytes = 0  # the largest count that any of this file's bars has reached

        def display(self, *_: object, **__: object) -> None:
            # One file may have two bars, so report the larger count and never go backwards.
            Bar.max_bytes = max(Bar.max_bytes, self.n)
            if (self.total or 0) >= MIN_REPORTED_BYTES:
                done, total = in_gigabytes(Bar.max_bytes), in_gigabytes(self.total)
                listener(f"{done} of {total}{shard_suffix}")

        def close(self) -> None:
            is_closed = self.disable  # tqdm disables a closed bar, and may call `close` twice
            if not is_closed:
                self.leave = False  # or tqdm would write a line break on closing
                super().close()
                listener(None)  # None means that the file is complete

    return Bar
