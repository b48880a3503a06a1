import copy
import csv
import itertools
import json
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import token_surprise
from inference.scoring.windows import cut_windows
from tests import tiny
from tests.helpers import PROSE, Passes, ids_of, logprobs_of, text_of, user
from tests.marks import CAN_RUN_TUNED
from tests.reference import assert_matches_plain, plain_greedy, plain_logprobs, plain_model
from token_surprise import InputError


def test_logprobs_published_by_minicons(gpt2):
    tokens = gpt2.score("The sketch of those trucks hasn't", start_token=False).tokens
    published = [-10.87968, -2.51055, -6.66319, -8.96238, -8.68172, -0.00053]
    assert logprobs_of(tokens[1:]) == pytest.approx(published, abs=1e-3)


def test_probabilities_published_by_lm_scorer(gpt2):
    probabilities = np.exp(logprobs_of(gpt2.score("I like this package.").tokens))
    published = [0.018321, 0.0066431, 0.080633, 0.00060745, 0.27772]
    assert probabilities == pytest.approx(published, rel=1e-3)


def test_ranks_published_by_gltr(gpt2):
    scores = gpt2.score("How much wood would a woodchuck chuck if a woodchuck could chuck wood?")
    published = [60, 2, 170, 6, 2, 2, 27, 0, 67, 41, 12, 0, 0, 0, 3, 1, 2, 0]
    assert [token.rank - 1 for token in scores.tokens] == published
    assert scores.summary.rank_buckets == (12, 5, 1, 0)


