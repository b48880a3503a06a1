"""The batched engine gives the answers of plain transformers on a CPU."""

import numpy as np
import pytest
import torch

from inference.analysis import finish
from inference.backends.local.engines.base import Chunk
from inference.backends.local.engines.batched import batched_engine as batched
from inference.backends.local.engines.batched import cuda_graphs, decode_kernel
from inference.backends.local.engines.batched.page_pool import PAGE
from inference.errors import InputError
from tests.gpu.support import DEVICE, IDS, load, record_without_cuda, with_stand_ins
from tests.helpers import Passes, ids_of, logprobs_of, start_scoring, wait_until_idle
from tests.reference import assert_matches_plain, plain_greedy, plain_model

ARCHITECTURES = ["llama", "mistral", "qwen2", "qwen3", "phi3", "olmo2", "cohere", "granite"]
ARCHITECTURES += ["gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox"]
SAMPLINGS = [
    {"temperature": 0},
    {"top_k": 5, "repetition_penalty": 1.3, "show_sampling": True},
    {"top_k": 0, "top_p": 0.8, "alternatives": 9},
    {"top_k": 0, "top_p": 1, "min_p": 0.05, "temperature": 1.4, "show_sampling": True},
    {"top_k": 80, "top_p": 1, "alternatives": 0},
]


@pytest.fixture(autouse=True)
def graphs_on_any_device(monkeypatch):
    if DEVICE.type != "cuda":
        monkeypatch.setattr(cuda_graphs, "can_record", lambda *_: True)
        monkeypatch.setattr(cuda_graphs.Graphs, "_record", record_without_cuda)
    with with_stand_ins():
        yield


def crowd(model, count=15):
    """Replies of unlike lengths and settings, which cross the edges of pages at unlike times."""
    return [
        model.generate(
            IDS[n : 14 * n + 2],
            seed=n,
            max_new_tokens=9 + 2 * n,
            ignore_eos=True,
            **SAMPLINGS[n % 5],
        )
        for n in range(count)
    ]


def assert_same(replies, expected):
    for ours, theirs in zip(map(list, replies), map(list, expected), strict=True):
        assert ids_of(ours) == ids_of(theirs)
        assert logprobs_of(ours) == pytest.approx(logprobs_of(theirs), abs=1e-3)
        for a, b in zip(ours, theirs, strict=True):
            assert len(a.alternatives) == len(b.alternatives)
            assert a.after_sampling == pytest.approx(b.after_sampling, abs=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_scores_and_generates_as_transformers(architecture, caplog):
    model = load(architecture)
    plain = plain_model(model.name)
    assert_matches_plain(model.score(IDS[:300]).tokens, plain, [model.tokenizer.start_id])
    reply = list(model.generate(IDS[:58], max_new_tokens=10, temperature=0))
    assert ids_of(reply) == plain_greedy(plain, IDS[:58], 10)
    assert_matches_plain(reply, plain, IDS[:58])
    assert model.info.engine == "batched"
    assert model.backend.scheduler.engine._graphs_by_resize_count
    assert "without a CUDA graph" not in caplog.text


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_replies_that_share_steps_match_the_plain_engine(architecture, monkeypatch):
    model, plain = load(architecture), load(architecture, "plain")
    passes = Passes(model, monkeypatch)
    passes.hold_at(1)
    replies, scoring = crowd(model), start_scoring(model, IDS[:500])
    passes.release()
    assert_same(replies, crowd(plain))
    assert_matches_plain(finish(scoring).tokens, plain_model(model.name), [1])
    assert max(map(len, passes.pieces)) >= 8


def test_the_pool_grows_in_a_burst_and_shrinks_after_it(monkeypatch):
    monkeypatch.setattr(batched, "POOL_MAX_TOKENS", 4 * PAGE)
    monkeypatch.setattr(batched, "MAX_GATHERED_TOKENS", 400)  # so steps are split too
    monkeypatch.setattr(decode_kernel, "kernel_for", lambda *_: None)
    model = load(cache_mb=0)
    pool, sizes = model.backend.scheduler.engine.pool, []
    passes = Passes(model, monkeypatch)
    passes.change = lambda _, logits: sizes.append(pool.size) or logits
    assert_same(crowd(model), crowd(load(engine="plain")))
    wait_until_idle(model)
    passes.pieces.clear()
    monkeypatch.undo()
    model.score("Owls")
    wait_until_idle(model)
    assert (max(sizes) > 12, pool.size, len(pool.free)) == (True, 4, 3)


def test_what_an_earlier_sequence_left_in_a_page_is_never_read():
    model = load(cache_mb=0)
    expected = [list(reply) for reply in crowd(model, 4)]
    wait_until_idle(model)
    with torch.inference_mode():
        for layer in model.backend.scheduler.engine.pool.layers.values():
            layer[: 40 * PAGE] = torch.nan
    assert_same(crowd(model, 4), expected)


def test_sequences_that_share_a_prefix_do_not_write_on_each_other():
    model, plain = load(), load(engine="plain", cache_mb=0)
    list(model.generate(IDS[:150], max_new_tokens=1))
    wait_until_idle(model)

    def branches(each):
        return [each.generate(IDS[:n], seed=n, max_new_tokens=20) for n in (100, 128, 129, 150)]

    assert_same(branches(model), branches(plain))


def test_half_precision_is_close_and_makes_no_false_ties():
    model = load(precision="fast")
    if DEVICE.type == "cpu":  # which may have chosen float32
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("inference.backends.local.hardware.cpu_has_bfloat16", lambda: True)
            model = load(precision="fast")
    assert (model.info.engine, model.info.dtype.endswith("16")) == ("batched", True)
    tokens, exact = model.score(IDS[:200], alternatives=50).tokens, load().score(IDS[:200]).tokens
    assert np.abs(np.subtract(logprobs_of(tokens), logprobs_of(exact))).mean() < 0.05
    distinct = [len({other.logprob for other in token.alternatives}) for token in tokens]
    assert np.mean(distinct) > 49.9  # with 16-bit logits, it is about 43
    reply = list(model.generate(IDS[:60], max_new_tokens=20, seed=1, ignore_eos=True))
    assert_matches_plain(reply, plain_model(model.name), IDS[:60], tolerance=0.3)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs an NVIDIA GPU")
def test_the_engine_goes_on_after_the_gpu_runs_out_of_memory(monkeypatch):
    model = load()
    expected = [list(reply) for reply in crowd(model, 3)]
    with monkeypatch.context() as patch:
        Passes(model, patch).change = lambda *_: torch.empty(2**42, device=DEVICE)
        with pytest.raises(InputError, match="out of memory"):
            model.score("Owls hunt.")
    assert_same(crowd(model, 3), expected)


def test_short_texts_are_not_padded_to_a_long_ones_length():
    chunks = [Chunk(None, [], 0, count, count) for count in [8, 2048, *[9] * 60]]
    chunks += [Chunk(None, [], length, length + 1, 1) for length in (5, 4000)]
    assert batched.sort_into_passes(dict(enumerate(chunks)), False) == [
        [0, *range(2, 62)],
        [1],
        [62, 63],
    ]
