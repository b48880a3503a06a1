"""Applying a PEFT adapter."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from inference.errors import InputError
from inference.hub.checkpoint import name_some
from inference.hub.model_files import check_files, model_files
from inference.hub.source import explained_failures, find_file
from inference.hub.weight_formats import DTYPE_ARGUMENT
from inference.settings import LoadOptions


def with_base_model(options: LoadOptions) -> LoadOptions:
    """If `model` is a folder that holds only an adapter, name its base model and it instead."""
    folder = Path(options.model)
    if (folder / "config.json").exists() or not (folder / "adapter_config.json").is_file():
        return options
    base = read_adapter_config(options.model).base_model_name_or_path
    if options.adapter or not base:
        raise InputError(
            f"{folder} holds only an adapter; give its base model as `model`, and it as `adapter`."
        )
    return replace(options, model=base, adapter=options.model)


def adapter_folder(adapter: str) -> Path:
    """Give the place of an adapter's files. For one from the Hub, its name is the commit."""
    with explained_failures(adapter):
        return find_file(adapter, "adapter_config.json", None)[0].parent


def read_adapter_config(adapter: str) -> Any:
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
    """PiSSA and its kin take their first values out of the model's own weights."""
    start = getattr(read_adapter_config(adapter), "init_lora_weights", True)
    return isinstance(start, str) and start != "gaussian"


def apply_adapter(module: Any, adapter: str) -> Any:
    config = read_adapter_config(adapter)
    with explained_failures(adapter):
        import peft

        own = set(module.parameters())
        is_float32 = getattr(module.config, DTYPE_ARGUMENT) == torch.float32
        adapted = peft.PeftModel(module, config)
        for weight in set(adapted.parameters()) - own if is_float32 else ():
            weight.data = weight.data.float()  # a copy of a 16-bit layer would round what it loads
        try:
            report = adapted.load_adapter(adapter, "default", torch_device="cpu")
            faults = [*report.missing_keys, *report.unexpected_keys]
        except RuntimeError as error:
            faults = [
                line.split()[3].rstrip(":")
                for line in str(error).splitlines()
                if "size mismatch for" in line
            ]
            if not faults:
                raise
    if faults:
        raise InputError(
            f"{adapter} does not fit this model ({name_some(faults)}); name the model that it was "
            "trained from."
        )
    # Merged weights run faster. But merging would round them in any type other than float32, and
    # would change the embeddings along with a head that is tied to them.
    ends = (module.get_input_embeddings(), module.get_output_embeddings())
    is_exact = all(weight.dtype == torch.float32 for weight in own)
    is_in_memory = not any(parameter.is_meta for parameter in module.parameters())
    if is_exact and is_in_memory and not any(hasattr(end, "base_layer") for end in ends):
        return adapted.merge_and_unload()
    return adapted.get_base_model()
