"""What can go wrong with a vLLM server, injected into recorded answers."""

import json
import logging
import threading
import traceback

import httpx
import pytest
from playwright.sync_api import expect

import token_surprise
from inference.backends.vllm import connection
from inference.errors import InputError, Unavailable
from tests.browser.actions import send, set_slider
from tests.helpers import GPT2, SMOL, free_port, text_of, user, wait_until

KEY = "sesame-7"
GREEDY = {"temperature": 0, "max_new_tokens": 4}


@pytest.fixture(scope="module")
def replayed(stand_in):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKEN_SURPRISE_VLLM_KEY", f"{KEY}\n")
        return token_surprise.load(SMOL, vllm_url=stand_in.url)


@pytest.fixture(autouse=True)
def faults(stand_in, replayed, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_SECONDS", (0, 0, 0))
    stand_in.keys.clear()
    yield stand_in.faults
    stand_in.faults.clear()


def status(code, **headers):
    error = json.dumps({"error": {"message": f"No luck with {KEY}."}})
    return lambda handler, _: handler.reply(code, error, **headers)


def cut_off(ending="", **headers):
    """The stream's first two events."""
    return lambda handler, text: handler.reply(
        200, "\n\n".join([*text.split("\n\n")[:2], ending]), **headers
    )


def silent(handler, _):
    handler.rfile.read(1)  # returns when the client hangs up


def hang_up(handler, _):
    pass


def test_passing_trouble_is_tried_again(replayed, faults, stand_in):
    expected = text_of(replayed.generate("Owls", **GREEDY))
    faults += [status(429, Retry_After="0"), hang_up, status(503)]
    assert text_of(replayed.generate("Owls", **GREEDY)) == expected
    assert stand_in.keys == [f"Bearer {KEY}"] * 5


@pytest.mark.parametrize(
    ("fault", "tries", "cause"),
    [
        (status(429), 4, "still busy after 4 tries"),
        (status(500), 4, r"still fails after 4 tries \(status 500: No luck with \[key\]\)"),
        (status(401), 1, "wants another key; set it as TOKEN_SURPRISE_VLLM_KEY"),
        (status(400), 1, "refused the request"),
        (hang_up, 4, "broke off"),
        (lambda handler, _: handler.reply(200, "<html>"), 1, "does not answer as vLLM"),
    ],
)
def test_each_failure_has_its_message_and_none_has_the_key(
    replayed, faults, stand_in, caplog, fault, tries, cause
):
    caplog.set_level(logging.DEBUG)
    faults += [fault] * tries
    with pytest.raises(InputError, match=cause) as raised:
        replayed.score("Rain")
    assert len(stand_in.keys) == tries
    assert KEY not in caplog.text + "".join(traceback.format_exception(raised.value))
    assert replayed.score("Rain").summary.bits > 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (cut_off(), "broke off"),
        (cut_off(Content_Length="99999"), "broke off"),
        (cut_off("data: [DONE]\n\n"), "broke off"),
        (cut_off('data: {"error": {"message": "The engine died"}}\n\n'), "midway .The engine died"),
    ],
)
def test_a_broken_stream_keeps_what_came_and_is_not_tried_again(
    replayed, faults, stand_in, fault, cause
):
    faults.append(fault)
    reply = replayed.generate("Owls", **GREEDY)
    assert [next(reply).finish_reason, next(reply).finish_reason] == [None, None]
    with pytest.raises(Unavailable, match=cause):
        next(reply)
    assert len(stand_in.keys) == 1


def test_a_silent_server_times_out(replayed, faults, monkeypatch):
    wait_until(lambda: replayed.backend._thread is None)  # so that it connects anew
    monkeypatch.setattr(replayed.backend._server, "_timeout", 0.3)
    faults.append(silent)
    with pytest.raises(Unavailable, match=r"silent for 0\.3 seconds"):
        replayed.score("Rain")
    wait_until(lambda: replayed.backend._thread is None)


def test_stopping_hangs_up_on_the_server(replayed, faults):
    waiting, left, cancel = threading.Event(), threading.Event(), token_surprise.Cancel()
    faults.append(lambda *given: (waiting.set(), silent(*given), left.set()))
    reply = replayed.generate("Owls", cancel=cancel, **GREEDY)
    assert waiting.wait(30)
    cancel.set()
    assert left.wait(30)
    assert list(reply) == []


