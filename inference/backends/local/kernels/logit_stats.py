"""Reducing logits to each position's numbers, on their own device and without sorting."""

import numpy as np
import torch

from inference.backends.local.kernels.availability import cpu_kernels
from inference.backends.local.kernels.stats_table import FIXED_COLUMNS, LOWEST_LOGPROB
from inference.text.vocabulary import TokenKind

# A CPU is quickest on slices that stay in its cache; a GPU on few, large ones.
CPU_SLICE_VALUES = 1 << 20
GPU_SLICE_VALUES = 1 << 24


class Reducer:
    def __init__(self, token_kinds: np.ndarray) -> None:
        kinds = torch.from_numpy(token_kinds).long()
        self._kind_matrix = (
            torch.nn.functional.one_hot(kinds, len(TokenKind)).T.float().contiguous()
        )

    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        """`logits` is [rows, vocabulary], and `ids` holds the token that came at each row."""
        self._kind_matrix = self._kind_matrix.to(logits.device)
        if logits.is_cpu and cpu_kernels():
            (rows, size), kinds = logits.shape, self._kind_matrix[:, : logits.shape[1]]
            table = logits.new_empty(rows, FIXED_COLUMNS + 2 * min(alternatives, size))
            cpu_kernels().reduce(logits, ids, min(alternatives, size), kinds, table)
            return table
        values = CPU_SLICE_VALUES if logits.is_cpu else GPU_SLICE_VALUES
        height = max(values // logits.shape[1], 1)
        slices = zip(logits.split(height), ids.split(height), strict=True)
        return torch.cat([self._reduce(*each, alternatives) for each in slices])

    def _reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        likelier = (logits > logits.gather(1, ids[:, None])).float()
        logprobs = logits.log_softmax(dim=1)
        logprob = logprobs.gather(1, ids[:, None])[:, 0]
        top = logprobs.topk(min(alternatives, logits.shape[1]))
        probabilities = logprobs.exp()
        mean = (probabilities * logprobs.clamp_(min=LOWEST_LOGPROB)).sum(dim=1)
        variance = logprobs.sub_(mean[:, None]).square_().mul_(probabilities).sum(dim=1)
        rank = likelier.sum(dim=1) + 1
        mass_above = likelier.mul_(probabilities).sum(dim=1).clamp_(max=1)
        kind_mass = probabilities @ self._kind_matrix[:, : logits.shape[1]].T
        single = torch.stack([ids.float(), logprob, rank, mass_above, mean.abs(), variance], dim=1)
        return torch.cat([single, kind_mass, top.indices.float(), top.values], dim=1)
