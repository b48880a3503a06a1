"""`/v1/responses`, today's chat parameters, and reading our own answers back."""

import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import agents
import pytest
from langchain_openai import ChatOpenAI
from openai import APIError, AsyncOpenAI, BadRequestError, OpenAI
from pydantic import BaseModel

from inference.limits import Limits
from tests.helpers import Passes, text_of, user
from tests.models.http.conftest import openai_client
from tests.models.http.test_families import ARGUMENTS, LOOK, SKY, says
from tests.models.http.test_families import served as family  # noqa: F401
from token_surprise import InputError, from_response
from token_surprise.server.openai.responses import ResponseBody

ASKED = "Say hello in Chinese."
FLAT_LOOK = {"type": "function", **LOOK["function"]}
LOGPROBS = ["message.output_text.logprobs"]


def test_a_response_is_the_chats_reply(client, smol):
    messages = [{"role": "system", "content": "Be brief."}, *user("Name a river.")]
    tokens = list(smol.chat(messages, temperature=0))
    asked = {"model": smol.name, "temperature": 0, "instructions": "Be brief.", "store": False}
    items = [{"role": "user", "content": [{"type": "input_text", "text": "Name a river."}]}]
    whole = client.responses.create(**asked, input="Name a river.")
    with client.responses.stream(**asked, input=items) as stream:
        events = list(stream)
        streamed = stream.get_final_response()
    deltas = [each.delta for each in events if each.type == "response.output_text.delta"]
    assert whole.output_text == streamed.output_text == "".join(deltas) == text_of(tokens)
    assert [each.sequence_number for each in events] == list(range(len(events)))
    assert (whole.status, whole.usage.output_tokens) == ("completed", len(tokens))
    cut = client.responses.create(**asked, input="Name a river.", max_output_tokens=2)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_parse_gives_the_callers_type(client, smol):
    class Owl(BaseModel):
        legs: Literal[2, 4]

    parsed = client.responses.parse(
        model=smol.name, input="An owl?", text_format=Owl, temperature=0
    )
    assert parsed.output_parsed.legs in (2, 4)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "completions", "responses"])
def test_from_response_gives_what_the_model_gave(client, smol, route, stream):
    asked, own = {"model": smol.name, "temperature": 0, "stream": stream}, {"max_new_tokens": 16}
    if route == "completions":
        expected = smol.generate("中文：你好，世界。中文：", temperature=0, **own)
        # The package's own type allows no chunk without a finish_reason.
        lenient = OpenAI(base_url=client.base_url, api_key="none")
        answer = lenient.completions.create(**asked, prompt="中文：你好，世界。中文：", logprobs=5)
    else:
        expected, asked["top_logprobs"] = smol.chat(user(ASKED), temperature=0, **own), 5
        if route == "chat":
            asked |= {"messages": user(ASKED), "max_tokens": 16, "logprobs": True}
            answer = client.chat.completions.create(**asked)
        else:
            asked |= {"input": ASKED, "max_output_tokens": 16, "include": LOGPROBS}
            answer = client.responses.create(**asked)
    scores, expected = from_response(answer), list(expected)
    assert (scores.model, scores.notes) == (smol.name, ())
    assert [(t.text, t.rank) for t in scores.tokens] == [(t.text, t.rank) for t in expected]
    logprobs = [token.logprob for token in expected]
    assert [token.logprob for token in scores.tokens] == pytest.approx(logprobs, abs=1e-4)


def test_a_raw_stream_names_its_events_and_opens(http):
    asked = {"input": "Hi", "max_output_tokens": 3, "stream": True, "seed": 1}
    text = http.post("v1/responses", json=asked | {"include": LOGPROBS}).text
    assert text.startswith("event: response.created\ndata: ")
    assert len(from_response(text).tokens) == 3
    with pytest.raises(InputError, match=r"message\.output_text\.logprobs"):
        from_response(http.post("v1/responses", json=asked).text)


def test_reasoning_and_calls_are_items_that_can_be_sent_back(family, monkeypatch):  # noqa: F811
    written, model, client = family
    asked = {"model": model.name, "temperature": 0, "tools": [FLAT_LOOK], "include": LOGPROBS}
    with monkeypatch.context() as patch:
        says(model, f"{written.reasoning}{written.call}", patch)
        with client.responses.stream(**asked, input="Hi") as stream:
            first = stream.get_final_response()
    thought, call = first.output
    assert (thought.content[0].text, call.name) == ("Hm.", "look")
    assert json.loads(call.arguments) == ARGUMENTS
    assert len(from_response(first).tokens) == first.usage.output_tokens
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "waves"}
    items = [*user("Hi"), thought, call.model_dump(exclude={"parsed_arguments"}), result]
    function = {"name": "look", "arguments": call.arguments}
    calls = [{"id": call.call_id, "type": "function", "function": function}]
    messages = [
        *user("Hi"),
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": call.call_id, "content": "waves"},
    ]
    second = client.responses.create(**asked, input=items, max_output_tokens=1)
    same = client.chat.completions.create(
        model=model.name, messages=messages, tools=[LOOK], max_tokens=1
    )
    assert second.usage.input_tokens == same.usage.prompt_tokens


