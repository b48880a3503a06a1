"""The back end that runs the model in this process, with torch.

A request goes from `torch_backend` to `scheduling/`, which batches it with others. One of the
`engines/` runs each batch through the model's layers, and calls `kernels/` for the arithmetic.

loading, load_plan        settle how a model is to be loaded, and load it
hardware, device_memory   choose the device and the dtype, and measure the free memory
in_memory_backend         runs a model that its owner has loaded already
model_lock                lets one thread at a time use a model
transformers_generate     runs transformers' `generate`, for beam search and the like
reference                 plain transformers, which the `check` command compares an engine with
"""
