"""vLLM's completions API: a request's body, and the stats that its response gives exactly."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from inference.backends.protocol import UNKNOWN_RANK, Request, Steering, TokenStats, unsigned_seed
from inference.backends.sampling import LOWEST_TEMPERATURE, candidates
from inference.backends.vllm.connection import Json
from inference.settings import Sampling
from inference.text.vocabulary import TokenKind

PATH = "/v1/completions"
TOP_COUNT = 20  # the most that vLLM gives unless its operator allows more
IMPOSSIBLE = -9999.0  # vLLM's stand-in for a log-probability of minus infinity
MIN_TOP_P = 1e-9  # vLLM refuses 0, and this too leaves only the likeliest token
MAX_TOP_K = 2**31 - 1
NO_TOP_K = -1


class Position(NamedTuple):
    """What the server says of one token of a prompt or a reply."""

    id: int
    logprobs: dict[int, float]  # of the likeliest tokens, and of this one
    rank: int = UNKNOWN_RANK
    is_sampled: bool = False

    def likeliest_first(self) -> list[tuple[int, float]]:
        """Return the id and the log-probability of each listed token, from the likeliest down."""
        return sorted(self.logprobs.items(), key=lambda item: -item[1])

    def likelier(self) -> list[float]:
        """Return the log-probabilities of the listed tokens that are likelier than this one."""
        return [value for value in self.logprobs.values() if value > self.logprobs[self.id]]

    @property
    def is_in_top(self) -> bool:
        """Whether the token is known to be among the server's top tokens.

        The server always lists the token itself, so the least likely one listed may be outside the
        top.
        """
        other_count = len(self.logprobs) - 1
        is_least_likely = len(self.likelier()) >= other_count
        return not is_least_likely


def completion_body(request: Request, model: str, top_count: int, salt: str | None) -> Json:
    """Return the JSON body of a request.

    Every sampling setting is sent, because vLLM would take a missing one from the model's config.
    """
    sampling = request.sampling
    steering = request.steering or Steering()
    body: dict[str, object] = {
        "model": model,
        "prompt": list(request.ids),
        "max_tokens": sampling.max_new_tokens,
        "temperature": sampling.temperature if sampling.temperature >= LOWEST_TEMPERATURE else 0.0,
        "top_p": sampling.top_p or MIN_TOP_P,
        "top_k": min(sampling.top_k, MAX_TOP_K) or NO_TOP_K,
        "min_p": sampling.min_p,
        "repetition_penalty": sampling.repetition_penalty,
        "presence_penalty": sampling.presence_penalty or 0,
        "frequency_penalty": sampling.frequency_penalty or 0,
    }
    if steering.logit_bias:
        body["logit_bias"] = dict(steering.logit_bias)
    body |= {
        "seed": None if sampling.seed is None else unsigned_seed(sampling.seed),
        "ignore_eos": True,  # only the request's own end ids stop a reply
        "stop_token_ids": sorted(request.end_ids),
        "logprobs": top_count,
        "return_token_ids": True,
        "return_tokens_as_token_ids": True,
    }
    if salt:
        body["cache_salt"] = salt
    return body


def prompt_positions(ids: Sequence[int], first: int, response: Json) -> list[Position]:
    """Parse the positions of the prompt `ids`, from index `first` on."""
    prompt_logprobs = response["choices"][0]["prompt_logprobs"][first:]
    positions = []
    for token_id, entries in zip(ids[first:], prompt_logprobs, strict=True):
        logprobs = {int(key): _logprob(entry["logprob"]) for key, entry in entries.items()}
        positions.append(Position(token_id, logprobs, rank=entries[str(token_id)]["rank"]))
    return positions


def sampled_positions(response: Json) -> list[Position]:
    """Parse the positions of the new tokens in a response, or in one event of a stream."""
    choice = response["choices"][0]
    top_logprobs = choice["logprobs"]["top_logprobs"] if choice["token_ids"] else []
    positions = []
    for token_id, top in zip(choice["token_ids"], top_logprobs, strict=True):
        logprobs = {
            int(key.removeprefix("token_id:")): _logprob(value) for key, value in top.items()
        }
        positions.append(Position(token_id, logprobs, is_sampled=True))
    return positions


def _logprob(value: float) -> float:
    return -math.inf if value <= IMPOSSIBLE else float(value)


def to_token_stats(positions: Sequence[Position], sampling: Sampling) -> TokenStats:
    """Turn vLLM's positions into stats. A number that needs the whole distribution is NaN."""
    tops = [position.likeliest_first() for position in positions]
    alternatives = np.array([top[: sampling.alternatives] for top in tops])
    # [positions, alternatives, (id, logprob)]
    alternatives = alternatives.reshape(len(tops), -1, 2)
    ranks, masses = zip(*map(_rank_and_mass_above, positions), strict=True)
    unknown = np.full(len(positions), np.nan)
    after_sampling = [
        _sampler_probabilities(position, top, sampling)
        for position, top in zip(positions, tops, strict=True)
    ]
    return TokenStats(
        ids=np.array([position.id for position in positions]),
        logprob=np.array([position.logprobs[position.id] for position in positions]),
        rank=np.array(ranks),
        mass_above=np.array(masses),
        entropy=unknown,
        variance=unknown,
        kind_mass=np.full((len(positions), len(TokenKind)), np.nan),
        top_ids=alternatives[:, :, 0].astype(np.int64),
        top_logprobs=alternatives[:, :, 1],
        after_sampling=np.array(after_sampling),
    )


