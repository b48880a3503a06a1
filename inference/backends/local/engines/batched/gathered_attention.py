"""Attention by torch, over keys and values that have been gathered into a row for each sequence."""

from typing import NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

QUERIES_AT_ONCE = 256  # bounds the score matrix, where we have to build it ourselves


class AttentionParams(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int  # how many of the latest tokens it sees, or 0 for all
    softcap: float  # limits the scores by tanh, as in Gemma 2, or is 0 for no limit
    sinks: torch.Tensor | None  # [heads], an extra score in each softmax, as in gpt-oss

    def masked_keys(self, positions: torch.Tensor, length: int) -> torch.Tensor:
        """Return True for each key that a query may not see, as [sequences, 1, queries, keys].

        `positions` is [sequences, queries], and `length` is the number of keys.
        """
        query_positions = positions[:, None, :, None]
        key_positions = torch.arange(length, device=positions.device)
        is_later = key_positions > query_positions
        if not self.window:
            return is_later
        return is_later | (key_positions <= query_positions - self.window)


def attend_gathered(
    queries: torch.Tensor, kv: torch.Tensor, masked: torch.Tensor | None, params: AttentionParams
) -> torch.Tensor:
    """Return attention's output, as [sequences, heads, queries, value size].

    `queries` is [sequences, heads, queries, key size], and `kv` is [sequences, keys, key heads,
    key size + value size]. If `masked` is None, each query sees the keys up to its own.
    """
    heads_per_key_head = queries.shape[1] // kv.shape[2]
    kv = kv.transpose(1, 2)
    if heads_per_key_head > 1:
        kv = kv.repeat_interleave(heads_per_key_head, dim=1)
    key_size = queries.shape[3]
    keys, values = kv.tensor_split([key_size], dim=3)  # [sequences, heads, keys, size]
    if masked is None:
        return scaled_dot_product_attention(
            queries, keys, values, is_causal=True, scale=params.scale
        )
    if not params.softcap and params.sinks is None:
        return scaled_dot_product_attention(queries, keys, values, ~masked, scale=params.scale)

    # torch's own attention has neither a softcap nor sinks.
    masked = masked.expand(-1, -1, queries.shape[2], -1)
    query_parts = queries.split(QUERIES_AT_ONCE, dim=2)
    slices = zip(query_parts, masked.split(QUERIES_AT_ONCE, dim=2), strict=True)
    outputs = [_weights(part, keys, part_masked, params) @ values for part, part_masked in slices]
    return torch.cat(outputs, dim=2)


def _weights(
    queries: torch.Tensor, keys: torch.Tensor, masked: torch.Tensor, params: AttentionParams
) -> torch.Tensor:
    """Return the attention weights, as [sequences, heads, queries, keys]."""
    scores = (queries @ keys.mT).float() * params.scale
    if params.softcap:
        scores = (scores / params.softcap).tanh() * params.softcap
    scores = scores.masked_fill_(masked, -torch.inf)
    if params.sinks is not None:
        sinks = params.sinks[:, None, None].expand(*scores.shape[:3], 1)
        scores = torch.cat([scores, sinks], dim=3)
    # A sink takes its share of the softmax but has no value, so its column is cut off.
    return scores.softmax(dim=3)[..., : keys.shape[2]].to(queries.dtype)
