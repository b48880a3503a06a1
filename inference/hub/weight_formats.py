"""The number formats in which a model's weights were published, and in which they are loaded."""

from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import torch
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook

if TYPE_CHECKING:
    from transformers import PretrainedConfig

DTYPE_ARGUMENT = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"
HALF_DTYPES = (torch.bfloat16, torch.float16)
MAX_SHARE_IN_OTHER_FORMATS = 0.05  # of the weights, such as a mixture's routers


class WeightFormat(NamedTuple):
    """The dtypes, and any quantization, in which a model's weights are held."""

    dtype: torch.dtype = torch.float32  # of the arithmetic, and of all weights but the matrices
    matrix_dtype: torch.dtype = torch.float32
    quantize: Literal["8bit", "4bit"] | None = None  # by bitsandbytes
    # The element counts of the few matrices that were published in another dtype than the rest.
    # Matrices of these sizes are held in `dtype`.
    exempt_sizes: frozenset[int] = frozenset()


FLOAT32_FORMAT = WeightFormat(dtype=torch.float32, matrix_dtype=torch.float32)


def stated_format(config: "PretrainedConfig", default: torch.dtype = torch.float32) -> WeightFormat:
    """Return the format that a configuration states.

    It is good only for an estimate, because a configuration may misstate its files.
    """
    dtype = getattr(config, DTYPE_ARGUMENT, None) or default
    return WeightFormat(matrix_dtype=dtype if dtype in HALF_DTYPES else torch.float32)


def format_of(weights: Iterable[torch.Tensor]) -> WeightFormat:
    """Return the smallest format that holds these weights exactly.

    The format is half precision if nearly all the matrices' values are in one half dtype. The other
    matrices stay in float32: the loader recognises them by their element counts, `exempt_sizes`.
    """
    matrices = [weight for weight in weights if weight.dim() > 1 and weight.is_floating_point()]
    counts: Counter[torch.dtype] = Counter()
    for matrix in matrices:
        counts[matrix.dtype] += matrix.numel()
    for dtype in HALF_DTYPES:
        if counts[dtype] > (1 - MAX_SHARE_IN_OTHER_FORMATS) * counts.total():
            exempt_sizes = frozenset(matrix.numel() for matrix in matrices if matrix.dtype != dtype)
            return WeightFormat(matrix_dtype=dtype, exempt_sizes=exempt_sizes)
    return FLOAT32_FORMAT


def creating_matrices_in(weight_format: WeightFormat) -> AbstractContextManager[Any]:
    """Return a context in which each new module's matrices get the format's `matrix_dtype`.

    transformers loads each weight in the dtype of the empty one that it replaces. Loading the whole
    model in half precision would also round its constants, such as Gemma's embedding scale.
    """

    def convert_matrix(_module: torch.nn.Module, _name: str, weight: torch.Tensor) -> None:
        is_matrix = type(weight) is torch.nn.Parameter and weight.dim() > 1
        is_in_compute_dtype = weight.dtype == weight_format.dtype
        matrices_have_own_dtype = weight_format.matrix_dtype != weight_format.dtype
        if not (is_matrix and is_in_compute_dtype and matrices_have_own_dtype):
            return
        # A few matrices, such as routers, were published in a different dtype from the rest. They
        # are recognised by their sizes, and stay in the compute dtype.
        if weight.numel() not in weight_format.exempt_sizes:
            # Convert in place, because transformers would fill a replacement with random values.
            weight.data = weight.data.to(weight_format.matrix_dtype)

    return register_module_parameter_registration_hook(convert_matrix)
