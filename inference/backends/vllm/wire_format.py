"""vLLM's completions: what is asked, and what can be known exactly from the answer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from inference.backends.protocol import UNKNOWN_RANK, Request, Steering, TokenStats
from inference.backends.sampling import LOWEST_TEMPERATURE, candidates
from inference.settings import Sampling
from inference.text.vocabulary import TokenKind

PATH = "/v1/completions"
TOP_COUNT = 20  # the most that vLLM gives unless its operator allows more
IMPOSSIBLE = -9999.0  # stands for minus infinity


class Position(NamedTuple):
    id: int
    logprobs: dict[int, float]  # of the likeliest tokens, and of this one
    rank: int = UNKNOWN_RANK
    is_sampled: bool = False

    def likelier(self) -> list[float]:
        return [value for value in self.logprobs.values() if value > self.logprobs[self.id]]

    @property
    def is_in_top(self) -> bool:
        return len(self.likelier()) < len(self.logprobs) - 1


def completion(request: Request, model: str, top_count: int, salt: str | None) -> dict[str, Any]:
    """Every setting is given, as the server would fill the others from the model's own config."""
    sampling, steering = request.sampling, request.steering or Steering()
    return {
        "model": model,
        "prompt": list(request.ids),
        "max_tokens": sampling.max_new_tokens,
        "temperature": sampling.temperature if sampling.temperature >= LOWEST_TEMPERATURE else 0.0,
        "top_p": sampling.top_p or 1e-9,  # vLLM refuses 0; both keep only the likeliest
        "top_k": min(sampling.top_k, 2**31 - 1) or -1,
        "min_p": sampling.min_p,
        "repetition_penalty": sampling.repetition_penalty,
        "presence_penalty": sampling.presence_penalty or 0,
        "frequency_penalty": sampling.frequency_penalty or 0,
        **({"logit_bias": dict(steering.logit_bias)} if steering.logit_bias else {}),
        "seed": None if sampling.seed is None else sampling.seed % 2**63,
        "ignore_eos": True,
        "stop_token_ids": sorted(request.end_ids),
        "logprobs": top_count,
        "return_token_ids": True,
        "return_tokens_as_token_ids": True,
        **({"cache_salt": salt} if salt else {}),
    }


def given_positions(ids: Sequence[int], first: int, reply: Any) -> list[Position]:
    listed = reply["choices"][0]["prompt_logprobs"][first:]
    return [
        Position(
            index,
            {int(key): _logprob(entry["logprob"]) for key, entry in entries.items()},
            entries[str(index)]["rank"],
        )
        for index, entries in zip(ids[first:], listed, strict=True)
    ]


def sampled_positions(reply: Any) -> list[Position]:
    choice = reply["choices"][0]
    listed = choice["logprobs"]["top_logprobs"] if choice["token_ids"] else []
    return [
        Position(
            index,
            {int(key.removeprefix("token_id:")): _logprob(value) for key, value in top.items()},
            is_sampled=True,
        )
        for index, top in zip(choice["token_ids"], listed, strict=True)
    ]


def _logprob(value: float) -> float:
    return -math.inf if value <= IMPOSSIBLE else float(value)


def to_token_stats(positions: Sequence[Position], sampling: Sampling) -> TokenStats:
    """Turn vLLM's positions into readings. A number that needs the whole distribution is NaN."""
    tops = [sorted(each.logprobs.items(), key=lambda item: -item[1]) for each in positions]
    listed = np.array([top[: sampling.alternatives] for top in tops]).reshape(len(tops), -1, 2)
    ranks, masses = zip(*map(_place, positions), strict=True)
    unknown = np.full(len(positions), np.nan)
    chances = [_chances(*each, sampling) for each in zip(positions, tops, strict=True)]
    return TokenStats(
        ids=np.array([each.id for each in positions]),
        logprob=np.array([each.logprobs[each.id] for each in positions]),
        rank=np.array(ranks),
        mass_above=np.array(masses),
        entropy=unknown,
        variance=unknown,
        kind_mass=np.full((len(positions), len(TokenKind)), np.nan),
        top_ids=listed[:, :, 0].astype(np.int64),
        top_logprobs=listed[:, :, 1],
        after_sampling=np.array(chances),
    )


def _place(position: Position) -> tuple[int, float]:
    """The rank, and the mass above if all the likelier tokens are listed."""
    likelier = position.likelier()
    if position.is_in_top or position.rank == len(likelier) + 1:
        return len(likelier) + 1, min(sum(map(math.exp, likelier)), 1.0)
    return position.rank, math.nan


def _chances(position: Position, top: list[tuple[int, float]], sampling: Sampling) -> list[float]:
    """Give the chances after sampling. They are known only if it chose among the listed tokens."""
    if not sampling.show_sampling:
        return []
    wanted = [position.id, *(index for index, _ in top[: sampling.alternatives])]
    if position.is_sampled and sampling.temperature < LOWEST_TEMPERATURE:
        return [float(index == position.id) for index in wanted]
    # vLLM applies min-p before top-p, and we after it.
    is_plain = sampling.repetition_penalty == 1 and not (sampling.min_p or sampling.counts_tokens)
    if not (position.is_sampled and is_plain and 0 < sampling.top_k <= len(top)):
        return [math.nan] * len(wanted)
    (places,), (weights,) = candidates(torch.tensor([[value for _, value in top]]), [sampling])
    chances = {top[n][0]: float(w / weights.sum()) for n, w in zip(places, weights, strict=True)}
    return [chances.get(index, 0.0) for index in wanted]
