"""Biases, penalties, schemas and tools, through the clients that people use."""

import json
import os
import re
from collections import Counter
from string import ascii_lowercase
from typing import Literal

import numpy as np
import openai
import pytest
from pydantic import BaseModel, Field

import token_surprise
from inference.generation import prompt_ids
from inference.text.json_schemas import with_plain_alternatives
from inference.text.tool_calls import TAGGED, CallFormat
from tests import tiny as tiny_models
from tests.helpers import SMOL, Passes, user
from tests.models.http.conftest import openai_client
from tests.reference import plain_logprobs, plain_model
from token_surprise.server.openai.tools import call_format

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it asks another host as it is imported

SKY = {"type": "object", "properties": {"at": {"enum": ["sky", "sea"]}}, "required": ["at"]}
SKY["additionalProperties"] = False
LOOK = {"type": "function", "function": {"name": "look", "description": "Look.", "parameters": SKY}}
WAIT = {"type": "function", "function": {"name": "wait"}}
ASKED = user("Which animal says woof? Answer in JSON.")


class Animal(BaseModel, extra="forbid"):
    kind: Literal["cat", "dog"]
    is_pet: bool


@pytest.fixture(scope="module")
def calling(serve, tiny_folder):
    model = token_surprise.load(tiny_folder(chat_template=tiny_models.TOOL_TEMPLATE), cache_mb=0)
    return model, serve(model)


def says(model, text, monkeypatch):
    ids = model.tokenizer.encode(f"§{text}")[len(model.tokenizer.encode("§")) :]
    passes = Passes(model, monkeypatch)
    passes.make_it_say([*ids, 2])
    return passes


def test_penalties_and_bias_follow_openais_formula_and_leave_the_logprobs(client, smol):
    ids, bias = prompt_ids(smol.tokenizer, "one, one, one, one,"), {28: -1.5, 1296: 3}
    steering = {"presence_penalty": 1.1, "frequency_penalty": 2, "logit_bias": bias}
    asked = {"model": SMOL, "prompt": ids, "max_tokens": 10, "temperature": 0, "logprobs": 0}
    (choice,) = client.completions.create(**asked, **steering).choices
    written, logprobs = [], []
    for _ in range(10):
        own = plain_logprobs(plain_model(SMOL), ids + written)[-1]
        steered = own.copy()
        steered[list(bias)] += list(bias.values())
        for index, count in Counter(written).items():
            steered[index] -= 1.1 + 2 * count
        written.append(int(np.argmax(steered)))
        logprobs.append(own[written[-1]])
    assert choice.text == smol.tokenizer.vocabulary.spell_out(written)
    assert choice.logprobs.token_logprobs == pytest.approx(logprobs, abs=1e-3)
    assert choice.text != client.completions.create(**asked).choices[0].text


