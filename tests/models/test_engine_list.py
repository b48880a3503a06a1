"""Engines are a list, and each has one name."""

import pytest

import token_surprise
from inference import check
from inference.backends.local import device_memory, loading
from inference.backends.local.engines.plain import PlainEngine
from inference.backends.local.engines.selection import ENGINES
from inference.backends.local.engines.self_check import SelfCheck
from tests import tiny
from tests.helpers import ROOT
from tests.marks import needs_tuned
from token_surprise import InputError
from token_surprise.cli import main


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_has_one_name_in_the_code_and_the_docs(engine):
    assert engine.__name__ == f"{engine.name.title()}Engine"
    assert engine.name in engine.__module__.split(".")
    assert f"| `{engine.name}` |" in (ROOT / "docs/engines.md").read_text()


@pytest.mark.parametrize(
    "name", [pytest.param("tuned", marks=needs_tuned), "batched", "padded", "plain", "uncached"]
)
def test_the_flag_takes_each_name(model, name, capsys, monkeypatch):
    monkeypatch.setattr(check, "REPLY_TOKENS", 2)
    flags = ["--model", model.name, "--device", "cpu", "--engine", name]
    main(["check", *flags])
    assert f"Engine      {name}," in capsys.readouterr().out


def test_an_engine_that_cannot_run_a_model_leaves_it_to_the_later_ones(tiny_folder):
    assert token_surprise.load(tiny_folder("opt"), engine="tuned").info.engine == "batched"
    with pytest.raises(InputError, match=r"The masked engine cannot run .* leave out `engine`"):
        token_surprise.load(tiny_folder(), engine="masked")


def test_an_unknown_name_is_refused_with_the_known_ones(tiny_folder, tmp_path, capsys):
    for command in (["score", "--text", "Owls"], ["bundle", "space", str(tmp_path / "bundle")]):
        with pytest.raises(SystemExit):
            main([*command, "--model", tiny_folder(), "--engine", "cpu"])
        assert "--engine must be one of auto, tuned, batched, padded," in capsys.readouterr().err


def test_a_new_engine_needs_only_its_place_in_the_list(tiny_folder, monkeypatch):
    class OwlEngine(PlainEngine):
        name, description = "owl", "An owl runs the model."

        @classmethod
        def supports(cls, plan, module):
            return module.config.model_type == "llama"

    monkeypatch.setattr("inference.backends.local.engines.selection.ENGINES", [OwlEngine, *ENGINES])
    for asked in ("auto", "owl"):
        info = token_surprise.load(tiny_folder(), engine=asked).info
        assert (info.engine, info.description) == ("owl", "An owl runs the model.")
    assert token_surprise.load(tiny_folder("opt")).info.engine == "batched"


@needs_tuned
def test_weights_are_loaded_again_only_after_an_engine_took_them(model, monkeypatch):
    loads, load = [], loading.load_weights
    monkeypatch.setattr(loading, "load_weights", lambda *given: loads.append(1) or load(*given))
    monkeypatch.setattr(
        SelfCheck, "find_fault", lambda _, e: None if e.name == "uncached" else "no"
    )
    assert token_surprise.load(model.name, device="cpu").info.engine == "uncached"
    assert len(loads) == 2  # of five engines, only the tuned one takes the weights


@needs_tuned
def test_the_next_engine_is_not_loaded_if_it_would_not_fit(tmp_path, monkeypatch):
    module = tiny.save(tmp_path, "llama").bfloat16()
    module.save_pretrained(tmp_path)
    monkeypatch.setattr(device_memory, "free_memory", lambda _: 3 * module.num_parameters())
    kept = token_surprise.load(tmp_path, device="cpu").backend.scheduler.engine.module
    assert all(weight.is_meta for weight in kept.parameters())

    def fail_as_memory_fills(*_):
        monkeypatch.setattr(device_memory, "free_memory", lambda _: module.num_parameters())
        return "no"

    monkeypatch.setattr(SelfCheck, "find_fault", fail_as_memory_fills)
    with pytest.raises(InputError, match="needs about"):
        token_surprise.load(tmp_path, device="cpu")


def test_the_choice_can_wait_for_the_first_request_as_on_zero_gpu(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loading.TorchBackend, "start", lambda _: None)
        waiting = token_surprise.load(model.name, device="cpu", engine="batched")
    monkeypatch.setattr(SelfCheck, "find_fault", lambda _, e: "no" if e.name == "batched" else None)
    assert (waiting.backend.info.engine, waiting.backend.activity()) == ("batched", (0, 0, 0))
    for text in ("Owls", "Rain"):
        assert waiting.score(text).summary.bits == pytest.approx(
            model.score(text).summary.bits, 1e-4
        )
    assert waiting.backend.info.engine == "padded"
