"""The tuned engine against plain transformers. It needs no conftest, so `make test-arm` runs it."""

import copy

import numpy as np
import pytest
import torch

from inference.backends.local.engines.base import Chunk
from inference.backends.local.engines.tuned import architectures, program
from inference.backends.local.engines.tuned.tuned_engine import TunedEngine
from inference.backends.local.kernels.cpu import simd
from inference.backends.local.kernels.cpu.allocation import Arena
from inference.backends.local.kernels.cpu.tile import GROUP, TILE
from inference.backends.local.kernels.cpu.weight_packing import pack_int8, unpack_rows
from inference.backends.local.kernels.logit_stats import Reducer
from tests import tiny
from tests.torch_stats import assert_stats_match_torch

pytestmark = pytest.mark.skipif(not simd.HAS_SIMD, reason="this CPU has neither AVX2 nor NEON")

SIZE = 301
IDS = np.random.default_rng(0).integers(0, SIZE, 150).tolist()
KINDS = np.arange(SIZE) % 4
BOTH_KINDS = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 24}
VARIATIONS = {
    "llama": {},
    "mistral": {"sliding_window": 70},
    "qwen2": {"use_sliding_window": True, **BOTH_KINDS},
    "qwen3": {},
    "smollm3": {},
    "gemma3_text": BOTH_KINDS,
    "phi": {},
    "phi3": {"sliding_window": 24},
    "gpt2": {},
}


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(program, "usable_cores", lambda: 2)


def engine_of(module, dtype="float32"):
    assert architectures.is_supported(module.config)
    return TunedEngine(copy.deepcopy(module), dtype, KINDS)


def read(engine, step):
    cache, spans = [], [(n, min(n + step, len(IDS))) for n in range(0, len(IDS), step)]
    return torch.cat([engine.forward([Chunk(cache, IDS, a, b, b - a)]).clone() for a, b in spans])


@torch.no_grad()
def plain(module):
    return module(torch.tensor([IDS])).logits[0]


@pytest.mark.parametrize("architecture", VARIATIONS)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
def test_each_architecture_gives_transformers_logits(architecture, stored):
    module = tiny.build(architecture, vocab_size=SIZE, **VARIATIONS[architecture]).eval()
    for weight in module.parameters():
        weight.data = weight.data.to(stored).float()
    torch.testing.assert_close(read(engine_of(module), 100), plain(module), atol=2e-4, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_a_row_gets_the_very_same_logits_in_a_pass_of_any_size(dtype):
    engine = engine_of(tiny.build("mistral", vocab_size=SIZE), dtype)
    alone = read(engine, 1)
    assert all(torch.equal(read(engine, step), alone) for step in (*range(2, TILE + 1), 150))


def test_8_bit_products_are_those_of_the_rounded_weights():
    module = tiny.build("llama", vocab_size=SIZE, tie_word_embeddings=True)
    ours = read(engine_of(module, "int8"), 50)
    for name, weight in module.named_parameters():
        if any(f"{part}_proj" in name for part in "qkv"):
            weight.data = weight.data.bfloat16().float()
        elif weight.dim() == 2:
            weight.data = rounded(weight.data)
    torch.testing.assert_close(ours, plain(module), atol=2e-4, rtol=0)


def rounded(weight):
    return torch.from_numpy(unpack_rows(pack_int8(weight, Arena()), np.arange(len(weight))))


def test_8_bit_weights_round_better_than_by_their_largest_alone():
    weight = torch.randn(70, 4 * GROUP, generator=torch.manual_seed(0))
    groups = weight.view(-1, GROUP)
    scales = groups.abs().amax(dim=1, keepdim=True) / 127
    plain_error = ((groups / scales).round() * scales - groups).norm()
    assert (rounded(weight) - weight).norm() < 0.93 * plain_error
    weight[0], weight[1, 0] = 0, torch.nan
    assert not rounded(weight)[0].any()
    assert rounded(weight)[1, 0].isnan()


def test_logits_are_reduced_as_torch_does_it():
    logits = 5 * torch.randn(9, SIZE, generator=torch.manual_seed(0))
    ids = torch.tensor(IDS[:9])
    for reducer in (engine_of(tiny.build("llama", vocab_size=SIZE)), Reducer(KINDS)):
        assert_stats_match_torch(reducer.reduce(logits.clone(), ids, 5), logits, ids, KINDS, 5)
