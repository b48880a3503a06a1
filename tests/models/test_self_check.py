"""An engine is checked as it loads, and `token-surprise check` checks it at length."""

import json
import shutil

import pytest
import torch
from playwright.sync_api import expect
from transformers import AutoModelForCausalLM, LlamaForCausalLM

import token_surprise
from inference import check
from inference.backends.local.engines.batched.batched_engine import BatchedEngine
from inference.backends.local.engines.batched.paged_attention import PagedBatch
from inference.backends.local.engines.self_check import SelfCheck
from tests.helpers import Passes, ids_of
from tests.marks import needs_tuned
from tests.reference import assert_matches_plain, plain_greedy, plain_model
from token_surprise import InputError
from token_surprise.cli import main

IDS = list(range(260, 300))


def assert_right(model):
    assert_matches_plain(model.score(IDS).tokens, plain_model(model.name), [1])
    reply = model.generate(IDS, temperature=0, max_new_tokens=5)
    assert ids_of(reply) == plain_greedy(plain_model(model.name), IDS, 5)


def spoil_decoding(monkeypatch):
    decode = BatchedEngine.decode
    monkeypatch.setattr(BatchedEngine, "decode", lambda *given: decode(*given).roll(1, 1))


def test_a_wrong_engine_steps_aside_and_the_log_and_page_say_why(
    tiny_folder, monkeypatch, caplog, serve, visit
):
    spoil_decoding(monkeypatch)
    model = token_surprise.load(tiny_folder(), device="cpu", engine="batched")
    assert model.info.engine == "padded"
    assert_right(model)
    why = "The batched engine stepped aside, because its numbers were"
    assert why in caplog.text
    expect(visit(serve(model)).locator(".model-state")).to_contain_text(why)


@pytest.mark.parametrize(
    ("mask", "why"),
    [(lambda *_: torch.zeros(1, 1, dtype=bool), "its numbers were"), (None, "it failed")],
)
def test_a_wrong_mask_and_a_crash_are_noticed(tiny_folder, monkeypatch, mask, why):
    monkeypatch.setattr(PagedBatch, "masked_keys", mask)
    model = token_surprise.load(tiny_folder(), device="cpu", engine="batched")
    assert (model.info.engine, why in model.info.notice) == ("padded", True)


@needs_tuned
def test_the_tuned_engine_steps_aside_though_it_took_the_weights(tiny_folder, monkeypatch):
    monkeypatch.setattr(
        "inference.backends.local.engines.tuned.network.Network.rope_table", lambda *_: None
    )
    model = token_surprise.load(tiny_folder(), device="cpu")
    assert (model.info.engine, "tuned engine stepped aside" in model.info.notice) == (
        "batched",
        True,
    )
    assert_right(model)


OWN_CODE = """
from transformers import LlamaForCausalLM


class Sharper(LlamaForCausalLM):
    def forward(self, *arguments, **options):
        output = super().forward(*arguments, **options)
        output.logits = 3 * output.logits
        return output
"""


def test_no_engine_stands_in_for_a_models_own_code(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder(), tmp_path / "model")
    (folder / "own.py").write_text(OWN_CODE)
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForCausalLM": "own.Sharper"}
    (folder / "config.json").write_text(json.dumps(config))
    trusted = token_surprise.load(folder, device="cpu", trust_remote_code=True)
    sharper = AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=True)
    assert_matches_plain(trusted.score(IDS).tokens, sharper.float(), [1])


def test_a_model_whose_cache_misleads_runs_without_it(tiny_folder, monkeypatch):
    forward = LlamaForCausalLM.forward

    def forgetful(self, input_ids, cache=None, use_cache=None):
        return forward(self, input_ids, use_cache=use_cache)

    with monkeypatch.context() as patch:
        patch.setattr(LlamaForCausalLM, "forward", forgetful)
        model = token_surprise.load(tiny_folder(), device="cpu", engine="plain")
    assert model.info.engine == "uncached"
    assert_right(model)


def test_a_model_that_looks_ahead_is_refused(tiny_folder, monkeypatch):
    forward = LlamaForCausalLM.forward

    def both_ways(self, input_ids, **_):
        sees_all = torch.zeros(1, 1, input_ids.shape[1], input_ids.shape[1])
        return forward(self, input_ids, attention_mask=sees_all)

    monkeypatch.setattr(LlamaForCausalLM, "forward", both_ways)
    with pytest.raises(InputError, match="cannot be run token by token"):
        token_surprise.load(tiny_folder(), device="cpu", engine="plain")


def test_real_models_keep_their_engines(gpt2, smol, pythia):
    assert [each.info.notice for each in (gpt2, smol, pythia)] == [None] * 3


@pytest.mark.parametrize("name", ["gpt2", "pythia"])
def test_check_passes_on_a_real_model(name, request, capsys, monkeypatch):
    model = request.getfixturevalue(name)
    monkeypatch.setattr(check, "load_model", lambda _: model)  # it is loaded already
    main(["check", "--model", model.name, "--device", "cpu", "--format", "json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["passed"], report["precision"]) == (True, "exact")
    assert report["tolerance"] == 0.001 or (name == "pythia" and report["noise"] > 0.0003)
    assert (report["scoring"]["tokens"] > 200, report["generating"]["tokens"]) == (True, 32)
    assert report["generating"]["seconds"] > 0 < report["generating"]["plain_seconds"]


@pytest.mark.parametrize("flags", [[], ["--precision", "fast"], ["--quantize", "8bit"]])
def test_check_exits_with_1_only_if_the_engine_is_wrong(tiny_folder, capsys, monkeypatch, flags):
    monkeypatch.setattr(check, "REPLY_TOKENS", 8)
    command = ["check", "--model", tiny_folder(), "--device", "cpu", "--engine", "batched", *flags]
    main(command)
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith("Device      cpu") and lines[2].startswith("Engine      batched")
    assert lines[-1].startswith("Passed")

    spoil_decoding(monkeypatch)
    monkeypatch.setattr(SelfCheck, "find_fault", lambda *_: None)
    with pytest.raises(SystemExit) as ending:
        main(command)
    assert (ending.value.code, "Failed" in capsys.readouterr().out) == (1, True)


@pytest.mark.parametrize("quantize", ["8bit", "4bit"])
def test_quantized_models_share_steps(tiny_folder, quantize, monkeypatch):
    model = token_surprise.load(tiny_folder(), device="cpu", quantize=quantize, engine="batched")
    passes = Passes(model, monkeypatch)
    passes.hold_at(1)
    replies = [model.generate([270 + n], max_new_tokens=5, ignore_eos=True) for n in range(4)]
    passes.release()
    assert [len(list(reply)) for reply in replies] == [5] * 4
    assert (model.info.engine, max(map(len, passes.pieces))) == ("batched", 4)
