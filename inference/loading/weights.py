"""Loading a causal language model's weights with transformers and accelerate."""

from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from transformers import AutoModelForCausalLM
from transformers.models.auto import modeling_auto

from inference.errors import InputError
from inference.loading.hardware import check_fits
from inference.settings import DEFAULT_MODEL, LoadOptions

IS_TRANSFORMERS_4 = transformers.__version__.startswith("4.")
DTYPE_ARGUMENT = "torch_dtype" if IS_TRANSFORMERS_4 else "dtype"


def check_causal(name: str, config: Any) -> None:
    kind = config.model_type
    # transformers would load BERT and its kin as causal models, and give meaningless numbers.
    is_encoder = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    is_known = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or (
        "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    )
    if is_encoder or config.is_encoder_decoder or not is_known:
        raise InputError(
            f"{name} is a {kind} model, which does not predict text from left to right; choose a "
            f"causal language model such as {DEFAULT_MODEL}."
        )


def load_weights(
    options: LoadOptions, config: Any, commit: str | None, device: torch.device, dtype: torch.dtype
) -> Any:
    if device.type != "cuda":
        check_fits(options.model, _count_parameters(config, options) * dtype.itemsize)
    module, report = AutoModelForCausalLM.from_pretrained(
        options.model,
        config=config,
        revision=commit,
        trust_remote_code=options.trust_remote_code,
        device_map="auto" if str(device) == "cuda" else {"": device},
        output_loading_info=True,
        **{DTYPE_ARGUMENT: dtype},
        **_attention(config),
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{options.model} has no weights for {', '.join(missing[:3])}, so its predictions "
            "would be random; choose a complete causal language model."
        )
    return module.eval()


def _attention(config: Any) -> dict[str, str]:
    # Fused attention has no step in which to cap its scores, as Gemma 2 does.
    is_capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    return {"attn_implementation": "eager"} if is_capped else {}


def _count_parameters(config: Any, options: LoadOptions) -> int:
    with init_empty_weights():
        empty = AutoModelForCausalLM.from_config(
            config, trust_remote_code=options.trust_remote_code
        )
    empty.tie_weights()
    return empty.num_parameters()
