"""A model as the kernels see it: packed weights, buffers, and the operations of one pass."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from inference.backends.local.kernels.cpu import operations as ops
from inference.backends.local.kernels.cpu.allocation import Arena
from inference.backends.local.kernels.cpu.simd import LANES
from inference.backends.local.kernels.cpu.tile import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    GROUP,
    HAS_BFLOAT16,
    INT8,
    PANEL,
    TILE,
    WIDENED,
)
from inference.backends.local.kernels.cpu.weight_packing import (
    is_bfloat16,
    pack,
    pack_float16,
    pack_int8,
    unpack_rows,
)

MOST_ROWS = 1024  # in one pass. Memory for rows that are never used is never touched.
# By the type of the packed weights.
FORMS = {"float32": FLOAT32, "float16": FLOAT16, "int16": WIDENED, "int8": INT8}


class Rope(NamedTuple):
    frequencies: np.ndarray
    scale: float
    offset: int  # in a row of `Network.rotations`


def head_size_of(config: Any) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


class Network:
    """Built layer by layer. Operations name the buffers that they read and write."""

    def __init__(self, config: Any, dtype: str) -> None:
        """`dtype` is float32 for exact numbers, or else bfloat16 or int8 for the weights."""
        self.config, self._dtype = config, dtype
        self._arena = Arena()
        self.heads: int = config.num_attention_heads
        self.key_heads: int = getattr(config, "num_key_value_heads", self.heads)
        self.head_size = head_size_of(config)
        self.embedding_scale = 1.0
        self.norm_offset = 0  # Gemma keeps each weight of a norm less 1
        self.layers = 0
        self.operations: list[np.ndarray] = []
        self.buffers: dict[str, np.ndarray] = {}
        self._arrays: list[np.ndarray] = []  # operations hold only their addresses
        self._wanted_only = False
        self._embedding = np.empty(0)
        self._position_embedding: np.ndarray | None = None
        self._rotations: list[Rope] = []
        self._buffer("stream", config.hidden_size)

    def embed(self, ids: np.ndarray, positions: np.ndarray) -> None:
        rows = unpack_rows(self._embedding, ids) * self.embedding_scale
        if self._position_embedding is not None:
            rows += self._position_embedding[positions]
        self.buffers["stream"][: len(ids), : rows.shape[1]] = rows

    def rotations(self, positions: np.ndarray) -> np.ndarray:
        parts = [np.empty((len(positions), 0), np.float32)]
        for frequencies, scale, _ in self._rotations:
            angles = positions.astype(np.float32)[:, None] * frequencies
            parts += [np.cos(angles) * scale, np.sin(angles) * scale]
        return np.concatenate(parts, axis=1)

    def use_learnt_positions(self, embedding: Any) -> None:
        self._position_embedding = self._keep(embedding.weight).reshape(embedding.weight.shape)

    def rotation(self, frequencies: torch.Tensor, scale: float) -> Rope:
        offset = sum(2 * len(each.frequencies) for each in self._rotations)
        self._rotations.append(Rope(self._keep(frequencies), float(scale), offset))
        return self._rotations[-1]

    def norm(
        self, layer: Any, source: str = "stream", target: str = "normed", ending: int = ops.STORE
    ) -> None:
        is_layer_norm, weight = hasattr(layer, "bias"), layer.weight
        self._add(
            ops.NORM,
            source,
            self._buffer(target, len(weight)),
            width=len(weight),
            ending=ending,
            weights=self._keep(weight.float() + self.norm_offset),
            bias=self._keep(layer.bias) if is_layer_norm else None,
            centred=is_layer_norm,
            epsilon=_epsilon(layer),
        )

    def linear(
        self,
        source: str,
        target: str,
        weight: torch.Tensor,
        bias: torch.Tensor | None = None,
        ending: int = ops.STORE,
    ) -> np.ndarray:
        """`weight` is [outputs, depth]. Returns it packed."""
        # Rounding the values costs the most accuracy, and that product is a small one.
        packed, depth = self._pack(weight, may_be_int8=target != "qkv"), weight.shape[1]
        form = FORMS[packed.dtype.name]
        if self._dtype == "bfloat16" and HAS_BFLOAT16:
            narrow = self._buffer(f"narrow {source}", depth // 2)
            self._add(ops.NARROW, source, narrow, width=depth)
            source, form = narrow, BFLOAT16
        self._add(
            ops.MATMUL,
            source,
            self._buffer(target, len(weight) // (2 if ending >= ops.SILU_GATE else 1)),
            weights=packed,
            bias=None if bias is None else self._keep(bias),
            width=depth,
            panels=len(packed),
            panel_floats=packed[0].nbytes // 4,
            form=form,
            ending=ending,
        )
        return packed

    def attention(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        scale: float,
        rotation: Rope | None = None,
        window: int | None = None,
        norms: Sequence[Any] = (),
    ) -> None:
        """From "normed" to "attended". The `norms` are for each head's queries and keys."""
        self.linear("normed", "qkv", weight, bias)
        shape = {
            "layer": self.layers,
            "heads": self.heads,
            "key_heads": self.key_heads,
            "width": self.head_size,
        }
        more: dict[str, Any] = {}
        if norms:
            weights = torch.cat([norm.weight for norm in norms]).float() + self.norm_offset
            more |= {"weights": self._keep(weights), "epsilon": _epsilon(norms[0])}
        if rotation:
            more |= {"rotated": 2 * len(rotation.frequencies), "rotation": rotation.offset}
        self._add(ops.STORE_KV, "qkv", "qkv", **shape, **more)
        attended = self._buffer("attended", self.heads * self.head_size)
        self._add(ops.ATTEND, "qkv", attended, scale=scale, window=window, **shape)
        self.layers += 1

    def head(self, norm: Any, head: Any, embedding: Any) -> None:
        self._wanted_only = True
        self.norm(norm)
        packed = self.linear("normed", "logits", head.weight, head.bias)
        self._embedding = (
            packed if head.weight is embedding.weight else self._pack(embedding.weight)
        )

    def _pack(self, weight: torch.Tensor, may_be_int8: bool = True) -> np.ndarray:
        weight = weight.detach()
        if self._dtype == "int8" and may_be_int8 and weight.shape[1] % GROUP == 0:
            self._arrays.append(pack_int8(weight, self._arena))
        elif weight.dtype == torch.float16 and self._dtype != "bfloat16":
            self._arrays.append(pack_float16(weight, self._arena))
        else:
            in_bfloat16 = self._dtype != "float32" or is_bfloat16(weight)
            self._arrays.append(pack(weight, in_bfloat16, self._arena))
        return self._arrays[-1]

    def _keep(self, values: torch.Tensor) -> np.ndarray:
        """A float32 copy, with room after it for a whole panel to be read."""
        self._arrays.append(self._arena.zeros((values.numel() + PANEL,))[: values.numel()])
        self._arrays[-1][:] = values.detach().float().flatten().numpy()
        return self._arrays[-1]

    def _buffer(self, name: str, width: int) -> str:
        if name not in self.buffers:
            # The odd lane keeps a tile's rows in different cache sets.
            stride = -(-width // PANEL) * PANEL + LANES
            self.buffers[name] = self._arena.zeros((MOST_ROWS + TILE, stride))
        return name

    def _add(self, kind: int, source: str, target: str, **fields: Any) -> None:
        for role, name in (("source", source), ("target", target)):
            fields |= {role: self.buffers[name], f"{role}_stride": self.buffers[name].shape[1]}
        self.operations.append(
            ops.record(ops.OPERATION, kind=kind, wanted_only=self._wanted_only, **fields)
        )


def _epsilon(norm: Any) -> float:
    return norm.eps if hasattr(norm, "eps") else norm.variance_epsilon
