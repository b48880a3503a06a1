"""Plain transformers, with nothing of ours in it, to check an engine against."""

import platform
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from transformers import GenerationConfig, PreTrainedModel

from inference.backends.local.engines.base import input_device
from inference.backends.local.engines.plain_float32 import in_plain_float32

if TYPE_CHECKING:
    from transformers.generation import GenerateDecoderOnlyOutput


class Reference:
    """A model that scores and generates with transformers' own code alone."""

    def __init__(self, module: PreTrainedModel, arithmetic: str, is_widened: bool = False) -> None:
        """Wrap a module. With `is_widened`, each weight is cast to float32 only while in use."""
        self._arithmetic_context = (
            partial(in_plain_float32, module) if is_widened else torch.no_grad
        )
        self._module = module
        self.arithmetic = arithmetic  # a label for the user, such as "float32"
        device = input_device(module)
        is_cuda = device.type == "cuda"
        self.device_name = torch.cuda.get_device_name(device) if is_cuda else platform.machine()
        # Drop the publisher's generation config, which may set penalties or stop tokens.
        module.generation_config = GenerationConfig()

    def score(self, ids: Sequence[int]) -> list[float]:
        """Return the log-probability of each token after the first, from one forward pass."""
        input_ids = torch.tensor([ids], device=input_device(self._module))
        with self._arithmetic_context():
            return _logprobs(self._module(input_ids=input_ids).logits[0, :-1], ids[1:])

    def generate(self, prompt: Sequence[int], count: int) -> list[int]:
        """Return the ids of up to `count` new tokens, by greedy decoding."""
        return self._generate(prompt, count).sequences[0, len(prompt) :].tolist()

    def score_as_reply(self, prompt: Sequence[int], reply: Sequence[int]) -> list[float]:
        """Force `generate` to write this reply, and return each token's log-probability."""

        def allowed_ids(_: int, ids_so_far: torch.Tensor) -> list[int]:
            return [reply[len(ids_so_far) - len(prompt)]]

        output = self._generate(
            prompt, len(reply), prefix_allowed_tokens_fn=allowed_ids, output_logits=True
        )
        return _logprobs(torch.cat(output.logits), reply)

    def _generate(
        self, prompt: Sequence[int], count: int, **options: object
    ) -> "GenerateDecoderOnlyOutput":
        input_ids = torch.tensor([prompt], device=input_device(self._module))
        attention_mask = torch.ones_like(input_ids)
        with self._arithmetic_context():
            return self._module.generate(
                input_ids,
                attention_mask=attention_mask,
                max_new_tokens=count,
                do_sample=False,
                return_dict_in_generate=True,
                **options,
            )


def _logprobs(logits: torch.Tensor, ids: Sequence[int]) -> list[float]:
    """Return the log-probability of `ids[n]` in row n of `logits`, which is [ids, vocabulary]."""
    return logits.float().log_softmax(dim=1)[range(len(ids)), list(ids)].tolist()