def test_a_schema_is_kept_and_the_logprobs_stay_the_models_own(client, smol):
    asked = {"model": SMOL, "messages": ASKED, "n": 3, "seed": 1, "logprobs": True}
    for choice in client.chat.completions.parse(**asked, response_format=Animal).choices:
        assert (choice.finish_reason, type(choice.message.parsed)) == ("stop", Animal)
    first = choice.logprobs.content[0]
    own = smol.score(first.token, ASKED).tokens[0].logprob
    assert first.logprob == pytest.approx(own, abs=1e-3)
    assert own < -0.1


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"logit_bias": {"99999999": 1}}, "no token 99999999"),
        ({"logit_bias": {"the": 1}}, "token ids"),
        ({"tools": [LOOK]}, "chat format has no tools"),
        ({"tool_choice": "required"}, "not in tools"),
        ({"response_format": {"type": "xml"}}, "response_format"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "x"}}}},
            "schema cannot be followed",
        ),
    ],
)
def test_what_cannot_be_done_is_named(client, sent, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.chat.completions.create(model=SMOL, messages=ASKED, extra_body=sent)


def keeping_to(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


@pytest.mark.parametrize(("cat", "dog"), [("cat", "dog"), (1, 2), (1, "1")])
def test_one_of_is_kept_where_its_alternatives_exclude_each_other(calling, cat, dog):
    class Cat(BaseModel, extra="forbid"):
        kind: Literal[cat]

    class Dog(BaseModel, extra="forbid"):
        kind: Literal[dog]

    class Home(BaseModel, extra="forbid"):
        pet: Cat | Dog = Field(discriminator="kind")

    (model, address), schema = calling, Home.model_json_schema()
    assert "oneOf" in schema["properties"]["pet"]
    reply = openai_client(address).chat.completions.create(
        model=model.name, messages=ASKED, response_format=keeping_to(schema)
    )
    Home.model_validate_json(reply.choices[0].message.content)


@pytest.mark.parametrize("keyword", ["properties", "$defs"])
@pytest.mark.parametrize("name", ["enum", "const", "properties"])
def test_a_name_in_a_schema_is_not_taken_for_a_keyword(keyword, name):
    one_of = {"oneOf": [{"const": 1}, {"const": 2}]}
    rewritten = with_plain_alternatives({keyword: {name: {**one_of, "const": one_of}}})
    assert rewritten == {keyword: {name: {"anyOf": one_of["oneOf"], "const": one_of}}}


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "write anyOf"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems.*leave"),
        ({"type": "string", "format": "phone"}, "phone"),
        ({"type": "string", "pattern": "(?=a)b"}, "looks around"),
        ({"$ref": "https://owls.example/a.json"}, "put that part in .defs"),
        ({"type": "string", "pattern": "^a$", "minLength": 3}, "no (text|value) fits"),
        ({"type": "string", "maxLength": 10**10}, "too complex"),
        ({"type": "number", "minimum": "a"}, 'minimum cannot be "a"'),
        ({"oneOf": [{"const": 1}, {"enum": [1.0, 2]}]}, "write anyOf"),
        ({"oneOf": [{"const": 1}, {"type": "integer"}]}, "write anyOf"),
        (
            {
                "allOf": [
                    {"anyOf": [{"required": [c]}, {"required": [c * 2]}]} for c in ascii_lowercase
                ]
            },
            "simplif",
        ),
    ],
)
def test_a_refused_schema_is_told_what_to_change(calling, schema, advice):
    model, address = calling
    parameters = {"properties": {"a": schema}, "required": ["a"]}
    tool = {"type": "function", "function": {"name": "look", "parameters": parameters}}
    for asked in (
        {"response_format": keeping_to(schema)},
        {"tools": [tool], "tool_choice": "required"},
    ):
        with pytest.raises(openai.BadRequestError, match=advice) as refusal:
            openai_client(address).chat.completions.create(
                model=model.name, messages=ASKED, max_tokens=40, **asked
            )
        assert not re.search(r"coerce_one_of|limits\.|at \d+\(", refusal.value.message)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "look"}}])
def test_even_a_random_model_makes_a_forced_call(calling, choice):
    model, address = calling
    asked = {"model": model.name, "messages": ASKED, "tools": [LOOK, WAIT], "n": 4, "seed": 0}
    for each in openai_client(address).chat.completions.create(**asked, tool_choice=choice).choices:
        (call,) = each.message.tool_calls
        allowed = [("look", {"at": "sky"}), ("look", {"at": "sea"})]
        allowed += [("wait", {})] if choice == "required" else []
        assert (call.function.name, json.loads(call.function.arguments)) in allowed
        assert (each.finish_reason, each.message.content) == ("tool_calls", None)


