"""Weights stay in 16 bits, and the numbers are float32's."""

import numpy as np
import pytest
import torch

from inference.backends.local.engines.batched import decode_kernel
from inference.backends.local.engines.batched.gathered_attention import AttentionParams
from inference.backends.local.kernels import half_matmul
from inference.backends.local.kernels.half_matmul import SplitMatmul, widened_matmul
from inference.hub.weight_formats import HALF_DTYPES
from tests.gpu.support import DEVICE, IDS, load, with_stand_ins
from tests.helpers import logprobs_of
from tests.reference import assert_matches_plain, plain_model

RULES = [
    AttentionParams(0.3, 0, 0.0, None),
    AttentionParams(0.3, 7, 0.0, None),
    AttentionParams(1.0, 100, 2.0, None),
    AttentionParams(0.3, 0, 0.0, torch.tensor([0.0, 3.0, -2.0, 9.0], device=DEVICE)),
]
splits = pytest.mark.skipif(DEVICE.type == "mps", reason="Apple's GPU has no split matmul")


def assert_exact(model):
    plain = plain_model(model.name)
    assert_matches_plain(model.score(IDS[:200]).tokens, plain, [model.tokenizer.start_id])
    reply = model.generate(IDS[:60], max_new_tokens=9, seed=1, ignore_eos=True)
    assert_matches_plain(list(reply), plain, IDS[:60])


@pytest.mark.parametrize("dtype", [*HALF_DTYPES, torch.float32])
@pytest.mark.parametrize("engine", ["batched", "plain"])
def test_the_default_is_exact_and_keeps_the_published_format(engine, dtype):
    with with_stand_ins():
        model = load("gemma3_text", engine, dtype)
        assert_exact(model)
    module = model.backend.scheduler.engine.module
    assert (model.info.engine, model.info.precision, model.info.dtype) == (
        engine,
        "exact",
        "float32",
    )
    held = sum(each.nbytes for each in module.parameters())
    assert held == pytest.approx(dtype.itemsize * module.num_parameters(), rel=0.02)


@splits
@pytest.mark.parametrize("dtype", HALF_DTYPES)
@pytest.mark.parametrize("size", [1e-12, 1e-4, 1, 1e6, 1e12])
def test_the_split_product_is_right_whatever_a_rows_size(dtype, size):
    """Real activations have a few values that are thousands of times the rest."""
    torch.manual_seed(0)
    rows, weight = size * torch.randn(2, 3, 256), torch.randn(256, 40).to(dtype)
    rows[0, 0, 7] *= 1e4
    rows[1, 1], weight[7] = 0, 0
    expected = rows.double() @ weight.double()
    given = rows.to(DEVICE), weight.to(DEVICE)
    with with_stand_ins():
        as_on_cuda = SplitMatmul()(*given)
    for result in (as_on_cuda, widened_matmul(*given)):
        assert (result.cpu() - expected).abs().max() < 1e-6 * expected.abs().max()


@pytest.mark.parametrize("dtype", [*HALF_DTYPES, torch.int8])
@pytest.mark.parametrize("count", [1, 3, 4, 9, 13, 40])
def test_the_widened_product_has_no_loose_edge(dtype, count, monkeypatch):
    monkeypatch.setattr(half_matmul, "CPU_SLICE_VALUES", 500)
    monkeypatch.setattr(half_matmul, "GPU_SLICE_VALUES", 500)
    rows, weight = torch.randn(count, 37), (9 * torch.randn(131, 37)).to(dtype)
    for laid in (weight.T, weight.T.contiguous()):
        result = widened_matmul(rows.to(DEVICE), laid.to(DEVICE)).cpu()
        torch.testing.assert_close(result, rows @ laid.float(), atol=1e-4, rtol=1e-5)


@splits
@pytest.mark.parametrize("fault", ["is missing", "rounds"])
def test_a_split_product_that_fails_gives_way_to_a_slower_exact_one(fault, monkeypatch, caplog):
    mm = torch.mm

    def faulty(left, right, out_dtype=None, **options):
        if out_dtype and fault == "is missing":
            raise TypeError("mm() got an unexpected keyword argument 'out_dtype'")
        return mm(left, right).float() if out_dtype else mm(left, right, **options)

    monkeypatch.setattr(half_matmul, "has_tensor_cores", lambda _: True)
    monkeypatch.setattr(torch, "mm", faulty)
    model = load()
    assert (model.info.engine, "The split matmul is not used" in caplog.text) == ("batched", True)
    assert_exact(model)


@pytest.mark.parametrize("rule", RULES)
def test_attention_in_place_is_torchs(rule):
    kernel = decode_kernel.kernel_for(DEVICE, torch.float32)
    if DEVICE.type != "cuda" and not kernel:
        pytest.skip("this device has no kernel for attention")
    assert decode_kernel.is_valid(kernel, DEVICE, rule)
    assert not decode_kernel.is_valid(lambda *given: 1.001 * kernel(*given), DEVICE, rule)


def test_without_a_kernel_attention_gathers(monkeypatch):
    monkeypatch.setattr(decode_kernel, "kernel_for", lambda *_: None)
    model = load("mistral")
    assert model.info.engine == "batched"
    assert_exact(model)


def test_a_text_gets_the_same_numbers_in_a_batch_as_alone():
    texts = [IDS[n : 2 * n + 5] for n in range(32)]
    with with_stand_ins():
        model = load(cache_mb=0)
        alone = [logprobs_of(model.score(text).tokens) for text in texts]
        together = [logprobs_of(each.tokens) for each in model.score_many(texts)]
    assert np.abs(np.concatenate(alone) - np.concatenate(together)).max() < 1e-3
