"""The float32 table in which an engine returns its stats, with a row for each position.

A row has the token's id, log-probability, rank, mass above, entropy and variance, and then the mass
of each `TokenKind`. The alternatives' ids follow, and then their log-probabilities. Ids are exact
in float32.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from inference.backends.protocol import TokenStats
from inference.text.vocabulary import TokenKind

if TYPE_CHECKING:
    import torch

# exp() of this is 0 in float32, so it can stand for minus infinity in a multiplication.
LOWEST_LOGPROB = -1e4
SCALAR_COLUMNS = 6  # from the id to the variance
FIXED_COLUMNS = SCALAR_COLUMNS + len(TokenKind)  # all those before the alternatives

Table = TypeVar("Table", np.ndarray, "torch.Tensor")


def column_count(alternatives: int) -> int:
    """Count a table's columns. Each alternative adds two: its id and its log-probability."""
    return FIXED_COLUMNS + 2 * alternatives


def alternative_ids(table: Table) -> Table:
    """Return the alternatives' ids: the first half of the columns after the fixed ones."""
    return table[:, FIXED_COLUMNS : (FIXED_COLUMNS + table.shape[1]) // 2]


def stats_from_table(table: np.ndarray, after_sampling: np.ndarray) -> TokenStats:
    """Split a table's columns into `TokenStats`.

    `after_sampling` has the sampler's probability of each row's token and of its alternatives. It
    may have no columns, as only a request with `show_sampling` needs them.
    """
    ids, logprob, rank, mass_above, entropy, variance = table[:, :SCALAR_COLUMNS].T
    top_ids = alternative_ids(table)
    return TokenStats(
        ids=ids.astype(np.int64),
        logprob=logprob,
        rank=rank.astype(np.int64),
        mass_above=mass_above,
        entropy=entropy,
        variance=variance,
        kind_mass=table[:, SCALAR_COLUMNS:FIXED_COLUMNS],
        top_ids=top_ids.astype(np.int64),
        top_logprobs=table[:, FIXED_COLUMNS + top_ids.shape[1] :],
        after_sampling=after_sampling,
    )
