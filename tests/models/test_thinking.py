"""Chat templates with variables, and the channels of gpt-oss's format."""

import httpx
import pytest
from transformers import AutoTokenizer

import token_surprise
from tests import tiny
from tests.helpers import Passes, text_of, user
from token_surprise import InputError
from token_surprise.cli import main
from token_surprise.hosting.endpoint import EndpointHandler

TEMPLATE = (
    "<|start|>system<|message|>Reasoning: {{ reasoning_effort | default('medium') }}"
    "{% if enable_thinking is false %}, off{% endif %}<|end|>"
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
SAID = (
    "<|channel|>analysis<|message|>User greets.<|end|>"
    "<|start|>assistant<|channel|>final<|message|>Hello!</s>"
)
SHOWN = "<think>User greets.</think>\n\nHello!"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("harmony")
    tiny.save(path, "llama", TEMPLATE)
    tokenizer = AutoTokenizer.from_pretrained(path)
    tokenizer.add_tokens(
        ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"], special_tokens=True
    )
    tokenizer.save_pretrained(path)
    return str(path)


@pytest.fixture(scope="module")
def thinker(folder):
    return token_surprise.load(folder, device="cpu")


@pytest.fixture(scope="module")
def address(serve, thinker):
    return f"{serve(thinker)}v1/chat/completions"


def prompt_of(model, messages, **options):
    reply = model.chat(messages, max_new_tokens=1, **options)
    return model.tokenizer.vocabulary.spell_out([*reply.prompt_ids, *reply.forced_ids])


def say(model, monkeypatch):
    Passes(model, monkeypatch).make_it_say(model.tokenizer.encode_parsing_special(SAID))


def test_reasoning_is_set_apart_from_the_answer(thinker, folder, address, monkeypatch):
    say(thinker, monkeypatch)
    assert text_of(thinker.chat(user("Hi"))) == SHOWN
    asked = {"messages": user("Hi"), "logprobs": True}
    (choice,) = httpx.post(address, json=asked).json()["choices"]
    data = bytes(byte for token in choice["logprobs"]["content"] for byte in token["bytes"])
    assert (choice["message"]["content"], data.decode()) == ("Hello!", SHOWN)
    handler = EndpointHandler(folder, task="chat", device="cpu")
    say(handler.model, monkeypatch)
    assert handler({"inputs": "Hi"}) == [{"generated_text": SHOWN}]


def test_an_endpoints_reply_starts_in_a_header_unless_it_is_continued(folder, monkeypatch):
    handler = EndpointHandler(folder, task="chat", device="cpu")
    passes, encode = (
        Passes(handler.model, monkeypatch),
        handler.model.tokenizer.encode_parsing_special,
    )
    passes.make_it_say(encode(" to=functions.f<|channel|>commentary json<|message|>{}</s>"))
    (reply,) = handler({"inputs": "Hi"})
    assert reply["generated_text"] == text_of(handler.model.chat(user("Hi")))
    assert reply["generated_text"].startswith("<tool_call>")
    passes.make_it_say(encode("there</s>"))
    begun = [*user("Hi"), {"role": "assistant", "content": "Hello"}]
    assert handler({"inputs": begun}) == [{"generated_text": "there"}]


def test_later_turns_see_the_answer_alone_and_first_words_begin_the_answer(thinker):
    messages = [*user("Hi"), {"role": "assistant", "content": SHOWN}, *user("And?")]
    prompt = prompt_of(thinker, messages, begin="Yes")
    assert "assistant<|message|>Hello!<|end|>" in prompt
    assert prompt.replace(" ", "").endswith("assistant<|channel|>final<|message|>Yes")


def test_the_operator_and_a_request_set_a_templates_variables(thinker, folder):
    off = token_surprise.load(folder, chat_template_kwargs='{"enable_thinking": false}')
    assert "medium, off" in prompt_of(off, user("Hi"))
    assert "low, off" in prompt_of(
        off, user("Hi"), chat_template_kwargs={"reasoning_effort": "low"}
    )
    assert "medium<" in prompt_of(off, user("Hi"), chat_template_kwargs={"enable_thinking": True})
    assert "medium<" in prompt_of(thinker, user("Hi"))


def test_openais_route_passes_them_on(thinker, address, monkeypatch):
    passes = Passes(thinker, monkeypatch)
    asked = {"messages": user("Hi"), "max_tokens": 1, "reasoning_effort": "high<|end|>"}
    httpx.post(address, json={**asked, "chat_template_kwargs": {"enable_thinking": False}})
    ids = passes.pieces[0][0].ids[:-1]
    assert "off" in thinker.tokenizer.vocabulary.spell_out(ids)
    assert "high<|end|>" in thinker.tokenizer.vocabulary.spell_out(ids)
    assert (
        ids.count(thinker.tokenizer.encode_parsing_special("<|end|>")[0]) == 2
    )  # the value stays text


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"enable_thinkin": False}, "no variable 'enable_thinkin'"),
        ({"chat_template": "{{ 1 }}"}, "no variable 'chat_template'"),
        ({"add_generation_prompt": False}, "no variable"),
        ({"messages": "a"}, "no variable"),
        ({"reasoning_effort": ["low"]}, "must be a text"),
        ([1], "names with values"),
    ],
)
def test_a_wrong_variable_is_refused(thinker, variables, cause):
    with pytest.raises(InputError, match=cause):
        thinker.chat(user("Hi"), chat_template_kwargs=variables)


def test_a_flag_that_is_not_json_is_named(folder, capsys):
    with pytest.raises(SystemExit):
        main(["generate", "--model", folder, "--input", "Hi", "--chat-template-kwargs", "{no}"])
    assert "--chat-template-kwargs is not valid JSON" in capsys.readouterr().err