def test_every_reasoning_item_of_a_turn_reaches_its_message():
    def thought(text):
        return {"type": "reasoning", "content": [{"type": "reasoning_text", "text": text}]}

    def call(name):
        return {"type": "function_call", "call_id": name, "name": name, "arguments": "{}"}

    items = [*user("Hi"), thought("Look."), call("look"), thought("Listen."), call("listen")]
    _, turn = ResponseBody.read({"input": items}, Limits()).as_chat(Limits()).messages
    assert turn["reasoning_content"] == "Look.\n\nListen."
    assert [call["function"]["name"] for call in turn["tool_calls"]] == ["look", "listen"]


def test_an_agent_calls_its_tool_and_answers(family, monkeypatch):  # noqa: F811
    written, model, client = family
    calls = []

    @agents.function_tool
    async def look(at: str, far: bool, times: list[int], note: str) -> str:
        calls.append({"at": at, "far": far, "times": times, "note": note})
        patch.undo()
        calls.append(says(model, f"{written.reasoning}{written.answer_opening}Calm.", monkeypatch))
        return "No waves."

    async def run():
        async with AsyncOpenAI(base_url=client.base_url, api_key="none") as own:
            brain = agents.OpenAIResponsesModel(model.name, own)
            agent = agents.Agent("lookout", model=brain, tools=[look])
            return await agents.Runner.run(agent, "Hi")

    agents.set_tracing_disabled(True)  # it would send its traces to OpenAI
    with monkeypatch.context() as patch, ThreadPoolExecutor() as thread:  # Playwright has a loop
        says(model, f"{written.reasoning}{written.call}", patch)
        result = thread.submit(asyncio.run, run()).result()
    arguments, passes = calls
    read = (piece.ids for each in passes.pieces for piece in each)
    assert (arguments, result.final_output) == (ARGUMENTS, "Calm.")
    assert "No waves." in model.tokenizer.vocabulary.spell_out(max(read, key=len))


def test_a_failure_midway_is_an_error_event(http, tiny, monkeypatch):
    passes = Passes(tiny, monkeypatch)
    passes.change = lambda _, logits: logits * math.nan if len(passes) % 30 == 0 else logits
    asked = {"model": tiny.name, "input": "Hi", "stream": True, "include": LOGPROBS}
    own = {"seed": 1, "ignore_eos": True}
    with pytest.raises(APIError, match="not finite"):
        list(openai_client(str(http.base_url)).responses.create(**asked, extra_body=own))
    saved = http.post("v1/responses", json=asked | own).text
    assert saved.split("\n\n")[-2].startswith("event: error\n")
    with pytest.raises(InputError, match="not finite"):
        from_response(saved)


@pytest.mark.parametrize("family", ["Gemma 4"], indirect=True)
def test_an_effort_of_none_switches_the_thinking_off(family, monkeypatch):  # noqa: F811
    _, model, client = family
    passes = Passes(model, monkeypatch)
    for reasoning in ({"effort": "none"}, {}):
        client.responses.create(
            model=model.name, input="Hi", reasoning=reasoning, max_output_tokens=1
        )
    off, on = (model.tokenizer.vocabulary.spell_out(each[0].ids) for each in passes.pieces)
    assert ("<channel|>" in off, "<|think|>" in off) == (True, False)
    assert ("<channel|>" in on, "<|think|>" in on) == (False, True)


def test_langchain_uses_it_unchanged(smol, smol_address):
    asked = {"model": smol.name, "base_url": f"{smol_address}v1", "api_key": "none"}
    model = ChatOpenAI(**asked, use_responses_api=True, temperature=0, max_tokens=8)
    expected = text_of(smol.chat(user("Hi"), temperature=0, max_new_tokens=8))
    assert model.invoke("Hi").text == "".join(each.text for each in model.stream("Hi")) == expected


