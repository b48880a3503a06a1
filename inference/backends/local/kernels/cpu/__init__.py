"""The CPU kernels, which Numba compiles. Most of them are the tuned engine's.

The kernels:

    packed_matmul     a linear layer, with its bias and activation
    block_attention   RoPE, the writes to the KV cache, and attention
    norms             RMSNorm and LayerNorm, and rounding a row to bfloat16
    reduce_row        turns a row of logits into its stats
    torch_ops/        kernels that take torch tensors, for the other engines

What runs them:

    operations        the records that describe a kernel's work
    thread_pool       runs a list of operations on every core
    code_cache        stores the compiled code on disk

What they build on:

    simd              vectors, raw pointers and atomic counters, as LLVM instructions
    tile              the innermost loop of every matmul
    weight_packing    lays out weights in the order in which `tile` reads them
    allocation        aligned memory
"""
