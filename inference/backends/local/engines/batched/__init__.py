"""The engine for GPUs. It runs the model's own layers on many sequences in one pass.

Only attention needs to know where one sequence ends and the next begins, so only attention is ours.

batched_engine       sorts a step's chunks into passes, and builds each pass's inputs
page_pool            the KV cache of all sequences, in pages
paged_attention      the attention that transformers calls, which writes and reads those pages
decode_kernel        chooses a kernel that attends to the pages in place, when decoding
gathered_attention   attention by torch on a copy of the pages, for prefill and as the fallback
cuda_graphs          records decode passes, and replays them
"""
