"""A ColossalAI Chat (coati) actor checkpoint, or any state dict, fitted to a model's own keys."""

import pickle
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from inference.errors import InputError, first_line, is_out_of_memory

State = dict[str, torch.Tensor]

ACTOR_PREFIX = "model."
# Constants that older versions of transformers saved, and newer ones compute.
OLD_BUFFER = re.compile(r"\.(attn\.bias|attn\.masked_bias|rotary_emb\.inv_freq)$")


def check_checkpoint(path: str) -> None:
    if not Path(path).is_file():
        raise InputError(f"There is no checkpoint file {path}; check the name.")
    if not path.endswith(".safetensors") and torch.__version__ < "2.6":
        raise InputError(
            f"torch before 2.6 cannot open {path} safely; upgrade it, or use a .safetensors file."
        )


def read_checkpoint(path: str) -> State:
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


def fit_checkpoint(state: State, empty_model: Any, path: str) -> tuple[State, dict[str, Any]]:
    """The whole model's weights, and the changes to its config that they call for."""
    shapes = {key: tuple(value.shape) for key, value in empty_model.state_dict().items()}
    # LLaMA's own keys begin with "model." too, so only the model can tell if there is a prefix.
    bare = {key.removeprefix(ACTOR_PREFIX): value for key, value in state.items()}
    state = max(state, bare, key=lambda candidate: len(candidate.keys() & shapes.keys()))
    state = {k: value for k, value in state.items() if k in shapes or not OLD_BUFFER.search(k)}

    names = {module: f"{name}.weight" for name, module in empty_model.named_modules()}
    embedding = names[empty_model.get_input_embeddings()]
    head = names[empty_model.get_output_embeddings()]
    is_tied = getattr(empty_model.config, "tie_word_embeddings", False)
    if is_tied and embedding in state:
        state.setdefault(head, state[embedding])
    _merge_lora(state)

    changes: dict[str, Any] = {}
    rows, width = shapes[embedding]
    if embedding in state and state[embedding].shape == (rows + 1, width):  # training added [PAD]
        changes["vocab_size"] = rows + 1
        shapes[embedding], shapes[head] = (rows + 1, width), (rows + 1, shapes[head][1])
    _check_keys(state, shapes, path)
    if is_tied and not torch.equal(state[head].float(), state[embedding].float()):
        changes["tie_word_embeddings"] = False
    return state, changes


def _merge_lora(state: State) -> None:
    """W + B·A/r, as a new tensor: a tied embedding must not change with the head."""
    for layer in [key.removesuffix(".lora_A") for key in state if key.endswith(".lora_A")]:
        keys = [f"{layer}.{name}" for name in ("weight", "lora_A", "lora_B")]
        if not all(key in state and state[key].dim() == 2 for key in keys):
            continue  # what is not merged is reported as an unexpected key
        weight, down, up = (state[key].float() for key in keys)
        if up.shape[1] == len(down) and weight.shape == (len(up), down.shape[1]):
            state[keys[0]] = weight + up @ down / len(down)
            del state[keys[1]], state[keys[2]]


def _check_keys(state: State, shapes: dict[str, tuple[int, ...]], path: str) -> None:
    faults = {
        "missing": shapes.keys() - state.keys(),
        "unexpected": state.keys() - shapes.keys(),
        "wrong shape": {
            f"{key} {tuple(state[key].shape)} instead of {shapes[key]}"
            for key in shapes.keys() & state.keys()
            if state[key].shape != shapes[key]
        },
    }
    if listed := "; ".join(f"{kind}: {name_some(keys)}" for kind, keys in faults.items() if keys):
        raise InputError(
            f"{path} does not fit this model ({listed}); name the model that it was trained from."
        )


def name_some(keys: Iterable[str]) -> str:
    names = sorted(keys)
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
