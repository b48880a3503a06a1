"""Tries every causal and image-and-text architecture of transformers, with small random weights.

Run it with `make sweep`, or name some: `python -m tests.sweep gemma4 qwen3_vl`. It fails if any
model loads and then gives a wrong number, or crashes.
"""

import logging
import multiprocessing
import sys
import tempfile
import warnings
from collections import Counter

import numpy as np
import torch
import transformers
from transformers.models.auto import modeling_auto

import token_surprise
from tests import shrinking
from tests.helpers import ids_of, logprobs_of
from tests.reference import plain_logprobs

KINDS = sorted(
    {
        *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    }
)
# No token comes twice. Sparse attention would break such ties otherwise in a longer pass.
IDS = np.random.default_rng(0).permutation(range(3, 293)).tolist()
TOLERANCE = 0.001


def errors_of(model, plain):
    """Score a text of several steps and a batch, and write replies that share steps."""

    def error(tokens, before):
        ids = [*before, *ids_of(tokens)]
        rows = plain_logprobs(plain, ids)[len(before) - 1 : -1]
        return np.abs(rows[range(len(tokens)), ids[len(before) :]] - logprobs_of(tokens)).max()

    texts = [IDS, *(IDS[n : 2 * n + 3] for n in (1, 5, 6, 30))]
    scores = model.score_many(texts, start_token=False)
    errors = [error(each.tokens[1:], text[:1]) for each, text in zip(scores, texts, strict=True)]
    prompts = [IDS[:60], IDS[:21], IDS[100:104]]
    replies = [model.generate(each, max_new_tokens=7, seed=1, ignore_eos=True) for each in prompts]
    return errors + [error(list(each), ids) for each, ids in zip(replies, prompts, strict=True)]


def lens_error(model):
    """The last layer's numbers are the model's own."""
    lens, scores = (way(IDS[:9], start_token=False) for way in (model.lens, model.score))
    last = [row["logprob"] for row in lens.rows() if row["layer"] == model.info.layer_count]
    return np.abs(np.subtract(last[-8:], logprobs_of(scores.tokens[1:]))).max()


def attempt(kind):
    """Give the outcome, and what there is to say about it."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            plain = shrinking.save(folder, kind)
        except Exception as error:
            return "not built", f"{error!r:.150}"
        try:
            model = token_surprise.load(folder, device="cpu", engine="batched")
        except token_surprise.InputError as error:
            return "refused", str(error).replace(folder, "It")
        try:
            if model.info.is_masked:
                return "masked", ""
            errors = [*errors_of(model, plain), lens_error(model) if model.info.layer_count else 0]
        except Exception as error:
            return "WRONG", f"{error!r:.150}"
        if not np.max(errors) <= TOLERANCE:
            return "WRONG", " ".join([model.info.engine, *(f"{each:.1g}" for each in errors)])
        return model.info.engine, f"{max(errors):.1g} nats. {model.info.notice or ''}"


def quietly(kind):
    transformers.logging.set_verbosity(logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    logging.disable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return kind, *attempt(kind)


def main():
    counts = Counter()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for kind, outcome, remark in pool.imap_unordered(quietly, sys.argv[1:] or KINDS):
            print(f"{kind:28}{outcome:11}{remark}", flush=True)
            counts[outcome] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    sys.exit(bool(counts["WRONG"]))


if __name__ == "__main__":
    main()
