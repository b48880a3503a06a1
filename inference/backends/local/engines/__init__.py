"""The engines, each of which is one way to run a model's layers on a batch of token ids.

`base` defines `Engine`. `selection` tries the engines in this order, and takes the first that
supports the model and passes `self_check`:

    tuned/      our own Numba kernels run the whole model, on a CPU
    batched/    transformers' layers with our paged attention, mainly for GPUs
    padded      transformers' layers and attention, with replies padded into a batch
    plain       transformers alone, where replies take turns
    uncached    the plain engine without a KV cache
    masked      for masked models, such as BERT

The other files serve several engines:

    pass_rows       lays out a pass, so that a prefix that its chunks share is computed once
    half_weights    computes in float32 on weights that stay in half precision
    plain_float32   does the same with torch alone, as the reference for checks
    layers          finds and hooks a transformers model's layers
    lm_head         chooses the positions that get logits, and keeps the logits in float32
    rope            reads the RoPE settings of a model's config
"""
