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
    part = f", part {shard[1]} of {shard[2]}" if shard else ""

    class Bar(tqdm):
        furthest = 0  # the most bytes that any bar has shown, as one file may have two bars

        def display(self, *_: object, **__: object) -> None:
            Bar.furthest = max(Bar.furthest, self.n)
            if (self.total or 0) >= MIN_REPORTED_BYTES:
                listener(f"{in_gigabytes(Bar.furthest)} of {in_gigabytes(self.total)}{part}")

        def close(self) -> None:
            if not self.disable:  # tqdm sets it on closing, and may close a bar twice
                self.leave = False
                super().close()
                listener(None)

    return Bar
