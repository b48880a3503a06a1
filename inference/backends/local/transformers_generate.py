"""Runs transformers' own `generate` on a loaded model, for what our loop lacks, such as beams."""

import copy
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from inference.backends.local.engines.base import Chunk, Engine, KVCache
from inference.backends.local.scheduling.kv_budget import MAX_PREFILL_TOKENS
from inference.errors import InputError, first_line

OPTIONS_THAT_NEED_LAYERS = ("penalty_alpha", "dola_layers")
OPTIONS_ONLY_FOR_SPEED = ("prompt_lookup_num_tokens", "max_matching_ngram_size")


def generate(
    engine: Engine, ids: Sequence[int], options: dict[str, Any], between_passes: Callable[[], None]
) -> list[list[int]]:
    """Run `generate` on a prompt, and return the new ids of each sequence that it makes.

    `between_passes` is called after each forward pass, and may raise to stop the generation.
    Only transformers can validate `options`, so a failure that they cause becomes an `InputError`.
    """
    module = EngineAsModule(engine, between_passes) if engine.moves_weights_out else engine.module

    def after_each_pass(sequences: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        """Call `between_passes`. This stopping criterion is only a hook, and stops no sequence."""
        between_passes()
        return torch.zeros(len(sequences), dtype=torch.bool, device=sequences.device)

    def run(ids: Sequence[int], **options: Any) -> torch.Tensor:
        prompt = torch.tensor([ids], device=engine.device)
        mask = torch.ones_like(prompt)
        with engine.forward_context():
            return module.generate(
                prompt, attention_mask=mask, stopping_criteria=[after_each_pass], **options
            )

    try:
        sequences = run(ids, **options)
    except InputError:
        raise
    except Exception as error:
        if _arose_in_forward_pass(error):  # so the options are not to blame
            raise
        # Try one token without the options. If that fails too, its own error is the one to raise.
        run(ids[-1:], max_new_tokens=1, pad_token_id=0)
        raise InputError(
            f"transformers could not generate with these parameters ({first_line(error)}); "
            "change them."
        ) from error
    return sequences[:, len(ids) :].tolist()


def _arose_in_forward_pass(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name == "forward" for frame, _ in frames)


class EngineAsModule(PreTrainedModel, GenerationMixin):
    """Wraps an engine that took the module's weights, so that `generate` needs no second copy.

    `generate` passes whole sequences to `forward`, and this class holds their KV caches itself.
    """

    device = torch.device("cpu")
    dtype = torch.float32

    def __init__(self, engine: Engine, between_passes: Callable[[], None]) -> None:
        config = copy.deepcopy(engine.module.config)
        # For any other attention implementation, transformers checks that this class supports it.
        config._attn_implementation = "eager"
        super().__init__(config)
        self.generation_config = copy.deepcopy(engine.module.generation_config)
        self._engine = engine
        self._between_passes = between_passes
        # One dict for each recent call of `forward`, from a sequence's token ids to its KV cache.
        # Two are kept, because classifier-free guidance calls `forward` twice for each token.
        self._recent_caches: deque[dict[tuple[int, ...], KVCache]] = deque(maxlen=2)

    def generate(self, *arguments: Any, **options: Any) -> Any:
        """Run transformers' `generate`, but refuse any option that needs transformers' layers.

        Options that would only speed up generation are ignored.
        """
        for name in OPTIONS_THAT_NEED_LAYERS:
            if options.get(name):
                raise InputError(
                    f"{name} needs transformers' own layers, which the {self._engine.name} engine "
                    "does not keep; start the server with `engine='batched'`.",
                    name,
                )
        needed_options = {
            name: value for name, value in options.items() if name not in OPTIONS_ONLY_FOR_SPEED
        }
        # `forward` keeps the engine's KV caches itself, so transformers must not make its own.
        return super().generate(*arguments, **needed_options, use_cache=False)

    def prepare_inputs_for_generation(
        self, input_ids: torch.Tensor, **kwargs: object
    ) -> dict[str, torch.Tensor]:
        return {"input_ids": input_ids}

    def forward(
        self, input_ids: torch.Tensor, attention_mask: object = None, **_: object
    ) -> CausalLMOutputWithPast:
        """Return the logits of each sequence's last token, as [sequences, 1, vocabulary]."""
        sequences = [tuple(row) for row in input_ids.tolist()]
        # Beams start out identical, and each distinct sequence is run only once.
        distinct_sequences = dict.fromkeys(sequences)
        chunks = [self._chunk_for_last_token(ids) for ids in distinct_sequences]
        logits = self._engine.forward(chunks)
        # The next call extends these sequences by one token, and starts from their KV caches.
        self._recent_caches.append({tuple(chunk.ids): chunk.cache for chunk in chunks})
        row_of = {chunk.ids: row for row, chunk in enumerate(chunks)}
        rows = [row_of[ids] for ids in sequences]
        return CausalLMOutputWithPast(logits=logits[rows, None])

    def _chunk_for_last_token(self, ids: tuple[int, ...]) -> Chunk:
        cache = self._cache_before_last_token(ids)
        return Chunk(cache, ids, start=len(ids) - 1, stop=len(ids), logits_to_keep=1)

    def _cache_before_last_token(self, ids: tuple[int, ...]) -> KVCache:
        """Copy the cache of `ids[:-1]` from a recent call, or else prefill a new one."""
        prefix = ids[:-1]
        for caches in self._recent_caches:
            if prefix in caches:
                return self._engine.copy_cache(caches[prefix], len(prefix), len(ids))
        cache = self._engine.new_cache(len(ids))
        chunk_size = MAX_PREFILL_TOKENS["cpu"]  # this class wraps only an engine that runs on a CPU
        for start in range(0, len(prefix), chunk_size):
            stop = min(start + chunk_size, len(prefix))
            self._engine.forward([Chunk(cache, ids, start, stop, logits_to_keep=0)])
            self._between_passes()
        return cache
