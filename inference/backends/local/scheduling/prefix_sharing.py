"""Computes each prefix of a job's texts once.

A short prefix is shared within a pass: texts are sorted, and an engine computes the rows that
neighbours have in common once. A long one is computed by one text, the leader, whose followers
copy its KV cache. Texts of one prefix group are siblings.
"""

from collections import defaultdict

from inference.backends.local.engines.base import Engine
from inference.backends.local.engines.pass_rows import Span, count_shared_rows
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.sequence import Following, Sequence
from inference.backends.protocol import PrefixGroup
from inference.text.common_prefix import common_prefix_length


def in_prefill_order(sequences: list[Sequence], engine: Engine) -> list[Sequence]:
    """Put each job's texts in the order in which the engine batches them best."""
    if engine.shares_rows:
        return _by_prefix(sequences)
    return _by_length(sequences)


def _by_prefix(sequences: list[Sequence]) -> list[Sequence]:
    """Sort texts so that those with a common prefix are neighbours.

    Siblings that agree up to their first scored token stay together. The oldest such set comes
    first, as callers read their results in order.
    """
    by_opening: dict[object, list[Sequence]] = defaultdict(list)
    for sequence in sequences:
        by_opening[sequence.opening].append(sequence)
    ordered: list[Sequence] = []
    for alike in by_opening.values():
        ordered += sorted(alike, key=lambda sequence: sequence.ids)
    return ordered


def _by_length(sequences: list[Sequence]) -> list[Sequence]:
    """Sort texts by how far their length is from that of their job's oldest text.

    Similar lengths batch with little padding. A text that is partly computed comes first.
    """
    # In reverse, each job's oldest text is written last, and so stays in the dict.
    oldest_length = {sequence.job: len(sequence.ids) for sequence in reversed(sequences)}

    def padding(sequence: Sequence) -> int:
        if sequence.computed:
            return 0
        return abs(len(sequence.ids) - oldest_length[sequence.job])

    return sorted(sequences, key=padding)


class PrefixSharing:
    """Works out, for one step, which prefixes a sequence can take from its siblings."""

    def __init__(self, sequences: list[Sequence], engine: Engine, cache: PrefixCache) -> None:
        self._engine = engine
        self._cache = cache
        self._in_step = set(sequences)
        self._possible_leaders: dict[object, list[Sequence]] = defaultdict(list)
        self._latest_span: dict[PrefixGroup | None, Span] = {}
        for sequence in sequences:
            if sequence.computed:
                self._offer_as_leader(sequence)

    def add(self, sequence: Sequence, length: int) -> None:
        """Record that the step prefills the next `length` tokens of a sequence."""
        if group := self._group_in_the_pass(sequence):
            start = sequence.computed
            self._latest_span[group] = Span(sequence.ids, start, start + length)
        if not sequence.computed:  # `__init__` has offered the others
            self._offer_as_leader(sequence)

    def shared_tokens(self, sequence: Sequence) -> int:
        """Count a sequence's next tokens that the step computes anyway, for its latest sibling."""
        group = self._group_in_the_pass(sequence)
        if group not in self._latest_span:
            return 0
        remaining = Span(sequence.ids, sequence.computed, len(sequence.ids))
        return count_shared_rows(self._latest_span[group], remaining)

    def _group_in_the_pass(self, sequence: Sequence) -> PrefixGroup | None:
        """Return the prefix group within which a sequence can share rows of the pass, or None.

        A request for every layer's stats (the logit lens) runs in a pass of its own.
        """
        if self._engine.shares_rows and sequence.request.extra != "layers":
            return sequence.request.prefix_group
        return None

    def must_wait(self, sequence: Sequence) -> bool:
        """Tell whether a sequence must wait for a leader to compute their common prefix.

        If the leader has computed it, copy it to the sequence, and look for a better leader. The
        search ends because each copy either advances the sequence or stops it from following, and
        a finished leader is never chosen again.
        """
        while following := sequence.follows or self._choose_leader(sequence):
            leader = following.leader
            if leader in self._in_step and leader.computed < following.length:
                return True
            sequence.follows = None
            self._copy_prefix(leader, sequence)
        return False

    def _copy_prefix(self, leader: Sequence, follower: Sequence) -> None:
        """Copy the leader's KV cache. If that gains nothing, the follower goes on by itself."""
        if self._cache.has_cache_of(leader):
            computed_before = follower.computed
            self._cache.resume_from(leader, follower)
            follower.may_follow = follower.computed > computed_before  # Mamba's cannot be copied
        elif not leader.finished:  # as when it was cancelled, or gave up its KV cache
            follower.may_follow = False

    def _offer_as_leader(self, sequence: Sequence) -> None:
        """List a sequence as a possible leader, unless it is for a masked model or may pause."""
        if sequence.request.is_cloze or sequence.may_pause:
            return
        self._possible_leaders[self._first_tokens(sequence)].append(sequence)

    def _first_tokens(self, sequence: Sequence) -> object:
        """Return a key that matches siblings whose common prefix is long enough to copy."""
        request = sequence.request
        return request.prefix_group, request.ids[: self._cache.min_shared_tokens]

    def _choose_leader(self, sequence: Sequence) -> Following | None:
        """Make a sequence follow the sibling that saves it the most tokens, if worth a copy."""
        if sequence.finished or not sequence.may_follow:
            return None
        # One that follows another cannot lead, or two might wait for each other.
        candidates = [
            Following(sibling, _reusable_tokens(sibling, sequence))
            for sibling in self._possible_leaders.get(self._first_tokens(sequence), ())
            if sibling is not sequence and not sibling.follows and not sibling.finished
        ]
        best = max(candidates, key=lambda candidate: candidate.length, default=None)
        shortest_worth_copying = sequence.computed + self._cache.min_shared_tokens
        if best is None or best.length < shortest_worth_copying:
            return None
        sequence.follows = best
        best.leader.has_followers = True
        return best


def _reusable_tokens(leader: Sequence, follower: Sequence) -> int:
    """Count the follower's leading tokens that the leader will save it from computing."""
    common_length = common_prefix_length(leader.request.ids, follower.request.ids)
    return follower.reusable_tokens(common_length, leader.request.has_stats_for(follower.request))
