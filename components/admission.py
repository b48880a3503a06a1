"""Who may use the model now. The page and the routes share one queue."""

import threading

from inference.backend import Cancel
from inference.errors import Busy
from inference.limits import Limits


class Admission:
    """A request holds its place until its `Cancel` is set, as it is however the request ends."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._visitors: dict[Cancel, str] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return sum(not cancel.is_set() for cancel in self._visitors)

    def admit(self, address: str, cancel: Cancel) -> None:
        most, share = self._limits.limit_queue, self._limits.limit_per_visitor
        with self._lock:
            self._visitors = {c: who for c, who in self._visitors.items() if not c.is_set()}
            if 0 < share <= list(self._visitors.values()).count(address):
                raise Busy(
                    f"Your address has as many requests under way as this server allows ({share}); "
                    "try again when one has ended."
                )
            if 0 < most <= len(self._visitors):
                raise Busy(f"The server's queue is full ({most} requests); try again in a moment.")
            self._visitors[cancel] = address

    def stop_all(self) -> None:
        with self._lock:
            for cancel in self._visitors:
                cancel.set()
