"""What earlier sequences computed, so that a sequence that begins the same way need not."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from inference.backends.local.engines.base import Engine
from inference.backends.local.scheduling.sequence import Sequence, common_length
from inference.backends.protocol import PrefixGroup, Request, TokenStats

SHORTEST = 16  # tokens; less is quicker to compute than to copy
SHORTEST_UNBATCHED = 48  # for an engine that can batch only whole texts
MOST_ENTRIES = 256
ENTRIES_PER_OWNER = 2


@dataclass(eq=False)
class CachedPrefix:
    request: Request
    salt: str | None
    ids: np.ndarray  # those that have been through the model
    cache: Any
    cache_bytes: int
    stats: TokenStats | None  # of a scored text, from `request.first` on
    is_complete: bool

    @property
    def bytes(self) -> int:
        return self.cache_bytes + self.ids.nbytes + sum(c.nbytes for c in self.stats or ())


class PrefixCache:
    """Holds ended sequences, the least recently used first. Only the scheduler's thread uses it.

    Whatever its size, it also holds each owner's latest texts, for as long as that owner lives.
    """

    def __init__(self, engine: Engine, most_bytes: int, longest: int) -> None:
        """A sequence of more than `longest` tokens shares no keys and values with any other."""
        self._engine = engine
        self._longest = longest
        self._most_bytes = most_bytes
        self._entries: list[CachedPrefix] = []
        self._owned: WeakKeyDictionary[PrefixGroup, deque[CachedPrefix]] = WeakKeyDictionary()
        self.shortest_shared = SHORTEST if engine.shares_rows else SHORTEST_UNBATCHED

    @property
    def bytes(self) -> int:
        return sum(entry.bytes for entry in self._entries)

    def clear(self) -> None:
        self._entries.clear()
        self._owned.clear()

    def has_entry_of(self, prefix_group: PrefixGroup | None) -> bool:
        return prefix_group is not None and prefix_group in self._owned

    def keep(self, sequence: Sequence) -> None:
        if sequence.cache is None or sequence.fed < SHORTEST:
            return
        new = self._entry_for(sequence)
        if sequence.has_followers:
            sequence.kept = replace(new)
        if sequence.is_branch:  # the many branches of one text would crowd out all else
            return
        self._hold_for_owner(sequence, new)
        if self._most_bytes:
            if new.cache_bytes >= self._most_bytes:
                new.cache, new.cache_bytes = None, 0
            self._entries = [entry for entry in self._entries if not _replaces(new, entry)]
            self._entries = [*self._entries, new][-MOST_ENTRIES:]
            self.shrink_to(self._most_bytes)

    def _entry_for(self, sequence: Sequence) -> CachedPrefix:
        size = self._engine.cache_bytes(sequence.cache)
        can_copy = size is not None and len(sequence.ids) <= self._longest
        return CachedPrefix(
            replace(sequence.request, prefix_group=None),
            sequence.cancel.cache_salt,
            np.array(sequence.ids[: sequence.fed]),
            sequence.cache if can_copy else None,
            size if size and can_copy else 0,
            TokenStats.join(sequence.scored) if sequence.scored else None,
            sequence.finished,
        )

    def _hold_for_owner(self, sequence: Sequence, entry: CachedPrefix) -> None:
        """A reply is not held, as its caller may keep it long after it has ended."""
        prefix_group = sequence.request.prefix_group
        if prefix_group and entry.cache is not None and not sequence.request.is_reply:
            self._owned.setdefault(prefix_group, deque(maxlen=ENTRIES_PER_OWNER)).append(
                replace(entry)
            )

    def shrink_to(self, most_bytes: float) -> None:
        """Drop keys and values first. The numbers are small, and enough for an unchanged window."""
        excess = self.bytes - most_bytes
        for entry in self._entries:
            if excess > 0:
                excess -= entry.cache_bytes
                entry.cache, entry.cache_bytes = None, 0
        self._entries = [e for e in self._entries if e.cache is not None or e.stats]
        while excess > 0 and self._entries:
            excess -= self._entries.pop(0).bytes

    def resume(self, sequence: Sequence, has_siblings: bool) -> None:
        """Start a new sequence as far along as its owner's entries or its salt's allow."""
        if not SHORTEST <= len(sequence.ids) <= self._longest:
            return
        prefix_group, salt = sequence.request.prefix_group, sequence.cancel.cache_salt
        owned = list(self._owned.get(prefix_group, ())) if prefix_group else []
        entries = [*owned, *(each for each in reversed(self._entries) if each.salt == salt)]
        lengths = {each: _reusable(each, sequence) for each in entries}
        entry = max(lengths, key=lengths.__getitem__, default=None)
        if not entry or lengths[entry] < SHORTEST:
            return
        if has_siblings and lengths[entry] < min(self.shortest_shared, len(sequence.ids)):
            return
        if entry in owned:
            sequence.is_branch = has_siblings
        else:
            self._entries.remove(entry)
            self._entries.append(entry)
            self._hold_for_owner(sequence, entry)
        self._continue(entry, sequence, lengths[entry])

    def resume_from(self, leader: Sequence, sequence: Sequence) -> None:
        """Go on from what a sibling has read, whether it is still running or has ended."""
        entry = leader.kept if leader.cache is None else self._entry_for(leader)
        if entry and len(sequence.ids) <= self._longest:
            length = _reusable(entry, sequence)
            if length > sequence.fed:
                sequence.is_branch = True
                self._continue(entry, sequence, length)

    def _continue(self, entry: CachedPrefix, sequence: Sequence, fed: int) -> None:
        stats = None
        if entry.stats and fed >= sequence.unread:
            first = entry.request.first
            stats = entry.stats.rows(sequence.unread - first, fed + 1 - first)
        # If a copy does not fit in memory, the sequence just reads those tokens itself.
        with suppress(MemoryError, OSError, RuntimeError):
            if fed < len(sequence.ids):
                sequence.cache = self._engine.copy_cache(entry.cache, fed, sequence.room)
            else:
                sequence.cache = None  # it has all its numbers, and so it ends
            sequence.advance(fed, stats)


def _reusable(entry: CachedPrefix, sequence: Sequence) -> int:
    """Count the ids that need no pass."""
    request, sampling = sequence.request, sequence.request.sampling
    is_one_greedy = sampling.temperature == 0 and sampling.max_new_tokens == 1
    is_repeatable = is_one_greedy and not (sampling.show_sampling or request.extra)
    if entry.is_complete and entry.stats and is_repeatable and entry.request == request:
        return len(sequence.ids)
    if entry.cache is None:
        return 0
    has_numbers = entry.stats is not None and entry.request.has_numbers_for(request)
    return sequence.reusable(common_length(entry.ids, sequence.id_array), has_numbers)


def _replaces(new: CachedPrefix, old: CachedPrefix) -> bool:
    if new.salt != old.salt:
        return False
    extends = new.cache is not None and common_length(new.ids, old.ids) == len(old.ids)
    has_numbers = new.stats is not None and new.request.has_numbers_for(old.request)
    return extends and (old.stats is None or has_numbers)
