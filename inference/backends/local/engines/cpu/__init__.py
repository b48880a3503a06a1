"""Numba kernels for the engines that run transformers' own layers on a CPU."""

from inference.backends.local.engines.cpu.attention import attend
from inference.backends.local.engines.cpu.multiplying import multiply
from inference.backends.local.engines.cpu.reducing import reduce
from inference.backends.local.engines.native.simd import HAS_VECTORS

__all__ = ["HAS_VECTORS", "attend", "multiply", "reduce"]
