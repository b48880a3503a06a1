"""Keeps what ended sequences computed, so that a sequence with the same prefix can reuse it.

A prefix group is the sequences of one job, which are siblings. A follower waits for its leader, a
sibling, to compute their common prefix. Outside a group, an entry serves only sequences with the
same cache salt.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from inference.backends.local.engines.base import Engine
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import PrefixGroup, Request, TokenStats
from inference.text.common_prefix import common_prefix_length

MIN_TOKENS = 16  # fewer are quicker to compute than to copy
MIN_TOKENS_UNBATCHED = 48  # for an engine that can batch only whole texts
MAX_ENTRIES = 256
ENTRIES_PER_GROUP = 2
BYTES_PER_ID = 8


@dataclass(eq=False)
class CachedPrefix:
    request: Request
    salt: str | None
    ids: tuple[int, ...]  # those that have been through the model
    cache: object  # the engine's KV cache, or None
    cache_bytes: int
    stats: TokenStats | None  # of a scored text, from `request.first` on
    is_complete: bool  # whether its request ran to the end

    @property
    def bytes(self) -> int:
        stats_bytes = sum(column.nbytes for column in self.stats or ())
        return self.cache_bytes + BYTES_PER_ID * len(self.ids) + stats_bytes

    @property
    def is_empty(self) -> bool:
        return self.cache is None and self.stats is None

    def drop_kv_cache(self) -> None:
        self.cache = None
        self.cache_bytes = 0

    def pinned_copy(self) -> "CachedPrefix":
        """Return a copy, which keeps the KV cache even if eviction drops it from this entry."""
        return replace(self)

    def stats_between(self, start: int, stop: int) -> TokenStats | None:
        """Return the stats from position `start` up to `stop`, or None if there are none."""
        if self.stats is None or start >= stop:
            return None
        first_row_position = self.request.first
        return self.stats.rows(start - first_row_position, stop - first_row_position)


class PrefixCache:
    """The KV caches and stats of ended sequences. Only the scheduler's thread uses it.

    Beyond `max_bytes`, it holds each prefix group's latest texts for as long as the group lives,
    and an ended leader for as long as a follower waits for it.
    """

    def __init__(self, engine: Engine, max_bytes: int, max_reusable_length: int) -> None:
        """Create an empty cache.

        No KV cache is copied from or to a sequence of more than `max_reusable_length` tokens.
        """
        self._engine = engine
        self._max_reusable_length = max_reusable_length
        self._max_bytes = max_bytes
        self._entries: list[CachedPrefix] = []  # the least recently used first
        # The next two hold entries for a job's other texts, and for sequences that wait to copy a
        # leader's prefix. An entry lives as long as its key, and `max_bytes` does not count it.
        self._entries_by_group: WeakKeyDictionary[PrefixGroup, deque[CachedPrefix]] = (
            WeakKeyDictionary()
        )
        self._entry_by_leader: WeakKeyDictionary[Sequence, CachedPrefix] = WeakKeyDictionary()
        # The shortest prefix that is worth copying between a job's texts. If the engine batches
        # only whole texts, a text with a copied prefix runs unbatched, so the minimum is higher.
        self.min_shared_tokens = (
            MIN_TOKENS if engine.shares_prefixes_in_pass else MIN_TOKENS_UNBATCHED
        )

    @property
    def bytes(self) -> int:
        return sum(entry.bytes for entry in self._entries)

    def clear(self) -> None:
        self._entries.clear()
        self._entries_by_group.clear()

    def has_entry_for_group(self, group: PrefixGroup | None) -> bool:
        """Tell whether a cached prefix is held for this prefix group."""
        return group is not None and group in self._entries_by_group

    def can_resume_from(self, leader: Sequence) -> bool:
        """Tell whether other sequences can still copy their common prefix from `leader`.

        They can while `leader` holds its KV cache, or once `store` has kept an entry for them.
        """
        return leader.cache is not None or leader in self._entry_by_leader

    def store(self, sequence: Sequence) -> None:
        """Cache a sequence's keys, values and stats, when it ends or gives up its KV cache."""
        if sequence.cache is None or sequence.computed < MIN_TOKENS:
            return
        entry = self._entry_for(sequence)
        if sequence.has_followers:  # other sequences are waiting to copy its prefix
            self._entry_by_leader[sequence] = entry.pinned_copy()
        if sequence.is_near_copy:  # of another text of its job; these would fill the cache
            return
        self._keep_for_prefix_group(sequence, entry)  # for the job's other texts
        if self._max_bytes:
            self._add_to_lru(entry)  # for later requests

    def _add_to_lru(self, entry: CachedPrefix) -> None:
        """Add an entry to the LRU list, drop the entries that it replaces, and evict to fit."""
        if entry.cache_bytes >= self._max_bytes:  # it would evict everything else
            entry.drop_kv_cache()
        others = [old for old in self._entries if not _supersedes(entry, old)]
        self._entries = [*others, entry][-MAX_ENTRIES:]
        self.shrink_to(self._max_bytes)

    def _entry_for(self, sequence: Sequence) -> CachedPrefix:
        """Make an entry of what a sequence has computed, with its KV cache if that is copyable."""
        cache_bytes = self._engine.cache_bytes(sequence.cache)
        entry = CachedPrefix(
            # The group is a weak key of `_entries_by_group`, so its entries must not keep it alive.
            request=replace(sequence.request, prefix_group=None),
            salt=sequence.cancel.cache_salt,
            ids=tuple(sequence.ids[: sequence.computed]),
            cache=sequence.cache,
            cache_bytes=cache_bytes or 0,
            stats=TokenStats.join(sequence.prompt_stats) if sequence.prompt_stats else None,
            is_complete=sequence.finished,
        )
        engine_can_copy = cache_bytes is not None
        if not engine_can_copy or self._is_too_long_for_reuse(sequence):
            entry.drop_kv_cache()
        return entry

    def _is_too_long_for_reuse(self, sequence: Sequence) -> bool:
        """Tell whether a sequence is so long that LongRoPE gives every position different keys."""
        return len(sequence.ids) > self._max_reusable_length

    def _keep_for_prefix_group(self, sequence: Sequence, entry: CachedPrefix) -> None:
        """Keep a scored text's entry for its prefix group.

        A reply's entry is not kept, because its group may live long, and would pin the memory.
        """
        group = sequence.request.prefix_group
        if group and entry.cache is not None and not sequence.request.is_reply:
            latest = self._entries_by_group.setdefault(group, deque(maxlen=ENTRIES_PER_GROUP))
            latest.append(entry.pinned_copy())

    def shrink_to(self, max_bytes: float) -> None:
        """Evict down to `max_bytes`: the oldest KV caches first, and then whole entries.

        Stats go last, because they are small, and alone can answer a repeat of the same request.
        """
        excess = self.bytes - max_bytes
        for entry in self._entries:
            if excess > 0:
                excess -= entry.cache_bytes
                entry.drop_kv_cache()
        self._entries = [entry for entry in self._entries if not entry.is_empty]
        while excess > 0 and self._entries:
            excess -= self._entries.pop(0).bytes

    def resume(self, sequence: Sequence, has_siblings: bool) -> None:
        """Start a new sequence from the longest prefix cached for its group or with the same salt.

        `has_siblings` says that other sequences of its prefix group are being scheduled too.
        """
        if len(sequence.ids) < MIN_TOKENS or self._is_too_long_for_reuse(sequence):
            return
        group = sequence.request.prefix_group
        group_entries = list(self._entries_by_group.get(group, ())) if group else []
        same_salt_entries = self._entries_with_salt(sequence.cancel.cache_salt)
        tokens_saved = {
            entry: _reusable_tokens(entry, sequence)
            for entry in (*group_entries, *same_salt_entries)
        }
        if not tokens_saved:
            return
        best = max(tokens_saved, key=lambda entry: tokens_saved[entry])
        if tokens_saved[best] < self._min_tokens_worth_copying(sequence, has_siblings):
            return

        if best in group_entries:
            sequence.is_near_copy = has_siblings  # if so, `store` will not cache it
        else:  # the entry is from the LRU list, and becomes the most recently used
            self._entries.remove(best)
            self._entries.append(best)
            self._keep_for_prefix_group(sequence, best)
        self._copy_prefix(best, sequence, tokens_saved[best])

    def _entries_with_salt(self, salt: str | None) -> list[CachedPrefix]:
        """Return the LRU list's entries with this cache salt, the most recently used first."""
        return [entry for entry in reversed(self._entries) if entry.salt == salt]

    def _min_tokens_worth_copying(self, sequence: Sequence, has_siblings: bool) -> int:
        """Return how many tokens a cached prefix must save a sequence, to be worth a copy."""
        if not has_siblings:
            return MIN_TOKENS
        # On some engines a resumed text cannot batch with its siblings, so `min_shared_tokens` is
        # higher there. A prefix that covers the whole sequence is always worth using.
        return min(self.min_shared_tokens, len(sequence.ids))

    def resume_from(self, leader: Sequence, follower: Sequence) -> None:
        """Copy the prefix that `follower` shares with `leader`, unless `follower` has it already.

        The leader is the sequence that computed the prefix. It may be running, or may have ended.
        """
        if self._is_too_long_for_reuse(follower):
            return
        is_running = leader.cache is not None
        entry = self._entry_for(leader) if is_running else self._entry_by_leader[leader]
        length = _reusable_tokens(entry, follower)
        if length > follower.computed:
            follower.is_near_copy = True  # so `store` will not cache it
            self._copy_prefix(entry, follower, length)

    def _copy_prefix(self, entry: CachedPrefix, sequence: Sequence, length: int) -> None:
        """Copy the KV cache and the stats of an entry's first `length` tokens to a sequence."""
        # The prefix's last token also predicts the position after the prefix, hence the + 1.
        stats = entry.stats_between(sequence.first_unsent_position, length + 1)
        # If a copy does not fit in memory, the sequence just computes those tokens itself.
        with suppress(MemoryError, OSError, RuntimeError):
            if length < len(sequence.ids):
                sequence.cache = self._engine.copy_cache(
                    entry.cache, length, sequence.reserved_tokens
                )
            else:
                sequence.cache = None  # the entry covers the whole sequence, so no pass is left
            sequence.advance(length, stats)


