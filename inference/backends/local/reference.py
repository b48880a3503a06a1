"""Plain transformers, with nothing of ours in it, to check an engine against."""

import platform
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from transformers import GenerationConfig

from inference.backends.local.engines.base import input_device
from inference.backends.local.engines.plain_float32 import in_plain_float32


class Reference:
    def __init__(self, module: Any, arithmetic: str, is_widened: bool = False) -> None:
        """If it `is_widened`, the module's weights become float32 only as each one is used."""
        self._computing = partial(in_plain_float32, module) if is_widened else torch.no_grad
        self._module, self.arithmetic = module, arithmetic
        device = input_device(module)
        is_cuda = device.type == "cuda"
        self.device_name = torch.cuda.get_device_name(device) if is_cuda else platform.machine()
        module.generation_config = GenerationConfig()  # the model's own may penalise or stop early

    def score(self, ids: Sequence[int]) -> list[float]:
        """Give the log-probability of each token after the first, from one pass."""
        row = torch.tensor([ids], device=input_device(self._module))
        with self._computing():
            return _logprobs(self._module(input_ids=row).logits[0, :-1], ids[1:])

    def generate(self, prompt: Sequence[int], count: int) -> list[int]:
        return self._generate(prompt, count).sequences[0, len(prompt) :].tolist()

    def score_as_reply(self, prompt: Sequence[int], reply: Sequence[int]) -> list[float]:
        """Make `generate` write this reply token by token, and give each one's log-probability."""

        def next_token(_: int, so_far: torch.Tensor) -> list[int]:
            return [reply[len(so_far) - len(prompt)]]

        forced = {"prefix_allowed_tokens_fn": next_token, "output_logits": True}
        return _logprobs(torch.cat(self._generate(prompt, len(reply), **forced).logits), reply)

    def _generate(self, prompt: Sequence[int], count: int, **options: Any) -> Any:
        row = torch.tensor([prompt], device=input_device(self._module))
        greedy = {"max_new_tokens": count, "do_sample": False, "return_dict_in_generate": True}
        mask = torch.ones_like(row)
        with self._computing():
            return self._module.generate(row, attention_mask=mask, **greedy, **options)


def _logprobs(logits: torch.Tensor, ids: Sequence[int]) -> list[float]:
    return logits.float().log_softmax(dim=1)[range(len(ids)), list(ids)].tolist()
