"""Quantized, offloaded and adapted models, and checkpoints."""

import os
import shutil

import numpy as np
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

import token_surprise
from inference.hub import source
from tests import tiny
from tests.helpers import PROSE, SMOL, Passes, ids_of, logprobs_of, text_of, user
from tests.models.test_loading import refusal
from tests.reference import assert_matches_plain, plain_greedy, plain_model

IDS = list(range(260, 300))


@pytest.mark.parametrize(("quantize", "largest_error"), [("8bit", 0.25), ("4bit", 0.8)])
def test_quantized_models_really_shrink_and_still_work(smol, quantize, largest_error, caplog):
    model = token_surprise.load(SMOL, quantize=quantize, device="cpu", engine="batched")
    # The embeddings are left out: their number format depends on the CPU.
    layers = model.backend.scheduler.engine.module.model.layers
    assert sum(each.nbytes for each in layers.parameters()) < 0.3 * 4 * 106.2e6
    scores = model.score(PROSE)
    assert (scores.settings.quantize, scores.settings.precision) == (quantize, "exact")
    errors = np.subtract(logprobs_of(scores.tokens), logprobs_of(smol.score(PROSE).tokens))
    assert len(caplog.records) < 10
    assert 0.005 < np.abs(errors).mean() < largest_error
    assert "Paris" in text_of(
        model.chat(user("What is the capital of France?"), temperature=0, max_new_tokens=8)
    )


def test_weights_offloaded_to_disk_give_the_same_numbers(tiny_folder, tmp_path):
    options = {"device": "cpu", "max_memory": "cpu=600KB", "offload_folder": tmp_path}
    model = token_surprise.load(tiny_folder(), **options)
    assert "disk" in model.backend.scheduler.engine.module.hf_device_map.values()
    assert_matches_plain(model.score(IDS).tokens, plain_model(model.name), [1])
    reply = model.generate(IDS, temperature=0, max_new_tokens=5)
    assert ids_of(reply) == plain_greedy(plain_model(model.name), IDS, 5)
    assert "write it as in" in refusal(tiny_folder(), max_memory="lots")


def test_a_revision_is_loaded_and_recorded(smol, monkeypatch):
    """Only the latest commit is at hand, so what is asked of the Hub has to be watched."""
    asked, download = [], source.hf_hub_download
    monkeypatch.setattr(
        source, "hf_hub_download", lambda *a, **k: asked.append(k["revision"]) or download(*a, **k)
    )
    model = token_surprise.load(SMOL, revision=smol.info.revision)
    assert set(asked) == {smol.info.revision}
    assert model.score("Owls").settings.revision == smol.info.revision


def save_adapter(base, folder, **options):
    config = peft.LoraConfig(r=4, init_lora_weights=False, task_type="CAUSAL_LM", **options)
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted.eval()


@pytest.mark.filterwarnings("ignore:::peft")
@pytest.mark.parametrize(
    ("architecture", "targets"),
    [("llama", ["q_proj", "down_proj"]), ("gpt2", ["c_attn", "lm_head"])],
)
def test_an_adapter_gives_what_peft_gives(tiny_folder, tmp_path, architecture, targets):
    adapted = save_adapter(tiny_folder(architecture), tmp_path, target_modules=targets)
    scores = token_surprise.load(tiny_folder(architecture), adapter=tmp_path, device="cpu").score(
        IDS
    )
    assert_matches_plain(scores.tokens, adapted, [1])
    assert scores.settings.adapter == str(tmp_path)


def test_an_adapter_works_on_quantized_weights(tiny_folder, tmp_path):
    save_adapter(tiny_folder(), tmp_path, target_modules=["q_proj", "down_proj"], lora_alpha=64)

    def logprobs(**options):
        return np.array(
            logprobs_of(token_surprise.load(tiny_folder(), **options).score(IDS).tokens)
        )

    adapted, quantized = logprobs(adapter=tmp_path), logprobs(adapter=tmp_path, quantize="8bit")
    assert np.abs(quantized - adapted).mean() < np.abs(logprobs() - adapted).mean() / 3


@pytest.mark.parametrize(
    "change", [{"num_hidden_layers": 1}, {"num_hidden_layers": 3}, {"hidden_size": 32}]
)
def test_an_adapter_for_another_model_is_refused(tiny_folder, tmp_path, change):
    tiny.save(tmp_path / "other", "llama", **change)
    save_adapter(tmp_path / "other", tmp_path / "adapter", target_modules=["q_proj"])
    message = refusal(tiny_folder(), adapter=tmp_path / "adapter")
    assert "does not fit" in message
    assert "q_proj.lora_A" in message