def test_rows_go_out_together_and_come_back_in_order(replayed, faults, tmp_path):
    texts, together, answered = (
        ["Owls hunt", "Rain", "Owls"],
        threading.Barrier(3),
        threading.Event(),
    )

    def first_last(handler, text):
        together.wait(30)
        if len(json.loads(text)["choices"][0]["prompt_logprobs"]) == 4:
            answered.wait(30)
        handler.reply(200, text)
        answered.set()

    (tmp_path / "a.txt").write_text("\n".join(texts))
    faults += [first_last] * 3
    results = list(replayed.score_file(tmp_path / "a.txt", lines=True))
    assert [(each.text, each.error) for each in results] == [(text, None) for text in texts]
    assert not together.broken
    # A server that is down would spoil every row, so it ends the run, which can be resumed.
    faults += [status(401)] * 3
    with pytest.raises(Unavailable):
        list(replayed.score_file(tmp_path / "a.txt", lines=True))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vllm_url": "localhost:8000"}, "not an address"),
        ({"vllm_url": "http://me:secret@127.0.0.1"}, "must hold no password"),
        ({"vllm_url": f"http://127.0.0.1:{free_port()}"}, "cannot be reached"),
        ({"quantize": "8bit"}, "decides `quantize` itself"),
        ({"model": GPT2}, f"runs {SMOL}, not {GPT2}"),
        ({"model": GPT2, "vllm_model": SMOL}, "tokenises otherwise"),
    ],
    ids=["address", "password", "down", "quantize", "name", "tokenizer"],
)
def test_a_wrong_set_up_is_refused_at_the_start(stand_in, options, cause):
    with pytest.raises(InputError, match=cause):
        token_surprise.load(**{"vllm_url": stand_in.url, **options})


@pytest.mark.parametrize("name", [SMOL, "/adapters/owls"], ids=["served name", "folder"])
def test_an_adapter_gets_the_tokenizer_of_its_base_model(stand_in, faults, name):
    # The adapter is served under the name that the recorded answers have.
    cards = [
        {"id": "base", "root": SMOL, "max_model_len": 512},
        {"id": SMOL, "root": "/adapters/owls", "parent": "base", "max_model_len": None},
    ]
    faults.append(lambda handler, _: handler.reply(200, json.dumps({"data": cards})))
    info = token_surprise.load(name, vllm_url=stand_in.url).backend.info
    assert (info.adapter, info.context_length) == (SMOL, 511)


def test_what_comes_next_is_refused_as_it_needs_the_whole_distribution(replayed):
    for ask in (replayed.next_tokens, replayed.next_words):
        with pytest.raises(InputError, match="only its likeliest tokens"):
            ask("Owls")


def test_a_server_that_gives_logits_is_refused(stand_in, faults):
    def plain(handler, text):
        handler.reply(200, text)

    faults += [plain, plain, lambda handler, text: plain(handler, text.replace('":-', '":'))]
    with pytest.raises(InputError, match="raw_logprobs"):
        token_surprise.load(vllm_url=stand_in.url)


def test_the_page_keeps_the_conversation_and_never_sees_the_key(replayed, faults, serve, visit):
    address = serve(replayed)
    page = visit(address)
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 4)
    faults += [status(500)] * 4
    send(page, "Hi")
    expect(page.locator(".chat .notice")).to_contain_text("No luck with [key]")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Hi")
    faults.append(cut_off())
    send(page, "Hi")
    expect(page.locator(".chat .notice")).to_contain_text("broke off")
    expect(page.locator(".facts")).to_contain_text("2 tokens")
    assert KEY not in page.content() + httpx.get(f"{address}config").text
    faults.append(status(401))
    reply = httpx.post(
        f"{address}v1/chat/completions", json={"messages": user("Hi"), "max_tokens": 2, "seed": 1}
    )
    assert (reply.status_code, KEY in reply.text) == (503, False)


def test_each_visitor_has_a_cache_salt_of_their_own(replayed, stand_in, serve):
    url = f"{serve(replayed)}v1/completions"
    asked = {"prompt": "Owls hunt", "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    stand_in.salts.clear()
    for name in ("ann", "bob", "ann"):
        assert httpx.post(url, json={**asked, "user": name}).is_success
    ann, bob, ann_again = stand_in.salts
    assert ann == ann_again != bob
    assert "ann" not in ann
