"""OpenAI's routes, through OpenAI's own package."""

import json
import math

import openai
import pytest
import torch

from inference.limits import Limits
from tests.helpers import SMOL, Passes, limit_running_tokens, logprobs_of, text_of, user
from tests.models.http.conftest import openai_client
from tests.reference import plain_logprobs, plain_model

HELLO = {"model": SMOL, "messages": user("Name a river."), "max_tokens": 12}


def test_models(client):
    assert [each.id for each in client.models.list()] == [client.models.retrieve(SMOL).id] == [SMOL]
    with pytest.raises(openai.NotFoundError) as refusal:
        client.chat.completions.create(**{**HELLO, "model": "openai-community/gpt2"})
    assert refusal.value.code == "model_not_found"


def test_a_chat_is_the_engines_own_reply(client, smol):
    reply = client.chat.completions.create(**HELLO, temperature=0, logprobs=True, top_logprobs=3)
    expected = smol.chat(HELLO["messages"], temperature=0, max_new_tokens=12)
    tokens, (choice,) = list(expected), reply.choices
    assert (choice.message.content, choice.finish_reason) == (
        text_of(tokens),
        tokens[-1].finish_reason,
    )
    content = choice.logprobs.content
    assert [each.logprob for each in content] == pytest.approx(logprobs_of(tokens), abs=1e-4)
    assert all(len(each.top_logprobs) == 3 for each in content)
    assert all(each.top_logprobs[0].logprob == each.logprob for each in content)
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (len(expected.prompt_ids), len(tokens))


def test_the_defaults_are_openais(client, smol):
    reply = client.completions.create(model=SMOL, prompt="Owls", seed=5).choices[0]
    plain = {"temperature": 1, "top_p": 1, "top_k": 0, "max_new_tokens": 16}
    assert (reply.text, reply.logprobs) == (text_of(smol.generate("Owls", seed=5, **plain)), None)


def test_streamed_choices_join_to_the_whole_ones(client):
    asked = {**HELLO, "n": 3, "seed": -1, "temperature": 1.5, "logprobs": True}
    whole = client.chat.completions.create(**asked)
    with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
        order = [e.chunk.choices[0].index for e in stream if e.type == "chunk" and e.chunk.choices]
        joined = stream.current_completion_snapshot
    assert order != sorted(order)
    assert joined.usage == whole.usage
    assert len({choice.message.content for choice in whole.choices}) == 3
    for ours, theirs in zip(whole.choices, joined.choices, strict=True):
        assert (ours.message.content, ours.finish_reason) == (
            theirs.message.content,
            theirs.finish_reason,
        )
        assert "".join(each.token for each in ours.logprobs.content) == ours.message.content
        assert all(each.top_logprobs == [] for each in ours.logprobs.content)


@pytest.mark.parametrize(
    ("stop", "expected"),
    [(None, "so 🦔 ok"), ("🦔 no", "so 🦔 ok"), ("🦔", "so "), (" ok", "so 🦔")],
)
@pytest.mark.parametrize("stream", [False, True])
def test_bytes_and_tokens_join_to_the_reply(http, tiny, monkeypatch, stop, expected, stream):
    ids = [*tiny.tokenizer.encode("so 🦔 ok"), *tiny.info.end_ids]
    Passes(tiny, monkeypatch).make_it_say(ids)
    create = openai_client(str(http.base_url)).chat.completions.create
    reply = create(
        model=tiny.name,
        messages=user("Hi"),
        max_tokens=len(ids),
        logprobs=True,
        stop=stop,
        stream=stream,
    )
    choices = [chunk.choices[0] for chunk in reply] if stream else reply.choices
    content = [each for choice in choices for each in choice.logprobs.content]
    assert "".join((c.delta if stream else c.message).content for c in choices) == expected
    assert bytes(byte for each in content for byte in each.bytes) == expected.encode()
    assert "".join(each.token for each in content) == expected
    assert [choice.finish_reason for choice in choices if choice.finish_reason] == ["stop"]


