"""Runs transformers' own layers in float32 on smaller weights, with torch's own operations alone.

Our products and kernels are checked against this, so it must never call one of them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from inference.backends.local.engines.layers import is_4bit, is_8bit, replace_forward
from inference.hub.weight_formats import NARROW

aten = torch.ops.aten
SLICE_VALUES = 1 << 20  # of a matrix, so that a large head is never held twice


@contextmanager
def in_plain_float32(module: Any) -> Iterator[None]:
    """Within this block, the module computes as its float32 copy would. It is not changed."""
    with ExitStack() as stack:
        for layer in module.modules():
            if is_4bit(layer) or is_8bit(layer):
                own = replace_forward(layer, partial(_dequantized_linear, layer))
                stack.callback(replace_forward, layer, own)
        # In inference mode, `linear` and its kin would not be broken into the operations below.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(_Widening())
        yield


class _Widening(TorchDispatchMode):
    """Gives each operation float32 in place of 16 bits."""

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        changes_a_weight = operation._schema.is_mutable and _is_narrow(args[0])
        if operation.is_view or changes_a_weight:
            return operation(*args, **kwargs)
        if operation is aten.embedding.default:
            return _widened(operation(*args, **kwargs))
        if operation is aten.mm.default and _is_narrow(args[1]):
            return _product(*args)
        if operation is aten.addmm.default and _is_narrow(args[2]) and not kwargs:
            return _product(*args[1:]) + args[0]
        return operation(*tree_map(_widened, args), **tree_map(_widened, kwargs))


def _is_narrow(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in NARROW


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in NARROW:
        return torch.float32
    return value.float() if _is_narrow(value) else value


def _product(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    parts = weight.split(max(SLICE_VALUES // len(weight), 1), dim=1)
    return torch.cat([rows.float() @ part.float() for part in parts], dim=1)


def _dequantized_linear(layer: Any, rows: torch.Tensor) -> torch.Tensor:
    """Multiply by the weights that bitsandbytes unpacks. Its own product would round the rows."""
    from bitsandbytes import functional  # only a quantized model needs it

    if is_4bit(layer):
        weight = functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
    else:
        peaks = layer.state.SCB if layer.weight.SCB is None else layer.weight.SCB
        weight = functional.int8_vectorwise_dequant(layer.weight.data, peaks)
    return torch.nn.functional.linear(rows, weight, layer.bias)
