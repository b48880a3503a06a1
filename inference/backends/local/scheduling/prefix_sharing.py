"""Reads each beginning of a request's texts once.

A short beginning is shared within a pass: texts are sorted, and an engine computes the rows that
neighbours have in common once. A long one is read by one text, whose followers copy its KV cache.
"""

from collections import defaultdict

from inference.backends.local.engines.base import Engine
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.sequence import Sequence
from inference.text.common_prefix import common_prefix_length


def in_reading_order(sequences: list[Sequence], engine: Engine) -> list[Sequence]:
    """Put each request's texts in the order in which they share the most."""
    if not engine.shares_rows:
        return _alike_first(sequences)
    # Results are wanted in order, so the oldest text goes first, with all that start like it.
    groups: dict[object, list[Sequence]] = defaultdict(list)
    for each in sequences:
        groups[each.opening].append(each)
    return [each for group in groups.values() for each in sorted(group, key=lambda s: s.ids)]


def _alike_first(sequences: list[Sequence]) -> list[Sequence]:
    """What is begun comes first. So do a request's oldest text, and those that pad it least."""
    oldest = {each.cancel: len(each.ids) for each in reversed(sequences)}
    return sorted(sequences, key=lambda s: 0 if s.fed else abs(len(s.ids) - oldest[s.cancel]))


class PrefixSharing:
    """What the sequences of one step can take from their siblings, which have the same owner."""

    def __init__(self, sequences: list[Sequence], engine: Engine, cache: PrefixCache) -> None:
        self._engine, self._cache, self._present = engine, cache, set(sequences)
        self._begun: dict[object, list[Sequence]] = defaultdict(list)  # by their first tokens
        self._latest: dict[object, tuple[Sequence, int]] = {}  # by owner, with where it will stop
        for sequence in sequences:
            if sequence.fed:
                self._offer(sequence)

    def add(self, sequence: Sequence, share: int) -> None:
        """Note that the step reads so many of a sequence's tokens."""
        request = sequence.request
        if self._engine.shares_rows and request.prefix_group and request.extra != "layers":
            self._latest[request.prefix_group] = sequence, sequence.fed + share
        if not sequence.fed:
            self._offer(sequence)

    def free_tokens(self, sequence: Sequence) -> int:
        """Count a sequence's next tokens that the step computes anyway, for its latest sibling."""
        sibling, stop = self._latest.get(sequence.request.prefix_group, (None, 0))
        has_own_pass = sequence.request.extra == "layers"
        if has_own_pass or not (sibling and sibling.fed <= sequence.fed):
            return 0
        end = min(common_prefix_length(sibling.ids, sequence.ids), stop, len(sequence.ids) - 1)
        return max(end - sequence.fed, 0)

    def must_wait(self, sequence: Sequence) -> bool:
        """Tell whether a sibling has yet to read their long beginning. Once it has, copy that."""
        while leader := sequence.leader or self._choose_leader(sequence):
            if leader in self._present and leader.fed < sequence.shared_with_leader:
                return True
            before, sequence.leader = sequence.fed, None
            if leader.cache is not None or leader.kept:
                self._cache.resume_from(leader, sequence)
                sequence.may_follow = sequence.fed > before  # some caches cannot be copied
            elif not leader.finished:
                sequence.may_follow = False
        return False

    def _offer(self, sequence: Sequence) -> None:
        if not (sequence.request.is_cloze or sequence.may_pause):
            self._begun[self._key(sequence)].append(sequence)

    def _key(self, sequence: Sequence) -> object:
        return sequence.request.prefix_group, sequence.request.ids[: self._cache.shortest_shared]

    def _choose_leader(self, sequence: Sequence) -> Sequence | None:
        if sequence.finished or not sequence.may_follow:
            return None
        siblings = self._begun.get(self._key(sequence), ())
        # One that follows another cannot lead, or two might wait for each other.
        lengths = {
            each: sequence.reusable_from(each)
            for each in siblings
            if each is not sequence and not (each.leader or each.finished)
        }
        leader = max(lengths, key=lengths.__getitem__, default=None)
        if not leader or lengths[leader] < sequence.fed + self._cache.shortest_shared:
            return None
        sequence.leader, sequence.shared_with_leader = leader, lengths[leader]
        leader.has_followers = True
        return leader
