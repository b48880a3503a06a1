import copy
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from transformers import pipeline

from handler import EndpointHandler
from tests.helpers import GPT2, Passes, user, wait_until
from tests.reference import plain_logprobs, plain_model
from token_surprise import InputError

GREEDY = {"do_sample": False, "max_new_tokens": 8}


@pytest.fixture(scope="module")
def theirs():
    return pipeline("text-generation", plain_model(GPT2), tokenizer=GPT2, device="cpu")


@pytest.fixture
def gpt2_handler(loaded_once):
    return EndpointHandler(GPT2, device="cpu")


@pytest.fixture(scope="module")
def handler(tiny_folder):
    return EndpointHandler(tiny_folder(), device="cpu")


def call(handler, inputs, **parameters):
    """Also checks that the request is left as it was, and that the reply is plain JSON."""
    request = {"inputs": inputs, "parameters": parameters}
    before = copy.deepcopy(request)
    reply = handler(request)
    assert request == before
    assert json.loads(json.dumps(reply, allow_nan=False)) == reply
    return reply


def requests_seen(handler, monkeypatch):
    seen, submit = [], handler.model.backend.submit
    monkeypatch.setattr(
        handler.model.backend, "submit", lambda *given: seen.append(given[0]) or submit(*given)
    )
    return seen


@pytest.mark.parametrize(
    ("inputs", "parameters"),
    [
        ("The sky is", GREEDY),
        (["The sky is", "Once upon a time there"], GREEDY),
        ("The sky is", {**GREEDY, "return_full_text": False, "prefix": "Poem. "}),
        ("The sky is", {**GREEDY, "return_tensors": True}),
        ("The sky is", {"do_sample": False, "max_length": 9, "max_new_tokens": None}),
        ("The sky is", {**GREEDY, "num_beams": 3, "num_return_sequences": 2}),
        (["a b a b a", "c"], {**GREEDY, "no_repeat_ngram_size": 2, "repetition_penalty": 1.2}),
        ("The sky is", {**GREEDY, "stop_sequence": ".", "bad_words_ids": [[262]]}),
    ],
)
def test_generate_answers_as_the_pipeline_does(gpt2_handler, theirs, inputs, parameters):
    assert call(gpt2_handler, inputs, **parameters) == theirs(inputs, **parameters)


@pytest.mark.parametrize(
    ("task", "length", "penalty"),
    [("generate", 128, 1), ("generations", 50, 1), ("chat", 100, 1.1)],
)
def test_defaults(handler, monkeypatch, task, length, penalty):
    seen = requests_seen(handler, monkeypatch)
    call(handler, "Owls", task=task)
    used = seen[0].sampling
    assert (used.max_new_tokens, used.repetition_penalty) == (length, penalty)
    assert (used.temperature, used.top_p, used.top_k) == (0.7, 0.9, 50)


def test_generations(handler):
    reply = call(handler, "Owls", task="generations", num_return_sequences=3, seed=1)
    assert list(reply) == ["generated_text", "all_generations"]
    assert reply["generated_text"] == reply["all_generations"][0]
    assert len(set(reply["all_generations"])) == 3
    assert all(text.startswith("Owls") for text in reply["all_generations"])


def test_chat_gives_the_reply_alone_under_the_right_system_prompt(tiny_folder, monkeypatch):
    monkeypatch.setenv("TOKEN_SURPRISE_TASK", "chat")
    handler = EndpointHandler(tiny_folder(), system_prompt="Be brief.")
    Passes(handler.model, monkeypatch).make_it_say([*handler.model.tokenizer.encode("Nile"), 2])
    seen = requests_seen(handler, monkeypatch)
    assert handler({"inputs": "Hi"}) == call(handler, user("Hi")) == [{"generated_text": "Nile"}]
    call(handler, "Hi", system_prompt="Rhyme.")
    call(handler, [{"role": "system", "content": "Sing."}, *user("Hi")])
    prompts = [handler.model.tokenizer.pretrained.decode(request.ids[1:]) for request in seen]
    systems = ["Be brief.", "Be brief.", "Rhyme.", "Sing."]
    assert prompts == [f"{system}\nUser: Hi\nAssistant:" for system in systems]


def test_generate_goes_on_with_a_conversation(handler):
    begun = [*user("Hi"), {"role": "assistant", "content": "The"}]
    (new,), (whole,) = (call(handler, begun, **GREEDY, return_full_text=f) for f in (False, True))
    assert whole["generated_text"][1] == {
        "role": "assistant",
        "content": "The" + new["generated_text"],
    }


