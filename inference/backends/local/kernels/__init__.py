"""The arithmetic that the engines call. Nothing here knows of an engine or of a model.

half_matmul        multiplies float32 rows by half weights, with float32's accuracy
logit_stats        reduces logits to each position's stats, on any device
stats_table        the layout of the table that holds those stats
triton_attention   paged attention for decoding on CUDA
availability       tries a kernel before it is used, and imports Numba's only on demand
cpu/               the Numba kernels
"""
