"""The interface of a back end: it takes token ids, and returns the stats of each position.

A job is one call from a user, which may submit many requests. They all get the job's `Cancel`.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from inference.errors import InputError, Stopped, TooLong
from inference.settings import Sampling

TEXTS_IN_FLIGHT = 256  # enough sentences to fill a GPU's step, and to sort them by length
UNKNOWN_RANK = 0
MASKED = "This is a masked model, which fills gaps in a text and cannot predict what comes next"
POLL_SECONDS = 0.05  # how soon a wait notices that it was cancelled

MakeRoom = Callable[[float], None]  # is told how many bytes a model will keep, before it loads
# What may come with each of a request's `TokenStats`: their logits, or a list of stats by layer.
Extra = Literal["logits", "layers", None]


def unsigned_seed(seed: int) -> int:
    """Wrap any integer into the seeds that fit a 64-bit integer and are not negative."""
    return seed % 2**63


class Cancel(threading.Event):
    """Set this, from any thread, to end the computation of the requests that were given it."""

    visitor: str | None = None  # on a server, whose request it is
    cache_salt: str | None = None  # requests share cached prefixes only if they have the same one

    def check(self) -> None:
        """Raise `Stopped` if this is set."""
        if self.is_set():
            raise Stopped("The request was stopped before its end; send it again.")

    @contextmanager
    def holding(self, lock: "threading.Lock") -> Iterator[None]:
        """Hold a lock as `with lock` does, but let the wait for it be cancelled."""
        while not lock.acquire(timeout=POLL_SECONDS):
            self.check()
        try:
            yield
        finally:
            lock.release()

    def __reduce__(self) -> tuple[type, tuple[()], dict[str, str | None]]:
        """Pickle as a new, unset `Cancel` with the same `cache_salt`, as an Event cannot pickle.

        Setting the original does not reach the copy. Work in another process, such as ZeroGPU's
        worker, ends when its stream of results is closed.
        """
        return Cancel, (), {"cache_salt": self.cache_salt}


class PrefixGroup:
    """Marks the requests of one job. A back end computes the prefixes that they share once."""


@dataclass(frozen=True)
class Steering:
    """What changes a reply's logits before sampling. The numbers reported stay the model's own."""

    logit_bias: Mapping[int, float] = field(default_factory=dict)
    # From the reply so far, it tells for each token whether it may come next.
    allowed: Callable[[Sequence[int]], np.ndarray] | None = None


@dataclass(frozen=True)
class Request:
    """Asks for the stats of `ids` from index `first` on, and then of newly sampled tokens.

    Generation sets `first` to the prompt's length; any ids after that are the reply's first tokens.
    """

    ids: tuple[int, ...]
    first: int
    sampling: Sampling
    end_ids: frozenset[int] = frozenset()
    is_reply: bool = True  # scoring samples a token too, but nobody sees it
    # Extras are large, so a text that asks for them advances only while its caller is waiting.
    extra: Extra = None
    prefix_group: PrefixGroup | None = field(default=None, compare=False)
    is_cloze: bool = False  # for a masked model: the last id is the answer for the first gap
    steering: Steering | None = None

    @classmethod
    def to_score(
        cls, ids: tuple[int, ...], first: int, alternatives: int, extra: Extra = None
    ) -> "Request":
        """Make a request that scores a text.

        It also samples one token, to get the model's prediction for the position after the text.
        """
        # Scoring does not use the sampled token's rank, which can cost an extra request on vLLM.
        greedy = Sampling(
            max_new_tokens=1, temperature=0, alternatives=alternatives, true_ranks=False
        )
        return cls(ids, first, greedy, is_reply=False, extra=extra)

    def has_stats_for(self, other: "Request") -> bool:
        """Tell whether this request's stats can be reused for `other`, over their common prefix.

        They must start no later than `other`'s, and list at least as many alternatives. Extras are
        never reused, so `other` must want none.
        """
        has_enough_alternatives = self.sampling.alternatives >= other.sampling.alternatives
        return has_enough_alternatives and self.first <= other.first and not other.extra


class TokenStats(NamedTuple):
    """The numbers of consecutive positions, a row for each. Logarithms are natural.

    What a back end cannot know is NaN, or `UNKNOWN_RANK`.
    """

    ids: np.ndarray
    logprob: np.ndarray
    rank: np.ndarray
    mass_above: np.ndarray
    entropy: np.ndarray
    variance: np.ndarray  # of ln p under the model's own distribution
    kind_mass: np.ndarray  # [rows, len(TokenKind)]
    top_ids: np.ndarray  # [rows, alternatives]
    top_logprobs: np.ndarray  # [rows, alternatives]
    # The sampler's probability of the token, then of each alternative; NaN for a token that was
    # given. It has no columns unless the request has `show_sampling`.
    after_sampling: np.ndarray

    @property
    def size(self) -> int:
        return len(self.ids)

    def rows(self, start: int, stop: int) -> "TokenStats":
        return TokenStats(*[column[start:stop] for column in self])

    def trimmed_to(self, alternatives: int, with_sampling: bool = False) -> "TokenStats":
        """Keep only this many alternatives, and empty `after_sampling` unless `with_sampling`.

        A step computes as many columns as any of its requests asks for.
        """
        if self.top_ids.shape[1] == alternatives and not self.after_sampling.size:
            return self
        # One column for the token itself, and then one for each alternative.
        sampling_columns = 1 + alternatives if with_sampling else 0
        return self._replace(
            top_ids=self.top_ids[:, :alternatives],
            top_logprobs=self.top_logprobs[:, :alternatives],
            after_sampling=self.after_sampling[:, :sampling_columns],
        )

    @staticmethod
    def join(parts: Sequence["TokenStats"]) -> "TokenStats":
        return TokenStats(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


class PendingRequest:
    """A request in progress. The back end puts stats in its `outbox`, then None or an error."""

    def __init__(self, request: Request, cancel: Cancel) -> None:
        self.request = request
        self.cancel = cancel
        self.outbox: queue.SimpleQueue[TokenStats | Exception | None] = queue.SimpleQueue()
        self.extras: deque[Any] = deque()  # one for each of the stats in the outbox
        self.is_caller_waiting = False  # whether the caller is blocked on the outbox
        self.closed = False

    @property
    def cancelled(self) -> bool:
        return self.closed or self.cancel.is_set()


class Stream(Iterator[TokenStats]):
    """An iterator over a pending request's stats. Closing or dropping it ends the computation."""

    def __init__(self, pending: PendingRequest) -> None:
        self._pending = pending
        self.extra: Any = None  # the logits or per-layer stats that came with the latest item

    @property
    def has_waiting(self) -> bool:
        """Whether `next` would return at once."""
        return not self._pending.outbox.empty()

    def __next__(self) -> TokenStats:
        """Wait for the next stats, or raise the request's error.

        A cancelled reply just ends. Cancelled scoring raises `Stopped`.
        """
        pending = self._pending
        # Extras are large, so the scheduler scores a text with `extra` only while its caller waits.
        pending.is_caller_waiting = pending.outbox.empty()
        # The outbox holds stats, and then an exception, or None for a normal end.
        item = None if pending.cancelled else pending.outbox.get()
        if isinstance(item, TokenStats):
            self.extra = pending.extras.popleft() if pending.extras else None
            return item
        self.close()
        if not pending.request.is_reply:
            pending.cancel.check()
        if item is None:
            raise StopIteration
        raise item

    def close(self) -> None:
        self._pending.closed = True

    __del__ = close


