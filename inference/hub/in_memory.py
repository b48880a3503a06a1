"""Using a model that its owner already has in memory, without copying or changing its weights.

We run a twin of the model: a copy of the module's layers that shares the weight tensors.
"""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from inference.errors import InputError
from inference.hub.source import Source, check_predicts_text, explained_failures
from inference.hub.weight_formats import DTYPE_ARGUMENT, HALF_DTYPES
from inference.hub.weights import required_attention

PLAIN_VALUES = (bool, int, float, str)


def language_model_in(wrapped: object) -> PreTrainedModel:
    """Return the transformers model inside any wrappers of PEFT, torch.compile or a trainer."""
    # Accelerate would change a compiled wrapper that it is given, so that comes off first.
    module = _uncompiled(wrapped)
    if isinstance(module, torch.nn.Module):
        module = _uncompiled(extract_model_from_parallel(module))
    if hasattr(module, "get_base_model"):  # PEFT
        if module.active_peft_config.is_prompt_learning:
            raise InputError(
                "This adapter adds tokens to the prompt, which would shift every score; use an "
                "adapter that changes weights, such as LoRA."
            )
        module = module.get_base_model()
    if not isinstance(module, PreTrainedModel):
        raise InputError(
            f"A {type(wrapped).__name__} is no model; pass a name, a folder, or what "
            "AutoModelForCausalLM.from_pretrained gives."
        )
    if module.get_output_embeddings() is None:
        raise InputError(
            f"This {type(module).__name__} has no language-model head, so it predicts no tokens; "
            "pass what AutoModelForCausalLM.from_pretrained gives."
        )
    return module


def _uncompiled(module: object) -> Any:
    """Return what torch.compile has wrapped, or else the module itself."""
    return getattr(module, "_orig_mod", module)


def source_of(module: PreTrainedModel) -> Source:
    """Return a `Source` for a model in memory, named "... (in memory)" as it may be fine-tuned."""
    name = f"{module.name_or_path or type(module).__name__} (in memory)"
    source = Source(name, module.config, commit=None, trust_remote_code=False, is_in_memory=True)
    check_predicts_text(source)
    return source


def copy_tokenizer(tokenizer: Any) -> PreTrainedTokenizerBase:
    """Return a copy of a tokenizer, or load one by its name.

    The copy neither truncates nor pads, as a trainer leaves both switched on.
    """
    if isinstance(tokenizer, str):
        with explained_failures(tokenizer):
            return AutoTokenizer.from_pretrained(tokenizer)
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise InputError(
            "A model in memory needs its tokenizer; pass it as in load(model, tokenizer=tokenizer)."
        )
    duplicate = copy.deepcopy(tokenizer)
    if duplicate.is_fast:
        duplicate.backend_tokenizer.no_truncation()
        duplicate.backend_tokenizer.no_padding()
    return duplicate


def twin_of(module: PreTrainedModel, dtype: torch.dtype) -> PreTrainedModel:
    """Return a twin: a copy of a module's layers that shares its weights, set up for our engines.

    An engine may change the twin's layers. `dtype` is only recorded in the twin's config, and no
    weight is converted.
    """
    memo: dict[int, object] = {}  # `deepcopy` takes these in place of copies
    for layer in module.modules():
        for shared in _tensors_and_hooks(layer):
            memo[id(shared)] = shared
    for weight in module.parameters():
        memo[id(weight)] = _alias_of(weight)
    twin = copy.deepcopy(module, memo).eval()
    setattr(twin.config, DTYPE_ARGUMENT, dtype)
    _prepare_for_engines(twin)
    return twin


def _prepare_for_engines(twin: PreTrainedModel) -> None:
    """Undo, in our copy of a model, the settings that would spoil our numbers or the weights."""
    if "_original_forward" in vars(twin):  # accelerate's wrapper for training in half precision
        del twin.forward
    if "flash" in twin.config._attn_implementation:  # FlashAttention does not support float32
        twin.config._attn_implementation = "sdpa"
    if attention := required_attention(twin.config):
        twin.config._attn_implementation = attention
    is_unscaled_rwkv = getattr(twin.base_model, "layers_are_rescaled", None) is False
    if is_unscaled_rwkv:
        twin.config.rescale_every = 0  # or RWKV's first pass would divide the shared weights
    _restore_float32_rope_frequencies(twin)


def _restore_float32_rope_frequencies(twin: PreTrainedModel) -> None:
    """Recompute RoPE's frequencies in float32, where `.to(bfloat16)` has rounded them."""
    for layer in twin.modules():
        is_rounded = "inv_freq" in layer._buffers and layer.inv_freq.dtype in HALF_DTYPES
        if is_rounded and hasattr(layer, "config"):
            rebuilt = type(layer)(layer.config).to(layer.inv_freq.device)
            layer._buffers.update(rebuilt._buffers)


def _tensors_and_hooks(layer: torch.nn.Module) -> Iterator[object]:
    """Yield a layer's hooks and non-parameter tensors, which a copy of the model must share."""
    state = getattr(layer, "state", None)  # bitsandbytes keeps 8-bit weights here too
    values = [*vars(layer).values(), *getattr(state, "__dict__", {}).values()]
    yield from filter(torch.is_tensor, values)
    yield from layer.buffers(recurse=False)
    yield from layer._forward_hooks.values()
    yield from layer._forward_pre_hooks.values()


def _alias_of(weight: torch.Tensor) -> torch.Tensor:
    """Return a new parameter that uses the same memory, and needs no gradient."""
    alias: Any = torch.Tensor._make_subclass(type(weight), weight.data, require_grad=False)
    vars(alias).update(vars(weight))
    if hasattr(weight, "quant_state"):  # a 4-bit weight, whose state an engine may change
        alias.quant_state = copy.copy(weight.quant_state)
    return alias


def structure_of(module: torch.nn.Module) -> list[object]:
    """Return a fingerprint of a module's layers, hooks, flags and weight addresses.

    Our weight-sharing copy of the module (see `twin_of`) is out of date once the fingerprint
    changes. A training step does not change the fingerprint.
    """
    structure: list[object] = []
    for layer in module.modules():
        structure.append(id(layer))
        for name, value in vars(layer).items():
            if name != "training":
                structure.append(_fingerprint(value))
    return structure


def _fingerprint(value: object) -> object:
    """Return a value that changes if the attribute is replaced, but not if it is trained."""
    if isinstance(value, PLAIN_VALUES):
        return value
    if isinstance(value, torch.Tensor):
        return value.data_ptr(), value.dtype, value.shape
    if isinstance(value, dict):
        return [_fingerprint(item) for item in value.values()]
    if isinstance(value, list):
        return [_fingerprint(item) for item in value]
    return id(value)
