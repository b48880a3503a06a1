"""A ColossalAI Chat (coati) actor checkpoint, or any state dict, fitted to a model's own keys."""

import pickle
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file

from inference.errors import InputError, first_line, is_out_of_memory

if TYPE_CHECKING:
    from transformers import PreTrainedModel

StateDict = dict[str, torch.Tensor]

MAX_KEYS_SHOWN = 4
ACTOR_PREFIX = "model."
# Constants that older versions of transformers saved, and newer ones compute.
OLD_BUFFER = re.compile(r"\.(attn\.bias|attn\.masked_bias|rotary_emb\.inv_freq)$")


def check_checkpoint(path: str) -> None:
    """Refuse a checkpoint that does not exist, or that this version of torch cannot open safely."""
    if not Path(path).is_file():
        raise InputError(f"There is no checkpoint file {path}; check the name.")
    if not path.endswith(".safetensors") and torch.__version__ < "2.6":
        raise InputError(
            f"torch before 2.6 cannot open {path} safely; upgrade it, or use a .safetensors file."
        )


def read_checkpoint(path: str) -> StateDict:
    """Load a state dict from a safetensors file or a torch file, without running pickled code."""
    try:
        if path.endswith(".safetensors"):
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds something other than tensors, and pickled code is never run; save it "
            "again with torch.save(model.state_dict(), path)."
        ) from error
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged ({first_line(error)}); copy it again.") from error
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path} is not a state dict; save model.state_dict() on its own.")
    return state


def fit_checkpoint(
    state: StateDict, empty_model: "PreTrainedModel", path: str
) -> tuple[StateDict, dict[str, Any]]:
    """Return the weights under the model's keys, and the changes to its config that they need."""
    shapes = {key: tuple(value.shape) for key, value in empty_model.state_dict().items()}
    state = _with_model_keys(state, shapes)

    weight_keys = {module: f"{name}.weight" for name, module in empty_model.named_modules()}
    embedding_key = weight_keys[empty_model.get_input_embeddings()]
    head_key = weight_keys[empty_model.get_output_embeddings()]
    is_tied = getattr(empty_model.config, "tie_word_embeddings", False)
    if is_tied and embedding_key in state:
        # A tied LM head is often left out of the file.
        state.setdefault(head_key, state[embedding_key])
    _merge_lora(state)

    config_changes: dict[str, Any] = {}
    vocab_size, width = shapes[embedding_key]
    padded_shape = (vocab_size + 1, width)  # if training added a [PAD] token
    if embedding_key in state and state[embedding_key].shape == padded_shape:
        config_changes["vocab_size"] = vocab_size + 1
        shapes[embedding_key] = padded_shape
        shapes[head_key] = (vocab_size + 1, shapes[head_key][1])
    _check_keys(state, shapes, path)
    if is_tied and not torch.equal(state[head_key].float(), state[embedding_key].float()):
        # Training, or a merged LoRA, has made the LM head differ from the embeddings.
        config_changes["tie_word_embeddings"] = False
    return state, config_changes


def _with_model_keys(state: StateDict, shapes: dict[str, tuple[int, ...]]) -> StateDict:
    """Strip coati's "model." prefix from the keys, and drop old buffers that the model lacks."""
    # LLaMA's own keys begin with "model." too, so only the model can tell if there is a prefix.
    unprefixed = {key.removeprefix(ACTOR_PREFIX): value for key, value in state.items()}
    if len(unprefixed.keys() & shapes.keys()) > len(state.keys() & shapes.keys()):
        state = unprefixed
    return {
        key: value for key, value in state.items() if key in shapes or not OLD_BUFFER.search(key)
    }


def _merge_lora(state: StateDict) -> None:
    """Replace each LoRA layer's three tensors with W + B·A/r.

    The sum is a new tensor, because a tied embedding must not change with the LM head.
    """
    layers = [key.removesuffix(".lora_A") for key in state if key.endswith(".lora_A")]
    for layer in layers:
        weight_key, down_key, up_key = f"{layer}.weight", f"{layer}.lora_A", f"{layer}.lora_B"
        keys = (weight_key, down_key, up_key)
        has_three_matrices = all(key in state and state[key].dim() == 2 for key in keys)
        if not has_three_matrices:
            continue  # what is not merged is reported as an unexpected key
        weight = state[weight_key].float()  # [out, in]
        down = state[down_key].float()  # [rank, in]
        up = state[up_key].float()  # [out, rank]
        rank = down.shape[0]
        if up.shape[1] == rank and weight.shape == (up.shape[0], down.shape[1]):
            state[weight_key] = weight + up @ down / rank
            del state[down_key], state[up_key]


def _check_keys(state: StateDict, shapes: dict[str, tuple[int, ...]], path: str) -> None:
    """Refuse a state whose keys or shapes differ from the model's."""
    faults = {
        "missing": shapes.keys() - state.keys(),
        "unexpected": state.keys() - shapes.keys(),
        "wrong shape": {
            f"{key} {tuple(state[key].shape)} instead of {shapes[key]}"
            for key in shapes.keys() & state.keys()
            if state[key].shape != shapes[key]
        },
    }
    summary = "; ".join(f"{kind}: {abbreviate_keys(keys)}" for kind, keys in faults.items() if keys)
    if summary:
        raise InputError(
            f"{path} does not fit this model ({summary}); name the model that it was trained from."
        )


def abbreviate_keys(keys: Iterable[str]) -> str:
    """List the first few keys for a message, and count the rest."""
    names = sorted(keys)
    shown = ", ".join(names[:MAX_KEYS_SHOWN])
    if len(names) > MAX_KEYS_SHOWN:
        return f"{shown} and {len(names) - MAX_KEYS_SHOWN} more"
    return shown
