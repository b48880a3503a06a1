"""The arithmetic that the engines call: torch routines, a Triton kernel, and Numba kernels."""
