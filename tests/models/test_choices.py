import csv
import json
import math

import pytest
import transformers

import token_surprise
from inference.analyses.choices import choose_in_place
from inference.analysis import finish
from inference.generation import prompt_ids
from inference.settings import ScoreOptions
from tests.helpers import GPT2, Passes, logprobs_of, user
from token_surprise import InputError
from token_surprise.cli import main

CHOICES = [" Paris", " the city of Lyon", " 🦔", "ish"]


@pytest.mark.parametrize("prompt", ["The capital of France is", user("Name a city."), ""])
def test_each_choice_is_scored_as_it_would_be_after_its_prompt(smol, prompt):
    choices = smol.score_choices(prompt, CHOICES)
    expected = [sum(logprobs_of(smol.score(each, prompt).tokens)) for each in CHOICES]
    assert [choice.text for choice in choices] == CHOICES
    assert logprobs_of(choices) == pytest.approx(expected, abs=1e-3)
    chances = list(map(math.exp, expected))
    assert [c.share for c in choices] == pytest.approx(
        [p / sum(chances) for p in chances], abs=1e-3
    )


@pytest.mark.parametrize("engine", ["auto", "batched", "plain"])
@pytest.mark.parametrize("prompt", ["Owls hunt by the river. " * n for n in (8, 30)])
def test_the_prompt_is_read_once_even_without_a_prefix_cache(
    tiny_folder, engine, prompt, monkeypatch
):
    model = token_surprise.load(tiny_folder(), device="cpu", engine=engine, cache_mb=0)
    expected = [sum(logprobs_of(model.score(each, prompt).tokens)) for each in CHOICES]
    passes = Passes(model, monkeypatch)
    assert logprobs_of(model.score_choices(prompt, CHOICES)) == pytest.approx(expected, abs=1e-3)
    own = sum(len(model.tokenizer.encode(each)) + 1 for each in CHOICES)
    read = sum(chunk.count for chunks in passes.pieces for chunk in chunks)
    assert read <= len(prompt_ids(model.tokenizer, prompt)) + own


def test_a_choice_may_outgrow_the_window(model):
    long = " by the river" * 20
    expected = sum(logprobs_of(model.score(long, "Owls hunt", window=32).tokens))
    _, choice = model.score_choices("Owls hunt", [" now", long], window=32)
    assert choice.logprob == pytest.approx(expected, abs=1e-3)


def test_a_choice_that_starts_another_does_not_count_that_ones_chance(gpt2):
    choices = gpt2.score_choices("I live in", ["New", "New York", "New York City", "Newark"])
    new, york, city, newark = map(math.exp, logprobs_of(choices))
    expected = [new - york, york - city, city, newark]
    assert choices[0].coverage == pytest.approx(new + newark)
    assert [each.share for each in choices] == pytest.approx([p / (new + newark) for p in expected])
    assert [len(each.notes) for each in choices] == [2, 1, 0, 0]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ("yes", "as a list"),
        ([], "as a list"),
        (["a", ""], "empty"),
        (["a", "a"], "given twice"),
        (["a", " a"], "the same here"),
    ],
)
def test_bad_choices_are_named(model, choices, cause):
    with pytest.raises(InputError, match=cause):
        model.score_choices("Owls", choices)


@pytest.mark.parametrize("prompt", ["The capital of France is", "The capital of France is "])
def test_a_choice_is_joined_to_its_prompt_and_its_coverage_is_shown(gpt2, prompt, capsys):
    paris, lyon = gpt2.score_choices(prompt, ["Paris", "Lyon"])
    assert (paris.text, paris.joiner, paris.logprob) == (
        "Paris",
        " ",
        pytest.approx(-6.42, abs=0.01),
    )
    assert paris.coverage == pytest.approx(math.exp(paris.logprob) + math.exp(lyon.logprob))
    (exact,) = gpt2.score_choices(prompt, ["Paris"], joiner="")
    assert exact.logprob < -14


def test_a_file_of_prompts_is_classified_and_a_bad_row_is_named(
    gpt2, loaded_once, tmp_path, capsys
):
    prompts = ["I loved every minute. The film was", "", "I hated every minute. The film was"]
    path = tmp_path / "prompts.csv"
    path.write_text("id,text\n" + "".join(f"{n},{each}\n" for n, each in enumerate(prompts)))
    flags = ["--choice", "great", "--choice", "awful", "--model", GPT2]
    main(["choices", str(path), *flags, "--format", "csv"])
    written = capsys.readouterr()
    rows = list(csv.DictReader(written.out.splitlines()))
    best = {row["id"]: row["choice"] for row in rows if row["is_best"] == "true"}
    assert best == {"0": "great", "2": "awful"}
    assert "row 3: not scored" in written.err

    loved, empty, _ = gpt2.score_choices_in_file(path, [" great", " awful"])
    assert loved.choices[0].share == pytest.approx(float(rows[0]["share"]), abs=1e-4)
    assert loved.coverage == pytest.approx(float(rows[0]["coverage"]), abs=1e-4)
    assert (empty.row, empty.error) == ({"id": "1"}, "Its 'text' is empty.")


def test_the_command_takes_a_chat(model, tiny_folder, capsys):
    flags = ["--choice", "Yes", "--choice", "No", "--model", tiny_folder(), "--format", "json"]
    main(["choices", "--text", "Do owls hunt?", "--chat", *flags])
    expected = model.score_choices(user("Do owls hunt?"), ["Yes", "No"])
    assert json.loads(capsys.readouterr().out)["choices"] == [each.to_dict() for each in expected]


def test_a_system_prompt_goes_before_a_context_of_messages(model, tmp_path):
    (path := tmp_path / "prompts.csv").write_text("text\nDo owls hunt?\n")
    earlier = [*user("Hello."), {"role": "assistant", "content": "Hello!"}]
    (row,) = model.score_choices_in_file(path, ["Yes", "No"], earlier, system_prompt="Be brief.")
    system = {"role": "system", "content": "Be brief."}
    assert list(row.prompt) == [system, *earlier, *user("Do owls hunt?")]


@pytest.fixture(scope="module")
def word_piece(tmp_path_factory):
    """A small causal model with BERT's tokenizer."""
    folder = tmp_path_factory.mktemp("word_piece")
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
    tokenizer.save_pretrained(folder)
    special = {"bos_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    sizes = {"vocab_size": len(tokenizer), "n_embd": 32, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, **special)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return token_surprise.load(str(folder), device="cpu")


@pytest.mark.parametrize(
    ("context", "text", "index", "choice", "whole"),
    [
        ("", "The cat sat", 1, "dog", "The dog"),
        ("", "The owls sat", 2, " dog", "The owl dog"),
        ("", "The owls sat", 2, "s", "The owls"),
        ("", "中国", 1, "文", "中文"),
        ("Well", ", cats sat", 1, "dogs", "Well, dogs"),
    ],
)
def test_word_piece_scores_a_choice_in_place(word_piece, context, text, index, choice, whole):
    asking = choose_in_place(word_piece.job(), text, context, ScoreOptions(), index, [choice])
    (scored,) = finish(asking).choices
    assert scored.logprob == pytest.approx(word_piece.score(whole).tokens[-1].logprob, abs=1e-3)


def test_word_piece_refuses_half_a_word_as_a_choice_in_place(word_piece):
    with pytest.raises(InputError, match="half a word; pick the word's first token"):
        finish(choose_in_place(word_piece.job(), "The owls sat", "", ScoreOptions(), 2, ["ing"]))
