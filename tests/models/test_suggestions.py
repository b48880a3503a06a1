import json
from itertools import pairwise

import pytest
from hypothesis import given, settings

from tests.helpers import GPT2, Passes
from tests.models.test_tokenizer import texts
from token_surprise import Cancel, InputError
from token_surprise.cli import main

LETTER = (
    "Thank you 🦔 for your letter. I look forward to hearing form you soon. "
    "We went to the the market, where two brother were selling fish."
)


def edited(text, edit):
    return text[: edit.start] + edit.replacement + text[edit.end :]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The goverment closed the railway.", "The government closed the railway."),
        ("She have two dogs and a cat.", "She has two dogs and a cat."),
        ("He was born in Paris and and grew up there.", "He was born in Paris and grew up there."),
        ("I am going Italy next week.", "I am going to Italy next week."),
        ("It depends of the weather and the season.", "It depends on the weather and the season."),
    ],
)
def test_the_best_edit_mends_the_sentence_and_then_none_is_left(gpt2, text, expected):
    assert edited(text, gpt2.suggest(text).edits[0]) == expected
    assert gpt2.suggest(expected).edits == ()


@pytest.mark.parametrize("options", [{}, {"context": "Dear Ann,\n"}, {"start_token": False}])
def test_bits_saved_is_what_scoring_both_texts_gives(gpt2, options):
    edits = gpt2.suggest(LETTER, **options).edits
    assert {edit.replacement for edit in edits} >= {"from", "brothers"}
    before = gpt2.score(LETTER, **options).summary.bits
    savings = [before - gpt2.score(edited(LETTER, e), **options).summary.bits for e in edits]
    assert [edit.bits_saved for edit in edits] == pytest.approx(sorted(savings)[::-1], abs=0.01)


def test_a_text_longer_than_the_window_is_searched_to_its_end(gpt2):
    text = "It rained all day. " * 14 + "I look forward to hearing form you soon."
    assert gpt2.suggest(text, window=64).edits[0].start == text.index("form")


def test_a_paragraph_is_read_far_fewer_than_fifty_times(gpt2, monkeypatch):
    text, passes = " ".join([LETTER] * 4), Passes(gpt2, monkeypatch)
    gpt2.suggest(text)
    read = sum(chunk.count for chunks in passes.pieces for chunk in chunks)
    assert read < 25 * len(gpt2.tokenizer.encode(text))


def test_findings_stream_and_the_search_can_be_stopped(gpt2):
    cancel = Cancel()
    search = gpt2.start_suggesting(LETTER, cancel=cancel)
    next(done for done in search if search.edits)
    assert [edit.replacement for edit in search.edits] == ["from"]
    cancel.set()
    with pytest.raises(InputError, match="stopped"):
        list(search)


@settings(max_examples=40)
@given(text=texts.map(lambda text: f"the owls {text} hunt hunt by a river"))
def test_edits_of_any_text_are_real_and_apart(model, text):
    edits = sorted(model.suggest(text).edits, key=lambda edit: edit.start)
    assert all(a.end < b.start for a, b in pairwise(edits))
    assert all(edited(text, edit) != text and edit.bits_saved > 0 for edit in edits)


def test_the_command(gpt2, loaded_once, capsys):
    main(["suggest", "--text", LETTER, "--model", GPT2, "--format", "json"])
    given = json.loads(capsys.readouterr().out)["edits"]
    assert given == [pytest.approx(e.to_dict(), abs=1e-3) for e in gpt2.suggest(LETTER).edits]
    main(["suggest", "--text", LETTER, "--model", GPT2])
    assert "hearing [form → from] you" in capsys.readouterr().out
