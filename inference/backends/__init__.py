"""The back ends, which run a model: token ids go in, and `TokenStats` come out.

protocol    what every back end offers, and the records that it takes and returns
factory     chooses the back end for a model's options
local/      runs the model in this process, with torch
vllm/       sends the requests to a vLLM server
sampling    chooses the next token of each reply from its logits
tensors     copies Python numbers to a device
"""
