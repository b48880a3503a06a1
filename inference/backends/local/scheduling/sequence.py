"""One request on its way through the scheduler."""

import math
import random
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from inference.backends.local.engines.base import Chunk, Engine
from inference.backends.local.scheduling.drafting import Drafter
from inference.backends.protocol import Cancel, PendingRequest, Request, TokenStats
from inference.backends.sampling import Draw
from inference.errors import ModelFault

ROOM_TOKENS = 1024  # a reply is given memory for this many at a time: few use all that they may
NOT_FINITE = (
    "The model gave numbers that are not finite; try `precision='exact'` without `quantize`, and "
    "check its weights if that does not help."
)


class Sequence(PendingRequest):
    """Only the scheduler's thread changes it, except that any thread may set `closed`."""

    def __init__(self, request: Request, cancel: Cancel) -> None:
        super().__init__(request, cancel)
        self.ids = list(request.ids)
        self.final_length = len(self.ids) + request.sampling.max_new_tokens
        self.room = min(self.final_length, len(self.ids) + ROOM_TOKENS)
        self.cache: Any = None
        self.cache_room = self.room  # what the cache was made for
        self.fed = 0  # how many of the ids the cache holds
        self.unread = request.first  # the first position whose numbers are still owed
        self.scored: list[TokenStats] = []  # for reuse, if the request scores text
        self.arrival = 0  # how many tokens the scheduler had read by then
        self.is_new = True
        self.finished = False
        seed = request.sampling.seed
        self._random = random.Random(seed if seed is None else seed % 2**63)  # else -1 is 1
        self._numbers: list[float] = []  # one for each new token, so a draft changes no draw
        self._drafter = Drafter()
        self.draft: list[int] = []  # the guesses that the next pass reads after the ids
        # `sharing.py` decides who follows whom.
        self.leader: Sequence | None = None
        self.shared_with_leader = 0
        self.may_follow = request.prefix_group is not None
        self.has_followers = False
        self.kept: Any = None  # for its followers, once it has ended
        self.is_branch = False  # it went on from what a sibling had read

    @cached_property
    def opening(self) -> object:
        """Texts with the same opening agree at least up to their first scored token."""
        return self.request.prefix_group, hash(self.request.ids[: self.request.first + 1])

    @property
    def id_array(self) -> np.ndarray:
        is_prompt = len(self.ids) == len(self.request.ids)
        return self._prompt_array if is_prompt else np.array(self.ids)

    @cached_property
    def _prompt_array(self) -> np.ndarray:
        return np.array(self.request.ids)

    def reusable(self, common: int, has_numbers: bool) -> int:
        """Count the ids that need no pass, if another sequence has read the first `common`.

        The last of those needs one if the numbers of the token after it are wanted.
        """
        return max(common - 1 if has_numbers else 0, min(common, self.unread - 1))

    def reusable_from(self, sibling: "Sequence") -> int:
        common = common_length(sibling._prompt_array, self._prompt_array)
        return self.reusable(common, sibling.request.has_numbers_for(self.request))

    @property
    def is_decoding(self) -> bool:
        return len(self.ids) > len(self.request.ids) and self.fed == len(self.ids) - 1

    @property
    def may_pause(self) -> bool:
        """A text's extras must not pile up. Those of its next token alone are only one row."""
        return bool(self.request.extra) and self.request.first < len(self.request.ids)

    @property
    def is_paused(self) -> bool:
        return self.may_pause and not self.is_awaited

    def make_draft(self, most: int) -> int:
        """Guess up to `most` of the next tokens, and count them."""
        steering = self.request.steering
        if most > 0 and not (steering and steering.allowed):  # a schema cannot take a token back
            self.draft = self._drafter.draft(self.ids, min(most, self.room - len(self.ids) - 1))
        return len(self.draft)

    def draws(self) -> Iterator[Draw]:
        """Yield the draw of the next token, and of the one after each token of the draft."""
        request = self.request
        for count in range(len(self.draft) + 1):
            earlier = self.ids + self.draft[:count] if count else self.ids
            if (place := len(earlier) - len(request.ids)) == len(self._numbers):
                self._numbers.append(self._random.random())
            number = self._numbers[place]
            yield Draw(request.sampling, earlier, number, request.steering, len(request.ids))

    def ask_for_more_room(self) -> None:
        self.room = min(self.final_length, self.room + ROOM_TOKENS)

    def start_over(self) -> None:
        self.cache, self.cache_room, self.fed, self.is_new = None, self.room, 0, True

    def share_of(self, budget: int, layer_count: int) -> int:
        """Count the tokens to read in a step. A token's layers each take a row of logits."""
        if self.request.extra == "layers":
            unscored = max(self.unread - 1 - self.fed, 0)
            budget = min(budget, unscored + max(budget // layer_count, 1))
        return min(budget, len(self.ids) - self.fed)

    def next_chunk(self, engine: Engine, length: int) -> Chunk:
        if self.cache is None:
            self.cache = engine.new_cache(self.room)
        elif self.cache_room < self.room:
            self.cache = engine.extend_cache(self.cache, self.room)
        self.cache_room = self.room
        ids = self.ids + self.draft if self.draft else self.ids
        stop = min(self.fed + length, len(ids))
        is_last = stop + 1 == self.final_length and not self.has_followers
        rows = max(stop + 1 - self.unread, 0)
        prefix_group = None if self.is_decoding else self.request.prefix_group
        return Chunk(self.cache, ids, self.fed, stop, rows, is_last, prefix_group)

    def advance(self, fed: int, stats: TokenStats | None) -> None:
        if self.draft and stats:
            kept = self._keep_what_was_drawn(stats.ids.tolist())
            fed, stats = len(self.ids), stats.rows(0, kept + 1)
        self.fed = fed
        if stats is None:
            return
        if any(map(math.isnan, stats.entropy.tolist())):
            self.fail(ModelFault(NOT_FINITE))
            return
        self.unread += stats.size
        sampling = self.request.sampling
        if self.request.first < len(self.request.ids):
            self.scored.append(stats.with_columns(sampling.alternatives))
        self.is_awaited = False
        self.outbox.put(stats.with_columns(sampling.alternatives, sampling.show_sampling))
        if fed == len(self.ids):
            self.ids.append(int(stats.ids[-1]))
            ended = self.ids[-1] in self.request.end_ids
            self.finished = ended or len(self.ids) == self.final_length

    def _keep_what_was_drawn(self, drawn: list[int]) -> int:
        """The draft holds as far as it is what the model drew. The cache beyond is written over."""
        kept, ends = 0, self.request.end_ids
        while kept < len(self.draft) and drawn[kept] == self.draft[kept] not in ends:
            kept += 1
        self._drafter.learn(len(self.draft), kept)
        self.ids += self.draft[:kept]
        self.draft = []
        return kept

    def fail(self, error: Exception) -> None:
        self.cache, self.finished = None, True
        self.outbox.put(error)


def common_length(a: np.ndarray, b: np.ndarray) -> int:
    length = min(len(a), len(b))
    differs = np.flatnonzero(a[:length] != b[:length])
    return int(differs[0]) if len(differs) else length
