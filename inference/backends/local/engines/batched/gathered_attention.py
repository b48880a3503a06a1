"""Attention by torch, over keys and values that have been gathered into a row for each sequence."""

from typing import NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

QUERIES_AT_ONCE = 256  # where every score has to be held


class Rule(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int  # how many of the latest tokens it sees, or 0 for all
    cap: float  # on the scores, as in Gemma 2, or 0 for none
    sinks: torch.Tensor | None  # for each head, a score that takes a share, as in gpt-oss

    def hidden(self, positions: torch.Tensor, length: int) -> torch.Tensor:
        """Tell which keys a query may not see, as [sequences, 1, queries, keys]."""
        own, places = positions[:, None, :, None], torch.arange(length, device=positions.device)
        return (places > own) | (places <= own - self.window) if self.window else places > own


def attend_gathered(
    queries: torch.Tensor, seen: torch.Tensor, hidden: torch.Tensor | None, rule: Rule
) -> torch.Tensor:
    """Give [sequences, heads, queries, value size].

    `queries` is [sequences, heads, queries, key size], and `seen` is [sequences, keys, key heads,
    key size + value size]. If nothing is `hidden`, each query sees the keys up to its own.
    """
    seen, group = seen.transpose(1, 2), queries.shape[1] // seen.shape[2]
    seen = seen.repeat_interleave(group, dim=1) if group > 1 else seen
    keys, values = seen.tensor_split([queries.shape[3]], dim=3)
    if hidden is None:
        return scaled_dot_product_attention(queries, keys, values, is_causal=True, scale=rule.scale)
    if not rule.cap and rule.sinks is None:
        return scaled_dot_product_attention(queries, keys, values, ~hidden, scale=rule.scale)
    hidden = hidden.expand(-1, -1, queries.shape[2], -1)
    slices = zip(queries.split(QUERIES_AT_ONCE, 2), hidden.split(QUERIES_AT_ONCE, 2), strict=True)
    return torch.cat([_weights(part, keys, mask, rule) @ values for part, mask in slices], dim=2)


def _weights(
    queries: torch.Tensor, keys: torch.Tensor, hidden: torch.Tensor, rule: Rule
) -> torch.Tensor:
    scores = (queries @ keys.mT).float() * rule.scale
    if rule.cap:
        scores = (scores / rule.cap).tanh() * rule.cap
    scores = scores.masked_fill_(hidden, -torch.inf)
    if rule.sinks is not None:
        sinks = rule.sinks[:, None, None].expand(*scores.shape[:3], 1)
        scores = torch.cat([scores, sinks], dim=3)
    return scores.softmax(dim=3)[..., : keys.shape[2]].to(queries.dtype)
