"""Numba kernels on torch tensors, for the engines that run transformers' own layers on a CPU.

widening_matmul    `multiply`: float32 rows by half or 8-bit weights
decode_attention   `attend`: paged attention for decoding
reduce_logits      `reduce`: logits to their stats
threads            compiles such a kernel, and runs it on every core
"""

from inference.backends.local.kernels.cpu.simd import HAS_SIMD
from inference.backends.local.kernels.cpu.torch_ops.decode_attention import attend
from inference.backends.local.kernels.cpu.torch_ops.reduce_logits import reduce
from inference.backends.local.kernels.cpu.torch_ops.widening_matmul import multiply

__all__ = ["HAS_SIMD", "attend", "multiply", "reduce"]
