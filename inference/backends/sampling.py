"""Chooses the next tokens of all replies at once. The filters run in transformers' order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from inference.backends.protocol import Steering
from inference.backends.tensors import to_device
from inference.settings import Sampling

LOWEST_TEMPERATURE = 1e-6  # anything lower would overflow, and is greedy in effect
LARGEST = 1e30  # a setting beyond this acts the same, but would be infinite in float32

Sampled = tuple[torch.Tensor, torch.Tensor | None]


class Draw(NamedTuple):
    """What decides one reply's next token, apart from the logits."""

    sampling: Sampling
    earlier: Sequence[int]
    number: float  # uniform in [0, 1), and the only randomness
    steering: Steering | None = None
    prompt_length: int = 0  # of `earlier`


def sample(logits: torch.Tensor, draws: Sequence[Draw]) -> Sampled:
    """Give each row's token. If a reply asks, also give every token's chance of being chosen."""
    logits = _steer(_penalise(logits, draws), draws)
    is_shown = any(draw.sampling.show_sampling for draw in draws)
    groups = defaultdict(list)
    for row, draw in enumerate(draws):
        groups[_method(draw.sampling)].append(row)
    if len(groups) == 1:
        return _sample_alike(logits, draws, is_shown)
    chosen = logits.new_empty(len(draws), dtype=torch.long)
    chances = torch.empty_like(logits) if is_shown else None
    for members in groups.values():
        rows = to_device(members, logits.device)
        chosen[rows], own = _sample_alike(logits[rows], [draws[row] for row in members], is_shown)
        if chances is not None and own is not None:
            chances[rows] = own
    return chosen, chances


def first_chances(logits: np.ndarray, sampling: Sampling, prompt: Sequence[int]) -> np.ndarray:
    """Give every token's chance of being sampled as a reply's first, from logits that were kept."""
    draw = Draw(replace(sampling, show_sampling=True), prompt, 0.0, None, len(prompt))
    _, chances = sample(torch.tensor(logits)[None], [draw])
    assert chances is not None
    return chances[0].numpy()


def _sample_alike(logits: torch.Tensor, draws: Sequence[Draw], is_shown: bool) -> Sampled:
    ids, weights = candidates(logits, [draw.sampling for draw in draws])
    chosen = ids
    if ids.shape[1] > 1:
        totals = weights.cumsum(dim=1)
        total, numbers = totals[:, -1:], _floats([[draw.number] for draw in draws], logits)
        # Never past the last token that has any weight, whatever the rounding.
        place = ((totals <= numbers * total) & (totals < total)).sum(dim=1, keepdim=True)
        chosen, weights = ids.gather(1, place), weights / total
    return chosen[:, 0], torch.zeros_like(logits).scatter_(1, ids, weights) if is_shown else None


def _method(sampling: Sampling) -> str:
    """Replies are sampled in these groups, so that none pays for a sort that another needs."""
    if sampling.temperature < LOWEST_TEMPERATURE:
        return "greedy"
    return "top k" if sampling.top_k else "sorted" if sampling.top_p < 1 else "unsorted"


def candidates(
    logits: torch.Tensor, samplings: Sequence[Sampling]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give each row's token ids and their weights. The rows must all have one method."""
    method, size = _method(samplings[0]), logits.shape[1]
    if method == "greedy":
        # numpy finds the largest ten times as fast as torch does on a CPU.
        best = torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)
        return best[:, None], logits.new_ones(len(logits), 1)
    counts = [min(each.top_k or size, size) for each in samplings]
    places = torch.arange(max(counts), device=logits.device)
    logits, ids = (
        (logits, places.expand_as(logits)) if method == "unsorted" else logits.topk(len(places))
    )
    settings = [
        (
            count,
            min(each.temperature, LARGEST),
            each.min_p,
            each.top_p if each.top_p < 1 else LARGEST,
        )
        for count, each in zip(counts, samplings, strict=True)
    ]
    top_k, temperature, min_p, top_p = _floats(settings, logits).split(1, dim=1)
    scaled = (logits - logits.amax(dim=1, keepdim=True)) / temperature
    weights = scaled.masked_fill_(places >= top_k, -torch.inf).softmax(dim=1)
    dropped = weights < min_p * weights.amax(dim=1, keepdim=True)
    if method != "unsorted":
        dropped[:, 1:] |= weights.cumsum(dim=1)[:, :-1] >= top_p
    return ids, weights.masked_fill_(dropped, 0)


def _penalise(logits: torch.Tensor, draws: Sequence[Draw]) -> torch.Tensor:
    seen = [set(draw.earlier) if draw.sampling.repetition_penalty != 1 else () for draw in draws]
    if not any(seen):
        return logits
    rows = to_device([row for row, ids in enumerate(seen) for _ in ids], logits.device)
    columns = to_device([index for ids in seen for index in ids], logits.device)
    penalty = _floats([min(d.sampling.repetition_penalty, LARGEST) for d in draws], logits)[rows]
    old = logits[rows, columns]
    return logits.index_put((rows, columns), torch.where(old < 0, old * penalty, old / penalty))


def _steer(logits: torch.Tensor, draws: Sequence[Draw]) -> torch.Tensor:
    """Apply the penalties that count the reply's tokens alone, and its bias and its schema."""
    steered = [
        row for row, draw in enumerate(draws) if draw.steering or draw.sampling.counts_tokens
    ]
    logits = logits.clone() if steered else logits
    for row in steered:
        draw = draws[row]
        sampling, steering = draw.sampling, draw.steering or Steering()
        reply, changes = draw.earlier[draw.prompt_length :], dict(steering.logit_bias)
        for index, count in Counter(reply).items():
            penalty = sampling.presence_penalty + count * sampling.frequency_penalty
            changes[index] = changes.get(index, 0) - penalty
        logits[row, to_device([*changes], logits.device)] += _floats([*changes.values()], logits)
        if steering.allowed:
            forbidden = torch.from_numpy(~steering.allowed(reply)).to(logits.device)
            logits[row].masked_fill_(forbidden, -torch.inf)
    return logits


def _floats(values: Sequence[object], beside: torch.Tensor) -> torch.Tensor:
    return to_device(values, beside.device, torch.float32)