def test_keys_are_distinct_and_never_empty(http, tiny, monkeypatch):
    letter = tiny.tokenizer.pretrained.convert_tokens_to_ids("a")
    likeliest = [3 + 0xE4, 3 + 0xE5, letter, 3 + ord("a"), 2, tiny.info.vocabulary_size - 1]

    def change(pieces, logits):
        logits = torch.full_like(logits, -math.inf)
        logits[:, likeliest] = torch.arange(6.0, 0, -1)
        return logits

    Passes(tiny, monkeypatch).change = change
    asked = {"prompt": "Owls", "max_tokens": 1, "logprobs": 8, "temperature": 0.05, "top_p": 0.2}
    reply = json.loads(http.post("/v1/completions", json=asked).text, parse_constant=pytest.fail)
    (top,) = reply["choices"][0]["logprobs"]["top_logprobs"]
    assert list(top)[:5] == ["bytes:\\xe4", "bytes:\\xe5", "a", f"token_id:{likeliest[3]}", "</s>"]
    assert (len(top), all(top), list(top.values())[-2:]) == (8, True, [-9999, -9999])


def test_alternatives_do_not_depend_on_the_sampler(client):
    asked = {"model": SMOL, "prompt": "My favourite fruit is", "max_tokens": 1, "logprobs": 5}
    cold, hot = (
        client.completions.create(**asked, temperature=each).choices[0].logprobs.top_logprobs[0]
        for each in (0, 1.3)
    )
    assert cold == pytest.approx({key: hot[key] for key in cold}, abs=1e-4)


@pytest.mark.parametrize("max_tokens", [0, 1, 3])
@pytest.mark.parametrize("as_ids", [False, True])
def test_echo_gives_the_prompts_own_numbers(smol_address, smol, max_tokens, as_ids):
    texts = ["The cat sat on the mat. 🦔", "Owls<|im_end|> hunt.", "A"]
    rows = [smol.tokenizer.pretrained.encode(text) for text in texts]
    # Not strict: the package's types have no room for the first token's null, which OpenAI sends.
    reply = openai.OpenAI(base_url=f"{smol_address}v1", api_key="none").completions.create(
        model=SMOL,
        prompt=rows if as_ids else texts,
        max_tokens=max_tokens,
        echo=True,
        logprobs=1,
        temperature=0,
        stop="Owls",
    )
    assert reply.usage.prompt_tokens == sum(map(len, rows))
    assert [choice.index for choice in reply.choices] == [0, 1, 2]
    for text, ids, choice in zip(texts, rows, reply.choices, strict=True):
        plain, numbers = plain_logprobs(plain_model(SMOL), ids), choice.logprobs
        assert choice.text.startswith(text) and "".join(numbers.tokens) == choice.text
        assert {len(each) for each in numbers.to_dict().values()} == {len(ids) + max_tokens}
        assert numbers.text_offset == [
            len("".join(numbers.tokens[:n])) for n in range(len(numbers.tokens))
        ]
        assert numbers.token_logprobs[0] is numbers.top_logprobs[0] is None
        for n, index in enumerate(ids[1:], 1):
            assert numbers.token_logprobs[n] == pytest.approx(plain[n - 1, index], abs=1e-3)
            # lm-evaluation-harness tells a greedy token by this very equality.
            is_greedy = numbers.token_logprobs[n] == max(numbers.top_logprobs[n].values())
            assert is_greedy == (plain[n - 1].argmax() == index)


def test_a_start_token_is_added_to_text_but_never_to_ids(http, tiny):
    def echo(prompt, **more):
        asked = {"prompt": prompt, "echo": True, "max_tokens": 0, **more}
        return http.post("/v1/completions", json=asked).json()

    ids = tiny.tokenizer.encode(" Owls hunt")
    assert echo(" Owls hunt")["choices"][0]["text"] == " Owls hunt"
    assert [echo(each)["usage"]["prompt_tokens"] for each in (" Owls hunt", ids)] == [
        len(ids) + 1,
        len(ids),
    ]
    full = echo([270] * tiny.info.context_length, logprobs=0)["choices"][0]["logprobs"]
    assert len(full["token_logprobs"]) == tiny.info.context_length
    assert echo("Owls", echo=False)["choices"][0]["text"] == ""


def test_a_waiting_choice_does_not_hold_up_another_ones_stop(http, tiny, monkeypatch):
    limit_running_tokens(tiny, 600, monkeypatch)  # room for one at a time
    passes = Passes(tiny, monkeypatch)
    passes.make_it_say(tiny.tokenizer.encode("owls hunt"))
    asked = {"prompt": [270], "n": 3, "max_tokens": 500, "stop": "hunt"}
    choices = http.post("/v1/completions", json=asked).json()["choices"]
    assert [choice["finish_reason"] for choice in choices] == ["stop"] * 3
    assert len(passes) < 500