def _rank_and_mass_above(position: Position) -> tuple[int, float]:
    """Return a token's rank, and the total probability of the likelier tokens.

    That total is NaN unless the server listed every likelier token.
    """
    likelier = position.likelier()
    rank_in_list = len(likelier) + 1
    # A token outside the server's top list may have likelier tokens that are not listed. It has
    # none if its true rank equals its rank in the list.
    lists_all_likelier = position.is_in_top or position.rank == rank_in_list
    if lists_all_likelier:
        return rank_in_list, min(sum(map(math.exp, likelier)), 1.0)
    return position.rank, math.nan


def _sampler_probabilities(
    position: Position, top: list[tuple[int, float]], sampling: Sampling
) -> list[float]:
    """Return the sampler's probability of the token, and then of each alternative.

    `top` has the (id, logprob) pairs that vLLM sent, the likeliest first. The probabilities are
    known for a sampled token if decoding is greedy, or if top-k keeps only tokens in `top` and
    there is no penalty or min-p. Otherwise they are NaN.
    """
    if not sampling.show_sampling:
        return []
    shown_ids = [position.id, *(token_id for token_id, _ in top[: sampling.alternatives])]
    if position.is_sampled and sampling.temperature < LOWEST_TEMPERATURE:
        return [1.0 if token_id == position.id else 0.0 for token_id in shown_ids]

    if not position.is_sampled or not _can_replay_sampler(sampling, len(top)):
        return [math.nan] * len(shown_ids)
    probabilities = _replay_sampler(top, sampling)
    return [probabilities.get(token_id, 0.0) for token_id in shown_ids]


def _replay_sampler(top: list[tuple[int, float]], sampling: Sampling) -> dict[int, float]:
    """Apply temperature, top-k and top-p to (id, logprob) pairs, and return probabilities by id."""
    logits = torch.tensor([[logprob for _, logprob in top]])  # a batch of one row
    (indices_in_top,), (weights,) = candidates(logits, [sampling])
    probabilities = {}
    for index, weight in zip(indices_in_top, weights, strict=True):
        token_id, _ = top[index]
        probabilities[token_id] = float(weight / weights.sum())
    return probabilities


def _can_replay_sampler(sampling: Sampling, listed_count: int) -> bool:
    """Tell whether the tokens that the server lists are enough to repeat its sampler's filters."""
    if sampling.repetition_penalty != 1 or sampling.has_presence_or_frequency_penalty:
        return False
    if sampling.min_p:  # vLLM applies min-p before top-p, but our sampler applies it after
        return False
    return 0 < sampling.top_k <= listed_count
