"""Reasoning and tool calls, as each of today's model families writes them."""

import json

import pytest
from playwright.sync_api import expect

import token_surprise
from tests import families
from tests.helpers import Passes, text_of, user
from tests.models.http.conftest import openai_client
from tests.reference import assert_matches_plain, plain_model

ARGUMENTS = {"at": "sea", "far": True, "times": [1, 2], "note": "5"}
KINDS = {"at": "string", "far": "boolean", "times": "array", "note": "string"}
PARAMETERS = {"type": "object", "properties": {key: {"type": each} for key, each in KINDS.items()}}
LOOK = {"type": "function", "function": {"name": "look", "parameters": PARAMETERS}}
SKY = {"properties": {"at": {"const": "sky"}}, "required": ["at"], "additionalProperties": False}


@pytest.fixture(scope="module", params=families.FAMILIES)
def served(request, tmp_path_factory, serve):
    families.save(folder := tmp_path_factory.mktemp("family"), request.param)
    model = token_surprise.load(folder, device="cpu", cache_mb=0)
    return families.FAMILIES[request.param], model, openai_client(serve(model))


def says(model, text, monkeypatch):
    """The model wants to write this. Where a schema forbids that, it follows the schema."""
    ids = [*model.tokenizer.ids_of(text, parse_special=True, is_continuation=True), 2]
    passes, lengths = Passes(model, monkeypatch), []
    monkeypatch.setattr(model.backend.scheduler.engine, "cheap_rows", 1)

    def change(pieces, logits):
        if len(logits):
            lengths.append(pieces[0].stop)
            logits[-1, ids[min(lengths[-1] - lengths[0], len(ids) - 1)]] += 100
        return logits

    passes.change = change
    return passes


def both_ways(model, client, **asked):
    asked = {"model": model.name, "messages": user("Hi"), "temperature": 0, **asked}
    yield client.chat.completions.create(**asked).choices[0]
    with client.chat.completions.stream(**asked) as stream:
        yield stream.get_final_completion().choices[0]


def test_reasoning_has_a_field_of_its_own(served, monkeypatch):
    family, model, client = served
    says(model, f"{family.reasoning}{family.answer_opening}Yes <b>.", monkeypatch)
    for choice in both_ways(model, client):
        assert (choice.message.reasoning_content, choice.message.content) == ("Hm.", "Yes <b>.")
    shown = text_of(model.chat(user("Hi"), temperature=0))
    assert "".join(shown.split()).removeprefix("<think>") == "Hm.</think>Yes<b>."


def test_the_page_folds_it(served, visit, monkeypatch):
    family, model, client = served
    says(model, f"{family.reasoning}{family.answer_opening}Yes.", monkeypatch)
    page = visit(str(client.base_url).removesuffix("v1/"))
    page.locator(".composer textarea").fill("Hi")
    page.keyboard.press("Enter")
    expect(page.locator(".markdown").last).to_have_text("Yes.", use_inner_text=True)
    expect(page.locator("details.thinking")).to_contain_text("Hm.")


def test_a_later_turn_does_not_see_our_tags(served):
    _, model, _ = served
    said = {"role": "assistant", "content": "<think>Hm.</think>\n\nYes."}
    prompt = model.tokenizer.chat.text([*user("Hi"), said, *user("And?")], True)
    assert ("Yes." in prompt, "Hm." in prompt) == (True, False)


def test_choices_are_scored_where_the_answer_begins(served):
    family, model, _ = served
    prompt = model.tokenizer.chat.text(user("Hi"), True) + family.before_answer
    tokens = model.score("Yes", user("Hi")).tokens
    assert_matches_plain(
        tokens, plain_model(model.name), model.tokenizer.encode_parsing_special(prompt)
    )


def test_a_conversations_reasoning_is_scored_in_the_models_own_markers(served):
    family, model, _ = served
    said = {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}
    scored = text_of(token for token in model.score([*user("Hi"), said]).tokens if token.rank)
    expected = f"{family.reasoning}{family.answer_opening}Yes."
    assert "".join(scored.split()).startswith("".join(expected.split()))


def test_a_schema_binds_only_the_answer(served, monkeypatch):
    family, model, client = served
    says(model, f"{family.reasoning}{family.answer_opening}No, never.", monkeypatch)
    keeping = {
        "type": "json_schema",
        "json_schema": {"name": "a", "schema": SKY | {"type": "object"}},
    }
    for choice in both_ways(model, client, response_format=keeping):
        assert choice.message.reasoning_content == "Hm."
        assert json.loads(choice.message.content) == {"at": "sky"}


def test_a_call_is_read_and_sent_back(served, monkeypatch):
    family, model, client = served
    passes = says(model, family.reasoning + family.call, monkeypatch)
    for choice in both_ways(model, client, tools=[LOOK]):
        (call,) = choice.message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("look", ARGUMENTS)
        assert (choice.message.reasoning_content, choice.finish_reason) == ("Hm.", "tool_calls")
        assert not choice.message.content
    called = {"role": "assistant", "tool_calls": [call.model_dump(include={"id", "function"})]}
    answer = {"role": "tool", "tool_call_id": call.id, "content": "Calm."}
    asked = {"model": model.name, "tools": [LOOK], "max_tokens": 1}
    passes.change = lambda _, logits: logits
    client.chat.completions.create(**asked, messages=[*user("Hi"), called, answer])
    prompt = model.tokenizer.vocabulary.spell_out(passes.pieces[-1][0].ids).partition("Hi")[2]
    assert all(word in prompt for word in ("look", "sea", "Calm."))


def test_a_forced_call_fits_its_schema(served, monkeypatch):
    family, model, client = served
    says(model, family.reasoning + "No, never.", monkeypatch)
    tool = {"type": "function", "function": {"name": "look", "parameters": SKY}}
    for choice in both_ways(model, client, tools=[tool], tool_choice="required"):
        (call,) = choice.message.tool_calls
        assert (json.loads(call.function.arguments), choice.message.content or None) == (
            {"at": "sky"},
            None,
        )


@pytest.mark.parametrize(
    ("parameters", "expected"), [(PARAMETERS, ARGUMENTS), (SKY, {"at": "sky"})]
)
def test_a_strict_call_is_written_again_only_if_it_does_not_fit(
    served, monkeypatch, parameters, expected
):
    family, model, client = served
    says(model, family.reasoning + family.call, monkeypatch)
    function = {"name": "look", "parameters": parameters, "strict": True}
    for choice in both_ways(model, client, tools=[{"type": "function", "function": function}]):
        (call,) = choice.message.tool_calls
        assert (json.loads(call.function.arguments), choice.finish_reason) == (
            expected,
            "tool_calls",
        )


def test_a_call_that_the_model_only_thinks_of_is_not_made(served, monkeypatch):
    family, model, client = served
    if family.answer_opening:
        pytest.skip("gpt-oss has its calls in the headers of messages, which cannot nest")
    says(model, family.reasoning.replace("Hm.", family.call) + "Yes.", monkeypatch)
    for choice in both_ways(model, client, tools=[LOOK]):
        assert (choice.message.content, choice.message.tool_calls) == ("Yes.", None)
