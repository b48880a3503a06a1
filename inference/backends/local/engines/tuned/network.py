"""A model as the kernels see it: packed weights, buffers, and the operations of one pass."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from transformers import PretrainedConfig

from inference.backends.local.engines.layers import Layer
from inference.backends.local.kernels.cpu import operations as ops
from inference.backends.local.kernels.cpu.allocation import FLOAT_BYTES, Arena
from inference.backends.local.kernels.cpu.simd import LANES
from inference.backends.local.kernels.cpu.tile import (
    BFLOAT16,
    BFLOAT16_WEIGHTS,
    FLOAT16,
    FLOAT32,
    GROUP,
    HAS_BFLOAT16,
    INT8,
    PANEL,
    TILE,
)
from inference.backends.local.kernels.cpu.weight_packing import (
    is_exact_in_bfloat16,
    pack,
    pack_float16,
    pack_int8,
    unpack_rows,
)

MAX_ROWS = 1024  # in one pass. Memory for rows that are never used is never touched.
# By the dtype of the packed weights. numpy has no bfloat16, so int16 stands for it.
MATMUL_MODES = {"float32": FLOAT32, "float16": FLOAT16, "int16": BFLOAT16_WEIGHTS, "int8": INT8}


class Rope(NamedTuple):
    """One of a model's rotary embeddings. Gemma 3 has two, for its two types of layer."""

    frequencies: np.ndarray
    scale: float
    table_offset: int  # where its cosines begin in a row of `Network.rope_table`


def head_size_of(config: PretrainedConfig) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


