"""The numbers computed the plain way: transformers in float32, one pass, and a full sort."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from inference.hub.weight_formats import DTYPE_ARGUMENT


@cache
def plain_tokenizer(name):
    """This class reads tokenizer.json as it is. `AutoTokenizer` would rebuild its steps."""
    return PreTrainedTokenizerFast.from_pretrained(name)


@cache
def plain_model(name):
    # Gemma 2 caps its attention scores, which only eager attention does.
    attention = "eager" if AutoConfig.from_pretrained(name).model_type == "gemma2" else None
    return AutoModelForCausalLM.from_pretrained(
        name, attn_implementation=attention, **{DTYPE_ARGUMENT: "float32"}
    )


def plain_logprobs(module, ids):
    """A row for each id: the distribution of the token after it."""
    with torch.no_grad():
        logits = module(torch.tensor([list(ids)], device=module.device)).logits[0]
    return log_softmax(logits.double().cpu().numpy(), axis=1)


def plain_greedy(module, ids, count, **options):
    prompt = torch.tensor([list(ids)], device=module.device)
    output = module.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=count,
        do_sample=False,
        pad_token_id=0,
        **options,
    )
    return output[0, len(ids) :].tolist()


def assert_matches_plain(tokens, module, before, tolerance=1e-3):
    """Check every number of `tokens`, which follow the ids `before`."""
    rows = plain_logprobs(module, [*before, *(token.id for token in tokens)])[len(before) - 1 : -1]
    assert len(tokens) == len(rows) > 0
    for token, row in zip(tokens, rows, strict=True):
        own, ordered = row[token.id], np.sort(row)[::-1]
        assert token.logprob == pytest.approx(own, abs=tolerance)
        assert token.surprisal == pytest.approx(-own / np.log(2), abs=tolerance / np.log(2))
        # Tokens within rounding of this one may fall on either side of it.
        assert (ordered > own + tolerance).sum() < token.rank <= (ordered > own - tolerance).sum()
        assert token.mass_above == pytest.approx(
            np.exp(ordered[: token.rank - 1]).sum(), abs=tolerance
        )
        entropy = -(np.exp(row) * row).sum() / np.log(2)
        assert token.entropy == pytest.approx(entropy, abs=2 * tolerance)
        listed = [other.logprob for other in token.alternatives]
        assert listed == pytest.approx(ordered[: len(listed)], abs=tolerance)
        assert listed == pytest.approx(
            row[[other.id for other in token.alternatives]], abs=tolerance
        )


def plain_bits(module, tokenizer, texts):
    """Each text's total surprisal after EOS. Texts of one length share a pass, unpadded."""
    rows = [[tokenizer.eos_token_id, *tokenizer.encode(text)] for text in texts]
    bits = {}
    for length in set(map(len, rows)):
        for ids in torch.tensor([row for row in rows if len(row) == length]).split(64):
            with torch.no_grad():
                logprobs = module(ids[:, :-1]).logits.log_softmax(dim=2).gather(2, ids[:, 1:, None])
            totals = (-logprobs.sum(dim=(1, 2)) / np.log(2)).tolist()
            bits.update(zip(map(tuple, ids.tolist()), totals, strict=True))
    return [bits[tuple(row)] for row in rows]
