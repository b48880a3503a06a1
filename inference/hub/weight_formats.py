"""The number formats in which a model's weights were published, and in which they are loaded."""

from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

import torch
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook

DTYPE_ARGUMENT = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"
NARROW = (torch.bfloat16, torch.float16)
MOST_IN_OTHER_FORMATS = 0.05  # of the weights, such as a mixture's routers


class WeightFormat(NamedTuple):
    dtype: torch.dtype = torch.float32  # of the arithmetic, and of all weights but the matrices
    matrices: torch.dtype = torch.float32
    quantize: Literal["8bit", "4bit"] | None = None  # by bitsandbytes
    # Matrices of these sizes were published in another format than the rest, and get `dtype`.
    other_sizes: frozenset[int] = frozenset()


def stated_format(config: Any, otherwise: torch.dtype = torch.float32) -> WeightFormat:
    """This is good for an estimate alone, because a configuration may misstate its files."""
    stated = getattr(config, DTYPE_ARGUMENT, None) or otherwise
    return WeightFormat(matrices=stated if stated in NARROW else torch.float32)


def format_of(weights: Iterable[torch.Tensor]) -> WeightFormat:
    """Give the smallest format that holds these weights exactly."""
    matrices = [each for each in weights if each.dim() > 1 and each.is_floating_point()]
    counts: Counter[torch.dtype] = Counter()
    for matrix in matrices:
        counts[matrix.dtype] += matrix.numel()
    for dtype in NARROW:
        if counts[dtype] > (1 - MOST_IN_OTHER_FORMATS) * counts.total():
            others = frozenset(each.numel() for each in matrices if each.dtype != dtype)
            return WeightFormat(matrices=dtype, other_sizes=others)
    return WeightFormat()


def building_in(wanted: WeightFormat) -> AbstractContextManager[Any]:
    """Within this block, new modules get their matrices in that format.

    transformers loads each weight in the format of the empty one that it replaces. To load the
    whole model in 16 bits would also round its constants, such as Gemma's embedding scale.
    """

    def narrow(_: Any, __: str, weight: torch.Tensor) -> None:
        is_matrix = type(weight) is torch.nn.Parameter and weight.dim() > 1
        is_wider = weight.dtype == wanted.dtype != wanted.matrices
        if is_matrix and is_wider and weight.numel() not in wanted.other_sizes:
            # A new parameter would lack the mark that keeps transformers from making it random.
            weight.data = weight.data.to(wanted.matrices)

    return register_module_parameter_registration_hook(narrow)
