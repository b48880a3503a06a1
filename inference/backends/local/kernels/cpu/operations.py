"""The records that Python hands to the kernels. Addresses are integers; strides count floats."""

import numpy as np

NORM, NARROW, MATMUL, STORE_KV, ATTEND, REDUCE = range(6)  # kinds of operation
STORE, ADD, GELU, EXACT_GELU, SILU_GATE, GELU_GATE = range(6)  # how a product or a norm ends
BLOCK = 64  # positions in a block of keys and values


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float32) for name in floats.split()], align=True)


OPERATION = _record(
    "kind source source_stride target target_stride weights bias width "
    "wanted_only "  # it works on the rows whose logits are wanted
    "centred "  # NORM: subtract the mean, as LayerNorm does
    "panels panel_floats form ending "  # MATMUL
    "layer heads key_heads "  # STORE_KV and ATTEND; `width` is a head's size
    "rotated rotation "  # STORE_KV: how many dimensions turn, and where their angles begin
    "window "  # ATTEND: how many positions a query sees, or 0 for all
    "alternatives",  # REDUCE
    floats="epsilon scale",
)

BATCH = _record(
    "rows positions "
    "block_tables "  # row by row, the address of the list of blocks of each sequence that has it
    "table_starts "  # where each row's addresses begin, and at last where they end
    "rotations rotation_stride "  # for each row and rotation, the cosines and then the sines
    "wanted_count wanted "  # the rows whose logits are wanted; for REDUCE, each row's token
    "tile_count tiles "  # for ATTEND: the first query and the count of queries, for each tile
    "threads"
)


def record(layout: np.dtype, **fields: float | np.ndarray | None) -> np.ndarray:
    """Arrays are stored as their address, so the caller must keep them alive."""
    made = np.zeros(1, layout)
    for name, value in fields.items():
        made[name] = value.ctypes.data if isinstance(value, np.ndarray) else value or 0
    return made
