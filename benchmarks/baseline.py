"""Plain transformers in float32, used as a first script would use it."""

import numpy as np
import torch
from scipy.special import softmax
from transformers import AutoModelForCausalLM, AutoTokenizer


class Baseline:
    def __init__(self, name: str, device: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self._module = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)

    def _ids(self, text: str) -> torch.Tensor:
        return self.tokenizer(text, return_tensors="pt").input_ids.to(self._module.device)

    @torch.no_grad()
    def forward(self, text: str) -> torch.Tensor:
        return self._module(self._ids(text)).logits[0].cpu()

    @torch.no_grad()
    def score(self, text: str) -> list[tuple[int, float]]:
        """Return each token's rank (from 0) and probability, by a full sort and a softmax each."""
        ids = self._ids(text)
        logits = self._module(ids).logits[0, :-1]
        orders = logits.argsort(dim=1, descending=True).cpu().numpy()
        return [
            (int(np.flatnonzero(order == token)[0]), float(softmax(row)[token]))
            for token, order, row in zip(
                ids[0, 1:].tolist(), orders, logits.cpu().numpy(), strict=True
            )
        ]

    def generate(self, text: str, count: int, **sampling: float) -> list[int]:
        """Return exactly `count` new token ids. They are greedy unless `sampling` has settings."""
        ids = self._ids(text)
        output = self._module.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=count,
            do_sample=bool(sampling),
            **sampling,
            eos_token_id=[self._module.config.vocab_size],  # no token, so it never stops early
            pad_token_id=0,
        )
        return output[0, ids.shape[1] :].tolist()
