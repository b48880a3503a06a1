"""Using a model that its owner already has in memory, without copying or changing it."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from inference.errors import InputError
from inference.hub.source import Source, check_kind, explained_failures
from inference.hub.weight_formats import DTYPE_ARGUMENT, NARROW
from inference.hub.weights import attention_for

PLAIN_VALUES = (bool, int, float, str)


def language_model_in(given: Any) -> Any:
    """Give the transformers model inside any wrappers of PEFT, torch.compile or a trainer."""
    module = extract_model_from_parallel(given) if isinstance(given, torch.nn.Module) else given
    module = getattr(module, "_orig_mod", module)
    if hasattr(module, "get_base_model"):
        if module.active_peft_config.is_prompt_learning:
            raise InputError(
                "This adapter adds tokens to the prompt, which would shift every score; use an "
                "adapter that changes weights, such as LoRA."
            )
        module = module.get_base_model()
    if not isinstance(module, PreTrainedModel):
        raise InputError(
            f"A {type(given).__name__} is no model; pass a name, a folder, or what "
            "AutoModelForCausalLM.from_pretrained gives."
        )
    if module.get_output_embeddings() is None:
        raise InputError(
            f"This {type(module).__name__} has no language-model head, so it predicts no tokens; "
            "pass what AutoModelForCausalLM.from_pretrained gives."
        )
    return module


def source_of(module: Any) -> Source:
    """Its name says that the weights need not be the published ones."""
    name = f"{module.name_or_path or type(module).__name__} (in memory)"
    source = Source(name, module.config, None, trust_remote_code=False, is_in_memory=True)
    check_kind(source)
    return source


def own_copy_of_tokenizer(tokenizer: Any) -> Any:
    """A trainer leaves truncation and padding switched on in the tokenizer that it used."""
    if isinstance(tokenizer, str):
        with explained_failures(tokenizer):
            return AutoTokenizer.from_pretrained(tokenizer)
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise InputError(
            "A model in memory needs its tokenizer; pass it as in load(model, tokenizer=tokenizer)."
        )
    own = copy.deepcopy(tokenizer)
    if own.is_fast:
        own.backend_tokenizer.no_truncation()
        own.backend_tokenizer.no_padding()
    return own


def twin_of(module: Any, dtype: torch.dtype) -> Any:
    """Copy a module's layers, but not its weights. We may change the twin as an engine needs."""
    shared: dict[int, Any] = {}  # `deepcopy` takes these in place of copies
    for layer in module.modules():
        shared |= {id(each): each for each in _tensors_and_hooks(layer)}
    shared |= {id(weight): _sharing_memory(weight) for weight in module.parameters()}
    twin = copy.deepcopy(module, shared).eval()

    if "_original_forward" in vars(twin):  # accelerate's wrapper for training in 16 bits
        del twin.forward
    setattr(twin.config, DTYPE_ARGUMENT, dtype)
    if "flash" in twin.config._attn_implementation:  # it takes no float32
        twin.config._attn_implementation = "sdpa"
    if attention := attention_for(twin.config):
        twin.config._attn_implementation = attention
    if getattr(twin.base_model, "layers_are_rescaled", None) is False:
        twin.config.rescale_every = 0  # or RWKV would divide the shared weights
    for layer in twin.modules():
        # `.to(bfloat16)` rounds RoPE's frequencies too, which a saved model computes anew.
        is_rounded = "inv_freq" in layer._buffers and layer.inv_freq.dtype in NARROW
        if is_rounded and hasattr(layer, "config"):
            fresh = type(layer)(layer.config).to(layer.inv_freq.device)
            layer._buffers.update(fresh._buffers)
    return twin


def _tensors_and_hooks(layer: Any) -> Iterator[Any]:
    state = getattr(layer, "state", None)  # bitsandbytes keeps 8-bit weights here too
    values = [*vars(layer).values(), *getattr(state, "__dict__", {}).values()]
    yield from filter(torch.is_tensor, values)
    yield from layer.buffers(recurse=False)
    yield from layer._forward_hooks.values()
    yield from layer._forward_pre_hooks.values()


def _sharing_memory(weight: Any) -> Any:
    twin: Any = torch.Tensor._make_subclass(type(weight), weight.data, False)
    vars(twin).update(vars(weight))
    if hasattr(weight, "quant_state"):
        twin.quant_state = copy.copy(weight.quant_state)
    return twin


def structure_of(module: Any) -> list[Any]:
    """List all that a twin does not follow: layers, hooks, switches, and where the weights lie."""
    found: list[Any] = []
    for layer in module.modules():
        found.append(id(layer))
        for name, value in vars(layer).items():
            if name != "training":
                found.append(_summary(value))
    return found


def _summary(value: Any) -> Any:
    if isinstance(value, PLAIN_VALUES):
        return value
    if isinstance(value, torch.Tensor):
        return value.data_ptr(), value.dtype, value.shape
    if isinstance(value, dict):
        return [_summary(each) for each in value.values()]
    if isinstance(value, list):
        return [_summary(each) for each in value]
    return id(value)
