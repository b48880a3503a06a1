"""Applying a PEFT adapter."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from inference.errors import InputError
from inference.hub.checkpoint import abbreviate_keys
from inference.hub.model_files import check_files, model_files
from inference.hub.source import explained_failures, find_file
from inference.hub.weight_formats import DTYPE_ARGUMENT
from inference.settings import LoadOptions

if TYPE_CHECKING:
    from peft import PeftConfig, PeftModel
    from transformers import PreTrainedModel


def with_base_model(options: LoadOptions) -> LoadOptions:
    """If `model` is an adapter's folder, move it to `adapter`, and make `model` the base model."""
    folder = Path(options.model)
    is_full_model = (folder / "config.json").exists()
    if is_full_model or not (folder / "adapter_config.json").is_file():
        return options
    base = read_adapter_config(options.model).base_model_name_or_path
    if options.adapter or not base:
        raise InputError(
            f"{folder} holds only an adapter; give its base model as `model`, and this folder as "
            "`adapter`."
        )
    return replace(options, model=base, adapter=options.model)


def adapter_folder(adapter: str) -> Path:
    """Return the folder of an adapter's files. A Hub adapter's folder is named for its commit."""
    with explained_failures(adapter):
        path, _ = find_file(adapter, "adapter_config.json", revision=None)
        return path.parent


def read_adapter_config(adapter: str) -> "PeftConfig":
    """Check an adapter's files, and return its configuration, set for inference."""
    with explained_failures(adapter):
        import peft  # slow to import, and absent from bundles that have no adapter

        check_files(adapter, model_files(adapter_folder(adapter)))
        config = peft.PeftConfig.from_pretrained(adapter)
    if config.is_prompt_learning:
        raise InputError(
            f"{adapter} adds tokens to the prompt, which would shift every score; use an "
            "adapter that changes weights, such as LoRA."
        )
    config.inference_mode = True
    return config


def rewrites_weights(adapter: str) -> bool:
    """Tell whether loading the adapter changes the base model's weights.

    PiSSA and similar methods take their initial values out of those weights. PEFT names them
    with a string, so every string but the plainly random "gaussian" is taken for one.
    """
    initialization = getattr(read_adapter_config(adapter), "init_lora_weights", True)
    return isinstance(initialization, str) and initialization != "gaussian"


def apply_adapter(module: "PreTrainedModel", adapter: str) -> "PreTrainedModel":
    """Return the model with the adapter loaded, and merged into its weights if that is exact."""
    config = read_adapter_config(adapter)
    with explained_failures(adapter):
        import peft

        base_weights = set(module.parameters())
        computes_in_float32 = getattr(module.config, DTYPE_ARGUMENT) == torch.float32
        adapted = peft.PeftModel(module, config)
        if computes_in_float32:
            _upcast_adapter_weights(adapted, base_weights)
        mismatched_keys = _load_adapter_weights(adapted, adapter)
    if mismatched_keys:
        raise InputError(
            f"{adapter} does not fit this model ({abbreviate_keys(mismatched_keys)}); name the "
            "model that it was trained from."
        )
    if _can_merge(module, base_weights):
        return adapted.merge_and_unload()  # merged weights run faster
    return adapted.get_base_model()


def _upcast_adapter_weights(adapted: "PeftModel", base_weights: set[torch.Tensor]) -> None:
    """Convert the weights that PEFT added to float32, so that loading does not round their values.

    A model that computes in float32 may still store its matrices in 16 bits. When PEFT copies such
    a layer for the adapter, the copy is in 16 bits too.
    """
    adapter_weights = set(adapted.parameters()) - base_weights
    for weight in adapter_weights:
        weight.data = weight.data.float()


def _load_adapter_weights(adapted: "PeftModel", adapter: str) -> list[str]:
    """Load the weights, and return the keys that are missing, unexpected or of the wrong shape."""
    try:
        report = adapted.load_adapter(adapter, "default", torch_device="cpu")
    except RuntimeError as error:
        # torch names these keys only in its message, as in "size mismatch for KEY: copying ...".
        wrong_shape_keys = re.findall(r"size mismatch for (\S+):", str(error))
        if not wrong_shape_keys:
            raise
        return wrong_shape_keys
    return [*report.missing_keys, *report.unexpected_keys]


def _can_merge(module: "PreTrainedModel", base_weights: set[torch.Tensor]) -> bool:
    """Tell whether the adapter can be merged without changing the model's numbers.

    Merging would round the weights in any dtype other than float32, and would change the
    embeddings along with an LM head that is tied to them. Offloaded weights are not in memory, so
    nothing can be merged into them.
    """
    embeddings_and_head = (module.get_input_embeddings(), module.get_output_embeddings())
    # PEFT wraps each layer that it adapts, and keeps the original as `base_layer`.
    adapts_embeddings_or_head = any(hasattr(layer, "base_layer") for layer in embeddings_and_head)
    is_float32 = all(weight.dtype == torch.float32 for weight in base_weights)
    is_offloaded = any(parameter.is_meta for parameter in module.parameters())
    return is_float32 and not is_offloaded and not adapts_embeddings_or_head