def test_gpt_neoxt_chat_gets_its_own_prompt_format(tiny_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_folder("gpt_neox"), tmp_path / "GPT-NeoXT-Chat-Base-20B")
    for model in (
        token_surprise.load(folder),
        token_surprise.load(tiny_folder(), prompt_format="human-bot"),
    ):
        Passes(model, monkeypatch).make_it_say(model.tokenizer.encode("Nile\n<human>: more"))
        reply = model.chat(user("Hi"))
        assert model.tokenizer.pretrained.decode(reply.prompt_ids[1:]) == "<human>: Hi\n<bot>:"
        assert text_of(reply) == "Nile"


class LoraLinear(torch.nn.Module):
    """The layer that ColossalAI Chat trains, unmerged."""

    def __init__(self, linear):
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.lora_A = torch.nn.Parameter(0.3 * torch.randn(4, linear.in_features))
        self.lora_B = torch.nn.Parameter(0.3 * torch.randn(linear.out_features, 4))

    def forward(self, x):
        return (
            torch.nn.functional.linear(x, self.weight, self.bias)
            + x @ self.lora_A.T @ self.lora_B.T / 4
        )


def train(folder, lora=False):
    actor = AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        for parameter in actor.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    for name, layer in list(actor.named_modules()):
        if lora and isinstance(layer, torch.nn.Linear):
            actor.set_submodule(name, LoraLinear(layer))
    return actor


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("prefix", ["", "model."])
@pytest.mark.parametrize("family", ["gpt2", "bloom", "opt", "llama"])
def test_an_actor_checkpoint_gives_what_the_actor_gave(tiny_folder, tmp_path, family, prefix, lora):
    actor = train(tiny_folder(family), lora)
    old_buffers = {
        "gpt2": {
            "transformer.h.0.attn.bias": torch.ones(1),
            "transformer.h.0.attn.masked_bias": torch.ones(1),
        },
        "llama": {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(8)},
    }
    state = actor.state_dict() | old_buffers.get(family, {})
    torch.save({prefix + key: value for key, value in state.items()}, tmp_path / "actor.pt")
    model = token_surprise.load(tiny_folder(family), checkpoint=tmp_path / "actor.pt", device="cpu")
    assert_matches_plain(model.score(IDS).tokens, actor, [1])


def test_a_checkpoint_with_a_pad_token_added(tiny_folder, tmp_path):
    actor = train(tiny_folder())
    actor.resize_token_embeddings(actor.config.vocab_size + 1)
    torch.save(actor.state_dict(), tmp_path / "actor.pt")
    model = token_surprise.load(tiny_folder(), checkpoint=tmp_path / "actor.pt", device="cpu")
    assert_matches_plain(model.score(IDS).tokens, actor, [1])
    quantized = token_surprise.load(
        tiny_folder(), checkpoint=tmp_path / "actor.pt", quantize="8bit"
    )
    assert quantized.score(IDS).summary.bits == pytest.approx(
        model.score(IDS).summary.bits, rel=0.02
    )


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"model.norm.weight": None}, "missing: model.norm.weight"),
        ({"value_head.weight": torch.ones(1)}, "unexpected: value_head.weight"),
        ({"model.norm.weight": torch.ones(3)}, "model.norm.weight (3,) instead of (128,)"),
        ({"lm_head.lora_A": torch.ones(4, 128)}, "unexpected: lm_head.lora_A"),
        ({"epoch": 3}, "not a state dict"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tiny_folder, tmp_path, change, fault):
    state = train(tiny_folder()).state_dict() | change
    torch.save({key: value for key, value in state.items() if value is not None}, tmp_path / "a.pt")
    assert fault in refusal(tiny_folder(), checkpoint=tmp_path / "a.pt")


def test_a_checkpoints_pickled_code_is_never_run(tiny_folder, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesAFolder()}, tmp_path / "a.pt")
    assert "pickled code is never run" in refusal(tiny_folder(), checkpoint=tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "a.pt").write_bytes((tmp_path / "a.pt").read_bytes()[:100])
    assert "is damaged" in refusal(tiny_folder(), checkpoint=tmp_path / "a.pt")