def test_word_surprisals_published_by_pimentel_and_meister(gpt2, data):
    with data("provo-gpt2-words.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    first = list(dict.fromkeys(row["text_id"] for row in rows))[:5]  # test_scoring_files has all
    rows = [row for row in rows if row["text_id"] in first]
    paragraphs = itertools.groupby(rows, lambda row: row["text_id"])
    texts = [" ".join(row["word"] for row in words) for _, words in paragraphs]
    words = [word for scores in gpt2.score_many(texts) for word in scores.words]
    assert [word.text for word in words] == [row["word"] for row in rows]
    for ours, theirs in [("surprisal", "surprisal"), ("surprisal_uncorrected", "surprisal_buggy")]:
        nats = [getattr(word, ours) * math.log(2) for word in words]
        assert nats == pytest.approx([float(row[theirs]) for row in rows], abs=0.005)


def test_pythia_is_as_near_to_float64_as_plain_float32_is(pythia):
    tokens, plain = pythia.score(PROSE * 7).tokens, plain_model(pythia.name)
    ids = ids_of(tokens)
    single, double = (
        plain_logprobs(each, [0, *ids])[range(len(ids)), ids]
        for each in (plain, copy.deepcopy(plain).double())
    )
    assert np.abs(logprobs_of(tokens) - double).mean() < 1.5 * np.abs(single - double).mean()
    assert_matches_plain(tokens, plain, [0], tolerance=0.02)


@pytest.mark.parametrize("name", ["gpt2", "smol"])
def test_real_models_match_plain_transformers(name, request):
    model = request.getfixturevalue(name)
    scores = model.score(PROSE * 7)
    assert scores.summary.token_count > 256  # more than one step
    assert scores.settings.start_token == "<|endoftext|>"
    assert len(scores.settings.revision) == 40
    assert_matches_plain(scores.tokens, plain_model(model.name), [model.tokenizer.start_id])


ON_BOTH = ["llama", "qwen2", "qwen3", "gpt2", "mistral", "gemma3_text", "phi3"]
TUNED, BATCHED = (
    [*ON_BOTH, "phi", "smollm3", "gpt_neox"],
    [*ON_BOTH, "gemma", "cohere", "granite", "olmo2"],
)
ENGINES = {"tuned": TUNED, "batched": BATCHED, "plain": tiny.ARCHITECTURES}


@pytest.mark.parametrize(("architecture", "engine"), [(a, e) for e in ENGINES for a in ENGINES[e]])
def test_architectures_score_and_generate_as_plain_transformers(architecture, engine, tiny_folder):
    asked = "auto" if engine == "tuned" else engine
    model = token_surprise.load(tiny_folder(architecture), device="cpu", engine=asked)
    if engine == "tuned" and not CAN_RUN_TUNED:
        pytest.skip("this machine cannot run the tuned engine")
    assert model.info.engine == engine
    plain = plain_model(model.name)
    ids = np.random.default_rng(0).integers(3, 300, 300).tolist()
    assert_matches_plain(model.score(ids).tokens, plain, [model.tokenizer.start_id])
    reply = list(model.generate(ids[:30], max_new_tokens=12, temperature=0))
    assert ids_of(reply) == plain_greedy(plain, ids[:30], 12)
    assert_matches_plain(reply, plain, ids[:30])


def test_summary_follows_its_definitions(pythia):
    scores = pythia.score(PROSE)
    ids = ids_of(scores.tokens)
    rows = plain_logprobs(plain_model(pythia.name), [0, *ids])[:-1]
    own = rows[range(len(ids)), ids]
    mean = (np.exp(rows) * rows).sum(axis=1)
    variance = (np.exp(rows) * rows**2).sum(axis=1) - mean**2
    summary = scores.summary
    assert summary.token_count == summary.scored_tokens == sum(summary.rank_buckets) == len(ids)
    assert summary.bits == pytest.approx(-own.sum() / math.log(2), rel=1e-4)
    assert summary.perplexity == pytest.approx(np.exp(-own.mean()), rel=1e-3)
    assert summary.bits_per_byte == pytest.approx(summary.bits / len(PROSE.encode()))
    assert summary.curvature == pytest.approx((own - mean).sum() / variance.sum() ** 0.5, abs=1e-3)


def test_a_tokenizers_own_start_token_is_used_once(model, monkeypatch):
    passes = Passes(model, monkeypatch)
    scores = model.score("Rain fell all night.")
    assert list(passes.pieces[0][0].ids[: passes.pieces[0][0].stop]) == [1, *ids_of(scores.tokens)]
    assert 1 not in ids_of(scores.tokens)
    assert scores.settings.start_token == "<s>"


def test_without_a_start_token_the_first_token_has_no_numbers(gpt2):
    scores = gpt2.score("Owls hunt.", start_token=False)
    first = scores.tokens[0]
    assert (first.logprob, first.rank, first.entropy, first.alternatives) == (None, None, None, ())
    assert scores.summary.scored_tokens == scores.summary.token_count - 1
    assert scores.summary.bits_per_byte == pytest.approx(scores.summary.bits / (10 - first.end))
    assert scores.words[0].surprisal is None
    assert scores.words[1].surprisal > 0
    assert scores.settings.start_token is None


def test_a_lone_unscored_token_has_no_average(gpt2):
    summary = gpt2.score("The", start_token=False).to_dict()["summary"]
    assert summary["scored_tokens"] == 0
    assert summary["perplexity"] is summary["bits"] is summary["curvature"] is None
    assert gpt2.score("The").summary.perplexity > 1


@given(st.integers(2, 60), st.integers(2, 20), st.integers(1, 19), st.booleans())
def test_windows_score_each_token_once(length, window, stride, has_lead):
    windows = list(cut_windows(range(length), 1, has_lead, window, min(stride, window - 1)))
    assert [i for ids, first in windows for i in ids[first:]] == list(range(1, length))
    assert all(len(ids) == min(window, length) and first >= 1 for ids, first in windows)
    assert all(ids[0] == 0 for ids, _ in windows) or not has_lead


@pytest.mark.parametrize("start_token", [True, False])
def test_long_text_is_scored_in_windows(model, start_token):
    ids = list(range(260, 297))
    lead = [1] * start_token
    sequence, progress = lead + ids, []
    scores = model.score(
        ids, start_token=start_token, window=16, stride=8, progress=lambda *p: progress.append(p)
    )
    expected = []
    for position in range(1, len(sequence)):
        end = min(max(16, (position // 8 + 1) * 8), len(sequence))
        seen = lead + sequence[end - 16 + len(lead) : position]
        expected.append(plain_logprobs(plain_model(model.name), seen)[-1, sequence[position]])
    assert logprobs_of(scores.tokens)[not start_token :] == pytest.approx(expected, abs=1e-3)
    assert scores.summary.perplexity == pytest.approx(np.exp(-np.mean(expected)), rel=1e-3)
    assert len(progress) == 1 + 4  # before the first window, and after each
    assert progress[-1] == (37, 37)


def test_context_is_read_but_not_scored(gpt2):
    scores = gpt2.score("ing birds", context="The mock", joiner="")
    assert ids_of(scores.tokens) == ids_of(gpt2.score("ing birds").tokens)
    before = [50256, *gpt2.tokenizer.encode("The mock")]
    assert_matches_plain(scores.tokens, plain_model(gpt2.name), before)


def test_messages_as_context_go_through_the_chat_template(smol):
    prompt = smol.tokenizer.pretrained.apply_chat_template(
        user("Name a river."), add_generation_prompt=True, return_dict=True
    )["input_ids"]
    scores = smol.score("The Nile.", context=user("Name a river."))
    assert_matches_plain(scores.tokens, plain_model(smol.name), prompt)
    assert scores.to_dict()["context"] == user("Name a river.")


def test_score_many_gives_what_score_gives(model):
    texts = [f"Owls hunt {'the river ' * (n % 9)}{n}." for n in range(100)]
    for text, scores in zip(texts, model.score_many(iter(texts)), strict=True):
        assert scores.text == text
        alone = logprobs_of(model.score(text).tokens)
        assert logprobs_of(scores.tokens) == pytest.approx(alone, abs=1e-4)


def test_score_many_keeps_what_came_before_a_bad_text(model):
    results = model.score_many(["Owls", "hunt", "", "home"])
    assert [next(results).text, next(results).text] == ["Owls", "hunt"]
    with pytest.raises(InputError, match="empty"):
        next(results)


def test_logits_are_never_held_for_a_whole_window(model, monkeypatch):
    passes = Passes(model, monkeypatch)
    assert model.score([270] * 8000).summary.scored_tokens == 8000
    assert max(sum(piece.logits_to_keep for piece in pieces) for pieces in passes.pieces) <= 256


def test_ties_share_a_rank_and_softmax_is_in_float32(model, monkeypatch):
    def tied(pieces, logits):
        logits = torch.zeros_like(logits, dtype=torch.bfloat16)
        logits[:, 5], logits[:, 6], logits[:, 7] = 20, 20, 21
        return logits

    Passes(model, monkeypatch).change = tied
    tokens = model.score([5, 6, 7, 8]).tokens
    assert [token.rank for token in tokens] == [2, 2, 1, 4]
    assert tokens[0].mass_above == pytest.approx(math.e / (math.e + 2), abs=1e-5)
    assert tokens[3].logprob == pytest.approx(-20 - math.log(2 + math.e), abs=1e-5)


def test_json_is_strict_even_for_an_impossible_token(model, monkeypatch):
    Passes(model, monkeypatch).change = lambda _, logits: logits.index_fill(
        1, torch.tensor([7]), -math.inf
    )
    scores = model.score([7, 8])
    written = json.loads(json.dumps(scores.to_dict(), allow_nan=False))
    assert written["tokens"][0]["logprob"] is None
    assert written["tokens"][0]["entropy"] > 0
    assert written["summary"]["perplexity"] is None


def test_scores_are_plain_records(gpt2):
    scores = gpt2.score("Owls 🦔", alternatives=2)
    assert pickle.loads(pickle.dumps(scores)) == scores
    assert text_of(scores.tokens) == scores.text
    assert all(scores.text[token.start : token.end] == token.text for token in scores.tokens)
    written = scores.to_dict()
    assert (written["format"], written["row"], written["error"]) == (1, None, None)
    assert " ".join(written["tokens"][0]) == (
        "id text start end logprob surprisal rank mass_above entropy alternatives"
    )
    assert [list(other) for other in written["tokens"][0]["alternatives"]] == [
        ["id", "text", "logprob"]
    ] * 2


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "empty"),
        (None, {}, "one text"),
        (["a", "b"], {}, "score_many"),
        ("a\ud800", {}, "broken character"),
        ([10**6], {}, "no token 1000000"),
        ([-1], {}, "no token -1"),
        ("a", {"window": 10**6}, "at most 640"),
        ("a", {"window": 8, "stride": 8}, "stride must be smaller"),
        ("a", {"alternatives": -1}, "alternatives must be a whole number from 0 to 100"),
        ("a", {"windows": 8}, "no setting 'windows'"),
        ("a", {"context": "x " * 20, "window": 8}, "fills the window"),
        ("a", {"context": [{"role": "owl"}]}, "needs a role"),
    ],
)
def test_bad_input_is_explained_and_the_next_request_works(model, text, options, cause):
    with pytest.raises(InputError, match=cause):
        model.score(text, **options)
    assert model.score("Owls hunt.").summary.bits > 0


@pytest.mark.parametrize("name", ["ifd", " IFD"])
def test_ranking_by_a_measure_that_was_not_taken_says_so_in_any_spelling(model, name):
    with pytest.raises(token_surprise.InputError, match="No row has an ifd"):
        token_surprise.worst([model.score("Owls")], by=name)
