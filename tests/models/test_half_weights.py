"""Models that were published in 16 bits take 2 bytes a weight, and give float32's numbers."""

import json
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import token_surprise
from inference import check
from inference.backends.factory import planned_bytes
from inference.backends.local import device_memory, loading
from inference.settings import LoadOptions
from tests import tiny
from tests.helpers import logprobs_of
from tests.marks import needs_tuned
from tests.reference import assert_matches_plain, plain_model
from token_surprise import InputError

IDS = np.random.default_rng(0).integers(3, 300, 90).tolist()


def load(folder, **options):
    return token_surprise.load(folder, device="cpu", **options)


def assert_exact(model, plain):
    assert_matches_plain(model.score([1, *IDS], start_token=False).tokens[1:], plain.eval(), [1])
    reply = model.generate(IDS[:30], max_new_tokens=4, seed=1, ignore_eos=True)
    assert_matches_plain(list(reply), plain, IDS[:30])


def bytes_a_weight(model):
    module = model.backend.scheduler.engine.module
    return sum(each.nbytes for each in module.parameters()) / module.num_parameters()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bfloat16")
    tiny.save(folder, "llama", dtype=torch.bfloat16)
    return str(folder)


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        *((name, {}) for name in ("gemma2", "gpt2", "opt", "bloom", "mamba", "mixtral")),
        ("rwkv", {"rescale_every": 1}),  # it halves its own weights
    ],
)
def test_layers_of_every_kind_are_exact(tmp_path, architecture, changes):
    tiny.save(tmp_path, architecture, dtype=torch.bfloat16, **changes)
    model = load(tmp_path, engine="batched")
    assert model.info.notice is None
    assert_exact(model, plain_model(str(tmp_path)))
    assert bytes_a_weight(model) < 2.1


@needs_tuned
def test_the_tuned_engine_keeps_float16(tmp_path, model):
    plain = tiny.save(tmp_path, "llama", dtype=torch.float16)
    half = load(tmp_path)
    assert half.info.engine == "tuned"
    assert_exact(half, plain)
    networks = (each.backend.scheduler.engine._program.network for each in (half, model))
    half_bytes, float32_bytes = (sum(array.nbytes for array in each._arrays) for each in networks)
    assert half_bytes < 0.52 * float32_bytes


def test_a_few_float32_weights_among_them_are_not_rounded(tmp_path):
    tiny.save(tmp_path, "mixtral", dtype=torch.bfloat16)
    state = load_file(tmp_path / "model.safetensors")
    names = [name for name in state if name.endswith(("gate.weight", "norm.weight"))]
    state |= {name: state[name].float() * 1.003 for name in names}
    save_file(state, tmp_path / "model.safetensors", {"format": "pt"})
    model = load(tmp_path)
    assert_exact(model, plain_model(str(tmp_path)))
    assert bytes_a_weight(model) < 2.1


def test_pickled_weights_keep_their_format_too(tmp_path):
    plain = tiny.save(tmp_path, "opt", dtype=torch.float16)
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    model = load(tmp_path)
    assert_exact(model, plain)
    assert bytes_a_weight(model) < 2.1


def test_offloaded_weights_are_exact(llama, tmp_path):
    model = load(llama, max_memory="cpu=400KiB", offload_folder=tmp_path)
    assert "disk" in model.backend.scheduler.engine.module.hf_device_map.values()
    assert_exact(model, plain_model(llama))


@pytest.mark.parametrize(
    "settings",
    [{"modules_to_save": ["lm_head"]}, {"use_dora": True}, {"init_lora_weights": "pissa"}],
)
def test_an_adapter_is_not_rounded_to_its_models_format(llama, tmp_path, settings):
    base = AutoModelForCausalLM.from_pretrained(llama, dtype="float32")
    adapted = peft.get_peft_model(base, peft.LoraConfig(target_modules=["v_proj"], **settings))
    for weight in filter(lambda each: each.requires_grad, adapted.parameters()):
        weight.data += 0.05 * torch.randn_like(weight)
    adapted.save_pretrained(tmp_path)
    model = load(llama, adapter=tmp_path, engine="batched")
    assert model.info.engine == "batched"
    assert_exact(model, adapted)
    assert (bytes_a_weight(model) == 4) == ("init_lora_weights" in settings)


@pytest.mark.parametrize("quantize", ["8bit", "4bit"])
def test_quantized_weights_add_no_error_beyond_their_rounding(llama, quantize):
    config = BitsAndBytesConfig(**{f"load_in_{quantize}": True}, bnb_4bit_quant_type="nf4")
    rounded = AutoModelForCausalLM.from_pretrained(
        llama, quantization_config=config, dtype="float32"
    )
    model = load(llama, quantize=quantize, engine="batched")
    assert_exact(model, rounded.dequantize().float())
    settings = model.score(IDS).settings
    assert (settings.precision, settings.quantize) == ("exact", quantize)
    assert load(llama, quantize=quantize, precision="fast").score(IDS).settings.precision == "fast"


def test_kernels_that_round_are_not_called_exact(tmp_path):
    tiny.save(tmp_path, "llama")
    stored = json.loads((tmp_path / "config.json").read_text())
    stored["quantization_config"] = {"quant_method": "gptq", "bits": 4}
    (tmp_path / "config.json").write_text(json.dumps(stored))
    assert loading.plan_loading(LoadOptions(model=str(tmp_path))).precision == "fast"
    with pytest.raises(InputError, match="kernels for gptq weights round"):
        load(tmp_path, precision="exact")


def test_estimates_and_refusals_use_the_files_size(llama, monkeypatch):
    size = Path(llama, "model.safetensors").stat().st_size
    options = LoadOptions(model=llama, device="cpu", cache_mb=0)
    assert planned_bytes(options) == pytest.approx(size, rel=0.02)
    monkeypatch.setattr(device_memory, "free_memory", lambda _: 1.1 * size)
    assert logprobs_of(load(llama).score("Owls").tokens)
    monkeypatch.setattr(device_memory, "free_memory", lambda _: 0.9 * size)
    with pytest.raises(InputError, match=rf"about {size / 1e6:.1f}\d* MB .* `quantize='8bit'`"):
        load(llama)


def test_a_model_too_large_for_the_gpus_is_refused_with_the_sizes(llama, monkeypatch):
    monkeypatch.setattr(loading, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(device_memory, "free_memory", lambda _: 100_000)
    with pytest.raises(InputError, match=r"0\.1 MB is free; .* `quantize='8bit'`"):
        token_surprise.load(llama)


@pytest.mark.parametrize("quantize", [None, "4bit"])
@pytest.mark.parametrize(("share", "way"), [(0.8, "float32"), (0, "float32, layer by layer")])
def test_check_compares_with_float32(llama, quantize, share, way, monkeypatch):
    monkeypatch.setattr(loading, "MAX_REFERENCE_MEMORY_SHARE", share)
    monkeypatch.setattr(check, "REPLY_TOKENS", 4)
    report = check.run_check(LoadOptions(model=llama, engine="batched", quantize=quantize))
    assert (report.reference, report.tolerance, report.passed) == (way, 0.001, True)


def test_check_shows_how_far_fast_is_from_float32(llama, monkeypatch):
    monkeypatch.setattr("inference.backends.local.hardware.cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(check, "REPLY_TOKENS", 4)
    report = check.run_check(LoadOptions(model=llama, engine="plain", precision="fast"))
    assert 0.005 < report.scoring.mean_error < report.tolerance
