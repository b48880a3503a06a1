"""Chooses the next tokens of all replies at once. The filters run in transformers' order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from inference.backends.protocol import Steering
from inference.backends.tensors import to_device
from inference.settings import Sampling

LOWEST_TEMPERATURE = 1e-6  # anything lower would overflow, and is greedy in effect
LARGE_FLOAT32 = 1e30  # a setting beyond this acts the same, but could be infinite in float32

# "sorted" and "unsorted" both sample from the whole vocabulary. Only top-p needs it sorted.
Method = Literal["greedy", "top k", "sorted", "unsorted"]


class Sampled(NamedTuple):
    ids: torch.Tensor  # [rows]
    probabilities: torch.Tensor | None  # [rows, vocabulary] after the filters, if `show_sampling`


class SamplerInput(NamedTuple):
    """What decides one reply's next token, apart from the logits."""

    sampling: Sampling
    ids: Sequence[int]  # the prompt, and the reply so far
    uniform: float  # uniform in [0, 1), and the only randomness
    steering: Steering | None = None
    prompt_length: int = 0  # how many of `ids` are the prompt


def sample(logits: torch.Tensor, inputs: Sequence[SamplerInput]) -> Sampled:
    """Choose a token for each row of `logits`, which is [rows, vocabulary]."""
    logits = _apply_repetition_penalty(logits, inputs)
    logits = _apply_steering(logits, inputs)
    with_probabilities = any(row_input.sampling.show_sampling for row_input in inputs)
    rows_by_method = defaultdict(list)
    for row, row_input in enumerate(inputs):
        rows_by_method[_method(row_input.sampling)].append(row)
    if len(rows_by_method) == 1:
        return _sample_same_method_rows(logits, inputs, with_probabilities)

    ids = logits.new_empty(len(inputs), dtype=torch.long)
    probabilities = torch.empty_like(logits) if with_probabilities else None
    for rows in rows_by_method.values():
        index = to_device(rows, logits.device)
        group_inputs = [inputs[row] for row in rows]
        group = _sample_same_method_rows(logits[index], group_inputs, with_probabilities)
        ids[index] = group.ids
        if probabilities is not None and group.probabilities is not None:
            probabilities[index] = group.probabilities
    return Sampled(ids, probabilities)


def first_token_probabilities(
    logits: np.ndarray, sampling: Sampling, prompt: Sequence[int]
) -> np.ndarray:
    """Return each token's probability of being sampled as a reply's first, from stored logits."""
    sampling = replace(sampling, show_sampling=True)  # so that `sample` returns the probabilities
    # The sampled token is not used, so any random number will do.
    row_input = SamplerInput(sampling, prompt, uniform=0.0, prompt_length=len(prompt))
    probabilities = sample(torch.tensor(logits)[None], [row_input]).probabilities
    assert probabilities is not None
    return probabilities[0].numpy()


def _sample_same_method_rows(
    logits: torch.Tensor, inputs: Sequence[SamplerInput], with_probabilities: bool
) -> Sampled:
    """Sample a token for each row by inverting the CDF at the row's uniform random number.

    All the rows must have the same `Method`, such as greedy or top-k.
    """
    samplings = [row_input.sampling for row_input in inputs]
    ids, weights = candidates(logits, samplings)  # [rows, candidates]
    chosen = ids
    if ids.shape[1] > 1:  # with one candidate, as in greedy decoding, there is no choice
        cumulative = weights.cumsum(dim=1)
        total = cumulative[:, -1:]
        uniforms = _float32_on_device_of(logits, [[row_input.uniform] for row_input in inputs])
        # The chosen token's index is the count of tokens before it: 1, for weights (0.5, 0.3, 0.2)
        # and a uniform of 0.6. `cumulative < total` stops at the last token that has any weight,
        # whatever the rounding.
        is_before_chosen = (cumulative <= uniforms * total) & (cumulative < total)
        chosen = ids.gather(1, is_before_chosen.sum(dim=1, keepdim=True))
        weights = weights / total
    if not with_probabilities:
        return Sampled(chosen[:, 0], None)
    return Sampled(chosen[:, 0], torch.zeros_like(logits).scatter_(1, ids, weights))


def _method(sampling: Sampling) -> Method:
    """Return the cheapest sampling method for these settings. Rows are grouped by method."""
    if sampling.temperature < LOWEST_TEMPERATURE:
        return "greedy"
    if sampling.top_k:
        return "top k"
    if sampling.top_p < 1:
        return "sorted"
    return "unsorted"