def _reusable_tokens(entry: CachedPrefix, sequence: Sequence) -> int:
    """Count the sequence's leading tokens that this entry saves it from computing."""
    request = sequence.request
    # A repeat of a finished request is answered by the stats alone, and needs no KV cache.
    if entry.is_complete and entry.stats and _is_repeatable(request) and entry.request == request:
        return len(sequence.ids)
    if entry.cache is None:
        return 0
    with_stats = entry.stats is not None and entry.request.has_stats_for(request)
    return sequence.reusable_tokens(common_prefix_length(entry.ids, sequence.ids), with_stats)


def _is_repeatable(request: Request) -> bool:
    """Tell whether cached stats can answer a request whole: one greedy token, and no extras."""
    sampling = request.sampling
    samples_one_greedy_token = sampling.temperature == 0 and sampling.max_new_tokens == 1
    return samples_one_greedy_token and not sampling.show_sampling and not request.extra


def _supersedes(new: CachedPrefix, old: CachedPrefix) -> bool:
    """Tell whether a new entry holds all that an old one does."""
    if new.salt != old.salt or new.cache is None:
        return False
    if new.ids[: len(old.ids)] != old.ids:
        return False
    if old.stats is None:
        return True
    return new.stats is not None and new.request.has_stats_for(old.request)
