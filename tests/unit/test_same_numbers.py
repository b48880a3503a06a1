"""The screen and the exports give one number, and unknown stays unknown, for any result."""

import json
import shutil
import subprocess
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import token_surprise
from components import serialize
from components.scales import SCALES
from components.spans import units_of
from tests.unit.test_hosted import chat, entry

MEASURED = [scale for scale in SCALES if scale.labels]
CHANCES = st.sampled_from([0, 0.93, 0.41, 0.07, 0.0003])  # a host writes 0 as −9999
TEXTS = st.text("ab Я🦉.\n", min_size=1, max_size=12).filter(str.strip)


@st.composite
def readings_of(draw, text):
    """Any way to cut a text's bytes into tokens, some of them without a number."""
    data = text.encode()
    cuts = sorted({0, len(data), *draw(st.sets(st.integers(0, len(data))))})
    steps = []
    for start, end in pairwise(cuts):
        own = data[start:end], draw(CHANCES)
        steps.append(entry(*own, *([own] if own[1] else []), (b"other", 0.01)))
    return token_surprise.from_response(chat(steps))


READINGS = TEXTS.flatmap(readings_of)
PAIRS = TEXTS.flatmap(lambda text: st.tuples(readings_of(text), readings_of(text)))


def cells(result, unit, name):
    column = token_surprise.to_dataframe(result, unit)[name]
    return [
        None if is_unknown else value
        for value, is_unknown in zip(column, column.isna(), strict=True)
    ]


def has_unknown(tokens):
    return any(token.surprisal is None for token in tokens)


@given(READINGS)
def test_a_words_numbers_are_the_same_on_screen_and_in_a_table(scores):
    on_screen = json.loads(serialize.totals(scores)["words"])
    columns = {"surprisal": "surprisal_uncorrected", "probability": "probability"}
    for scale in MEASURED:
        column = columns.get(scale.key, f"worst_token_{scale.key}")
        assert on_screen[scale.key] == pytest.approx(cells(scores, "word", column))


@given(READINGS, st.sampled_from(["token", "word"]))
def test_a_span_with_an_unknown_token_is_unknown_in_every_colouring(scores, unit):
    for span in units_of(scores, unit):
        if has_unknown(span.tokens):
            assert {span.value(scale.key) for scale in MEASURED} == {None}
    assert (cells(scores, "text", "bits") == [None]) == has_unknown(scores.tokens)


@given(PAIRS)
def test_a_change_is_the_same_everywhere_and_unknown_if_a_side_is(pair):
    compared = token_surprise.compare(*pair)
    view = serialize.comparison(compared)
    by_token = cells(compared, "token", "change")
    assert json.loads(view["spans"])["change"] == pytest.approx(by_token, abs=1e-6)
    assert [view["change"]] == pytest.approx(cells(compared, "text", "change"), abs=1e-6)
    if any(has_unknown(side.tokens) for side in pair):
        assert view["change"] is None
        assert None in by_token
        assert compared.totals()[compared.RANKED_BY] is None
    else:
        assert view["change"] == pytest.approx(sum(by_token), abs=1e-5)


def test_two_contexts_are_not_two_models(model):
    plain = model.score("Owls hunt.")

    def has_two_models(**settings):
        other = replace(plain, settings=replace(plain.settings, **settings))
        return serialize.comparison(token_surprise.compare(plain, other))["has_two_models"]

    assert not has_two_models(template_date="2025-01-01", special_tokens=True)  # as after a chat
    assert has_two_models(quantize="8bit")


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_pages_script_shades_every_span_as_an_export_does(model):
    results = [model.score("Owls 🦔 hunt, да.\nTwice", start_token=each) for each in (True, False)]

    @given(READINGS)
    def collect(scores):
        results.append(scores)

    collect()
    asked = {"scales": [*map(asdict, MEASURED)], "readings": [*map(serialize.scoring, results)]}
    script = Path(__file__).with_name("spans.js")
    printed = subprocess.check_output(["node", script], input=json.dumps(asked).encode())
    for scores, drawn in zip(results, json.loads(printed), strict=True):
        for unit, by_scale in drawn.items():
            for scale, shades in zip(MEASURED, by_scale, strict=True):
                values = [span.value(scale.key) for span in units_of(scores, unit)]
                assert shades == [
                    "none" if each is None else scale.shade_of(each) for each in values
                ]
