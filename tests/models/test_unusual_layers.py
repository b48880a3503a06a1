"""Models whose layers are not what their configuration or `quantize` would suggest."""

import json

import pytest
import torch

import token_surprise
from inference.backends.factory import planned_bytes
from inference.settings import LoadOptions
from tests import tiny
from tests.reference import assert_matches_plain
from token_surprise import InputError
from token_surprise.cli import main

IDS = [1, *torch.randint(3, 300, (300,), generator=torch.manual_seed(0)).tolist()]


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [("moshi", {"ffn_dim": 192, "num_key_value_heads": 4}), ("llama", {}), ("mistral", {})],
)
def test_a_window_counts_only_if_the_model_applies_it(tmp_path, architecture, changes):
    """Of these three only Mistral does. 300 tokens are read in more than one step."""
    module = tiny.save(tmp_path, architecture, sliding_window=24, **changes).eval()
    model = token_surprise.load(tmp_path, device="cpu", engine="plain")
    assert model.info.engine == "plain"
    assert_matches_plain(model.score(IDS, start_token=False).tokens[1:], module, [1])
    reply = model.generate(IDS[:60], max_new_tokens=5, temperature=0, ignore_eos=True)
    assert_matches_plain(list(reply), module, IDS[:60])


@pytest.mark.parametrize("quantize", ["8bit", "4bit"])
def test_a_mixture_of_experts_is_not_called_quantized(tmp_path, quantize):
    tiny.save(tmp_path, "mixtral")
    with pytest.raises(InputError, match=r"only 14% of the layers .* experts"):
        token_surprise.load(tmp_path, device="cpu", quantize=quantize)


def test_nor_is_it_bundled_so(tmp_path, capsys):
    tiny.save(tmp_path / "model", "mixtral")
    flags = ["--model", str(tmp_path / "model"), "--quantize", "4bit"]
    with pytest.raises(SystemExit):
        main(["bundle", "space", str(tmp_path / "bundle"), *flags])
    assert "experts" in capsys.readouterr().err


def test_offloaded_layers_are_not_called_quantized(tmp_path):
    tiny.save(tmp_path, "llama", num_hidden_layers=8)
    options = {"max_memory": "cpu=500KiB", "offload_folder": tmp_path / "rest"}
    with pytest.raises(InputError, match="would be offloaded"):
        token_surprise.load(tmp_path, device="cpu", quantize="4bit", **options)


def test_a_model_that_is_quantized_already_cannot_be_again(tmp_path):
    tiny.save(tmp_path, "llama")
    stored = json.loads((tmp_path / "config.json").read_text())
    stored["quantization_config"] = {"quant_method": "bitsandbytes", "load_in_4bit": True}
    (tmp_path / "config.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="quantized already"):
        token_surprise.load(tmp_path, device="cpu", quantize="8bit")


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("quantize", ["8bit", "4bit"])
def test_the_estimate_of_memory_is_what_the_weights_take(tmp_path, architecture, quantize):
    """Embeddings are not quantized, and here they are most of the model."""
    tiny.save(tmp_path, architecture, vocab_size=4000)
    options = {"device": "cpu", "quantize": quantize, "engine": "batched", "cache_mb": 0}
    module = token_surprise.load(tmp_path, **options).backend.scheduler.engine.module
    taken = sum(weight.nbytes for weight in module.parameters())
    planned = planned_bytes(LoadOptions(model=str(tmp_path), **options))
    assert planned == pytest.approx(taken, rel=0.03)
