"""The tuned engine: a transformer as a list of operations, run by kernels that Numba compiles.

`architectures` turns a model into operations, `packing` lays out its weights, `program` makes a
pass of them, and `thread_pool` runs it on every core. The kernels are in `matmul`, `attention`
and `norms`, and they build on the `native` package.
"""
