import numpy as np
import pytest
import torch

import token_surprise
from tests.helpers import PROSE, SMOL, Passes, ids_of, logprobs_of, text_of, user
from tests.reference import assert_matches_plain, plain_greedy, plain_model
from token_surprise import InputError

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU"),
]


def mean_error(model, smol):
    ours, exact = (logprobs_of(each.score(PROSE).tokens) for each in (model, smol))
    return np.abs(np.subtract(ours, exact)).mean()


def test_the_default_is_exact_in_16_bits_on_the_gpu(smol):
    model = token_surprise.load(SMOL)
    module = model.backend.scheduler.engine.module
    assert {parameter.device.type for parameter in module.parameters()} == {"cuda"}
    assert sum(each.nbytes for each in module.parameters()) < 2.01 * module.num_parameters()
    assert (model.info.precision, mean_error(model, smol) < 1e-4) == ("exact", True)


def test_exact_on_the_gpu_matches_the_cpu():
    model, plain = token_surprise.load(SMOL, precision="exact"), plain_model(SMOL)
    assert_matches_plain(model.score(PROSE * 7).tokens, plain, [0])
    replies = [model.generate([504, n], temperature=0, max_new_tokens=12) for n in (300, 400)]
    assert [ids_of(r) for r in replies] == [plain_greedy(plain, [504, n], 12) for n in (300, 400)]


def test_weights_are_shared_out_between_gpu_and_cpu():
    model = token_surprise.load(SMOL, precision="exact", max_memory="0=200MB,cpu=4GB")
    assert set(model.backend.scheduler.engine.module.hf_device_map.values()) == {0, "cpu"}
    assert_matches_plain(model.score(PROSE).tokens, plain_model(SMOL), [0])


@pytest.mark.parametrize(("quantize", "largest_error"), [("8bit", 0.25), ("4bit", 0.8)])
def test_quantized(smol, quantize, largest_error):
    model = token_surprise.load(SMOL, quantize=quantize)
    assert model.backend.scheduler.engine.module.device.type == "cuda"
    assert mean_error(model, smol) < largest_error
    assert "Paris" in text_of(model.chat(user("What is the capital of France?"), temperature=0))


def test_recovery_from_running_out_of_memory(monkeypatch):
    model = token_surprise.load(SMOL)
    expected = model.score(PROSE).summary.bits
    with monkeypatch.context() as patch:
        Passes(model, patch).change = lambda *_: torch.empty(2**42, device="cuda")
        with pytest.raises(InputError, match="out of memory"):
            model.score("Owls hunt.")
    assert model.score(PROSE).summary.bits == pytest.approx(expected, rel=0.01)
