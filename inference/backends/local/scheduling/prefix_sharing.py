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

    def sort_key(sequence: Sequence) -> int:
        if sequence.computed > 0:  # its prefill has begun, so it goes first
            return 0
        return abs(len(sequence.ids) - oldest_length[sequence.job])

    return sorted(sequences, key=sort_key)


class PrefixSharing:
    """Works out, for one step, which prefixes a sequence can take from the texts of its group."""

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
        if group := self._row_sharing_group(sequence):
            start = sequence.computed
            self._latest_span[group] = Span(sequence.ids, start, start + length)
        if not sequence.computed:  # a sequence with computed tokens is already on offer
            self._offer_as_leader(sequence)

    def shared_tokens(self, sequence: Sequence) -> int:
        """Count how many of a sequence's next tokens it can share with a sibling in this step.

        Only the sibling that was last added to the step is compared.
        """
        group = self._row_sharing_group(sequence)
        if group not in self._latest_span:
            return 0
        remaining = Span(sequence.ids, sequence.computed, len(sequence.ids))
        return count_shared_rows(self._latest_span[group], remaining)

    def _row_sharing_group(self, sequence: Sequence) -> PrefixGroup | None:
        """Return the prefix group within which a sequence can share rows of the pass, or None.

        A request for every layer's stats (the logit lens) runs in a pass of its own.
        """
        if self._engine.shares_rows and sequence.request.extra != "layers":
            return sequence.request.prefix_group
        return None

    def copy_prefix_or_wait(self, sequence: Sequence) -> bool:
        """Copy any prefix that a leader has ready. Return True if the sequence must still wait.

        A leader is a text of the same group that computes the common prefix for both.
        """
        # Each round advances the sequence, stops it from following, or rules out a finished leader.
        while following := sequence.follows or self._choose_leader(sequence):
            leader = following.leader
            is_computing = leader in self._in_step and leader.computed < following.prefix_length
            if is_computing:
                return True
            sequence.follows = None
            self._copy_prefix(leader, sequence)
        return False

    def _copy_prefix(self, leader: Sequence, follower: Sequence) -> None:
        """Copy the leader's KV cache. If that gains nothing, the follower goes on by itself."""
        if self._cache.can_resume_from(leader):
            computed_before = follower.computed
            self._cache.resume_from(leader, follower)
            # Resuming can gain nothing: Mamba's recurrent state, for example, cannot be copied.
            follower.may_follow = follower.computed > computed_before
        elif not leader.finished:
            # The leader was cancelled or gave up its KV cache. Unlike a finished leader, it could
            # be chosen again and again.
            follower.may_follow = False

    def _offer_as_leader(self, sequence: Sequence) -> None:
        """List a sequence as a possible leader: a text whose KV cache others wait for and copy.

        A masked model has no KV cache to copy, and a sequence that pauses would stall the others.
        """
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
        # A follower cannot lead, or two sequences might wait for each other.
        candidates = [
            Following(sibling, _reusable_tokens(sibling, sequence))
            for sibling in self._possible_leaders.get(self._first_tokens(sequence), ())
            if sibling is not sequence and not sibling.follows and not sibling.finished
        ]
        best = max(candidates, key=lambda candidate: candidate.prefix_length, default=None)
        shortest_worth_copying = sequence.computed + self._cache.min_shared_tokens
        if best is None or best.prefix_length < shortest_worth_copying:
            return None
        sequence.follows = best
        best.leader.has_followers = True
        return best


def _reusable_tokens(leader: Sequence, follower: Sequence) -> int:
    """Count the follower's leading tokens that the leader will save it from computing."""
    common_length = common_prefix_length(leader.request.ids, follower.request.ids)
    return follower.reusable_tokens(common_length, leader.request.has_stats_for(follower.request))
