"""Every question about a token gives the number that the heatmap shows for it."""

import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import token_surprise
from components.spans import units_of
from inference.analyses.choices import choose_in_place
from inference.analyses.lens import lens
from inference.analysis import finish
from inference.settings import ScoreOptions
from tests.helpers import ids_of, user

PIECES = ["Owls", " hunt", " Beatrice", ".", " ", "\n", " 世界", "🦔", "é", "“", "<s>", "'s", " 12"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)
CONTEXTS = st.sampled_from(["", "At night", "At night ", "He said: “"])


def answers(model, text, context, options, unit):
    """In bits: the unit's by "Your words", then its last token's by "Why" and "By layer"."""
    job, checked, last = model.job(), ScoreOptions(**options), unit.position + len(unit.tokens) - 1
    typed = unit.text.removeprefix(" ") or unit.text
    (own,) = finish(choose_in_place(job, text, context, checked, unit.position, [typed])).choices
    layers = finish(lens(job, text, context, checked, near=last))
    return (
        -own.logprob / math.log(2),
        model.explain(text, last, context, **options).surprisal,
        layers.layers[-1].tokens[last - layers.first_token].surprisal,
    )


def check(model, text, context, options, place):
    units = [*units_of(model.score(text, context, **options), "token")]
    unit = units[place % len(units)]
    if unit.surprisal is not None:
        shown = unit.surprisal, unit.tokens[-1].surprisal, unit.tokens[-1].surprisal
        assert answers(model, text, context, options, unit) == pytest.approx(shown, abs=1e-3)


@given(TEXTS, CONTEXTS, st.integers(16, 24), st.integers(1, 15), st.booleans(), st.integers(0, 99))
@settings(max_examples=100)
@example("Owls hunt hunt hunt 世界🦔🦔", "", 16, 3, False, -1)
def test_for_any_text_context_window_and_token(model, text, context, window, stride, flag, place):
    options = {"window": window, "stride": stride, "special_tokens": flag}
    check(model, text, context, options, place)


@given(TEXTS, CONTEXTS, st.integers(6, 9), st.booleans(), st.integers(0, 99))
@settings(max_examples=12)
def test_with_a_real_byte_level_tokenizer(gpt2, text, context, window, has_start, place):
    check(gpt2, text, context, {"window": window + 2, "start_token": has_start}, place)


def test_a_reply_is_read_as_it_was_written_however_long_its_chat(tiny_folder, monkeypatch):
    monkeypatch.setattr("inference.scoring.windows.LARGEST_DEFAULT_WINDOW", 32)
    model, asked = token_surprise.load(tiny_folder(), cache_mb=0), user("Owls hunt. " * 8)
    reply = [*model.chat(asked, max_new_tokens=6, seed=1, ignore_eos=True)]
    assert model.score("Owls").settings.window == 32
    why = model.explain(ids_of(reply), 5, asked)
    assert why.surprisal == pytest.approx(reply[5].surprisal, abs=1e-3)
