"""The fast engines against the plain one. `test_scoring` has each architecture on each engine."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import token_surprise
from benchmarks.steps import as_on_cuda
from inference import check
from inference.analysis import finish
from inference.backends.local import device_memory
from inference.backends.local.engines.tuned import program
from inference.backends.local.kernels.cpu import thread_pool
from inference.backends.local.kernels.logit_stats import Reducer
from inference.generation import prompt_ids
from tests import tiny
from tests.helpers import PROSE, ROOT, SMOL, Passes, ids_of, logprobs_of, start_scoring
from tests.marks import needs_tuned
from tests.reference import assert_matches_plain, plain_logprobs, plain_model
from tests.torch_stats import assert_stats_match_torch

IDS = np.random.default_rng(0).integers(3, 300, 400).tolist()


@pytest.mark.parametrize(
    ("architecture", "engine"),
    [
        *((name, "tuned") for name in ("llama", "qwen2", "qwen3", "gpt2", "gpt_neox")),
        *((name, "tuned") for name in ("mistral", "gemma3_text", "phi", "phi3", "smollm3")),
        *((name, "batched") for name in ("gemma", "cohere", "granite", "olmo2")),
        *((name, "batched") for name in ("gemma2", "opt")),
        ("bloom", "padded"),
        ("mamba", "plain"),
    ],
)
@needs_tuned
def test_which_engine_runs_is_chosen_and_logged(tiny_folder, architecture, engine, caplog):
    caplog.set_level("INFO", "inference")
    assert token_surprise.load(tiny_folder(architecture), device="cpu").info.engine == engine
    assert f"cpu · exact · {engine}" in caplog.text


@pytest.mark.parametrize(
    ("architecture", "changes", "engine"),
    [
        ("llama", {"attention_bias": True, "tie_word_embeddings": True}, "tuned"),
        (
            "llama",
            {
                "num_attention_heads": 14,
                "num_key_value_heads": 1,
                "head_dim": 96,
                "hidden_size": 448,
            },
            "tuned",
        ),
        (
            "llama",
            {
                "rope_scaling": {
                    "rope_type": "yarn",
                    "factor": 4.0,
                    "original_max_position_embeddings": 160,
                }
            },
            "tuned",
        ),
        ("llama", {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}, "batched"),
        ("llama", {"hidden_act": "gelu"}, "batched"),
        ("llama", {"intermediate_size": 100}, "batched"),
        ("phi3", {"head_dim": 64, "partial_rotary_factor": 0.5}, "tuned"),
        ("phi", {"partial_rotary_factor": 0.1}, "batched"),
        ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False}, "tuned"),
        ("gpt_neox", {"rotary_pct": 1.0, "hidden_act": "gelu_fast"}, "tuned"),
        ("gpt_neox", {"rotary_pct": 0.625, "num_attention_heads": 2}, "tuned"),
        ("gpt_neox", {"hidden_act": "relu"}, "batched"),
        ("mistral", {"sliding_window": None}, "tuned"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "tuned"),
    ],
)
@needs_tuned
def test_variations_are_computed_right_or_left_to_transformers(
    tmp_path, architecture, changes, engine
):
    tiny.save(tmp_path, architecture, **changes)
    model = token_surprise.load(tmp_path, device="cpu")
    assert model.info.engine == engine
    assert_matches_plain(model.score(IDS).tokens, plain_model(model.name), [1])


@needs_tuned
def test_weights_are_not_rounded_on_the_word_of_the_config(tmp_path):
    module = tiny.save(tmp_path, "llama")
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({**config, "dtype": "bfloat16"}))
    assert_matches_plain(token_surprise.load(tmp_path, device="cpu").score(IDS).tokens, module, [1])


@needs_tuned
def test_sharded_bfloat16_weights_are_exact(tmp_path):
    module = tiny.save(tmp_path, "llama")
    (tmp_path / "model.safetensors").unlink()
    module.bfloat16().save_pretrained(tmp_path, max_shard_size="200KB")
    model = token_surprise.load(tmp_path, device="cpu")
    assert_matches_plain(model.score(IDS).tokens, plain_model(model.name), [1])


@needs_tuned
def test_fast_stays_within_its_stated_error(smol):
    fast = token_surprise.load(SMOL, precision="fast", device="cpu").score(PROSE)
    errors = np.subtract(logprobs_of(fast.tokens), logprobs_of(smol.score(PROSE).tokens))
    assert np.abs(errors).mean() <= 0.05
    assert (fast.settings.precision, fast.settings.dtype) == ("fast", "bfloat16")


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs x86")
@needs_tuned
@pytest.mark.own_environment
def test_a_cpu_with_only_avx2_gets_the_same_numbers(tmp_path):
    tiny.save(tmp_path, "qwen3").bfloat16().save_pretrained(tmp_path)
    script = (
        "import sys, token_surprise; "
        "from inference.backends.local.kernels.cpu.simd import LANES\n"
        "model = token_surprise.load(sys.argv[1], device='cpu')\n"
        "print(LANES, model.info.engine, *(t.logprob for t in model.score(range_ids).tokens))"
    ).replace("range_ids", str(IDS))
    older = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
        "OMP_NUM_THREADS": "1",
    }
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path], env=os.environ | older, cwd=ROOT, text=True
    )
    lanes, engine, *logprobs = output.split()
    assert (lanes, engine) == ("8", "tuned")
    expected = token_surprise.load(tmp_path, engine="plain", device="cpu").score(IDS).tokens
    assert list(map(float, logprobs)) == pytest.approx(logprobs_of(expected), abs=1e-4)


@needs_tuned
def test_more_threads_than_cores_give_the_same_numbers(model, monkeypatch):
    monkeypatch.setattr(program, "usable_cores", lambda: 7)
    assert token_surprise.load(model.name, device="cpu").score(IDS) == model.score(IDS)


@needs_tuned
def test_transformers_serves_when_the_kernels_cannot(tiny_folder, monkeypatch, caplog):
    monkeypatch.setattr(thread_pool, "compiled_work", lambda: 1 / 0)
    model = token_surprise.load(tiny_folder(), device="cpu")
    assert model.info.engine == "batched"
    assert "tuned engine is off" in caplog.text


@needs_tuned
def test_loading_and_scoring_leave_the_callers_threads_as_they_were(tiny_folder):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        token_surprise.load(tiny_folder(), device="cpu").score(IDS)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


@needs_tuned
def test_8_bits_on_the_tuned_engine_stay_near_their_stated_error(smol):
    ids = prompt_ids(smol.tokenizer, check.TEXT)
    small = token_surprise.load(SMOL, quantize="8bit", device="cpu").score(ids)
    errors = np.subtract(logprobs_of(small.tokens), logprobs_of(smol.score(ids).tokens))
    assert 0.005 < np.abs(errors).mean() < 0.035  # a short text's mean strays by about 0.002
    assert (small.settings.quantize, small.settings.dtype) == ("8bit", "int8")


@needs_tuned
def test_8_bits_are_left_to_bitsandbytes_if_the_whole_weights_do_not_fit(tiny_folder, monkeypatch):
    whole = os.path.getsize(f"{tiny_folder()}/model.safetensors")
    monkeypatch.setattr(device_memory, "free_memory", lambda _: 0.9 * whole)
    model = token_surprise.load(tiny_folder(), quantize="8bit", device="cpu")
    assert model.info.engine == "batched"


@needs_tuned
def test_gemma_3_in_bfloat16_is_exact(tmp_path):
    tiny.save(tmp_path, "gemma3_text").bfloat16().save_pretrained(tmp_path)
    model = token_surprise.load(tmp_path, device="cpu")
    assert model.info.engine == "tuned"
    start = [model.tokenizer.start_id]
    assert_matches_plain(model.score(IDS).tokens, plain_model(model.name), start)


def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(thread_pool, "CONTAINER_CORES", tmp_path / "cpu.max")
    assert thread_pool.usable_cores() == 1


@settings(max_examples=25)
@given(seed=st.integers(0, 99), spread=st.sampled_from([0.1, 5, 60]), listed=st.integers(0, 100))
def test_the_kernel_reduces_logits_as_torch_does(gpt2, seed, spread, listed):
    logits = torch.randn(3, 50257, generator=torch.manual_seed(seed)) * spread - 100
    logits[0, ::7] = -torch.inf
    ids = torch.tensor([1, logits[1].argmax(), 50256])
    kinds = gpt2.tokenizer.vocabulary.kinds(gpt2.info.end_ids)
    for reducer in (gpt2.backend.scheduler.engine, Reducer(kinds)):
        table = reducer.reduce(logits.clone(), ids, listed)
        assert_stats_match_torch(table, logits, ids, kinds, listed)


@pytest.mark.parametrize("engine", ["auto", "batched", "plain"])
def test_jobs_that_share_passes_get_what_they_get_alone(tiny_folder, engine, monkeypatch):
    model = token_surprise.load(tiny_folder(), engine=engine, cache_mb=0, device="cpu")

    def start(n):
        return model.generate(IDS[n : 9 * n + 1], seed=n, max_new_tokens=5 + n, ignore_eos=True)

    alone, scored = [list(start(n)) for n in range(15)], model.score(IDS).tokens
    passes = Passes(model, monkeypatch)
    passes.hold_at(1)
    started, scoring = [start(n) for n in range(15)], start_scoring(model, IDS)
    passes.release()
    for ours, expected in zip(
        [*map(list, started), finish(scoring).tokens], [*alone, scored], strict=True
    ):
        assert ids_of(ours) == ids_of(expected)
        assert logprobs_of(ours) == pytest.approx(logprobs_of(expected), abs=1e-4)
    assert max(map(len, passes.pieces)) >= 8


def test_the_split_product_matches_on_a_real_model():
    with as_on_cuda():
        model = token_surprise.load(SMOL, engine="batched", device="cpu")
    assert model.info.engine == "batched"
    assert_matches_plain(model.score(PROSE * 7).tokens, plain_model(SMOL), [0])
    # After these first tokens, the model magnifies rounding a hundred times more than usual.
    for text in (", and the", ", the right", ", the sequence"):
        assert_matches_plain(model.score(text).tokens, plain_model(SMOL), [0])


@pytest.fixture(scope="module", params=["batched", "plain"])
def long_rope(request, tmp_path_factory):
    """A Phi-3 whose RoPE changes past 400 tokens."""
    factors = {"short_factor": [1.0] * 16, "long_factor": [4.0 + n for n in range(16)]}
    folder = tmp_path_factory.mktemp("longrope")
    rope = {"rope_type": "longrope", **factors}
    module = tiny.save(folder, "phi3", rope_scaling=rope, original_max_position_embeddings=400)
    model = token_surprise.load(folder, device="cpu", engine=request.param)
    assert model.info.engine == request.param
    return model, module.eval()


def test_long_ropes_short_and_long_texts_can_share_a_step(long_rope):
    model, module = long_rope
    for scores in model.score_many([(IDS * 2)[:length] for length in (30, 420, 9, 410, 50)]):
        assert_matches_plain(scores.tokens, module, [1])


def test_long_rope_is_right_on_both_sides_of_its_limit_in_any_order(long_rope):
    model, module = long_rope
    for length in (300, 600, 399, 400, 550, 350):
        assert_matches_plain(model.score((IDS * 2)[:length]).tokens, module, [1])


def test_a_reply_that_crosses_long_ropes_limit_is_right_at_each_token(long_rope):
    model, module = long_rope
    ids = IDS[:396]
    for token in model.generate(ids, max_new_tokens=9, seed=1, ignore_eos=True):
        assert token.logprob == pytest.approx(plain_logprobs(module, ids)[-1, token.id], abs=1e-3)
        ids = [*ids, token.id]