def test_a_prompt_gives_the_same_in_a_list_and_in_a_stream(http):
    asked = {"seed": 3, "n": 2, "max_tokens": 6}
    alone = http.post("/v1/completions", json={**asked, "prompt": "three green"}).json()["choices"]
    texts = [""] * 80
    stream = openai.OpenAI(base_url=f"{http.base_url}v1", api_key="none").completions.create(
        **asked, model=None, prompt=["Owls"] * 39 + ["three green"], stream=True
    )
    for chunk in stream:
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts[78:] == [choice["text"] for choice in alone]


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"frequency_penalty": 2.5}, "frequency_penalty"),
        ({"logit_bias": {"5": 101}}, "logit_bias"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"extra_body": {"temprature": 1}}, "temprature"),
        ({"temperature": -1}, "temperature"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"n": 0}, "n"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": [{**user("Hi")[0], "audio": {"id": "a"}}]}, "messages"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_what_is_wrong_or_lacking_is_refused_by_name(client, change, param, stream):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(**{**HELLO, **change}, stream=stream)
    assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")


def test_what_changes_nothing_is_accepted(client):
    neutral = {
        "frequency_penalty": 0,
        "tools": [],
        "user": "u",
        "response_format": {"type": "text"},
    }
    parts = [{"role": "developer", "content": "Be brief."}, *user([{"type": "text", "text": "Hi"}])]
    plain = [{"role": "system", "content": "Be brief."}, *user("Hi")]
    first, second = (
        client.chat.completions.create(model=SMOL, seed=1, max_completion_tokens=5, **each)
        for each in ({"messages": parts, **neutral}, {"messages": plain})
    )
    assert first.choices == second.choices
    again = [*plain, first.choices[0].message, *user("And?")]  # as the package's users send it back
    assert client.chat.completions.create(model=SMOL, max_tokens=1, messages=again).choices


def test_no_turn_is_dropped_to_fit_the_context(http):
    def answer(words):
        messages = [*user("owls " * words), {"role": "assistant", "content": "Yes"}, *user("Hi")]
        asked = {"messages": messages, "ignore_eos": True}
        return http.post("/v1/chat/completions", json=asked).json()

    assert answer(900)["error"]["code"] == "context_length_exceeded"
    fitting = answer(200)
    assert fitting["usage"]["prompt_tokens"] > 200
    assert (fitting["usage"]["total_tokens"], fitting["choices"][0]["finish_reason"]) == (
        640,
        "length",
    )


def test_a_failure_midway_is_an_error_in_the_stream(http, tiny, monkeypatch):
    passes = Passes(tiny, monkeypatch)
    passes.change = lambda _, logits: logits * math.nan if len(passes) == 30 else logits
    passes.hold_at(30)
    create = openai_client(str(http.base_url)).chat.completions.create
    stream = create(
        model=tiny.name, messages=user("Hi"), stream=True, seed=1, extra_body={"ignore_eos": True}
    )
    passes.release()
    with pytest.raises(openai.APIError, match="not finite"):
        list(stream)
    assert create(model=tiny.name, messages=user("Hi"), max_tokens=2).choices


def test_an_echoed_prompt_is_tokenised_once(http, tiny, monkeypatch):
    calls, encode = [], tiny.tokenizer.encode_parsing_special
    monkeypatch.setattr(
        tiny.tokenizer, "encode_parsing_special", lambda t: calls.append(t) or encode(t)
    )
    monkeypatch.setattr(tiny.tokenizer, "split", calls.append)
    asked = {"prompt": "Owls 🦔", "echo": True, "logprobs": 1, "max_tokens": 0, "n": 2}
    choices = http.post("/v1/completions", json=asked).json()["choices"]
    assert ([each["text"] for each in choices], calls) == (["Owls 🦔"] * 2, ["Owls 🦔"])


def test_a_small_stride_has_a_limit_on_its_work(http, serve, tiny):
    strict = f"{serve(tiny, limits=Limits(limit_rereading=15_000))}v1/score"
    asked = {"text": [[270] * 650] * 3, "stride": 1}
    assert "small stride" in http.post(strict, json=asked).json()["error"]["message"]
    assert http.post(strict, json={**asked, "text": [270] * 650}).is_success
    parameters = {"task": "surprise", "stride": 1}
    assert (
        "stride" in http.post("/invoke", json={"inputs": "x" * 3000, "parameters": parameters}).text
    )
