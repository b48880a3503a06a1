"""Runs a masked model. A sequence is a text with gaps, and then the token for its first gap."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from inference.backends.local.engines.base import Chunk, LoadedModel, ModuleEngine
from inference.backends.local.engines.lm_head import head_input
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device


class MaskedEngine(ModuleEngine):
    name = "masked"
    description = "This masked model reads a text once for each token, with that token hidden."

    @classmethod
    def supports(cls, plan: LoadPlan, module: Any) -> bool:
        return plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._gap: int = model.tokenizer.pretrained.mask_token_id

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """Only the row before the answer means anything. Texts of one length share a pass."""
        rows, by_length = 0, defaultdict[int, dict[int, Sequence[int]]](dict)
        for chunk in chunks:
            if chunk.rows and chunk.stop - chunk.rows == len(chunk.ids) - 2:
                by_length[len(chunk.ids)][rows] = chunk.ids[:-1]
            rows += chunk.rows
        logits = torch.zeros(rows, self.module.config.vocab_size, device=self.device)
        for texts in by_length.values():
            logits[list(texts)] = self._fill_first_gaps(list(texts.values())).float()
        return logits

    def _fill_first_gaps(self, texts: list[Sequence[int]]) -> torch.Tensor:
        gaps = list(range(len(texts))), [text.index(self._gap) for text in texts]
        with head_input(self.module, lambda hidden: hidden[gaps][:, None]):
            logits = self.module(input_ids=to_device(texts, self.device)).logits
        # A few models use their head's weights without calling it.
        return logits[:, 0] if logits.shape[1] == 1 else logits[gaps]

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        raise NotImplementedError  # its back end offers no layers

    def new_cache(self, length: int) -> None:
        """Every token sees the later ones, so nothing can be kept from one text for the next."""

    def copy_cache(self, cache: None, kept: int, length: int) -> None:
        return None

    def cache_bytes(self, cache: None) -> None:
        return None
