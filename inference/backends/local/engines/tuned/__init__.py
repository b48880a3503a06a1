"""The tuned engine: a transformer as a list of operations, run by kernels that Numba compiles.

tuned_engine    the `Engine` itself, with its KV cache in blocks
architectures   says which models are supported, and adds each one's layers to a `Network`
network         holds the packed weights, the buffers and the operations of a forward pass
program         builds the tables for one pass's chunks, and runs the operations on them

The kernels, and the thread pool that runs them on every core, are in `kernels/cpu/`.
"""