@pytest.mark.parametrize(
    ("asked", "name", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"tools": [{"type": "web_search"}]}, "tools", "no hosted tools"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input", "stores nothing"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input", "not text"),
        ({"max_tokens": 5}, "max_tokens", "use max_output_tokens"),
        ({"tools": [LOOK]}, "tools", "no name beside its type"),
        ({"tools": [{**FLAT_LOOK, "input_schema": SKY}]}, "tools", "not in input_schema"),
        ({"text": {"format": {"type": "json_schema", "json_schema": {}}}}, "text", "no schema"),
        ({"truncation": "auto"}, "truncation", "does not support truncation"),
        ({"input": "Hi " * 5000, "stream": True}, None, "tokens"),
    ],
)
def test_what_would_change_the_answer_is_refused_by_name(http, asked, name, cause):
    answer = http.post("v1/responses", json={"input": "Hi", **asked})
    error = answer.json()["error"]
    assert (answer.status_code, error["param"], cause in error["message"]) == (400, name, True)


@pytest.mark.parametrize(
    "asked",
    [
        {"messages": [{"role": "user", "content": "Hi", "name": "ann"}]},
        {"prompt_cache_options": {"mode": "implicit"}},
        {"verbosity": "low"},
        {"reasoning_effort": "none"},
    ],
)
def test_what_cannot_change_the_answer_is_accepted(client, smol, asked):
    plain = {"model": smol.name, "messages": user("Hi"), "temperature": 0, "max_tokens": 4}
    replies = (client.chat.completions.create(**plain | each) for each in ({}, asked))
    assert len({reply.choices[0].message.content for reply in replies}) == 1


@pytest.mark.parametrize(
    ("asked", "place"),
    [
        ({"tools": [FLAT_LOOK]}, "tools.0.function"),
        ({"response_format": {"type": "json_schema", "json_schema": SKY}}, "json_schema.schema"),
    ],
)
def test_a_misplaced_schema_is_refused_with_its_place(http, asked, place):
    answer = http.post("v1/chat/completions", json={"messages": user("Hi"), **asked})
    assert (answer.status_code, place in answer.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize("earlier", [[], user("Hi")])
def test_a_system_message_may_be_alone_or_last(client, smol, earlier):
    messages = [*earlier, {"role": "system", "content": "Greet the user."}]
    reply = client.chat.completions.create(model=smol.name, messages=messages, max_tokens=1)
    pretrained = smol.tokenizer.pretrained
    ids = pretrained.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert reply.usage.prompt_tokens == len(ids)


def test_allowed_tools_limit_the_calls(family):  # noqa: F811
    _, model, client = family
    rest = {"type": "function", "function": {"name": "rest"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [rest]}}
    asked = {"model": model.name, "messages": user("Hi"), "max_tokens": 1}

    def read(**more):
        return client.chat.completions.create(**asked, **more).usage.prompt_tokens

    assert read(tools=[LOOK, rest], tool_choice=allowed) == read(tools=[rest])
    assert read(tools=[LOOK, rest]) > read(tools=[rest])
    with pytest.raises(BadRequestError, match="among the tools"):
        read(tools=[LOOK], tool_choice=allowed)


def test_a_schema_counts_once_against_the_limit(serve, tiny):
    client = openai_client(serve(tiny, limits=Limits(limit_characters=1000)))

    def ask(length):
        format = {"type": "json_schema", "name": "a", "schema": {"const": 1, "title": "a" * length}}
        return client.responses.create(model=tiny.name, input="Hi", text={"format": format})

    assert ask(800).output_text == "1"
    with pytest.raises(BadRequestError, match="1,000 characters"):
        ask(1100)


def test_a_schema_that_leads_nowhere_is_refused_in_plain_words(http):
    format = {"type": "json_schema", "name": "a", "schema": {"$ref": "#"}}
    reply = http.post("/v1/responses", json={"input": "Hi", "text": {"format": format}})
    assert (reply.status_code, "leads only to itself" in reply.text) == (400, True)


def test_what_todays_clients_add_is_taken(family):  # noqa: F811
    _, model, client = family
    extra = {"client_metadata": {"installation": "a"}}
    asked = {"model": model.name, "input": "Hi", "max_output_tokens": 1, "extra_body": extra}
    assert client.responses.create(**asked, reasoning={"effort": "low"}).usage.output_tokens == 1

    def prompt_tokens(key):
        said = {"role": "assistant", "content": "Yes.", key: "Hm."}
        messages = [*user("Hi"), said, *user("And?")]
        reply = client.chat.completions.create(model=model.name, messages=messages, max_tokens=1)
        return reply.usage.prompt_tokens

    assert prompt_tokens("reasoning") == prompt_tokens("reasoning_content")
