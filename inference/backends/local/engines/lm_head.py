"""Changes the input and the arithmetic of the LM head, the layer that gives the logits.

The logits still come out of the model's own `forward`, so that any capping or scaling is applied.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import torch
from transformers import PreTrainedModel

from inference.backends.local.engines.layers import replace_forward

SelectPositions = Callable[[torch.Tensor], torch.Tensor]  # on [batch, positions, hidden size]


def select_head_input(
    module: PreTrainedModel, select: SelectPositions
) -> AbstractContextManager[object]:
    """Return a context in which `select` picks the hidden states that reach the LM head."""
    head = module.get_output_embeddings()
    return head.register_forward_pre_hook(lambda _, inputs: select(inputs[0]))


def use_float32_logits(module: PreTrainedModel, weights_may_be_trained: bool = False) -> None:
    """Make a half-precision LM head return float32 logits.

    Logits in 16 bits have so few values that many tokens would share a rank.
    """
    head = module.get_output_embeddings()
    if type(head) is not torch.nn.Linear or head.weight.dtype == torch.float32:
        return

    def float32_weight() -> torch.Tensor:
        return head.weight.float()

    # Cache the float32 copy, unless it could go stale or the weights are offloaded.
    if not weights_may_be_trained and not head.weight.is_meta:
        float32_weight = cache(head.weight.float)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        rows = hidden.flatten(0, -2)
        if rows.is_cuda and torch.__version__ >= "2.8":  # this needs no float32 copy of the weights
            logits = torch.mm(rows.to(head.weight.dtype), head.weight.T, out_dtype=torch.float32)
        else:
            logits = rows.float() @ float32_weight().T
        if head.bias is not None:
            logits = logits + head.bias
        return logits.unflatten(0, hidden.shape[:-1])

    replace_forward(head, forward)