def test_surprise_counts_from_zero_and_adds_no_start_token(gpt2_handler):
    tokenizer = gpt2_handler.model.tokenizer.pretrained
    ids = tokenizer("The cat sat on the mat.")["input_ids"]
    rows = np.exp(plain_logprobs(plain_model(GPT2), ids))
    assert call(gpt2_handler, "The cat sat on the mat.", task="surprise") == [
        {
            "input": tokenizer.decode(index),
            "rank": (row > row[index]).sum(),
            "prob": pytest.approx(row[row > row[index]].sum(), abs=1e-3),
            "most_likely": tokenizer.decode(row.argmax()),
            "position": position,
        }
        for position, (index, row) in enumerate(zip(ids[1:], rows, strict=False))
    ]
    assert call(gpt2_handler, "The", task="surprise") == []


def test_surprise_uses_a_tokenizers_own_start_token(handler):
    assert (
        "".join(row["input"] for row in call(handler, "Owls hunt", task="surprise")) == "Owls hunt"
    )


@pytest.mark.parametrize("task", ["generate", "generations", "chat"])
@pytest.mark.parametrize("extra", [{}, {"typical_p": 0.8}])
def test_a_list_gives_what_its_items_give_alone_from_any_thread(handler, task, extra):
    texts = ["Owls", "Rain fell all night.", "three green boats"]
    options = {"task": task, "seed": 5, "num_return_sequences": 2, "max_new_tokens": 9, **extra}
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda text: call(handler, text, **options), texts))
    assert call(handler, texts, **options) == alone


def test_a_list_shares_passes(handler, monkeypatch):
    passes = Passes(handler.model, monkeypatch)
    passes.hold_at(1)
    with ThreadPoolExecutor() as threads:
        threads.submit(call, handler, ["Owls", "Rain", "Boats"], max_new_tokens=9, ignore_eos=True)
        wait_until(lambda: handler.model.backend.activity()[0] == 3)
        passes.release()
    assert max(map(len, passes.pieces)) == 3


@pytest.mark.parametrize("task", ["generate", "generations", "chat", "surprise"])
def test_long_input_is_cut_only_on_request(handler, monkeypatch, task):
    text = "first " + "x" * 700 + " last"
    with pytest.raises(InputError, match="set truncate"):
        call(handler, text, task=task)
    seen = requests_seen(handler, monkeypatch)
    call(handler, text, task=task, truncate=True)
    call(handler, text, task=task, truncate=30)
    fitted, cut = seen
    assert len(fitted.ids) + fitted.sampling.max_new_tokens == 640 + (task == "surprise")
    assert len(cut.ids) == 30 + (task == "surprise")
    assert cut.ids[0] == 1
    kept = handler.model.tokenizer.pretrained.decode(cut.ids)
    assert ("first" if task == "surprise" else "last") in kept


def test_surprise_reads_long_input_in_windows_on_request(handler):
    assert len(call(handler, "x" * 700, task="surprise", window=64)) > 700


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "no inputs"),
        ({"inputs": ""}, "empty"),
        ({"inputs": 3}, "must be a text"),
        ({"inputs": ["a", 3]}, "must be a string"),
        ({"inputs": "a", "top_k": 3}, "unknown key 'top_k'"),
        ({"inputs": "a", "parameters": [1]}, "must be an object"),
        ({"inputs": "a", "parameters": {"task": "sing"}}, "task must be one of"),
        ({"inputs": "a", "parameters": {"temprature": 1}}, "'temprature'"),
        ({"inputs": "a", "parameters": {"task": "surprise", "top_k": 1}}, "'top_k'"),
        ({"inputs": "a", "parameters": {"details": True}}, "'details'"),
        ({"inputs": "a", "parameters": {"top_p": 7}}, "top_p must be"),
        ({"inputs": "a", "parameters": {"max_new_tokens": 5000}}, "lower max_new_tokens"),
        ({"inputs": "a", "parameters": {"num_beams": "many"}}, "transformers could not"),
    ],
)
def test_bad_requests_are_explained(handler, request_, cause):
    with pytest.raises(InputError, match=cause):
        handler(request_)


def test_what_hosts_and_clients_add_is_accepted(handler):
    parameters = {"temperature": "0.5", "seed": 1, "details": False, "top_k": None}
    sent = {"instances": "Owls", "parameters": parameters, "options": {}, "stream": False}
    assert handler(sent) == call(handler, "Owls", temperature=0.5, seed=1)


def test_the_variable_names_another_model(tiny_folder, monkeypatch):
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", tiny_folder("gpt2"))
    monkeypatch.setenv("TOKEN_SURPRISE_TASK", "chat")
    handler = EndpointHandler("a/folder/without/a/model", task="surprise")
    assert handler.model.name == tiny_folder("gpt2")
    assert "rank" in handler({"inputs": "Owls"})[0]


def test_logs_and_errors_hold_no_prompt_text(handler, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    for task in ("generate", "generations", "chat", "surprise"):
        call(handler, "confidential", task=task)
        with pytest.raises(InputError) as raised:  # the host logs these
            call(handler, "confidential" * 99, task=task)
        assert "confidential" not in str(raised.value)
    assert "confidential" not in caplog.text + "".join(capfd.readouterr())
