"""The operator's models: loaded on first use, and evicted when another needs the memory.

A slot is the pool's entry for a model that is loaded or loading. A lease is one request's claim on
a slot, and keeps its model from being evicted. A model's partner is the other model of a request
that needs two at once, as KL divergence does.
"""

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
from inference.errors import NoMemoryForBoth, Unavailable, UnknownModel, for_a_visitor, in_gigabytes
from inference.hub.progress import reporting_downloads
from inference.load import load_model
from inference.model import Model
from inference.serving.model_memory import ModelMemory
from inference.settings import LoadOptions

logger = logging.getLogger(__name__)

LOADING = "Loading the model…"

# It yields None while it waits, and then the models, which stay loaded until it is closed.
Leasing = Generator[list[Model] | None, None, None]


@dataclass(eq=False)
class _Slot:
    """A model that is loaded, or on its way."""

    name: str
    model: Model | None = None
    error: str | None = None
    downloaded: str | None = None  # the progress of the file that is being downloaded
    bytes: float = 0
    leases: set[object] = field(default_factory=set)  # one for each request that uses or awaits it
    partner: str | None = None  # a model that is needed together with this one, so it must stay
    # The slots whose memory this one waits for. They accept no new leases.
    marked_for_eviction: list["_Slot"] = field(default_factory=list)

    @property
    def is_idle(self) -> bool:
        """Whether its model is loaded, and no request has a lease on it."""
        return self.model is not None and not self.leases


