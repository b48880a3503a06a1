"""The table in which an engine gives each position's numbers."""

from typing import Any

import numpy as np

from inference.backends.protocol import TokenStats
from inference.text.vocabulary import TokenKind

# exp() of this is 0 in float32, so it can stand for minus infinity in a product.
LOWEST_LOGPROB = -1e4
# A row of the table has the token's id, log-probability, rank, mass above, entropy and variance,
# and the mass of each kind. The alternatives' ids follow, and then their log-probabilities. Ids
# are exact in float32.
FIXED_COLUMNS = 6 + len(TokenKind)


def alternative_ids(table: Any) -> Any:
    return table[:, FIXED_COLUMNS : (FIXED_COLUMNS + table.shape[1]) // 2]


def stats_from_table(table: np.ndarray, after_sampling: np.ndarray) -> TokenStats:
    index, logprob, rank, mass_above, entropy, variance = table[:, :6].T
    top_ids = alternative_ids(table)
    return TokenStats(
        ids=index.astype(np.int64),
        logprob=logprob,
        rank=rank.astype(np.int64),
        mass_above=mass_above,
        entropy=entropy,
        variance=variance,
        kind_mass=table[:, 6:FIXED_COLUMNS],
        top_ids=top_ids.astype(np.int64),
        top_logprobs=table[:, FIXED_COLUMNS + top_ids.shape[1] :],
        after_sampling=after_sampling,
    )
