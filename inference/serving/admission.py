"""Who may use the model now. The page and the routes share one queue."""

import threading

from inference.backends.protocol import Cancel
from inference.errors import Busy
from inference.limits import Limits


class Admission:
    """A request holds its place until its `Cancel` is set, as it is however the request ends."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._admitted: list[Cancel] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return sum(not cancel.is_set() for cancel in self._admitted)

    def admit(self, address: str, cancel: Cancel) -> None:
        most, share = self._limits.limit_queue, self._limits.limit_per_visitor
        with self._lock:
            self._admitted = [each for each in self._admitted if not each.is_set()]
            if 0 < share <= sum(each.visitor == address for each in self._admitted):
                raise Busy(
                    f"Your address has as many requests under way as this server allows ({share}); "
                    "try again when one has ended."
                )
            if 0 < most <= len(self._admitted):
                raise Busy(f"The server's queue is full ({most} requests); try again in a moment.")
            cancel.visitor = address
            self._admitted.append(cancel)

    def stop_all(self) -> None:
        with self._lock:
            for cancel in self._admitted:
                cancel.set()