class ModelPool:
    """The models that a server offers. A request holds a lease on each one that it uses."""

    def __init__(
        self, offered: Mapping[str, LoadOptions | Model], budget: float | None = None
    ) -> None:
        """Offer these models, each given by its loading options or already loaded.

        `budget` is in bytes. By default it is most of what is free on each model's device. A model
        that comes loaded does not count against the budget, and is never evicted.
        """
        self._offered: dict[str, LoadOptions] = {}
        self._slots: dict[str, _Slot] = {}  # least recently used first
        for name, model_or_options in offered.items():
            if isinstance(model_or_options, Model):
                self._offered[name] = LoadOptions(model=name)
                self._slots[name] = _Slot(name, model_or_options)
            else:
                self._offered[name] = model_or_options
        self._memory = ModelMemory(self._offered, budget)
        self._changed = threading.Condition()

    @classmethod
    def holding(cls, *models: Model) -> "ModelPool":
        """Return a pool of models that are loaded already."""
        return cls({model.name: model for model in models})

    @property
    def names(self) -> Sequence[str]:
        return list(self._offered)

    def options_of(self, name: str) -> LoadOptions:
        return self._offered[name]

    def bytes_of(self, name: str) -> float:
        """Return the bytes that are reserved for a model, or 0 if the pool did not load it."""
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
        os.register_at_fork(after_in_child=self._renew_lock)
        self._memory = ModelMemory(self._offered, float("inf"))
        for name in self._offered:
            with self.use(name):
                pass

    def _renew_lock(self) -> None:
        """Replace the lock in a forked child, where the thread that held it does not exist."""
        self._changed = threading.Condition()

    def follow_loading(self, name: str, cancel: Cancel | None = None) -> Iterator[str]:
        """Load a model, and yield a sentence on its progress whenever that changes."""
        last_progress = None
        with closing(self.lease_together([name])) as leasing:
            while next(leasing) is None:  # None means that the model is not ready yet
                if cancel:
                    cancel.check()
                slot = self._slots.get(name)
                downloaded = slot.downloaded if slot else None
                progress = f"Downloading the model: {downloaded}" if downloaded else LOADING
                if progress != last_progress:
                    last_progress = progress
                    yield progress

    @contextmanager
    def use(self, name: str, cancel: Cancel | None = None) -> Iterator[Model]:
        """Load a model if need be, and keep it loaded within the block.

        With a `cancel`, the model loads in a background thread, so that the wait can be cancelled.
        """
        with self.use_together([name], cancel) as (model,):
            yield model

    @contextmanager
    def use_together(
        self, names: Sequence[str], cancel: Cancel | None = None
    ) -> Iterator[list[Model]]:
        """Load one or two models if need be, and keep them loaded within the block."""
        in_background = cancel is not None  # only a wait for a background load can be cancelled
        with closing(self.lease_together(names, in_background)) as leasing:
            while (models := next(leasing)) is None:  # None means that they are not ready yet
                if cancel:
                    cancel.check()
            yield models

    def lease_together(self, names: Sequence[str], in_background: bool = True) -> Leasing:
        """Lease one or two models: yield None while waiting, and then the list of models.

        They stay loaded until the generator is closed. Two are leased in one step, because requests
        that each held one and waited for the other could deadlock. Without `in_background`, a model
        loads in the caller's thread.
        """
        first = names[0]
        if all(name == first for name in names):  # one model, which may be named twice
            yield from self._lease_one(first, in_background, copies=len(names))
        else:
            _, second = names
            yield from self._lease_pair(first, second, in_background)

    def _lease_pair(self, first: str, second: str, in_background: bool) -> Leasing:
        """Lease two different models in one step: yield None while waiting, and then both."""
        self._check_both_fit(first, second)
        lease = object()
        slots = self._add_lease_if_loaded([first, second], lease)
        while not slots:
            # Load each in turn without holding it, and then try for both again.
            for name, partner in ((first, second), (second, first)):
                with closing(self._lease_one(name, in_background, partner=partner)) as leasing:
                    while next(leasing) is None:
                        yield None
            slots = self._add_lease_if_loaded([first, second], lease)
        try:
            yield [slot.model for slot in slots if slot.model]
        finally:
            self._release(slots, lease)

    def _lease_one(
        self, name: str, in_background: bool, partner: str | None = None, copies: int = 1
    ) -> Leasing:
        """Lease one model: yield None while waiting, and then `[model] * copies`.

        Loading it never evicts its `partner`.
        """
        self.check_name(name)
        lease = object()
        while (slot := self._add_lease(name, partner, lease, in_background)) is None:
            yield None
        try:
            while not self._wait_briefly(lambda: slot.model or slot.error):
                yield None
            if not slot.model:
                raise Unavailable(slot.error or "")
            yield [slot.model] * copies
        finally:
            self._release([slot], lease)

    def _release(self, slots: Sequence[_Slot], lease: object) -> None:
        with self._changed:
            for slot in slots:
                slot.leases.remove(lease)
            self._changed.notify_all()

    def _check_both_fit(self, first: str, second: str) -> None:
        """Refuse two models that cannot be in memory at once."""
        if self.is_loaded(first) and self.is_loaded(second):
            return
        sizes = {name: self._planned_bytes(name) for name in (first, second)}
        for name, partner in ((first, second), (second, first)):
            with self._changed:
                budget = self._memory.budget(name, self._sizes())
            partner_bytes = self._memory.bytes_in_budget_of(name, {partner: sizes[partner]})
            # A partner on other devices takes none of this model's budget.
            if partner_bytes and sizes[name] + partner_bytes > budget:
                raise NoMemoryForBoth(
                    f"KL needs both models in memory at once, but {first} takes "
                    f"{in_gigabytes(sizes[first])} and {second} takes "
                    f"{in_gigabytes(sizes[second])}, and there is room for {in_gigabytes(budget)}; "
                    "choose smaller ones, or compare without KL."
                )

    def _planned_bytes(self, name: str) -> float:
        """Return the bytes that a model has reserved if it is loaded, and else an estimate."""
        return self.bytes_of(name) if self.is_loaded(name) else planned_bytes(self._offered[name])

    def _add_lease_if_loaded(self, names: Sequence[str], lease: object) -> list[_Slot]:
        """Lease all these models and return their slots, or [] if any is unloaded or leaving."""
        with self._changed:
            if not all(self.is_loaded(name) and not self._is_leaving(name) for name in names):
                return []
            for name in names:
                self._slots[name].leases.add(lease)
                self._mark_most_recently_used(name)
            return [self._slots[name] for name in names]

    def _add_lease(
        self, name: str, partner: str | None, lease: object, in_background: bool
    ) -> _Slot | None:
        """Add a lease to a model's slot, and start loading if the slot is new.

        Return None, and add no lease, while the model is marked for eviction. `partner` is the
        request's other model, which must not be evicted to make room for this one.
        """
        with self._changed:
            if not self._wait_briefly(lambda: not self._is_leaving(name)):
                return None
            is_new = name not in self._slots
            if is_new:
                self._slots[name] = _Slot(name, partner=partner)
            else:
                self._mark_most_recently_used(name)
            slot = self._slots[name]
            slot.leases.add(lease)
        if is_new and in_background:
            threading.Thread(target=self._load, args=[slot], name="load", daemon=True).start()
        elif is_new:
            self._load(slot)
        return slot

    def _mark_most_recently_used(self, name: str) -> None:
        """Move a model's slot to the end of the LRU order. The caller must hold the lock."""
        self._slots[name] = self._slots.pop(name)

    def _wait_briefly(self, is_ready: Callable[[], object]) -> bool:
        """Wait a moment for a condition, and tell whether it holds."""
        with self._changed:
            return bool(self._changed.wait_for(is_ready, POLL_SECONDS))

    def _is_leaving(self, name: str) -> bool:
        """Tell whether a model is marked for eviction by another that waits for its memory."""
        marked = (other for slot in self._slots.values() for other in slot.marked_for_eviction)
        return any(other.name == name for other in marked)

    def _load(self, slot: _Slot) -> None:
        """Load a slot's model or record the error, and wake those who wait for it."""
        try:
            with self._changed:
                reclaimable_bytes = self._memory.bytes_on_devices_of(slot.name, self._sizes())
            options = self._offered[slot.name]
            record_progress = partial(setattr, slot, "downloaded")
            make_room = partial(self._free_memory_for, slot)
            with reporting_downloads(record_progress):
                slot.model = load_model(options, make_room, reclaimable_bytes)
        except Exception as error:
            slot.error = str(for_a_visitor(error))
        finally:
            with self._changed:
                if not slot.model:
                    slot.error = slot.error or f"The loading of {slot.name} was interrupted."
                    self._forget(slot)
                self._changed.notify_all()

    def _forget(self, slot: _Slot) -> None:
        """Remove a slot from the pool, unless a newer slot has taken its name."""
        if self._slots.get(slot.name) is slot:
            del self._slots[slot.name]

    def _free_memory_for(self, slot: _Slot, needed: float) -> None:
        """Wait until enough other models are idle, evict them, and reserve `needed` bytes."""
        with self._changed:
            earlier_leases = {lease for other in self._slots.values() for lease in other.leases}
            while True:
                if not slot.leases:  # every request for it has given up
                    self._forget(slot)
                    raise Unavailable(f"Nobody waits for {slot.name} any more.")
                victims = self._choose_evictions(slot, needed)
                if all(other.is_idle for other in victims):
                    break
                # A marked victim accepts no new leases, so steady use cannot starve this load.
                # While an earlier request holds a victim, we must wait anyway and mark none yet.
                has_earlier_requests = any(other.leases & earlier_leases for other in victims)
                slot.marked_for_eviction = [] if has_earlier_requests else victims
                self._changed.wait()
            for other in victims:
                logger.info("Dropping %s to make room.", other.name)
                other.model = None
                self._forget(other)
            slot.bytes = needed
            slot.marked_for_eviction = []
            self._changed.notify_all()
        if victims:
            gc.collect()  # free their memory now, before the new model takes it

    def _choose_evictions(self, slot: _Slot, needed: float) -> list[_Slot]:
        """Choose the models to evict, so that the `needed` bytes of the slot's model fit.

        If they cannot fit, every candidate is chosen, and the slot's model loads anyway.
        """
        kept_sizes = self._sizes()
        budget = self._memory.budget(slot.name, kept_sizes)
        victims = []
        for candidate in self._eviction_candidates(slot):
            kept_bytes = self._memory.bytes_in_budget_of(slot.name, kept_sizes)
            if needed + kept_bytes <= budget:
                break
            victims.append(candidate)
            del kept_sizes[candidate.name]
        return victims

    def _eviction_candidates(self, slot: _Slot) -> list[_Slot]:
        """List the models that may be evicted for the slot's model: idle ones first, then by LRU.

        They are those that share its memory budget, except `slot.partner`, the other model of the
        same request.
        """
        candidates = []
        for name, size in self._sizes().items():  # least recently used first
            shares_the_budget = self._memory.bytes_in_budget_of(slot.name, {name: size}) > 0
            if shares_the_budget and name != slot.partner:
                candidates.append(self._slots[name])
        # The sort is stable, so the idle and the leased models each stay in LRU order.
        return sorted(candidates, key=lambda candidate: bool(candidate.leases))

    def _sizes(self) -> dict[str, float]:
        """Return the bytes that are reserved for each model, least recently used first."""
        return {name: slot.bytes for name, slot in self._slots.items() if slot.bytes}
