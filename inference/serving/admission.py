"""Admission control: limits the requests under way, from the page and the routes together."""

import threading

from inference.backends.protocol import Cancel
from inference.errors import Busy
from inference.limits import Limits


class Admission:
    """The server's queue.

    A request holds its place until its `Cancel` is set, which happens however the request ends.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._admitted: list[Cancel] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return sum(1 for cancel in self._admitted if not cancel.is_set())

    def admit(self, address: str, cancel: Cancel) -> None:
        """Give a request a place in the queue, or raise `Busy`. A limit of 0 means no limit."""
        max_total = self._limits.limit_queue
        max_per_address = self._limits.limit_per_visitor
        with self._lock:
            # A request's `Cancel` is set however it ends, so this frees the ended requests' places.
            self._admitted = [other for other in self._admitted if not other.is_set()]
            from_address = [other for other in self._admitted if other.visitor == address]
            if max_per_address > 0 and len(from_address) >= max_per_address:
                raise Busy(
                    "Your address has as many requests under way as this server allows "
                    f"({max_per_address}); try again when one has ended."
                )
            if max_total > 0 and len(self._admitted) >= max_total:
                raise Busy(
                    f"The server's queue is full ({max_total} requests); try again in a moment."
                )
            cancel.visitor = address
            self._admitted.append(cancel)

    def stop_all(self) -> None:
        with self._lock:
            for cancel in self._admitted:
                cancel.set()
