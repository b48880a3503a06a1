"""transformers' own `generate` on a loaded model, for what our loop lacks, such as beams."""

import copy
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from inference.backends.local.engines.base import Chunk, Engine
from inference.backends.local.scheduling.kv_budget import MAX_PREFILL_TOKENS
from inference.errors import InputError, first_line

NEED_THE_LAYERS = ("penalty_alpha", "dola_layers")
ONLY_FOR_SPEED = ("prompt_lookup_num_tokens", "max_matching_ngram_size")


def generate(
    engine: Engine, ids: Sequence[int], options: dict[str, Any], between_passes: Callable[[], None]
) -> list[list[int]]:
    """Give the new ids of each sequence. Only transformers can tell whether `options` are valid."""
    module = EngineAsModule(engine, between_passes) if engine.takes_weights else engine.module

    def never_stop(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        between_passes()
        return torch.zeros(len(sequences), dtype=torch.bool, device=sequences.device)

    def run(ids: Sequence[int], **options: Any) -> torch.Tensor:
        prompt = torch.tensor([ids], device=engine.device)
        ours = {"attention_mask": torch.ones_like(prompt), "stopping_criteria": [never_stop]}
        with engine.at_work():
            return module.generate(prompt, **ours, **options)

    try:
        sequences = run(ids, **options)
    except InputError:
        raise
    except Exception as error:
        # The fault is ours if it lies in a pass, or if `generate` fails with no options too.
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_code.co_name == "forward" for frame, _ in frames):
            raise
        run(ids[-1:], max_new_tokens=1, pad_token_id=0)
        raise InputError(
            f"transformers could not generate with these parameters ({first_line(error)}); "
            "change them."
        ) from error
    return sequences[:, len(ids) :].tolist()


class EngineAsModule(PreTrainedModel, GenerationMixin):
    """Stands in for a module whose weights an engine took, so that no second copy is loaded.

    `generate` gives it whole sequences, and it keeps their caches itself.
    """

    device = torch.device("cpu")
    dtype = torch.float32

    def __init__(self, engine: Engine, between_passes: Callable[[], None]) -> None:
        config = copy.deepcopy(engine.module.config)
        config._attn_implementation = "eager"  # else transformers checks that this class has it
        super().__init__(config)
        self.generation_config = copy.deepcopy(engine.module.generation_config)
        self._engine, self._between_passes = engine, between_passes
        self._caches: list[dict[tuple[int, ...], Any]] = []  # of the last calls, by their ids

    def generate(self, *arguments: Any, **options: Any) -> Any:
        for name in filter(options.get, NEED_THE_LAYERS):
            raise InputError(
                f"{name} needs transformers' own layers, which the {self._engine.name} engine "
                "does not keep; start the server with `engine='batched'`.",
                name,
            )
        kept = {name: value for name, value in options.items() if name not in ONLY_FOR_SPEED}
        return super().generate(*arguments, **kept, use_cache=False)

    def prepare_inputs_for_generation(self, input_ids: torch.Tensor, **kwargs: Any) -> Any:
        return {"input_ids": input_ids}

    def forward(self, input_ids: torch.Tensor, attention_mask: Any = None, **_: Any) -> Any:
        sequences = [tuple(row) for row in input_ids.tolist()]
        chunks = [self._last_token(ids) for ids in dict.fromkeys(sequences)]
        logits = self._engine.forward(chunks)
        # Guidance makes a second call for each token, with other sequences.
        self._caches = [*self._caches[-1:], {tuple(each.ids): each.cache for each in chunks}]
        row_of = {chunk.ids: row for row, chunk in enumerate(chunks)}
        return CausalLMOutputWithPast(logits=logits[[row_of[ids] for ids in sequences], None])

    def _last_token(self, ids: tuple[int, ...]) -> Chunk:
        last = len(ids) - 1
        if known := [caches[ids[:last]] for caches in self._caches if ids[:last] in caches]:
            return Chunk(self._engine.copy_cache(known[0], last, len(ids)), ids, last, last + 1, 1)
        cache = self._engine.new_cache(len(ids))
        for start in range(0, last, most := MAX_PREFILL_TOKENS["cpu"]):
            stop = min(start + most, last)
            self._engine.forward([Chunk(cache, ids, start, stop, 0)])
            self._between_passes()
        return Chunk(cache, ids, last, last + 1, 1)
