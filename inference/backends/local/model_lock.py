"""The lock that a thread holds while it uses a model's tensors."""

import threading

import torch

NOT_THREAD_SAFE = ("mps",)  # on these devices, torch breaks if two threads use it at once


class ModelLock:
    """A fair lock: a thread that releases it and asks again goes behind one that was waiting."""

    def __init__(self) -> None:
        self._next_in_line = threading.Lock()  # held by the thread that gets the lock next
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._next_in_line:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def let_others_in(self) -> None:
        """Give a waiting thread its turn, and then hold the lock again."""
        self.__exit__()
        self.__enter__()


_shared_lock = ModelLock()


def lock_for(device: torch.device) -> ModelLock:
    """Return a new lock for a model, or the one that all the models on its device must share."""
    return _shared_lock if device.type in NOT_THREAD_SAFE else ModelLock()
