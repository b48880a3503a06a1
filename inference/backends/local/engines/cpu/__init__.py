"""The tuned CPU path: a transformer as a list of operations, run by kernels that Numba compiles.

`architectures` turns a model into operations, `team` runs them on every core, and `matmul`,
`attention`, `rows` and `reduce` are the kernels. `simd` and `tile` give them vector instructions.
"""
