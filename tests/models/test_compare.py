import pytest
from hypothesis import given, settings

import token_surprise
from tests.helpers import text_of
from tests.models.test_tokenizer import texts
from token_surprise import InputError, compare


@pytest.fixture(scope="module")
def small(tiny_folder):
    return token_surprise.load(tiny_folder())


@settings(max_examples=40)
@given(text=texts)
def test_spans_of_different_tokenizers_add_up_to_each_total(gpt2, small, text):
    a, b = gpt2.score(text), small.score(text)
    spans = compare(a, b).spans
    assert text_of(spans) == text
    assert all(span.text == text[span.start : span.end] != "" for span in spans)
    assert sum(span.bits_a for span in spans) == pytest.approx(a.summary.bits)
    assert sum(span.bits_b for span in spans) == pytest.approx(b.summary.bits)


def test_a_span_is_as_small_as_the_shared_boundaries_allow(gpt2, pythia):
    a, b = gpt2.score("a    🦔 b"), pythia.score("a    🦔 b")
    spans = compare(a, b).spans
    assert [span.text for span in spans] == ["a", "    ", "🦔", " b"]
    assert spans[2].bits_a == pytest.approx(sum(t.surprisal for t in a.tokens if t.start == 5))


def test_a_document_moves_the_fact_that_it_states(gpt2):
    text = " The password is walrus."
    comparison = compare(gpt2.score(text, "Hello."), gpt2.score(text, "The password is walrus."))
    assert min(comparison.spans, key=lambda span: span.change).text == " wal"


def test_an_unscored_token_has_no_bits(gpt2):
    first = compare(gpt2.score("The owl", start_token=False), gpt2.score("The owl")).spans[0]
    assert (first.bits_a, first.change) == (None, 0)


def test_different_texts_are_refused(gpt2):
    with pytest.raises(InputError, match="different texts"):
        compare(gpt2.score("a"), gpt2.score("b"))
