"""What the tuned engine and the other engines' CPU kernels share.

`simd` and `tile` supply vector instructions, `allocation` aligns memory, `operations` describes
a kernel's work, `reduce` turns logits into each position's numbers, and `code_cache` keeps the
compiled kernels.
"""
