"""Lets any model compute in float32, while its weights stay in the format that they came in."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from inference.backends.local.engines.layers import is_4bit, is_8bit, replace_forward
from inference.backends.local.kernels.half_matmul import Product, widened_product
from inference.hub.weight_formats import NARROW

VIEWS = {"T", "mT", "data", "detach", "t", "transpose", "__getitem__"}
FACTS = {"__get__", "__set__", "__len__", "size", "dim", "numel", "data_ptr", "is_floating_point"}


class HalfWeights(torch.Tensor):
    """A 16-bit weight that passes for float32, so that no layer rounds its input to match it.

    Products and lookups read it as it is. Anything else gets a float32 copy.
    """

    dtype = torch.float32
    stored: torch.Tensor
    product: Product

    @classmethod
    def of(cls, stored: torch.Tensor, product: Product) -> "HalfWeights":
        narrow = stored.detach().as_subclass(cls)
        narrow.stored, narrow.product = stored, product
        return narrow

    @cached_property
    def transposed(self) -> "HalfWeights":
        return HalfWeights.of(self.stored.t(), self.product)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if (shortcut := SHORTCUTS.get(name)) and (result := shortcut(*args, **kwargs)) is not None:
            return result
        if args and isinstance(own := args[0], HalfWeights):
            if (function.__self__.__name__ if name == "__get__" else name) in VIEWS:
                return HalfWeights.of(function(own.stored, *args[1:], **kwargs), own.product)
            is_in_place = name.endswith("_") and not name.endswith("__")  # RWKV halves its weights
            if name in FACTS or is_in_place:
                return function(own.stored, *args[1:], **kwargs)
        args, kwargs = tree_map_only(HalfWeights, lambda each: each.stored.float(), (args, kwargs))
        return function(*args, **kwargs)


def _linear(input: Any, weight: Any, bias: Any = None) -> torch.Tensor | None:
    return _addmm(bias, input, weight.transposed) if isinstance(weight, HalfWeights) else None


def _addmm(bias: Any, rows: Any, weight: Any, **options: Any) -> torch.Tensor | None:
    is_usual = isinstance(weight, HalfWeights) and weight.stored.dim() == 2 and not options
    if not is_usual or isinstance(rows, HalfWeights):
        return None
    result = weight.product(rows, weight.stored)
    return result if bias is None else result.add_(bias)


def _embedding(ids: torch.Tensor, weight: HalfWeights, *more: Any, **options: Any) -> torch.Tensor:
    return functional.embedding(ids, weight.stored, *more, **options).float()


def _grouped_mm(rows: Any, experts: Any, offs: Any = None, **options: Any) -> torch.Tensor | None:
    """Each of a mixture's experts has its own run of rows, which ends at its offset."""
    if offs is None or experts.dim() != 3 or any(each is not None for each in options.values()):
        return None
    result = rows.new_zeros(len(rows), experts.shape[2])
    for expert, (start, stop) in enumerate(pairwise([0, *offs.tolist()])):
        if start < stop:
            result[start:stop] = experts.product(rows[start:stop], experts.stored[expert])
    return result


# Each gives None for arguments that it has no short cut for.
SHORTCUTS: dict[str, Callable[..., torch.Tensor | None]] = {
    "linear": _linear,
    "matmul": partial(_addmm, None),
    "addmm": _addmm,
    "embedding": _embedding,
    "_grouped_mm": _grouped_mm,
}


def compute_in_float32(module: Any, is_exact: bool = True) -> None:
    """Unless it `is_exact`, bitsandbytes' kernels may round what they are given."""
    multiply_with(module, widened_product)
    for layer in module.modules() if is_exact else ():
        if is_4bit(layer):
            layer.compute_dtype = layer.weight.quant_state.dtype = torch.float32
            layer.support_avx512bf16_for_cpu = False
        elif is_8bit(layer):
            replace_forward(layer, partial(_int8_linear, layer))


def _int8_linear(layer: Any, rows: torch.Tensor) -> torch.Tensor:
    """LLM.int8 would round the rows to 8 bits too, in a way that depends on the whole batch."""
    peaks = layer.state.SCB if layer.weight.SCB is None else layer.weight.SCB
    result = widened_product(rows, layer.weight.data.T) * (peaks / 127)
    return result if layer.bias is None else result + layer.bias


def multiply_with(module: Any, product: Product | None) -> None:
    """Make every 16-bit weight `HalfWeights`. With None, make each an ordinary tensor again."""
    replaced: dict[torch.Tensor, torch.Tensor] = {}  # so that tied weights stay tied
    for layer in module.modules():
        for name, weight in layer.named_parameters(recurse=False, remove_duplicate=False):
            stored = weight.stored if isinstance(weight, HalfWeights) else weight
            if stored.dtype in NARROW:
                if stored not in replaced:
                    replaced[stored] = _held(stored.requires_grad_(False), product)
                layer._parameters[name] = replaced[stored]


def _held(stored: torch.Tensor, product: Product | None) -> torch.Tensor:
    if stored.is_meta:  # accelerate widens an offloaded weight each time that it fetches it
        return torch.nn.Parameter(stored.float(), requires_grad=False)
    return HalfWeights.of(stored, product) if product else stored
