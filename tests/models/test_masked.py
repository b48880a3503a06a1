"""Pseudo-log-likelihood, against published values and a plain loop over the gaps."""

import pickle

import pytest
import torch
import transformers

import token_surprise
from tests.helpers import logprobs_of, user
from tests.reference import plain_tokenizer
from token_surprise import InputError
from token_surprise.cli import main

CASED = "google-bert/bert-base-cased"


def plain(name, text, masking, context=""):
    tokenizer = plain_tokenizer(name)
    module = transformers.AutoModelForMaskedLM.from_pretrained(name)
    encoding, skipped = tokenizer(context + text), len(tokenizer.tokenize(context))
    ids, words = encoding.input_ids, encoding.word_ids()
    for place in range(1 + skipped, len(ids) - 1):
        last = len(ids) if masking == "word" else place + 1
        gaps = [n for n in range(place, last) if words[n] == words[place]]
        masked = [tokenizer.mask_token_id if n in gaps else each for n, each in enumerate(ids)]
        with torch.no_grad():
            logits = module(torch.tensor([masked])).logits[0, place]
        yield float(logits.log_softmax(0)[ids[place]])


@pytest.fixture(scope="module", params=["roberta", "mobilebert"])
def tiny_masked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    if request.param == "mobilebert":
        sizes |= {"embedding_size": 16, "intra_bottleneck_size": 16}
    config = transformers.AutoConfig.for_model(
        request.param,
        vocab_size=len(tokenizer),
        num_hidden_layers=2,
        max_position_embeddings=34 if request.param == "roberta" else 32,
        initializer_range=0.3,
        **sizes,
    )
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return str(folder)


def test_the_values_that_minicons_publishes(bert):
    text = "The traveler lost the souvenir."
    for masking, published in {"original": -18.014726, "word": -32.779836}.items():
        scores = bert.score(text, masking=masking)
        assert sum(logprobs_of(scores.tokens)) == pytest.approx(published, abs=1e-3)
        assert scores.to_dict()["settings"]["masking"] == masking
    assert bert.score(text).settings.masking == "word"
    assert "".join(token.text for token in scores.tokens) == text
    assert scores.notes == ()
    assert sum(word.surprisal for word in scores.words) == pytest.approx(scores.summary.bits)
    assert pickle.loads(pickle.dumps(scores)) == scores


def test_the_values_that_mlm_scoring_publishes():
    tokens = token_surprise.load(CASED).score("Hello world!", masking="original").tokens
    assert logprobs_of(tokens) == pytest.approx([-6.126739, -5.501766, -0.782497], abs=1e-3)


@pytest.mark.parametrize("masking", ["word", "original"])
def test_each_token_equals_a_plain_pass(tiny_masked, masking):
    model, text = token_surprise.load(tiny_masked), " Unbelievably, the 🦔 hibernates."
    for context in ("", "Listen."):
        expected = list(plain(tiny_masked, text, masking, context))
        ours = model.score(text, context, masking=masking).tokens
        assert logprobs_of(ours) == pytest.approx(expected, abs=1e-3)


def test_a_long_text_is_read_in_windows_around_each_token(tiny_masked):
    model = token_surprise.load(tiny_masked)
    words = [f" {word}" for word in ["one", "two", "three", "four", "five", "six", "seven"]] * 10
    scores = model.score("".join(words))
    assert (scores.settings.window, scores.summary.scored_tokens) == (32, 70)
    # The third stretch of 16 tokens has 7 on each side.
    expected = list(plain(tiny_masked, "".join(words[25:55]), "word"))[7:23]
    assert logprobs_of(scores.tokens[32:48]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.chat(user("Hi")),
        lambda model: model.generate("Owls"),
        lambda model: model.lens("Owls hunt."),
        lambda model: model.suggest("Owls hunt."),
        lambda model: model.explain("Owls hunt. They fly.", -1),
        lambda model: model.score_choices("Owls", [" hunt", " fly"]),
        lambda model: model.score("Owls", user("Hi")),
        lambda model: model.score("Owls", start_token=False),
        lambda model: token_surprise.divergence(model, model, "Owls"),
    ],
)
def test_what_needs_a_causal_model_says_why(bert, ask):
    with pytest.raises(InputError, match="masked"):
        ask(bert)


def test_pairs_and_the_name_of_the_perplexity(bert, loaded_once, tmp_path, capsys):
    path = tmp_path / "pairs.csv"
    path.write_text(
        "good,bad\nThe keys are here.,The keys is here.\nThe dog barks.,The dog bark.\n"
    )
    assert [pair.preferred for pair in bert.score_pairs(path)] == ["good", "good"]
    main(["score", "--text", "Owls hunt in 日本 🦔.", "--model", bert.name])
    written = capsys.readouterr()
    assert "pseudo-perplexity" in written.out
    assert "(U+0020)" not in written.err
    assert "(U+1F994)" in written.err
