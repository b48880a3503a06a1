"""Choosing the next token. The filters run in the same order as transformers'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from inference.backends.local.engines.runner import to_device
from inference.settings import Sampling

LOWEST_TEMPERATURE = 1e-6  # anything lower would overflow, and is greedy in effect


class Choice(NamedTuple):
    """A sampled token and the candidates that it came from, all still on the device."""

    chosen: torch.Tensor
    ids: torch.Tensor
    weights: torch.Tensor

    def chances(self, ids: np.ndarray) -> np.ndarray:
        wanted = torch.from_numpy(ids).to(self.ids.device)
        return (
            ((wanted[:, None] == self.ids).float() @ self.weights / self.weights.sum())
            .cpu()
            .numpy()
        )


def sample(logits: torch.Tensor, earlier: Sequence[int], sampling: Sampling, draw: float) -> Choice:
    """`draw` is uniform in [0, 1), and the only randomness."""
    logits = _penalise(logits.float(), earlier, sampling.repetition_penalty)
    if sampling.temperature < LOWEST_TEMPERATURE:
        best = logits.argmax(dim=0, keepdim=True)
        return Choice(best, best, logits.new_ones(1))
    ids, weights = candidates(logits, sampling)
    totals = weights.cumsum(dim=0)
    # Never past the last token that has any weight, whatever the rounding.
    position = ((totals <= draw * totals[-1]) & (totals < totals[-1])).sum(dim=0, keepdim=True)
    return Choice(ids[position], ids, weights)


def candidates(logits: torch.Tensor, sampling: Sampling) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids and their weights after temperature, top-k, top-p and min-p."""
    size = len(logits)
    if sampling.top_k or sampling.top_p < 1:
        logits, ids = logits.topk(min(sampling.top_k or size, size))
    else:
        ids = torch.arange(size, device=logits.device)
    weights = ((logits - logits.max()) / sampling.temperature).softmax(dim=0)
    dropped = weights < sampling.min_p * weights.max()
    if sampling.top_p < 1:
        dropped[1:] |= weights.cumsum(dim=0)[:-1] >= sampling.top_p
    return ids, weights.masked_fill(dropped, 0)


def _penalise(logits: torch.Tensor, earlier: Sequence[int], penalty: float) -> torch.Tensor:
    if penalty == 1:
        return logits
    ids = to_device(list(set(earlier)), logits.device)
    seen = logits[ids]
    return logits.index_put((ids,), torch.where(seen < 0, seen * penalty, seen / penalty))
