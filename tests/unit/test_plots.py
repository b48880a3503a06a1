"""A result's figures hold its own numbers, and a user's text stays text in them."""

import json
import math

import pytest
from plotly.graph_objects import Figure

import token_surprise
from tests.tables import suite
from token_surprise import InputError

TEXT = "Owls <b>hunt</b> $x$ 🦔."


def test_a_texts_figures(model):
    scores = model.score(TEXT)
    assert isinstance(along := scores.plot(), Figure)
    assert sum(along.data[0].y) == pytest.approx(scores.summary.bits, abs=1e-3)
    assert scores.plot("ranks").data[0].y == scores.summary.rank_buckets
    dots = scores.plot("entropy").data[0]
    assert dots.x[-1] == pytest.approx(scores.tokens[-1].entropy, abs=1e-5)
    words = scores.plot(unit="word").data[0]
    assert words.y == pytest.approx([word.surprisal for word in scores.words], abs=1e-5)
    assert words.hovertext[1:3] == ("&lt;b&gt;hunt&lt;/b&gt;", "&#36;x&#36;")
    with pytest.raises(InputError, match="surprisal, ranks, entropy"):
        scores.plot("kl")
    with pytest.raises(InputError, match="no plot"):
        model.leads(TEXT).plot()


def test_a_long_text_keeps_its_peaks_in_few_points(model):
    scores = model.score([260 + n * n % 37 for n in range(4000)])
    peaks, means = scores.plot().data
    assert len(peaks.y) <= 1500
    assert max(peaks.y) == pytest.approx(max(t.surprisal for t in scores.tokens), abs=1e-5)
    assert min(means.y) < math.log2(scores.summary.perplexity) < max(means.y)


def test_a_long_comparison_by_words_counts_words_along_its_axis(model):
    text = " ".join(["Owls hunt"] * 70)
    comparison = token_surprise.compare(model.score(text), model.score(text, "At night"))
    by_words = comparison.plot(unit="word")
    assert by_words.data[0].x[-1] == 140
    assert by_words.layout.xaxis.title.text == "word"
    assert comparison.plot().layout.xaxis.title.text == "token"


def test_a_comparison_a_divergence_and_a_lens(model, tiny_folder):
    comparison = token_surprise.compare(model.score(TEXT), model.score(TEXT, "At night"))
    change = comparison.bits_b - comparison.bits_a
    assert sum(comparison.plot().data[0].y) == pytest.approx(change, abs=1e-3)
    divergence = token_surprise.divergence(model, token_surprise.load(tiny_folder("qwen2")), "🦔🦔")
    assert max(divergence.plot().data[0].y) == pytest.approx(divergence.summary.max_kl, abs=1e-5)
    lens = model.lens(TEXT)
    ranks = [[token.rank for token in layer.tokens] for layer in lens.layers]
    assert [*map(list, lens.plot().data[0].customdata)] == ranks
    assert [*lens.plot("ranks", token_index=2).data[0].y] == [row[2] for row in ranks]


def test_a_suite_is_plotted_and_opens_again(model, tmp_path):
    item = {"a": ["The keys", "are"], "b": ["The keys", "is"]}
    (tmp_path / "a.json").write_text(json.dumps(suite(item, item)))
    result = model.score_suite(tmp_path / "a.json")
    lines = result.plot().data
    assert [line.name for line in lines] == ["a", "b"]
    assert [bits for line in lines for bits in line.y] == [mean.bits for mean in result.means]
    token_surprise.export(result, tmp_path / "b.json")
    assert token_surprise.read_results(tmp_path / "b.json") == [result]
