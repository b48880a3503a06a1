"""Computes each prefix of a job's texts once.

A short prefix is shared within a pass: texts are sorted, and an engine computes the rows that
neighbours have in common once. A long one is computed by one text, the leader, whose followers
copy its KV cache. Texts of one prefix group are siblings.
"""

from collections import defaultdict

from inference.backends.local.engines.base import Engine
from inference.backends.local.engines.pass_rows import Span, count_shared_rows
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.sequence import AwaitedPrefix, Sequence
from inference.backends.protocol import PrefixGroup
from inference.text.common_prefix import common_prefix_length


def in_prefill_order(sequences: list[Sequence], engine: Engine) -> list[Sequence]:
    """Put each job's texts in the order in which the engine batches them best."""
    if engine.shares_prefixes_in_pass:
        return _by_prefix(sequences)
    return _by_length(sequences)


def _by_prefix(sequences: list[Sequence]) -> list[Sequence]:
    """Sort texts so that those with a common prefix are neighbours.

    Texts have the same `prefix_key` if they belong to one job, and have the same ids up to and
    including the first scored token. Only such texts are sorted, by their ids. The keys stay in
    their order of arrival, because callers read their results in that order.
    """
    by_prefix_key: dict[object, list[Sequence]] = defaultdict(list)
    for sequence in sequences:
        by_prefix_key[sequence.prefix_key].append(sequence)
    ordered: list[Sequence] = []
    for same_prefix in by_prefix_key.values():  # a dict keeps the order of insertion
        ordered += sorted(same_prefix, key=lambda sequence: sequence.ids)
    return ordered


def _by_length(sequences: list[Sequence]) -> list[Sequence]:
    """Sort texts by how far their length is from that of their job's oldest text.

    Similar lengths batch with little padding. A text that is partly computed comes first.
    """
    # In reverse, each job's oldest text is written last, and so stays in the dict.
    length_of_oldest_text = {sequence.job: len(sequence.ids) for sequence in reversed(sequences)}

    def sort_key(sequence: Sequence) -> int:
        if sequence.computed > 0:  # its prefill has begun, so it goes first
            return -1
        return abs(len(sequence.ids) - length_of_oldest_text[sequence.job])

    return sorted(sequences, key=sort_key)


class PrefixSharing:
    """Works out, for one step, which prefixes a sequence can take from the texts of its group."""

    def __init__(self, sequences: list[Sequence], engine: Engine, cache: PrefixCache) -> None:
        self._engine = engine
        self._cache = cache
        self._in_step = set(sequences)
        # A leader is a text whose KV cache others may copy. `_first_tokens` makes the dict's keys.
        self._leaders_by_first_tokens: dict[object, list[Sequence]] = defaultdict(list)
        # For each group, the tokens that were most recently added to this step.
        self._last_span_by_group: dict[PrefixGroup | None, Span] = {}
        for sequence in sequences:
            if sequence.computed > 0:  # `add` lists the others when their prefill begins
                self._list_as_possible_leader(sequence)

    def add(self, sequence: Sequence, length: int) -> None:
        """Record that the step prefills the next `length` tokens of a sequence."""
        if group := self._group_for_in_pass_sharing(sequence):
            # The group's next text can skip the tokens that it has in common with this span.
            start = sequence.computed
            self._last_span_by_group[group] = Span(sequence.ids, start, start + length)
        # Other texts may copy its KV cache. `__init__` has listed the sequences that began earlier.
        if sequence.computed == 0:
            self._list_as_possible_leader(sequence)

    def shared_tokens(self, sequence: Sequence) -> int:
        """Count how many of a sequence's next tokens it can share with a sibling in this step.

        Only the sibling that was last added to the step is compared.
        """
        group = self._group_for_in_pass_sharing(sequence)
        if group not in self._last_span_by_group:
            return 0
        remaining = Span(sequence.ids, sequence.computed, len(sequence.ids))
        return count_shared_rows(self._last_span_by_group[group], remaining)

    def _group_for_in_pass_sharing(self, sequence: Sequence) -> PrefixGroup | None:
        """Return the sequence's prefix group, if one pass can compute a common prefix just once.

        Return None if the engine cannot do that, or for the logit lens (every layer's stats), which
        runs in a pass of its own.
        """
        if self._engine.shares_prefixes_in_pass and sequence.request.extra != "layers":
            return sequence.request.prefix_group
        return None

    def copy_prefix_or_wait(self, sequence: Sequence) -> bool:
        """Copy any prefix that a leader has ready. Return True if the sequence must still wait.

        A leader is another text of the job, which computes a prefix that the two texts share.
        """
        # After one copy, another leader may have a longer common prefix, so look again.
        while prefix := sequence.awaited_prefix or self._choose_leader(sequence):
            leader = prefix.leader
            is_still_computing = leader in self._in_step and leader.computed < prefix.length
            if is_still_computing:
                return True
            sequence.awaited_prefix = None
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
            # The leader was cancelled or gave up its KV cache. Stop following, or `_choose_leader`
            # could pick this leader for ever, as it is not marked as finished.
            follower.may_follow = False

    def _list_as_possible_leader(self, sequence: Sequence) -> None:
        """List a sequence as a possible leader: a text whose KV cache others wait for and copy.

        A masked model has no KV cache to copy, and a sequence that pauses would stall the others.
        """
        if sequence.request.is_cloze or sequence.may_pause:
            return
        self._leaders_by_first_tokens[self._first_tokens(sequence)].append(sequence)

    def _first_tokens(self, sequence: Sequence) -> object:
        """Return a key that matches siblings whose common prefix is long enough to copy."""
        request = sequence.request
        return request.prefix_group, request.ids[: self._cache.min_shared_tokens]

    def _choose_leader(self, sequence: Sequence) -> AwaitedPrefix | None:
        """Make a sequence follow the sibling that saves it the most tokens, if worth a copy.

        Finished siblings are skipped, and nothing is chosen once a copy has gained nothing. Both
        rules are needed for the loop in `copy_prefix_or_wait` to end.
        """
        if sequence.finished or not sequence.may_follow:
            return None
        # A follower cannot lead, or two sequences might wait for each other.
        candidates = [
            AwaitedPrefix(sibling, _reusable_tokens(sibling, sequence))
            for sibling in self._leaders_by_first_tokens.get(self._first_tokens(sequence), ())
            if sibling is not sequence and not sibling.awaited_prefix and not sibling.finished
        ]
        best = max(candidates, key=lambda candidate: candidate.length, default=None)
        shortest_worth_copying = sequence.computed + self._cache.min_shared_tokens
        if best is None or best.length < shortest_worth_copying:
            return None
        sequence.awaited_prefix = best
        best.leader.has_followers = True
        return best


def _reusable_tokens(leader: Sequence, follower: Sequence) -> int:
    """Count the follower's leading tokens that the leader will save it from computing."""
    common_length = common_prefix_length(leader.request.ids, follower.request.ids)
    return follower.reusable_tokens(common_length, leader.request.has_stats_for(follower.request))
