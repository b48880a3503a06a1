"""Numba kernels for the engines that run transformers' own layers on a CPU."""

from inference.backends.local.kernels.cpu.simd import HAS_VECTORS
from inference.backends.local.kernels.cpu.torch_ops.decode_attention import attend
from inference.backends.local.kernels.cpu.torch_ops.reduce_logits import reduce
from inference.backends.local.kernels.cpu.torch_ops.widening_matmul import multiply

__all__ = ["HAS_VECTORS", "attend", "multiply", "reduce"]
