"""The operator's models: loaded on first use, and dropped when another needs the memory."""

import gc
import logging
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from inference.errors import InputError, Unavailable, UnknownModel
from inference.model import Model
from inference.settings import LoadOptions

logger = logging.getLogger(__name__)


@dataclass
class _Loaded:
    model: Model
    bytes: float


class ModelPool:
    def __init__(self, offered: dict[str, LoadOptions], budget: float | None = None) -> None:
        """`budget` is in bytes. By default it is most of what is free when the first one loads."""
        self._offered = offered
        self._budget = budget
        self._loaded: dict[str, _Loaded] = {}  # least recently used first
        self._users: Counter[str] = Counter()
        self._draining: str | None = None  # it takes no new users, or it might never be idle
        self._changed = threading.Condition()
        self._loading = threading.Lock()  # one at a time, so that the budget holds

    @classmethod
    def holding(cls, *models: Model) -> "ModelPool":
        pool = cls({model.name: LoadOptions(model=model.name) for model in models})
        pool._loaded = {model.name: _Loaded(model, 0) for model in models}
        return pool

    @property
    def names(self) -> Sequence[str]:
        return list(self._offered)

    def is_loaded(self, name: str) -> bool:
        return name in self._loaded

    def loaded(self) -> dict[str, Model]:
        with self._changed:
            return {name: each.model for name, each in self._loaded.items()}

    def check_name(self, name: object) -> None:
        if not isinstance(name, str) or name not in self._offered:
            raise UnknownModel(
                f"This server does not offer {name!r:.80}; choose one of its models.", "model"
            )

    def load_all(self) -> None:
        """For a host where nothing can load later. The budget does not apply."""
        self._budget = float("inf")
        for name in self._offered:
            with self.use(name):
                pass

    @contextmanager
    def use(self, name: str) -> Iterator[Model]:
        """The model is not dropped inside this block. Do not ask for a second one there."""
        self.check_name(name)
        model = self._take(name) or self._load(name)
        try:
            yield model
        finally:
            with self._changed:
                self._users[name] -= 1
                self._changed.notify_all()

    def _take(self, name: str) -> Model | None:
        with self._changed:
            if name not in self._loaded or name == self._draining:
                return None
            self._loaded[name] = self._loaded.pop(name)
            self._users[name] += 1
            return self._loaded[name].model

    def _load(self, name: str) -> Model:
        from inference.loading.hardware import default_budget  # torch is slow to import
        from inference.loading.load import load_model

        options, size = self._offered[name], 0.0

        def make_room(needed: float) -> None:
            nonlocal size
            size, self._budget = needed, self._budget or default_budget(options.device)
            if self._make_room(self._budget - needed):
                gc.collect()

        with self._loading:
            if model := self._take(name):
                return model
            try:
                model = load_model(options, make_room)
            except InputError as error:  # no fault of the request that came first
                raise Unavailable(str(error)) from error
            with self._changed:
                self._loaded[name] = _Loaded(model, size)
                self._users[name] += 1
            return model

    def _make_room(self, allowed: float) -> bool:
        """Wait for models in use if need be. One that is over the budget runs alone."""
        dropped = False
        with self._changed:
            while self._loaded and sum(each.bytes for each in self._loaded.values()) > allowed:
                if idle := next((name for name in self._loaded if not self._users[name]), None):
                    logger.info("Dropping %s to make room.", idle)
                    del self._loaded[idle]
                    dropped = True
                else:
                    self._draining = next(iter(self._loaded))
                    self._changed.wait()
            self._draining = None
        return dropped
