"""One request on its way through the scheduler.

A draft is a guess at a reply's next tokens, which one pass checks (speculative decoding).
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from inference.backends.local.engines.base import Chunk, Engine
from inference.backends.local.scheduling.drafting import Drafter
from inference.backends.protocol import Cancel, PendingRequest, Request, TokenStats, unsigned_seed
from inference.backends.sampling import SamplerInput
from inference.errors import ModelFault

RESERVED_TOKENS = 1024  # a reply reserves memory for this many at a time: few use all that they may
NOT_FINITE = (
    "The model gave numbers that are not finite; try `precision='exact'` without `quantize`, and "
    "check its weights if that does not help."
)


class Sequence(PendingRequest):
    """A request with its tokens so far and its KV cache.

    Only the scheduler's thread changes it, except that any thread may set `closed`.
    """

    def __init__(self, request: Request, cancel: Cancel) -> None:
        super().__init__(request, cancel)
        self.ids = list(request.ids)
        self.final_length = len(self.ids) + request.sampling.max_new_tokens
        # The scheduler's total of prefilled tokens when this request arrived. It gives older
        # requests priority in the prefill queue.
        self.tokens_prefilled_at_arrival = 0
        self.needs_prefix_lookup = True  # until the prefix cache has been searched for it
        self.finished = False

        # How many tokens its KV cache may grow to, before it must ask for more memory.
        self.reserved_tokens = min(self.final_length, len(self.ids) + RESERVED_TOKENS)
        self.cache: object = None  # the engine's KV cache
        # The KV cache's allocated size. The cache is extended when `reserved_tokens` passes this.
        self._cache_capacity = self.reserved_tokens
        self.computed = 0  # how many of the ids the KV cache holds
        # Whether it copied the KV cache of another text of its job, while several were scheduled.
        self.is_near_copy = False

        self.first_unsent_position = request.first  # the caller's next stats start here
        self.prompt_stats: list[TokenStats] = []  # of the scored ids, kept for the prefix cache

        self._random = _seeded_random(request.sampling.seed)
        self._random_numbers: list[float] = []  # one for each new token
        self._drafter = Drafter()
        self.draft: list[int] = []  # the guesses that the next pass checks

        # A job's texts (a prefix group) compute a shared prefix only once. One text, the leader,
        # computes it. The others, its followers, wait and then copy the leader's KV cache.
        self.awaited_prefix: AwaitedPrefix | None = None
        self.may_follow = request.prefix_group is not None
        self.has_followers = False

    @property
    def job(self) -> Cancel:
        """The identity of the job that submitted it, as a job's requests share one `Cancel`."""
        return self.cancel

    @property
    def uncomputed(self) -> int:
        return len(self.ids) - self.computed

    @property
    def is_decoding(self) -> bool:
        return len(self.ids) > len(self.request.ids) and self.uncomputed == 1

    @property
    def scores_text(self) -> bool:
        """Whether any of the given ids are scored. `request.first` is the first scored index."""
        return self.request.first < len(self.request.ids)

    @property
    def may_pause(self) -> bool:
        """Whether the scheduler pauses this sequence until its caller asks for the next step.

        A text that is scored with an `extra` (full logits, or every layer's stats) pauses, because
        those are too large to pile up.
        """
        return bool(self.request.extra) and self.scores_text

    @property
    def is_paused(self) -> bool:
        """Whether the scheduler holds this sequence back, as its caller has not asked for more."""
        return self.may_pause and not self.is_caller_waiting

    @cached_property
    def prefix_key(self) -> object:
        """A key that matches a job's texts if their ids agree, the first scored one included."""
        ids_through_first_scored = self.request.ids[: self.request.first + 1]
        return self.request.prefix_group, hash(ids_through_first_scored)

    def reusable_tokens(self, common_length: int, with_stats: bool) -> int:
        """Count the leading tokens that can be skipped by copying another sequence's KV cache.

        The two sequences share their first `common_length` tokens. `with_stats` means that the
        other's `TokenStats` can be copied too.
        """
        # A token's logits predict the next position.
        first_needing_logits = self.first_unsent_position - 1
        if common_length <= first_needing_logits:  # no common token's logits are needed
            return common_length
        if with_stats:
            # The last common token is computed again, because a different token may follow it here.
            return common_length - 1
        return max(first_needing_logits, 0)  # it is -1 if `first_unsent_position` is 0

    def make_draft(self, max_tokens: int) -> int:
        """Guess up to `max_tokens` next tokens, store them in `draft`, and return their count."""
        steering = self.request.steering
        has_schema = steering is not None and steering.allowed is not None
        if max_tokens > 0 and not has_schema:  # a schema's state cannot undo a rejected guess
            # The token that is sampled after the draft must fit in the reserved length too.
            spare_tokens = self.reserved_tokens - len(self.ids) - 1
            self.draft = self._drafter.draft(self.ids, min(max_tokens, spare_tokens))
        return len(self.draft)

    def sampler_inputs(self) -> Iterator[SamplerInput]:
        """Yield the sampler's inputs for each position: after 0, 1, ... and all draft tokens."""
        request = self.request
        prompt_length = len(request.ids)
        for draft_length in range(len(self.draft) + 1):
            ids_so_far = self._ids_with_draft(draft_length)
            new_token_index = len(ids_so_far) - prompt_length
            # Each position keeps its random number, so a rejected draft does not change the reply.
            if new_token_index == len(self._random_numbers):
                self._random_numbers.append(self._random.random())
            uniform = self._random_numbers[new_token_index]
            yield SamplerInput(
                request.sampling, ids_so_far, uniform, request.steering, prompt_length
            )

    def _ids_with_draft(self, draft_length: int) -> list[int]:
        if not draft_length:
            return self.ids  # a long text is slow to copy
        return self.ids + self.draft[:draft_length]

    def reserve_more(self) -> None:
        self.reserved_tokens = min(self.final_length, self.reserved_tokens + RESERVED_TOKENS)

    def start_over(self) -> None:
        """Give up the KV cache, which must then be computed again."""
        self.cache = None
        self._cache_capacity = self.reserved_tokens  # the size at which the next cache will be made
        self.computed = 0
        self.needs_prefix_lookup = True

    def prefill_length(self, max_tokens: int, layer_count: int) -> int:
        """Return how many tokens to prefill in a step that has room for `max_tokens`."""
        if self.request.extra == "layers":  # a scored token takes a row of logits for each layer
            # The tokens before `first_unsent_position - 1` need no logits.
            unscored = max(self.first_unsent_position - 1 - self.computed, 0)
            scored = max(max_tokens // layer_count, 1)
            max_tokens = min(max_tokens, unscored + scored)
        return min(max_tokens, self.uncomputed)

    def next_chunk(self, engine: Engine, length: int) -> Chunk:
        """Make the KV cache large enough, and describe the next `length` tokens for the engine."""
        if self.cache is None:
            self.cache = engine.new_cache(self.reserved_tokens)
        elif self._cache_capacity < self.reserved_tokens:
            self.cache = engine.extend_cache(self.cache, self.reserved_tokens)
        self._cache_capacity = self.reserved_tokens

        ids = self._ids_with_draft(len(self.draft))
        stop = min(self.computed + length, len(ids))
        # Token n's logits predict position n + 1, so the chunk predicts up to position `stop`.
        predicted_end = stop + 1  # exclusive
        logit_count = max(predicted_end - self.first_unsent_position, 0)
        # The final token is never fed back. After it, the cache is needed only if other sequences
        # wait to copy it.
        samples_final_token = predicted_end == self.final_length
        may_drop_cache = samples_final_token and not self.has_followers
        # Only in prefill can a pass compute a prefix once for several texts of the group.
        prefix_group = None if self.is_decoding else self.request.prefix_group
        return Chunk(
            self.cache,
            ids,
            start=self.computed,
            stop=stop,
            logits_to_keep=logit_count,
            is_last=may_drop_cache,
            prefix_group=prefix_group,
        )

    def advance(self, computed: int, stats: TokenStats | None) -> None:
        """Record that `computed` tokens are cached, send the stats, and append any new token."""
        if self.draft and stats:
            accepted_count = self._append_accepted_draft(stats.ids.tolist())
            computed = len(self.ids)  # includes the accepted guesses, but not the rejected ones
            stats = stats.rows(0, accepted_count + 1)  # the accepted guesses, and the next token
        self.computed = computed
        if stats is None:  # the chunk only filled the KV cache
            return
        if any(map(math.isnan, stats.entropy.tolist())):
            self.fail(ModelFault(NOT_FINITE))
            return
        self._send(stats)
        if computed == len(self.ids):  # all known tokens are read, so the last row was sampled
            sampled = int(stats.ids[-1])
            self.ids.append(sampled)
            self.finished = sampled in self.request.end_ids or len(self.ids) == self.final_length

    def _send(self, stats: TokenStats) -> None:
        """Put stats in the caller's outbox. A scored text also keeps them for the prefix cache."""
        sampling = self.request.sampling
        self.first_unsent_position += stats.size
        if self.scores_text:
            self.prompt_stats.append(stats.trimmed_to(sampling.alternatives, with_sampling=False))
        # The caller is about to get these stats, so it is no longer waiting. A sequence with large
        # extras, such as full logits, now pauses until the caller asks for more.
        self.is_caller_waiting = False
        self.outbox.put(
            stats.trimmed_to(sampling.alternatives, with_sampling=sampling.show_sampling)
        )

    def _append_accepted_draft(self, sampled: list[int]) -> int:
        """Append the draft's tokens for as long as they match the sampled ones. Return their count.

        The next pass overwrites the rejected tokens in the KV cache.
        """
        accepted = 0
        for guess, token in zip(self.draft, sampled, strict=False):
            if guess != token or token in self.request.end_ids:
                break
            accepted += 1
        self._drafter.learn(len(self.draft), accepted)
        self.ids += self.draft[:accepted]
        self.draft = []
        return accepted

    def fail(self, error: Exception) -> None:
        self.cache = None
        self.finished = True
        self.outbox.put(error)


@dataclass(frozen=True)
class AwaitedPrefix:
    """A prefix that a sequence will copy, once another text of its job has computed it."""

    leader: Sequence  # the text that computes it
    length: int  # how many tokens the leader must have computed


def _seeded_random(seed: int | None) -> random.Random:
    if seed is not None:
        seed = unsigned_seed(seed)  # `Random` would take -1 and 1 for the same seed
    return random.Random(seed)
