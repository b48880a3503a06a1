"""The engine for masked models, such as BERT.

A sequence is a text with mask tokens in it, plus one last token: the answer for the first mask.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from transformers import PreTrainedModel

from inference.backends.local.engines.base import Chunk, LoadedModel, ModuleEngine
from inference.backends.local.engines.lm_head import select_head_input
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device


class MaskedEngine(ModuleEngine):
    name = "masked"
    description = "This masked model reads a text once for each token, with that token hidden."

    @classmethod
    def supports(cls, plan: LoadPlan, module: PreTrainedModel) -> bool:
        return plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._mask_id: int = model.tokenizer.pretrained.mask_token_id

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """Return each text's logits at its first mask. Texts of the same length share a pass.

        A sequence's last id is the answer: the token to be scored at that mask. As in a causal
        model, the logits go in the row of the token before the answer. All other rows are 0.
        """
        # The texts to run, by their length, and then by the output row that each fills.
        texts_by_length: dict[int, dict[int, Sequence[int]]] = defaultdict(dict)
        output_row = 0  # each chunk has `logits_to_keep` rows of the output
        for chunk in chunks:
            if _predicts_answer(chunk):
                without_answer = chunk.ids[:-1]
                texts_by_length[len(without_answer)][output_row] = without_answer
            output_row += chunk.logits_to_keep

        row_count = sum(chunk.logits_to_keep for chunk in chunks)
        logits = torch.zeros(row_count, self.module.config.vocab_size, device=self.device)
        for text_by_row in texts_by_length.values():
            rows, texts = list(text_by_row), list(text_by_row.values())
            logits[rows] = self._logits_at_first_mask(texts).float()
        return logits

    def _logits_at_first_mask(self, texts: list[Sequence[int]]) -> torch.Tensor:
        """Return [texts, vocabulary] logits at each text's first mask. Lengths must match."""
        rows = list(range(len(texts)))
        positions = [text.index(self._mask_id) for text in texts]
        with select_head_input(self.module, lambda hidden: hidden[rows, positions][:, None]):
            logits = self.module(input_ids=to_device(texts, self.device)).logits
        if logits.shape[1] == 1:  # the LM head got only the positions that we picked
            return logits[:, 0]
        # A few models use their LM head's weights without calling it, so every position has logits.
        return logits[rows, positions]

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        raise NotImplementedError  # its back end offers no layers

    def new_cache(self, capacity: int) -> None:
        """Return None. Tokens attend to later ones too, so no keys or values can be reused."""

    def copy_cache(self, cache: None, prefix_length: int, capacity: int) -> None:
        """Return None, as there is no cache."""

    def cache_bytes(self, cache: None) -> None:
        """Return None, which tells the caller that there is no cache to copy."""


def _predicts_answer(chunk: Chunk) -> bool:
    """Tell whether a chunk's first logits are those that predict its sequence's last id."""
    answer_position = len(chunk.ids) - 1
    first_logits_position = chunk.stop - chunk.logits_to_keep
    predicted_position = first_logits_position + 1  # logits predict the next token
    return chunk.logits_to_keep > 0 and predicted_position == answer_position
