"""Reducing logits to each position's numbers, on their own device and without sorting."""

import numpy as np
import torch

from inference.backends.protocol import Readings
from inference.text.vocabulary import TokenKind

# A CPU is quickest on slices that stay in its cache; a GPU on few, large ones.
CPU_SLICE_VALUES = 1 << 20
GPU_SLICE_VALUES = 1 << 24
# exp() of this is 0 in float32, so it can stand for minus infinity in a product.
LOWEST_LOGPROB = -1e4
FIXED_COLUMNS = 6 + len(TokenKind)  # then the alternatives' ids, and their log-probabilities


def readings_from_table(table: np.ndarray) -> Readings:
    middle = (FIXED_COLUMNS + table.shape[1]) // 2
    kind_mass, top_ids, top_logprobs = (
        table[:, 6:FIXED_COLUMNS],
        table[:, FIXED_COLUMNS:middle],
        table[:, middle:],
    )
    index, logprob, rank, mass_above, entropy, variance = table[:, :6].T
    return Readings(
        index.astype(np.int64),
        logprob,
        rank.astype(np.int64),
        mass_above,
        entropy,
        variance,
        kind_mass,
        top_ids.astype(np.int64),
        top_logprobs,
        table[:, :0],
    )


class Reducer:
    def __init__(self, token_kinds: np.ndarray) -> None:
        kinds = torch.from_numpy(token_kinds).long()
        self._kind_matrix = torch.nn.functional.one_hot(kinds, len(TokenKind)).T.float()

    def read(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> Readings:
        """`logits` is [rows, vocabulary], and `ids` holds the token that came at each row."""
        self._kind_matrix = self._kind_matrix.to(logits.device)
        values = CPU_SLICE_VALUES if logits.is_cpu else GPU_SLICE_VALUES
        height = max(values // logits.shape[1], 1)
        slices = zip(logits.split(height), ids.split(height), strict=True)
        # One table, so that the host waits for the device once. Ids are exact in float32.
        table = torch.cat([self._reduce(*each, alternatives) for each in slices]).cpu().numpy()
        return readings_from_table(table)

    def _reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        logits = logits.float()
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