class Network:
    """A model's operations, which are added layer by layer, and the memory that they use.

    An operation reads one named buffer and writes another. A buffer is [rows, width].
    """

    def __init__(self, config: PretrainedConfig, dtype: str) -> None:
        """Start an empty network. `dtype` is float32 for exact numbers, or bfloat16 or int8."""
        self.config = config
        self._dtype = dtype
        self._arena = Arena()
        self.heads: int = config.num_attention_heads
        self.key_heads: int = getattr(config, "num_key_value_heads", self.heads)
        self.head_size = head_size_of(config)
        self.embedding_scale = 1.0
        self.norm_offset = 0  # added to each norm's weights, which Gemma stores less 1
        self.layer_count = 0
        self.operations: list[np.ndarray] = []
        self.buffers: dict[str, np.ndarray] = {}
        self._arrays: list[np.ndarray] = []  # kept alive, as operations hold only addresses
        self._in_lm_head = False  # true once the operations of the last norm and LM head begin
        self._embedding = np.empty(0)
        self._position_embedding: np.ndarray | None = None
        self._ropes: list[Rope] = []
        self._ensure_buffer("residual", config.hidden_size)

    def embed(self, ids: np.ndarray, positions: np.ndarray) -> None:
        """Write the tokens' embeddings to the first rows of the residual stream."""
        rows = unpack_rows(self._embedding, ids) * self.embedding_scale
        if self._position_embedding is not None:
            rows += self._position_embedding[positions]
        self.buffers["residual"][: len(ids), : rows.shape[1]] = rows

    def rope_table(self, positions: np.ndarray) -> np.ndarray:
        """Return a row for each position, with the cosines and then the sines of each RoPE."""
        parts = [np.empty((len(positions), 0), np.float32)]  # a model may have no RoPE
        for frequencies, scale, _ in self._ropes:
            angles = positions.astype(np.float32)[:, None] * frequencies
            parts += [np.cos(angles) * scale, np.sin(angles) * scale]
        return np.concatenate(parts, axis=1)

    def add_position_embedding(self, embedding: Layer) -> None:
        weight = embedding.weight
        self._position_embedding = self._store_float32(weight).reshape(weight.shape)

    def add_rope(self, frequencies: torch.Tensor, scale: float) -> Rope:
        """Register a rotary embedding, and return it for `add_attention`."""
        # A row of `rope_table` has a cosine and a sine for each frequency of each earlier RoPE.
        table_offset = sum(2 * len(rope.frequencies) for rope in self._ropes)
        self._ropes.append(Rope(self._store_float32(frequencies), float(scale), table_offset))
        return self._ropes[-1]

    def add_norm(self, source: str, target: str, layer: Layer, epilogue: int = ops.STORE) -> None:
        """Add an RMSNorm, or a LayerNorm if the layer has a bias, between two named buffers."""
        is_layer_norm = hasattr(layer, "bias")
        width = len(layer.weight)
        self._add_operation(
            ops.NORM,
            source,
            self._ensure_buffer(target, width),
            width=width,
            epilogue=epilogue,
            weights=self._store_norm_weights(layer.weight),
            bias=self._store_float32(layer.bias) if is_layer_norm else None,
            centred=is_layer_norm,
            epsilon=_epsilon(layer),
        )

    def add_linear(
        self,
        source: str,
        target: str,
        weight: torch.Tensor,
        bias: torch.Tensor | None = None,
        epilogue: int = ops.STORE,
    ) -> np.ndarray:
        """Add a linear layer whose `weight` is [outputs, depth], and return that weight packed."""
        # The QKV projection is never quantized: it is small, and would lose the most accuracy.
        packed = self._pack(weight, may_be_int8=target != "qkv")
        outputs, depth = weight.shape
        if epilogue in (ops.SILU_GATE, ops.GELU_GATE):  # a gate and its value give one output
            outputs //= 2
        mode = MATMUL_MODES[packed.dtype.name]
        if self._dtype == "bfloat16" and HAS_BFLOAT16:
            # The CPU's bfloat16 instruction needs the input rounded too, two values to a float.
            rounded_source = self._ensure_buffer(f"bfloat16 {source}", depth // 2)
            self._add_operation(ops.TO_BFLOAT16, source, rounded_source, width=depth)
            source = rounded_source
            mode = BFLOAT16
        self._add_operation(
            ops.MATMUL,
            source,
            self._ensure_buffer(target, outputs),
            weights=packed,
            bias=None if bias is None else self._store_float32(bias),
            width=depth,
            panels=len(packed),
            panel_floats=packed[0].nbytes // FLOAT_BYTES,
            mode=mode,
            epilogue=epilogue,
        )
        return packed

    def add_attention(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        scale: float,
        rope: Rope | None = None,
        window: int | None = None,
        norms: Sequence[Layer] = (),
    ) -> None:
        """Add the QKV projection and attention, from the buffer "normed" to "attended".

        `norms` holds the norm of each head's queries and that of its keys, if the model has them.
        """
        self.add_linear("normed", "qkv", weight, bias)
        shape = {
            "layer": self.layer_count,
            "heads": self.heads,
            "key_heads": self.key_heads,
            "width": self.head_size,
        }
        extras: dict[str, ops.Field] = {}
        if norms:
            weights = torch.cat([norm.weight for norm in norms])
            extras |= {"weights": self._store_norm_weights(weights), "epsilon": _epsilon(norms[0])}
        if rope:
            extras |= {"rotary_dim": 2 * len(rope.frequencies), "rope_offset": rope.table_offset}
        # This applies the norms and RoPE in place, and then caches the keys and values.
        self._add_operation(ops.STORE_KV, "qkv", "qkv", **shape, **extras)
        attended = self._ensure_buffer("attended", self.heads * self.head_size)
        self._add_operation(ops.ATTEND, "qkv", attended, scale=scale, window=window, **shape)
        self.layer_count += 1

    def add_lm_head(self, norm: Layer, head: Layer, embedding: Layer) -> None:
        """Add the last norm and the LM head, and store the embedding, which may be tied to it."""
        self._in_lm_head = True
        self.add_norm("residual", "normed", norm)
        packed_head = self.add_linear("normed", "logits", head.weight, head.bias)
        if head.weight is embedding.weight:
            self._embedding = packed_head
        else:
            self._embedding = self._pack(embedding.weight)

    def _pack(self, weight: torch.Tensor, may_be_int8: bool = True) -> np.ndarray:
        """Quantize a matrix or convert it to floats, and lay it out for the matmul kernel."""
        weight = weight.detach()
        fills_whole_groups = weight.shape[1] % GROUP == 0  # each group of int8 weights has a scale
        if self._dtype == "int8" and may_be_int8 and fills_whole_groups:
            packed = pack_int8(weight, self._arena)
        else:
            packed = self._pack_unquantized(weight)
        self._arrays.append(packed)  # keeps it alive, as an operation holds only its address
        return packed

    def _pack_unquantized(self, weight: torch.Tensor) -> np.ndarray:
        """Pack a matrix in 16 bits, or in float32 if a float32 network needs that to stay exact."""
        # A bfloat16 network rounds float16 weights, but the others keep them as they are.
        if weight.dtype == torch.float16 and self._dtype in ("float32", "int8"):
            return pack_float16(weight, self._arena)
        needs_float32 = self._dtype == "float32" and not is_exact_in_bfloat16(weight)
        in_bfloat16 = not needs_float32
        return pack(weight, in_bfloat16, self._arena)

    def _store_norm_weights(self, weights: torch.Tensor) -> np.ndarray:
        """Store the factors by which a norm multiplies: its weights, or 1 + weights in Gemma."""
        return self._store_float32(weights.float() + self.norm_offset)

    def _store_float32(self, values: torch.Tensor) -> np.ndarray:
        """Return a flat float32 copy, with padding after it so that a whole panel can be read."""
        size = values.numel()
        array = self._arena.zeros((size + PANEL,))[:size]
        array[:] = values.detach().float().flatten().numpy()
        self._arrays.append(array)  # keeps it alive, as an operation holds only its address
        return array

    def _ensure_buffer(self, name: str, width: int) -> str:
        """Allocate a buffer unless one of this name exists, and return the name."""
        if name not in self.buffers:
            # Padding by one vector keeps neighbouring rows in different sets of the CPU's cache.
            stride = math.ceil(width / PANEL) * PANEL + LANES
            # A matmul may read a whole tile of rows, even past the last row of the pass.
            self.buffers[name] = self._arena.zeros((MAX_ROWS + TILE, stride))
        return name

    def _add_operation(self, kind: int, source: str, target: str, **fields: ops.Field) -> None:
        """Append an operation that reads the buffer named `source` and writes `target`."""
        operation = ops.record(
            ops.OPERATION,
            kind=kind,
            source=self.buffers[source],
            source_stride=self.buffers[source].shape[1],
            target=self.buffers[target],
            target_stride=self.buffers[target].shape[1],
            in_lm_head=self._in_lm_head,
            **fields,
        )
        self.operations.append(operation)


def _epsilon(norm: Layer) -> float:
    return norm.eps if hasattr(norm, "eps") else norm.variance_epsilon