def candidates(
    logits: torch.Tensor, samplings: Sequence[Sampling]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the ids that each row may sample, and their weights, both as [rows, candidates].

    A token that a filter removes has a weight of 0. The rows must all have the same method.
    """
    method = _method(samplings[0])
    if method == "greedy":
        # numpy finds the largest ten times as fast as torch does on a CPU.
        best = torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)
        return best[:, None], logits.new_ones(len(logits), 1)

    vocabulary_size = logits.shape[1]
    top_ks = [min(sampling.top_k or vocabulary_size, vocabulary_size) for sampling in samplings]
    candidate_indices = torch.arange(max(top_ks), device=logits.device)
    has_top_k_or_top_p = method != "unsorted"  # only these filters need the tokens sorted
    if has_top_k_or_top_p:
        logits, ids = logits.topk(len(candidate_indices))  # the likeliest first
    else:
        ids = candidate_indices.expand_as(logits)  # the whole vocabulary

    top_k, temperature, min_p, top_p = _settings_by_row(logits, samplings, top_ks)
    scaled = (logits - logits.amax(dim=1, keepdim=True)) / temperature
    weights = scaled.masked_fill_(candidate_indices >= top_k, -torch.inf).softmax(dim=1)
    dropped = weights < min_p * weights.amax(dim=1, keepdim=True)
    if has_top_k_or_top_p:
        # Top-p drops a token if the likelier ones reach `top_p` without it. The first always stays.
        mass_above = weights.cumsum(dim=1)[:, :-1]  # of each token from the second on
        dropped[:, 1:] |= mass_above >= top_p
    return ids, weights.masked_fill_(dropped, 0)


def _settings_by_row(
    logits: torch.Tensor, samplings: Sequence[Sampling], top_ks: Sequence[int]
) -> Sequence[torch.Tensor]:
    """Return top-k, temperature, min-p and top-p, each as [rows, 1] on the device of `logits`."""
    settings = []
    for top_k, sampling in zip(top_ks, samplings, strict=True):
        temperature = min(sampling.temperature, LARGE_FLOAT32)  # more could overflow float32
        # With top-p off, no token may be dropped, even where the running sum rounds up to 1.
        top_p = sampling.top_p if sampling.top_p < 1 else LARGE_FLOAT32
        settings.append((top_k, temperature, sampling.min_p, top_p))
    return _float32_on_device_of(logits, settings).split(1, dim=1)


def _apply_repetition_penalty(logits: torch.Tensor, inputs: Sequence[SamplerInput]) -> torch.Tensor:
    """Penalise every token that is in the prompt or in the reply so far."""
    seen_rows: list[int] = []
    seen_ids: list[int] = []
    for row, row_input in enumerate(inputs):
        if row_input.sampling.repetition_penalty != 1:
            distinct_ids = set(row_input.ids)
            seen_rows += [row] * len(distinct_ids)
            seen_ids += distinct_ids
    if not seen_ids:
        return logits
    rows = to_device(seen_rows, logits.device)
    columns = to_device(seen_ids, logits.device)
    penalties = [min(row_input.sampling.repetition_penalty, LARGE_FLOAT32) for row_input in inputs]
    penalty = _float32_on_device_of(logits, penalties)[rows]
    old = logits[rows, columns]
    penalised = torch.where(old < 0, old * penalty, old / penalty)  # lower, whatever the sign
    return logits.index_put((rows, columns), penalised)


def _apply_steering(logits: torch.Tensor, inputs: Sequence[SamplerInput]) -> torch.Tensor:
    """Apply each reply's logit bias, presence and frequency penalties, and allowed-token mask."""
    steered_rows = [
        row
        for row, row_input in enumerate(inputs)
        if row_input.steering or row_input.sampling.has_presence_or_frequency_penalty
    ]
    if not steered_rows:
        return logits
    logits = logits.clone()
    for row in steered_rows:
        row_input = inputs[row]
        sampling = row_input.sampling
        steering = row_input.steering or Steering()
        reply = row_input.ids[row_input.prompt_length :]  # these penalties do not count the prompt
        biases = dict(steering.logit_bias)
        for token_id, count in Counter(reply).items():
            penalty = sampling.presence_penalty + count * sampling.frequency_penalty
            biases[token_id] = biases.get(token_id, 0) - penalty
        columns = to_device(list(biases), logits.device)
        logits[row, columns] += _float32_on_device_of(logits, list(biases.values()))
        if steering.allowed:
            forbidden = torch.from_numpy(~steering.allowed(reply)).to(logits.device)
            logits[row].masked_fill_(forbidden, -torch.inf)
    return logits


def _float32_on_device_of(tensor: torch.Tensor, values: Sequence[object]) -> torch.Tensor:
    return to_device(values, tensor.device, torch.float32)