class Activity(NamedTuple):
    sequences: int  # running or waiting now
    tokens_read: int
    tokens_written: int


@dataclass(frozen=True)
class BackendInfo:
    """What a back end runs, and what it can do."""

    name: str  # of the back end
    model: str  # the name that results record
    device: str
    engine: str  # what runs the layers
    description: str  # tells visitors how the model is run
    context_length: int
    vocabulary_size: int
    end_ids: frozenset[int]
    can_search: bool  # whether it is a `Searcher` too
    has_whole_distribution: bool  # without it, `TokenStats` has NaN where a sum over it would be
    layer_count: int = 0  # of the layers that a request may ask for
    sampling: Mapping[str, Any] = field(default_factory=dict)  # the publisher's defaults
    is_masked: bool = False  # if so, it takes cloze requests and no others
    label: str | None = None  # the user's own name for the model
    version: str = ""  # differs whenever the same options may give other numbers
    revision: str | None = None
    adapter: str | None = None
    checkpoint: str | None = None
    precision: str | None = None
    dtype: str | None = None
    quantize: str | None = None
    notice: str | None = None  # what a visitor should know, such as why an engine stepped aside

    def check_causal(self) -> None:
        if self.is_masked:
            raise InputError(f"{MASKED}; score a text with it, or choose a causal model.")

    def tokens_left_after(self, prompt_length: int) -> int:
        """Return how many tokens of context a prompt leaves for a reply, or refuse if none."""
        self.check_causal()
        if prompt_length >= self.context_length:
            raise TooLong(
                f"The prompt has {prompt_length:,} tokens, which leaves no room for a reply in "
                f"this model's context of {self.context_length:,}; shorten it."
            )
        return self.context_length - prompt_length

    def check_ids(self, ids: Sequence[int]) -> None:
        for token_id in (min(ids), max(ids)):
            if not 0 <= token_id < self.vocabulary_size:
                raise InputError(
                    f"This model has no token {token_id}; use ids from 0 to "
                    f"{self.vocabulary_size - 1}, made by its own tokenizer."
                )

    @property
    def summary(self) -> str:
        """The device, precision, quantization and engine, in one line."""
        facts = [self.device, self.precision, self.quantize]
        if self.engine != self.name:  # leave out an engine that only repeats the back end's name
            facts.append(self.engine)
        return " · ".join(fact for fact in facts if fact)


class Backend(Protocol):
    info: BackendInfo

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        """Start the work, and return at once."""

    def activity(self) -> Activity: ...

    def stop(self) -> None:
        """End the work in this process, so that no thread holds on to the weights."""


class Searcher(Protocol):
    def search(
        self, ids: Sequence[int], seed: int | None, options: dict[str, Any], cancel: Cancel
    ) -> list[list[int]]:
        """Return new ids from transformers' `generate`, for what our loop lacks, such as beams."""


Started = TypeVar("Started")


def started_ahead(
    work: Iterable[Started],
    count: int = TEXTS_IN_FLIGHT,
    weigh: Callable[[Started], float] = lambda _: 1,
) -> Iterator[Started]:
    """Yield the items of `work` in order, while reading up to `count` items ahead.

    `work` is lazy, and making an item submits its request, so the items ahead can share a batch.
    An item that `weigh` puts below 1 counts as only that part of an item.
    """
    started: deque[Started] = deque()
    weight = 0.0
    try:
        for item in work:
            started.append(item)
            weight += weigh(item)
            while weight >= count:
                weight -= weigh(started[0])
                yield started.popleft()
    except InputError:
        yield from started  # the items before the bad one are still delivered
        raise
    yield from started
