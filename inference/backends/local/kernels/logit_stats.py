"""Reduces logits to each position's stats, on their own device and without sorting."""

import numpy as np
import torch

from inference.backends.local.kernels.availability import cpu_kernels
from inference.backends.local.kernels.stats_table import LOWEST_LOGPROB, column_count
from inference.text.vocabulary import TokenKind

# A CPU is quickest on slices that stay in its cache; a GPU on few, large ones.
CPU_SLICE_VALUES = 1 << 20
GPU_SLICE_VALUES = 1 << 24


class Reducer:
    """Turns logits into the table that `stats_table` describes."""

    def __init__(self, token_kinds: np.ndarray) -> None:
        kinds = torch.from_numpy(token_kinds).long()
        one_hot = torch.nn.functional.one_hot(kinds, len(TokenKind))
        self._kind_matrix = one_hot.T.float().contiguous()  # [kinds, vocabulary]

    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        """Return the table for `logits`, [rows, vocabulary], where `ids` has each row's token."""
        self._kind_matrix = self._kind_matrix.to(logits.device)
        rows, vocabulary_size = logits.shape
        alternatives = min(alternatives, vocabulary_size)
        if logits.is_cpu and cpu_kernels():
            kind_matrix = self._kind_matrix[:, :vocabulary_size]
            table = logits.new_empty(rows, column_count(alternatives))
            cpu_kernels().reduce(logits, ids, alternatives, kind_matrix, table)
            return table

        slice_values = CPU_SLICE_VALUES if logits.is_cpu else GPU_SLICE_VALUES
        slice_rows = max(slice_values // vocabulary_size, 1)
        slices = zip(logits.split(slice_rows), ids.split(slice_rows), strict=True)
        return torch.cat([self._reduce(part, part_ids, alternatives) for part, part_ids in slices])

    def _reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        """Reduce a few rows of logits with torch, reusing tensors in place to save memory."""
        likelier = (logits > logits.gather(1, ids[:, None])).float()  # [rows, vocabulary]
        logprobs = logits.log_softmax(dim=1)
        logprob = logprobs.gather(1, ids[:, None])[:, 0]
        top = logprobs.topk(alternatives)
        probabilities = logprobs.exp()
        logprobs.clamp_(min=LOWEST_LOGPROB)  # or 0 * -inf would give NaN
        mean_logprob = (probabilities * logprobs).sum(dim=1)
        squared_deviations = logprobs.sub_(mean_logprob[:, None]).square_()
        variance = squared_deviations.mul_(probabilities).sum(dim=1)
        rank = likelier.sum(dim=1) + 1
        mass_above = likelier.mul_(probabilities).sum(dim=1).clamp_(max=1)
        kind_one_hot = self._kind_matrix[:, : logits.shape[1]].T  # [vocabulary, kinds]
        kind_mass = probabilities @ kind_one_hot  # the total probability of each `TokenKind`
        entropy = mean_logprob.abs()  # negating would turn 0 into -0
        scalars = torch.stack([ids.float(), logprob, rank, mass_above, entropy, variance], dim=1)
        return torch.cat([scalars, kind_mass, top.indices.float(), top.values], dim=1)
