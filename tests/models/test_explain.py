import math

import pytest

from components.examples import NAME_STORY
from inference.analyses.explanation import MAX_PASSES
from inference.text.sentences import SENTENCE
from tests.helpers import Passes, ids_of, text_of, user, wait_until_idle
from tests.reference import plain_logprobs, plain_model
from token_surprise import Cancel, Cause, InputError


def plain_bits(model, before, token):
    return -plain_logprobs(plain_model(model.name), before)[-1, token] / math.log(2)


def strongest(explanation):
    return max(explanation.spans, key=lambda span: span.bits)


@pytest.mark.parametrize("name", ["gpt2", "smol"])
def test_a_name_introduced_three_sentences_earlier_is_found(name, request):
    model = request.getfixturevalue(name)
    target = model.score(NAME_STORY).tokens[-2]
    explanation = model.explain(NAME_STORY, -2)
    assert (explanation.text, len(explanation.spans)) == (" Beat", 3)
    assert explanation.surprisal == pytest.approx(target.surprisal, abs=1e-3)
    assert text_of(explanation.spans + explanation.untested) == NAME_STORY[: target.start]
    assert strongest(explanation).text == "Our new neighbour is called Beatrice."
    words = model.explain(NAME_STORY, -2, within=strongest(explanation))
    assert strongest(words).text == " Beatrice."
    for span in (*explanation.spans, *words.spans):
        rest = NAME_STORY[: span.start] + NAME_STORY[span.end : target.start]
        without = plain_bits(
            model, [model.tokenizer.start_id, *model.tokenizer.encode(rest)], target.id
        )
        assert span.bits == pytest.approx(without - target.surprisal, abs=2e-3)


def test_a_reply_is_explained_by_the_system_prompt_and_the_turns(smol):
    system = {"role": "system", "content": "Be brief. Your name is Zorbo."}
    messages = [
        system,
        *user("Hello."),
        {"role": "assistant", "content": "Hi!"},
        *user("Who are you?"),
    ]
    tokens = smol.score("I am Zorbo.", messages).tokens
    explanation = smol.explain(ids_of(tokens), 2, messages)
    assert [span.source for span in explanation.spans] == [0, 0, 1, 2, 3]
    assert strongest(explanation).text == " Your name is Zorbo."
    prompt = smol.tokenizer.pretrained.apply_chat_template(
        [{**system, "content": "Be brief."}, *messages[1:]], add_generation_prompt=True
    )["input_ids"]
    without = plain_bits(smol, prompt + ids_of(tokens[:2]), tokens[2].id)
    assert strongest(explanation).bits == pytest.approx(without - tokens[2].surprisal, abs=2e-3)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Li paid 3.50.", " “Why?”", "\n\nA title", "\nYes..."],
        ["早上好。", "你好吗？", "好"],
    ],
)
def test_sentences(sentences):
    assert SENTENCE.findall("".join(sentences)) == sentences


def test_context_counts_and_a_first_sentence_goes_straight_to_words(model):
    assert [s.source for s in model.explain("Owls hunt", -1, "Rain fell. It ended.").spans] == [
        "context"
    ] * 2
    assert [span.text for span in model.explain("the owls ~", -1).spans] == ["the", " owls"]
    assert model.explain("~", 0).spans == ()


def test_passes_are_capped_batched_and_reported(model):
    progress = []
    explanation = model.explain("a. " * 400 + "~", -1, progress=lambda *p: progress.append(p))
    assert len(explanation.spans) == MAX_PASSES
    assert progress[-1] == (MAX_PASSES, MAX_PASSES)
    assert "do not fit the window" in explanation.notes[0]
    assert f"nearest {MAX_PASSES}" in explanation.notes[1]


def test_it_can_be_stopped(model, monkeypatch):
    passes, cancel = Passes(model, monkeypatch), Cancel()
    passes.change = lambda _, logits: (len(passes) == 3 and cancel.set()) or logits
    with pytest.raises(InputError, match="stopped"):
        model.explain("the owls hunt. " * 60, -1, cancel=cancel)
    wait_until_idle(model)
    assert len(passes) == 3


@pytest.mark.parametrize(
    ("index", "options", "cause"),
    [
        (99, {}, "no token 99"),
        (0, {"start_token": False}, "Nothing comes before"),
        (2, {"within": Cause("text", "else", 0, 4)}, "not before this token"),
    ],
)
def test_bad_input(model, index, options, cause):
    with pytest.raises(InputError, match=cause):
        model.explain("Owls hunt.", index, **options)
