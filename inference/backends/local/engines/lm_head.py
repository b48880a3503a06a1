"""The model's last layer, which gives the logits.

They still come out of the model's own `forward`, so that any capping or scaling is applied.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch

from inference.backends.local.engines.layers import replace_forward

Choose = Callable[[torch.Tensor], torch.Tensor]


def head_input(module: Any, choose: Choose) -> AbstractContextManager[Any]:
    """Within this block, `choose` picks the positions that reach the head."""
    head = module.get_output_embeddings()
    return head.register_forward_pre_hook(lambda _, inputs: choose(inputs[0]))


def use_float32_logits(module: Any, may_change: bool = False) -> None:
    """Logits in 16 bits have so few values that many tokens would share a rank."""
    head = module.get_output_embeddings()
    if type(head) is not torch.nn.Linear or head.weight.dtype == torch.float32:
        return
    # No copy may be kept of weights that `may_change`, or that are here only during a pass.
    is_passing = may_change or head.weight.is_meta
    widened = (lambda: head.weight.float()) if is_passing else cache(head.weight.float)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        rows = hidden.flatten(0, -2)
        if rows.is_cuda and torch.__version__ >= "2.8":  # this needs no float32 copy of the weights
            logits = torch.mm(rows.to(head.weight.dtype), head.weight.T, out_dtype=torch.float32)
        else:
            logits = rows.float() @ widened().T
        return (logits if head.bias is None else logits + head.bias).unflatten(0, hidden.shape[:-1])

    replace_forward(head, forward)
