"""Finds a transformers model's layers, and changes what passes through them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel

Layer = Any  # a torch module, whose attributes differ from one architecture or library to the next
Forward = Callable[..., torch.Tensor]
BlockOutput = Any  # the hidden states, or a tuple that begins with them


def is_4bit(layer: Layer) -> bool:
    """Tell whether a layer is bitsandbytes' 4-bit one, and not PEFT's wrapper of the same name."""
    return type(layer).__name__ == "Linear4bit" and hasattr(layer, "compute_dtype")


def is_8bit(layer: Layer) -> bool:
    """Tell whether a layer is bitsandbytes' 8-bit one, and not PEFT's wrapper of the same name."""
    return type(layer).__name__ == "Linear8bitLt" and hasattr(layer, "init_8bit_state")


def int8_absmax(layer: Layer) -> torch.Tensor:
    """Return the largest magnitude of each output's weights, which scales an 8-bit layer."""
    # bitsandbytes calls these SCB, and moves them from the weight to `state` in the first pass.
    return layer.state.SCB if layer.weight.SCB is None else layer.weight.SCB


def replace_forward(layer: Layer, forward: Forward) -> Forward:
    """Replace a layer's `forward`, and return the previous one."""
    # accelerate wraps `forward` to fetch the weights, and keeps the original as `_old_forward`.
    name = "_old_forward" if hasattr(layer, "_old_forward") else "forward"
    previous = getattr(layer, name)
    setattr(layer, name, forward)
    return previous


def find_blocks(module: PreTrainedModel) -> list[Layer]:
    """Return the model's transformer blocks in order, or an empty list if they are not found.

    The list is empty too for a model with remote code, whose blocks could return anything.
    """
    text_config = module.config.get_text_config()
    layer_count = getattr(text_config, "num_hidden_layers", 0)
    # In a multimodal model, search only the language model, and not the vision tower.
    body = module if text_config is module.config else module.get_decoder()
    candidates = [
        layer
        for layer in body.modules()
        if isinstance(layer, torch.nn.ModuleList) and len(layer) == layer_count
    ]
    # Other lists may have an item for each layer too, but the blocks have the most submodules.
    blocks = list(max(candidates, key=lambda layers: len(list(layers.modules())), default=[]))
    if blocks and type(blocks[0]).__module__.startswith("transformers."):
        return blocks
    return []


@contextmanager
def logits_of_every_layer(blocks: list[Layer]) -> Iterator[None]:
    """Make a pass of one sequence return logits for every layer, along the batch dimension.

    A hook replaces the last block's output with all the blocks' outputs, so the model applies its
    own final norm and LM head to each.
    """
    outputs: list[torch.Tensor] = []

    def collect(block: Layer, _: object, output: BlockOutput) -> BlockOutput | None:
        """Save a block's hidden states. At the last block, return all of them as one batch."""
        is_tensor = isinstance(output, torch.Tensor)
        outputs.append((output if is_tensor else output[0]).clone())
        if block is not blocks[-1]:
            return None
        # Find the batch dimension by its size, 1, because in Gemma 3n it is not dimension 0.
        batch_dim = outputs[-1].shape.index(1)
        stacked = torch.cat([hidden.to(outputs[-1].device) for hidden in outputs], dim=batch_dim)
        return stacked if is_tensor else (stacked, *output[1:])

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(collect))
        yield
