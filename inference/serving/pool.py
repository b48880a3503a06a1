"""The operator's models: loaded on first use, and dropped when another needs the memory."""

import gc
import logging
import os
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from inference.backends.factory import planned_bytes
from inference.backends.protocol import POLL_SECONDS, Cancel
from inference.errors import NoRoomForBoth, Unavailable, UnknownModel, for_a_visitor, in_gigabytes
from inference.hub.progress import reporting_downloads
from inference.load import load_model
from inference.model import Model
from inference.serving.model_memory import ModelMemory
from inference.settings import LoadOptions

logger = logging.getLogger(__name__)

LOADING = "Loading the model…"

Attempts = Generator[list[Model] | None, None, None]


@dataclass(eq=False)
class _Slot:
    """A model that is loaded, or on its way."""

    name: str
    model: Model | None = None
    error: str | None = None
    downloaded: str | None = None  # how far the file is that is being downloaded
    bytes: float = 0
    leases: set[object] = field(default_factory=set)  # of those who use it, or wait for it
    partner: str | None = None  # it is needed together with this one, so it must not drop it
    replaces: list["_Slot"] = field(default_factory=list)  # these take no new users meanwhile


class ModelPool:
    def __init__(
        self, offered: Mapping[str, LoadOptions | Model], budget: float | None = None
    ) -> None:
        """`budget` is in bytes. By default it is most of what is free on each model's device.

        A model that comes loaded counts for nothing in it, and is never dropped.
        """
        self._offered: dict[str, LoadOptions] = {}
        self._slots: dict[str, _Slot] = {}  # least recently used first
        for name, each in offered.items():
            self._offered[name] = LoadOptions(model=name) if isinstance(each, Model) else each
            if isinstance(each, Model):
                self._slots[name] = _Slot(name, each)
        self._room = ModelMemory(self._offered, budget)
        self._changed = threading.Condition()

    @classmethod
    def holding(cls, *models: Model) -> "ModelPool":
        return cls({model.name: model for model in models})

    @property
    def names(self) -> Sequence[str]:
        return list(self._offered)

    def options_of(self, name: str) -> LoadOptions:
        return self._offered[name]

    def bytes_of(self, name: str) -> float:
        with self._changed:
            return self._slots[name].bytes if name in self._slots else 0

    def is_loaded(self, name: str) -> bool:
        return name in self.loaded()

    def loaded(self) -> dict[str, Model]:
        with self._changed:
            return {name: slot.model for name, slot in self._slots.items() if slot.model}

    def check_name(self, name: object) -> None:
        if not isinstance(name, str) or name not in self._offered:
            raise UnknownModel(
                f"This server does not offer {name!r:.80}; choose one of its models.", "model"
            )

    def load_all(self) -> None:
        """Load every model now, whatever the budget, for a host where nothing can load later."""
        # Such a host forks for each request, perhaps while another thread holds the lock.
        os.register_at_fork(after_in_child=lambda: setattr(self, "_changed", threading.Condition()))
        self._room = ModelMemory(self._offered, float("inf"))
        for name in self._offered:
            with self.use(name):
                pass

    def follow_loading(self, name: str, cancel: Cancel | None = None) -> Iterator[str]:
        """Load a model, and yield a sentence on its progress whenever that changes."""
        said = None
        with closing(self.lease_together([name])) as attempts:
            while next(attempts) is None:
                if cancel:
                    cancel.check()
                slot = self._slots.get(name)
                downloaded = slot and slot.downloaded
                progress = f"Downloading the model: {downloaded}" if downloaded else LOADING
                if progress != said:
                    yield (said := progress)

    @contextmanager
    def use(self, name: str, cancel: Cancel | None = None) -> Iterator[Model]:
        """The model is not dropped inside this block. For a second one, see `use_together`.

        With a `cancel`, which ends any wait, the model loads in a thread of its own.
        """
        with self.use_together([name], cancel) as (model,):
            yield model

    @contextmanager
    def use_together(
        self, names: Sequence[str], cancel: Cancel | None = None
    ) -> Iterator[list[Model]]:
        with closing(self.lease_together(names, in_background=cancel is not None)) as attempts:
            while (models := next(attempts)) is None:
                if cancel:
                    cancel.check()
            yield models

    def lease_together(self, names: Sequence[str], in_background: bool = True) -> Attempts:
        """Yield None every moment until one or two models are there, and keep them until closed.

        Two are taken only at once. Requests that each held one could wait for each other for ever.
        """
        first, last = names[0], names[-1]
        if first == last:
            yield from self._lease(names, None, in_background)
            return
        self._check_both_fit(first, last)
        lease = object()
        while not (slots := self._join_loaded(names, lease)):
            for name, partner in ((first, last), (last, first)):
                with closing(self._lease([name], partner, in_background)) as attempts:
                    while next(attempts) is None:
                        yield None
        try:
            yield [slot.model for slot in slots if slot.model]
        finally:
            self._release(slots, lease)

    def _lease(self, names: Sequence[str], partner: str | None, in_background: bool) -> Attempts:
        """The `names` are all the same."""
        self.check_name(names[0])
        lease = object()
        while (slot := self._join(_Slot(names[0], partner=partner), lease, in_background)) is None:
            yield None
        try:
            while not self._happens_soon(lambda: slot.model or slot.error):
                yield None
            if not slot.model:
                raise Unavailable(slot.error or "")
            yield [slot.model] * len(names)
        finally:
            self._release([slot], lease)

    def _release(self, slots: Sequence[_Slot], lease: object) -> None:
        with self._changed:
            for slot in slots:
                slot.leases.remove(lease)
            self._changed.notify_all()

    def _check_both_fit(self, first: str, last: str) -> None:
        if self.is_loaded(first) and self.is_loaded(last):
            return
        sizes = {name: self._planned_bytes(name) for name in (first, last)}
        for name, own in sizes.items():
            with self._changed:
                budget = self._room.budget(name, self._sizes())
            others = self._room.taken(name, {**sizes, name: 0})
            if others and own + others > budget:
                a, b, room = (in_gigabytes(each) for each in (*sizes.values(), budget))
                raise NoRoomForBoth(
                    f"KL needs both models in memory at once, but {first} takes {a} and {last} "
                    f"takes {b}, and there is room for {room}; choose smaller ones, or compare "
                    "without KL."
                )

    def _planned_bytes(self, name: str) -> float:
        return self.bytes_of(name) if self.is_loaded(name) else planned_bytes(self._offered[name])

    def _join_loaded(self, names: Sequence[str], lease: object) -> list[_Slot]:
        with self._changed:
            if not all(self.is_loaded(name) and not self._is_leaving(name) for name in names):
                return []
            for name in names:
                self._slots[name].leases.add(lease)
                self._slots[name] = self._slots.pop(name)
            return [self._slots[name] for name in names]

    def _join(self, new: _Slot, lease: object, in_background: bool) -> _Slot | None:
        name = new.name
        with self._changed:
            if not self._happens_soon(lambda: not self._is_leaving(name)):
                return None
            is_new = name not in self._slots
            slot = self._slots[name] = self._slots.pop(name, new)
            slot.leases.add(lease)
        if is_new and in_background:
            threading.Thread(target=self._load, args=[slot], name="load", daemon=True).start()
        elif is_new:
            self._load(slot)
        return slot

    def _happens_soon(self, is_ready: Callable[[], object]) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(is_ready, POLL_SECONDS))

    def _is_leaving(self, name: str) -> bool:
        return any(old.name == name for slot in self._slots.values() for old in slot.replaces)

    def _load(self, slot: _Slot) -> None:
        try:
            with self._changed:
                reclaimable = self._room.on_devices_of(slot.name, self._sizes())
            options = self._offered[slot.name]
            with reporting_downloads(partial(setattr, slot, "downloaded")):
                slot.model = load_model(options, partial(self._make_room, slot), reclaimable)
        except Exception as error:
            slot.error = str(for_a_visitor(error))
        finally:
            with self._changed:
                if not slot.model:
                    slot.error = slot.error or f"The loading of {slot.name} was interrupted."
                    self._forget(slot)
                self._changed.notify_all()

    def _forget(self, slot: _Slot) -> None:
        if self._slots.get(slot.name) is slot:
            del self._slots[slot.name]

    def _make_room(self, slot: _Slot, needed: float) -> None:
        """Wait until enough other models are idle, and drop them.

        They take new requests for as long as the earlier ones last, which delays nobody yet.
        After that they take no more, or steady use of one would keep this model out for ever.
        """
        with self._changed:
            earlier = {lease for each in self._slots.values() for lease in each.leases}
            while slot.leases:
                leaving = self._in_the_way(slot, needed)
                if not any(each.leases or not each.model for each in leaving):
                    break
                is_due = not any(each.leases & earlier for each in leaving)
                slot.replaces = leaving if is_due else []
                self._changed.wait()
            else:
                self._forget(slot)
                raise Unavailable(f"Nobody waits for {slot.name} any more.")
            for each in leaving:
                logger.info("Dropping %s to make room.", each.name)
                each.model = None
                self._forget(each)
            slot.bytes, slot.replaces = needed, []
            self._changed.notify_all()
        if leaving:
            gc.collect()

    def _in_the_way(self, slot: _Slot, needed: float) -> list[_Slot]:
        """Choose the models to drop, idle ones first.

        A model that is over the budget runs alone.
        """
        name, sizes = slot.name, self._sizes()
        budget = self._room.budget(name, sizes)
        others = [self._slots[each] for each in sizes if each != slot.partner]
        others = [each for each in others if self._room.taken(name, {each.name: each.bytes})]
        others.sort(key=lambda each: bool(each.leases))
        leaving = []
        while others and needed + self._room.taken(name, sizes) > budget:
            leaving.append(others.pop(0))
            del sizes[leaving[-1].name]
        return leaving

    def _sizes(self) -> dict[str, float]:
        return {name: slot.bytes for name, slot in self._slots.items() if slot.bytes}
