"""Where each guess leads, and where a reply was least sure."""

import json
import math

import pytest
import torch

from inference.analyses.doubts import doubts, say_the_same
from inference.analysis import finish
from inference.settings import ScoreOptions
from tests.helpers import GPT2, Passes, ids_of, user
from tests.reference import plain_model
from token_surprise import InputError
from token_surprise.cli import main

TEXT = "She read the letter twice, but she still could not understand it."


def plain_words(model, ids):
    written = plain_model(model.name).generate(
        torch.tensor([ids]), max_new_tokens=8, do_sample=False, pad_token_id=0
    )
    return model.tokenizer.pretrained.decode(written[0, len(ids) :])


def test_each_guess_goes_on_as_in_plain_transformers(gpt2):
    tokens = gpt2.score(TEXT).tokens
    found = gpt2.leads(TEXT, -3)
    assert found.text == " understand"
    assert ids_of(found.guesses) == ids_of(tokens[-3].alternatives)
    for guess, listed in zip(found.guesses, tokens[-3].alternatives, strict=True):
        assert guess.logprob == pytest.approx(listed.logprob, abs=1e-3)
        plain = plain_words(gpt2, [gpt2.tokenizer.start_id, *ids_of(tokens[:-3]), guess.id])
        assert plain.startswith(guess.continuation)
        assert 1 <= len(guess.continuation.split()) <= 4
        assert not plain[len(guess.continuation) :][:1].strip()  # it ends with a whole word


@pytest.mark.parametrize("length", [40, 700])
def test_the_guesses_share_their_passes_and_one_reading(model, monkeypatch, length):
    """The longer text fills the model's context, so its oldest tokens make room."""
    ids = [260 + n % 30 for n in range(length)]
    model.score(ids)
    passes = Passes(model, monkeypatch)
    found = model.leads(ids, -1)
    assert len(found.guesses) == 5
    read = sum(piece.stop - piece.start for pieces in passes.pieces for piece in pieces)
    assert read < 100 + (model.info.context_length if length > 40 else 0)
    assert max(map(len, passes.pieces)) > 1


def test_a_token_that_has_no_guesses_is_refused(gpt2, bert):
    with pytest.raises(InputError, match="no token 99"):
        gpt2.leads(TEXT, 99)
    with pytest.raises(InputError, match="Nothing comes before"):
        gpt2.leads(TEXT, 0, start_token=False)
    with pytest.raises(InputError, match="masked"):
        bert.leads(TEXT)


def test_the_command(loaded_once, gpt2, capsys):
    command = ["leads", "--text", TEXT, "--model", GPT2, "--token-index", "-3"]
    best = gpt2.leads(TEXT, -3).guesses[0]
    main(command)
    assert f"[{best.text}]{best.continuation}" in capsys.readouterr().out
    main([*command, "--format", "json"])
    assert json.loads(capsys.readouterr().out)["guesses"][0]["continuation"] == best.continuation


@pytest.mark.parametrize(
    ("written", "other", "are_same"),
    [
        (" a cat sat down", " the cat sat down.", True),
        (" the sky is blue, and", " sky is blue today", True),
        (". It is", ", it is", True),
        (" understand why", " un" + "derstand why", True),
        ("", ".", True),
        (" Paris, which is big", " Lyon, which is big", False),
        (" is not safe", " is safe to", False),
        (" And then", "", False),
    ],
)
def test_two_roads_say_the_same(written, other, are_same):
    assert say_the_same(written, other) == are_same


def test_the_least_sure_places_are_the_closest_calls_that_differ(smol):
    asked = user("Who built the Eiffel Tower, and when?")
    reply = [*smol.chat(asked, temperature=0, max_new_tokens=40)]
    margins = [token.logprob - token.alternatives[1].logprob for token in reply]

    def places(given=()):
        return finish(doubts(smol.job(), ids_of(reply), asked, ScoreOptions(), given)).places

    found = places()
    assert len(found) == 3
    for place in found:
        token, other = reply[place.index], place.runner_up
        assert other.id == token.alternatives[1].id
        assert margins[place.index] <= min(sorted(margins)[12], math.log(5))
        assert {token.text, other.text} != {" a", " the"}
        begun = [*ids_of(reply[: place.index]), other.id]
        road = [*smol.chat(asked, begin=begun, temperature=0, max_new_tokens=8)][len(begun) :]
        assert "".join(each.text for each in road).startswith(other.continuation)
    assert found[0].index not in [place.index for place in places({found[0].index})]
