"""Lets any model compute in float32, while its weights stay in half precision."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedModel

from inference.backends.local.engines.layers import (
    Layer,
    int8_absmax,
    is_4bit,
    is_8bit,
    replace_forward,
)
from inference.backends.local.kernels.half_matmul import Matmul, widened_matmul
from inference.hub.weight_formats import HALF_DTYPES

INT8_MAX = 127
# By name, what a `HalfWeights` answers from its stored tensor, without a float32 copy.
VIEW_OPERATIONS = {"T", "mT", "data", "detach", "t", "transpose", "__getitem__"}
METADATA_OPERATIONS = {
    "__get__",
    "__set__",
    "__len__",
    "size",
    "dim",
    "numel",
    "data_ptr",
    "is_floating_point",
}


class HalfWeights(torch.Tensor):
    """A 16-bit weight that passes for float32, so that no layer rounds its input to match it.

    Matmuls and embedding lookups read it as it is. Anything else gets a float32 copy.
    """

    dtype = torch.float32
    stored: torch.Tensor  # the real 16-bit tensor
    half_matmul: Matmul  # multiplies float32 rows by it

    @classmethod
    def of(cls, stored: torch.Tensor, matmul: Matmul) -> "HalfWeights":
        weights = stored.detach().as_subclass(cls)
        weights.stored = stored
        weights.half_matmul = matmul
        return weights

    @cached_property
    def transposed(self) -> "HalfWeights":
        return HalfWeights.of(self.stored.t(), self.half_matmul)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run a torch function that has a `HalfWeights` among its arguments."""
        name = function.__name__
        kwargs = kwargs or {}
        if name in SHORTCUTS:
            result = SHORTCUTS[name](*args, **kwargs)
            if result is not None:
                return result

        if args and isinstance(args[0], HalfWeights):
            weights = args[0]
            # A property, such as `T`, arrives as the `__get__` of its descriptor.
            attribute = function.__self__.__name__ if name == "__get__" else name
            if attribute in VIEW_OPERATIONS:
                view = function(weights.stored, *args[1:], **kwargs)
                return HalfWeights.of(view, weights.half_matmul)
            # An in-place change, such as RWKV's rescaling, must reach the stored tensor.
            is_in_place = name.endswith("_") and not name.endswith("__")
            if name in METADATA_OPERATIONS or is_in_place:
                return function(weights.stored, *args[1:], **kwargs)

        # Any other function gets a float32 copy of each half weight.
        args, kwargs = tree_map_only(HalfWeights, lambda half: half.stored.float(), (args, kwargs))
        return function(*args, **kwargs)


def _linear(
    input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor | None:
    """Run `functional.linear` on a half weight, or return None if the weight is not one."""
    if not isinstance(weight, HalfWeights):
        return None
    return _addmm(bias, input, weight.transposed)


def _addmm(
    bias: torch.Tensor | None, rows: torch.Tensor, weight: torch.Tensor, **options: object
) -> torch.Tensor | None:
    """Return `rows @ weight + bias` for a half weight matrix, or None for other arguments."""
    if not isinstance(weight, HalfWeights) or isinstance(rows, HalfWeights):
        return None
    if weight.stored.dim() != 2 or options:  # such as addmm's `alpha` and `beta`
        return None
    result = weight.half_matmul(rows, weight.stored)
    return result if bias is None else result.add_(bias)


def _embedding(ids: torch.Tensor, weight: HalfWeights, *more: Any, **options: Any) -> torch.Tensor:
    return functional.embedding(ids, weight.stored, *more, **options).float()


def _grouped_mm(
    rows: torch.Tensor, experts: HalfWeights, offs: torch.Tensor | None = None, **options: object
) -> torch.Tensor | None:
    """Multiply each expert's rows by its weights. The rows of expert n end at `offs[n]`.

    `experts` is [experts, depth, outputs]. Return None for any other form of the call.
    """
    if offs is None or experts.dim() != 3 or any(value is not None for value in options.values()):
        return None
    result = rows.new_zeros(len(rows), experts.shape[2])
    for expert, (start, stop) in enumerate(pairwise([0, *offs.tolist()])):
        if start < stop:
            result[start:stop] = experts.half_matmul(rows[start:stop], experts.stored[expert])
    return result


# The torch functions that read half weights directly. Each returns None for arguments that it
# cannot take, and the function then gets a float32 copy.
SHORTCUTS: dict[str, Callable[..., torch.Tensor | None]] = {
    "linear": _linear,
    "matmul": partial(_addmm, None),
    "addmm": _addmm,
    "embedding": _embedding,
    "_grouped_mm": _grouped_mm,
}


def compute_in_float32(module: PreTrainedModel, is_exact: bool = True) -> None:
    """Make a module compute in float32, whatever format its weights are in.

    If `is_exact` is false, bitsandbytes' layers are left alone, and may still round their input.
    """
    set_half_matmul(module, widened_matmul)
    if not is_exact:
        return
    for layer in module.modules():
        if is_4bit(layer):
            layer.compute_dtype = torch.float32
            layer.weight.quant_state.dtype = torch.float32
            layer.support_avx512bf16_for_cpu = False  # that kernel computes in bfloat16
        elif is_8bit(layer):
            replace_forward(layer, partial(_int8_linear, layer))


def _int8_linear(layer: Layer, rows: torch.Tensor) -> torch.Tensor:
    """Apply an 8-bit linear layer to float32 rows.

    LLM.int8 would round the rows to 8 bits too, in a way that depends on the whole batch.
    """
    result = widened_matmul(rows, layer.weight.data.T) * (int8_absmax(layer) / INT8_MAX)
    return result if layer.bias is None else result + layer.bias


def set_half_matmul(module: PreTrainedModel, matmul: Matmul | None) -> None:
    """Wrap every 16-bit weight in `HalfWeights` with this matmul. With None, unwrap them all."""
    replaced: dict[torch.Tensor, torch.Tensor] = {}  # so that tied weights stay tied
    for layer in module.modules():
        for name, weight in layer.named_parameters(recurse=False, remove_duplicate=False):
            stored = weight.stored if isinstance(weight, HalfWeights) else weight
            if stored.dtype in HALF_DTYPES:
                if stored not in replaced:
                    replaced[stored] = _wrap_weight(stored.requires_grad_(False), matmul)
                layer._parameters[name] = replaced[stored]


def unwrap_half_weights(module: PreTrainedModel) -> None:
    """Replace each of a module's `HalfWeights` with the ordinary 16-bit tensor that it wraps."""
    set_half_matmul(module, matmul=None)


def _wrap_weight(stored: torch.Tensor, matmul: Matmul | None) -> torch.Tensor:
    """Wrap a 16-bit weight in `HalfWeights`, or return it unwrapped if `matmul` is None."""
    if stored.is_meta:
        # The weight is offloaded. A float32 placeholder makes accelerate cast it at each fetch.
        return torch.nn.Parameter(stored.float(), requires_grad=False)
    return HalfWeights.of(stored, matmul) if matmul else stored
