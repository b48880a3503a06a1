"""Today's architectures, with small random weights. `make sweep` tries all the others."""

import json

import peft
import pytest
import torch
from playwright.sync_api import expect
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, Gemma3nConfig

import token_surprise
from inference.backends.local.scheduling import kv_budget
from tests import gguf_writer, shrinking, sweep, tiny
from tests.helpers import Passes, ids_of, user
from tests.models.http.conftest import openai_client
from tests.reference import assert_matches_plain
from token_surprise.cli import main
from token_surprise.hosting.endpoint import EndpointHandler

IDS = sweep.IDS[:40]


def assert_scores_as(model, plain):
    assert_matches_plain(model.score(IDS, start_token=False).tokens[1:], plain, IDS[:1])


@pytest.mark.parametrize(
    ("engine", "kind"),
    [
        *(("batched", kind) for kind in ("gemma4", "gemma3n_text", "gemma2", "gpt_oss", "olmo3")),
        *(("batched", kind) for kind in ("gpt_neox", "qwen3_moe", "deepseek_v3", "qwen2_5_vl")),
        ("batched", "mistral3"),
        *(("padded", kind) for kind in ("bloom", "falcon", "gpt_neo")),
        *(("plain", kind) for kind in ("qwen3_5", "lfm2", "mamba2", "deepseek_v4", "llama4_text")),
    ],
)
def test_it_is_right_and_shares_passes(kind, engine, tmp_path, monkeypatch):
    plain = shrinking.save(tmp_path, kind)
    model = token_surprise.load(tmp_path, device="cpu", engine="batched")
    assert (model.info.engine, model.info.notice) == (engine, None)
    assert max(*sweep.errors_of(model, plain), sweep.lens_error(model)) < 1e-3
    assert list(model.chat(user("Hi"), max_new_tokens=2, ignore_eos=True))

    calls, module = [], model.backend.scheduler.engine.module
    module.register_forward_hook(lambda *_: calls.append(None))
    passes = Passes(model, monkeypatch)
    passes.hold_at(1)
    replies = [
        model.generate(IDS[n : 2 * n + 1], max_new_tokens=9, ignore_eos=True) for n in range(8)
    ]
    passes.release()
    assert [len(list(each)) for each in replies] == [9] * 8
    assert len(calls) == 72 if engine == "plain" else len(calls) < 20
    calls.clear()
    assert len(list(model.score_many(IDS[n : n + 3 + n % 3] for n in range(30)))) == 30
    assert len(calls) < 15


def test_gemma_3n_loads_without_its_image_side(tmp_path):
    plain = shrinking.save(tmp_path, "gemma3n_text")
    state = load_file(tmp_path / "model.safetensors")
    whole = {name.replace("model.", "model.language_model.", 1): state[name] for name in state}
    whole["model.vision_tower.stem.weight"] = torch.zeros(2, 2, dtype=torch.bfloat16)
    save_file(whole, tmp_path / "model.safetensors", {"format": "pt"})
    Gemma3nConfig(text_config=plain.config.to_dict()).save_pretrained(tmp_path)
    model = token_surprise.load(tmp_path, device="cpu")
    assert_scores_as(model, plain)
    assert model.info.layer_count == 4


@pytest.mark.parametrize("trained_on", ["the whole model", "its text side"])
def test_qwen_3_5_takes_an_adapter(tmp_path, trained_on):
    base = shrinking.save(tmp_path / "model", "qwen3_5")
    if trained_on == "its text side":
        base = AutoModelForCausalLM.from_pretrained(tmp_path / "model", dtype="float32")
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(base, config).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    model = token_surprise.load(tmp_path / "model", adapter=tmp_path / "adapter", device="cpu")
    assert_scores_as(model, adapted.get_base_model())


def test_a_template_beside_the_tokenizer_is_used_even_if_it_wants_parts(tmp_path):
    tiny.save(tmp_path, "llama")
    template = (
        "{% for m in messages %}[{{ m.role }}]"
        "{% for part in m.content if part.type == 'text' %}{{ part.text }}{% endfor %}{% endfor %}"
    )
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    assert token_surprise.load(tmp_path).tokenizer.chat.text(user("Hi"), True) == "[user]Hi"


def test_a_gguf_file_stops_where_its_template_ends_a_turn(tmp_path):
    module = tiny.save(tmp_path, "llama")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens(["<end_of_turn>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    template = "{% for m in messages %}{{ m.content }}<end_of_turn>{% endfor %}"
    file = gguf_writer.write(tmp_path / "m.gguf", tmp_path, module.config, template=template)
    end = tokenizer.convert_tokens_to_ids("<end_of_turn>")
    assert end in token_surprise.load(file).info.end_ids


def test_a_start_token_outside_the_embeddings_is_passed_over(tmp_path):
    tokenizer = tiny.sentencepiece_style()
    tiny.save(tmp_path, "llama", vocab_size=len(tokenizer))
    tokenizer.backend_tokenizer.post_processor = None
    tokenizer.add_tokens(["<|endoftext|>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    assert token_surprise.load(tmp_path).score("Owls").settings.start_token == "<s>"


def test_a_steps_logits_are_bounded_whatever_the_vocabulary(tmp_path, monkeypatch):
    monkeypatch.setitem(kv_budget.MAX_LOGIT_BYTES, "cpu", most := 4_000_000)
    tiny.save(tmp_path, "mamba", vocab_size=20_000)
    model, sizes = token_surprise.load(tmp_path, device="cpu"), []
    Passes(model, monkeypatch).change = lambda _, logits: sizes.append(logits.nbytes) or logits
    list(model.score_many([IDS[:9]] * 100 + [IDS * 5]))
    list(map(list, [model.generate(IDS[:1], max_new_tokens=3) for _ in range(120)]))
    assert most / 2 < max(sizes) <= most


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Its publisher asks for the likeliest token alone."""
    tiny.save(folder := tmp_path_factory.mktemp("published"), "llama")
    stated = {"do_sample": True, "top_k": 1, "top_p": 0.8, "eos_token_id": 2}
    (folder / "generation_config.json").write_text(json.dumps(stated))
    return token_surprise.load(folder, device="cpu")


def test_a_publishers_defaults_hold_where_the_caller_gives_none(published, serve, capsys):
    name, client = published.name, openai_client(serve(published))
    handler = EndpointHandler(name, device="cpu")

    def by_command(**given):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
        main(["generate", "--model", name, "--input", "Owls", "--max-new-tokens=9", *flags])
        return capsys.readouterr().out

    for way in (
        lambda **given: tuple(ids_of(published.generate("Owls", max_new_tokens=9, **given))),
        lambda **given: str(handler({"inputs": "Owls", "parameters": given})),
        lambda **given: (
            client.completions.create(model=name, prompt="Owls", extra_body=given).choices[0].text
        ),
        by_command,
    ):
        assert way(seed=1) == way(seed=2) == way(temperature=0)
        assert way(seed=1, top_k=0) != way(seed=2, top_k=0)


def test_the_sliders_start_from_them_unless_they_were_moved(published, model, serve, visit):
    page = visit(serve(published, model))
    temperature, top_p = (
        page.locator(f"#setting-{name} input[type=number]") for name in ("temperature", "top_p")
    )
    expect(temperature).to_have_value("1")
    expect(top_p).to_have_value("0.8")
    temperature.fill("1.5")
    page.locator(".model-choice").select_option(model.name)
    expect(top_p).to_have_value("0.9")
    expect(temperature).to_have_value("1.5")
