"""The records that Python hands to the kernels. Addresses are integers; strides count floats."""

import numpy as np

NORM, TO_BFLOAT16, MATMUL, STORE_KV, ATTEND, REDUCE = range(6)  # kinds of operation
# An epilogue says what a matmul or a norm does with its result: store it, add it to the target, or
# apply an activation first. The gated ones must come last.
STORE, ADD, GELU, EXACT_GELU, SILU_GATE, GELU_GATE = range(6)
BLOCK = 64  # positions in a block of keys and values

Field = float | np.ndarray | None


def _record_layout(integers: str, floats: str = "") -> np.dtype:
    """Make a structured dtype from the names of its int64 and its float32 fields."""
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float32) for name in floats.split()], align=True)


# One step of the model, which is the same in every pass.
OPERATION = _record_layout(
    "kind source source_stride target target_stride weights bias width "
    "in_lm_head "  # if so, it works only on the batch's `lm_head_rows`
    "centred "  # NORM: subtract the mean, as LayerNorm does
    "panels panel_floats mode epilogue "  # MATMUL
    "layer heads key_heads "  # STORE_KV and ATTEND; `width` is a head's size
    "rotary_dim rope_offset "  # STORE_KV: how many dimensions get RoPE, and where its angles are
    "window "  # ATTEND: how many positions a query sees, or 0 for all
    "alternatives",  # REDUCE
    floats="epsilon scale",
)

# What one pass reads.
BATCH = _record_layout(
    "rows positions "
    "block_tables "  # row by row, the address of the list of blocks of each sequence that has it
    "table_starts "  # where each row's addresses begin, and at last where they end
    "rope_table rope_stride "  # for each row and each RoPE, the cosines and then the sines
    "lm_head_row_count lm_head_rows "  # the rows that get logits; for REDUCE, each row's token
    "tile_count tiles "  # for ATTEND: the first query and the count of queries, for each tile
    "threads"
)


def record(layout: np.dtype, **fields: Field) -> np.ndarray:
    """Make an array of one record. A field that is None or left out is 0.

    An array is stored as its address, so the caller must keep it alive.
    """
    array = np.zeros(1, layout)
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            array[name] = value.ctypes.data
        elif value is not None:
            array[name] = value
    return array