def test_calls_are_found_streamed_and_sent_back(calling, monkeypatch):
    model, address = calling
    client, calls = openai_client(address), [("look", {"at": "sea"}), ("wait", {})]
    text = "One <moment>.\n" + "\n".join(TAGGED.write(*each) for each in calls)
    passes = says(model, text, monkeypatch)
    asked = {"model": model.name, "messages": ASKED, "tools": [LOOK, WAIT], "temperature": 0}
    whole = client.chat.completions.create(**asked).choices[0].message
    with client.chat.completions.stream(**asked) as stream:
        streamed = stream.get_final_completion().choices[0].message
    for message in (whole, streamed):
        found = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]
        assert (message.content.strip(), found) == ("One <moment>.", calls)
    single = client.chat.completions.create(**asked, parallel_tool_calls=False).choices[0].message
    assert len(single.tool_calls) == 1

    answer = {"role": "tool", "tool_call_id": whole.tool_calls[0].id, "content": "Calm."}
    client.chat.completions.create(**asked | {"messages": [*ASKED, whole, answer], "max_tokens": 1})
    sent = [{"type": "function", "function": {"name": n, "arguments": a}} for n, a in calls]
    history = [*ASKED, {"role": "assistant", "content": whole.content, "tool_calls": sent}, answer]
    expected = model.tokenizer.pretrained.apply_chat_template(
        history, tools=[LOOK, WAIT], add_generation_prompt=True, return_dict=False
    )
    assert passes.pieces[-1][0].ids[: len(expected)] == expected


def test_a_broken_call_stays_text(calling, monkeypatch):
    model, address = calling
    says(model, text := '<tool_call>\n{"name": "look", "arguments": {"at": }', monkeypatch)
    asked = {"model": model.name, "messages": ASKED, "tools": [LOOK], "temperature": 0}
    (choice,) = openai_client(address).chat.completions.create(**asked).choices
    assert (choice.message.content, choice.message.tool_calls) == (text, None)


@pytest.mark.parametrize(
    "form",
    [
        CallFormat('{"name": "', '", "parameters": ', "}"),  # as Llama 3 writes them
        CallFormat("[TOOL_CALLS]", "[ARGS]", ""),  # and Mistral
    ],
)
def test_a_templates_way_of_calling_is_learnt(tiny_folder, form):
    written = TAGGED.before + "{{ call.function.name }}" + TAGGED.between
    own = "{{ %r }}{{ call.function.name }}%s" % (form.before, form.between)  # noqa: UP031
    template = tiny_models.TOOL_TEMPLATE.replace(written, own).replace(TAGGED.after, form.after)
    model = token_surprise.load(tiny_folder(chat_template=template))
    assert call_format(model.job(), model.tokenizer.chat.with_tools([LOOK])) == form
    assert form.read(form.write("look", {"at": "}"}), {"look": {}})[0] == [("look", '{"at": "}"}')]


def test_litellm(calling, smol_address):
    import litellm

    def complete(name, address, **asked):
        place = {"model": f"openai/{name}", "api_base": f"{address}v1", "api_key": "none"}
        return litellm.completion(**place, **{"messages": ASKED, **asked}).choices[0].message

    steering = {"presence_penalty": 0.2, "frequency_penalty": 0.2, "logit_bias": {"5": -100}}
    Animal.model_validate_json(
        complete(SMOL, smol_address, response_format=Animal, **steering).content
    )
    model, address = calling
    called = complete(model.name, address, tools=[LOOK], tool_choice="required")
    assert called.tool_calls[0].function.name == "look"
    answer = {
        "role": "tool",
        "tool_call_id": called.tool_calls[0].id,
        "name": "look",
        "content": "Grey.",
    }
    reply = complete(
        model.name, address, messages=[*ASKED, called, answer], tools=[LOOK], max_tokens=2
    )
    assert reply.role == "assistant"


def test_langchain(calling, smol_address):
    from langchain_core.messages import ToolMessage
    from langchain_openai import ChatOpenAI

    def chat(name, address, **settings):
        return ChatOpenAI(model=name, base_url=f"{address}v1", api_key="none", **settings)

    steered = chat(SMOL, smol_address, presence_penalty=0.2, logit_bias={5: -100}, temperature=0)
    assert isinstance(steered.with_structured_output(Animal).invoke(ASKED), Animal)
    model = chat(calling[0].name, calling[1], seed=0)
    first, *rest = model.bind_tools([Animal], tool_choice="any").stream(ASKED)
    called = sum(rest, first)
    assert Animal(**called.tool_calls[0]["args"])
    answer = ToolMessage("Noted.", tool_call_id=called.tool_calls[0]["id"], name="Animal")
    assert model.bind_tools([Animal]).invoke([*ASKED, called, answer], max_tokens=2).usage_metadata
