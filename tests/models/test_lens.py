import csv
import json
import pickle

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import token_surprise
from inference.analyses import lens as lensing
from inference.analysis import finish
from inference.settings import ScoreOptions
from tests import tiny
from tests.helpers import ids_of, logprobs_of, text_of
from tests.reference import assert_matches_plain, plain_model
from token_surprise.cli import main

TEXT = "Rain fell all night. The owls hunt by the river 🦔, and three green boats sail home. " * 4


def cut_after(folder, count):
    """A model that has only its first layers is what the lens claims to show."""
    whole = plain_model(folder)
    config = type(whole.config).from_dict(whole.config.to_dict())
    config.num_hidden_layers = count
    if getattr(config, "layer_types", None) and config.model_type != "mamba":
        config.layer_types = config.layer_types[:count]
    attention = whole.config._attn_implementation
    return AutoModelForCausalLM.from_pretrained(
        folder, config=config, attn_implementation=attention
    )


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_each_layer_is_the_model_cut_there_on_every_engine(tmp_path, architecture):
    size = "n_layer" if architecture == "bloom" else "num_hidden_layers"
    tiny.save(tmp_path, architecture, **{size: 3})
    references = [cut_after(str(tmp_path), count) for count in (2, 3)]
    engines = set()
    for engine in ("auto", "batched", "plain"):
        model = token_surprise.load(tmp_path, device="cpu", engine=engine)
        if model.info.engine not in engines:
            engines.add(model.info.engine)
            layers = model.lens(TEXT).layers
            assert len(layers) == 3
            for layer, reference in zip(layers[1:], references, strict=True):
                assert_matches_plain(layer.tokens, reference, [model.tokenizer.start_id])
        if model.info.engine == "plain":
            break


def test_gpt2_against_its_own_hidden_states(gpt2):
    text, plain = "The Eiffel Tower is in the city of Paris", plain_model(gpt2.name)
    lens = gpt2.lens(text)
    ids = ids_of(lens.layers[0].tokens)
    with torch.no_grad():
        states = plain(torch.tensor([[50256, *ids]]), output_hidden_states=True).hidden_states
        for layer, state in zip(lens.layers[:-1], states[1:-1], strict=True):
            rows = plain.lm_head(plain.transformer.ln_f(state))[0].log_softmax(1)
            assert logprobs_of(layer.tokens) == pytest.approx(rows[range(len(ids)), ids], abs=1e-3)
    assert lens.layers[-1].tokens == gpt2.score(text).tokens
    assert pickle.loads(pickle.dumps(lens)) == lens


@pytest.mark.parametrize(
    "options", [{"window": 32}, {"start_token": False}, {"context": "Name a river. " * 40}]
)
def test_the_last_layer_is_the_score_and_a_part_is_a_slice(model, options):
    scores, lens = model.score(TEXT, **options), model.lens(TEXT, **options)
    assert text_of(lens.layers[0].tokens) == TEXT
    assert logprobs_of(lens.layers[-1].tokens) == pytest.approx(
        logprobs_of(scores.tokens), abs=1e-4
    )
    given = {"context": "", **options}
    asked = model.job(), TEXT, given.pop("context"), ScoreOptions(**given)
    count = len(scores.tokens)
    for near, first in [(0, 0), (8, 0), (9, 1), (35, 27), (count - 1, count - 12)]:
        part = finish(lensing.lens(*asked, near))
        whole = lens.layers[0].tokens[first : first + 12]
        assert part.first_token == first
        assert logprobs_of(part.layers[0].tokens) == pytest.approx(logprobs_of(whole), abs=1e-4)


def test_a_lens_does_not_disturb_a_reply_or_a_later_score(model):
    settings = {"temperature": 0, "max_new_tokens": 200, "ignore_eos": True}
    alone, expected = ids_of(model.generate("Owls", **settings)), model.score(TEXT + "x").tokens
    model.backend.scheduler.prefix_cache.clear()
    reply = model.generate("Owls", **settings)
    model.lens(TEXT)
    assert ids_of(reply) == alone
    assert np.allclose(
        logprobs_of(model.score(TEXT + "x").tokens), logprobs_of(expected), atol=1e-4
    )


def test_the_command(tiny_folder, model, capsys):
    def run(*flags):
        main(["lens", "--text", "Owls hunt", "--model", tiny_folder(), *flags])
        return capsys.readouterr().out

    lens = model.lens("Owls hunt")
    assert json.loads(run("--format", "json"))["layers"] == lens.to_dict()["layers"]
    rows = list(csv.DictReader(run("--format", "csv").splitlines()))
    expected = [(n, t.rank) for n, layer in enumerate(lens.layers, 1) for t in layer.tokens]
    assert [(int(row["layer"]), int(row["rank"])) for row in rows] == expected
    assert f"ends at rank {lens.layers[-1].tokens[-1].rank}\n\n" in run()
