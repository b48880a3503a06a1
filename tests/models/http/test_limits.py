"""Each limit, over HTTP, in the handler and on the page."""

import gzip
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import gradio_client
import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from playwright.sync_api import expect

from inference.analyses.exported import read_results
from inference.errors import OverLimit, for_a_visitor
from inference.files.input_file import File
from inference.generation import prompt_ids
from inference.limits import Limits
from tests.browser.actions import choose_files, press, score, send
from tests.helpers import Passes, text_of, user, wait_until
from tests.tables import workbook
from tests.unit.test_hosted import chat, chunks, lines
from token_surprise import from_response
from token_surprise.cli import App
from token_surprise.hosting.endpoint import EndpointHandler
from token_surprise.server import routes
from token_surprise.server.body_limits import depth_of
from token_surprise.server.openai.parameters import ChatBody

SMALL = {
    "limit_characters": 100,
    "limit_upload_mb": 1,
    "limit_unpacked_mb": 1,
    "limit_rows": 3,
    "limit_nesting": 6,
    "limit_messages": 3,
    "limit_new_tokens": 10,
    "limit_tokens": 50,
    "limit_choices": 2,
    "limit_alternatives": 2,
    "limit_stops": 2,
    "limit_stop_characters": 5,
    "limit_biases": 2,
    "limit_queue": 3,
    "limit_per_visitor": 2,
}
DEEP = json.loads("[" * 6 + "]" * 6)
FOR_THE_HANDLER = [
    ({"inputs": "a" * 101}, "100 characters"),
    ({"inputs": "a", "parameters": {"prefix": "a" * 100}}, "100 characters"),
    ({"inputs": ["a"] * 3, "parameters": {"prefix": "a" * 40}}, "100 characters"),
    ({"inputs": ["a"] * 4}, "3 rows"),
    ({"inputs": user("a") * 4}, "3 messages"),
    ({"inputs": "a", "parameters": {"bad_words_ids": DEEP}}, "6 levels"),
    ({"inputs": "a", "parameters": {"max_new_tokens": 11}}, "10 new tokens"),
    ({"inputs": "a", "parameters": {"num_return_sequences": 3}}, "2 replies"),
    ({"inputs": "a", "parameters": {"num_beams": 3}}, "2 replies"),
    *(
        ({"inputs": "a", "parameters": {name: stops}}, limit)
        for name in ("stop", "stop_strings", "stop_sequence")
        for stops, limit in [(["a"] * 3, "2 stop strings"), ("a" * 6, "5 characters")]
    ),
    ({"inputs": "a", "parameters": {"bad_words_ids": [[5]] * 3}}, "2 tokens or phrases"),
]


@pytest.fixture(scope="module")
def address(serve, served):
    return serve(served[0], limits=Limits(**SMALL))


def forbid_tokenising(model, monkeypatch):
    for name in ("encode", "encode_parsing_special", "split"):
        monkeypatch.setattr(model.tokenizer, name, None)


@pytest.mark.parametrize(
    ("path", "body", "limit"),
    [
        ("v1/score", {"text": "a" * 51, "context": "a" * 50}, "100 characters"),
        ("v1/score", {"text": ["a"] * 4}, "3 rows"),
        ("v1/score", {"text": DEEP}, "6 levels"),
        ("v1/score", {"text": "a", "alternatives": 3}, "2 alternatives"),
        ("v1/completions", {"prompt": [5] * 101}, "100 characters"),
        ("v1/completions", {"prompt": "a", "max_tokens": 11}, "10 new tokens"),
        ("v1/completions", {"prompt": ["a"] * 3, "n": 2}, "50 tokens in all"),
        ("v1/completions", {"prompt": [5] * 41, "echo": True}, "50 tokens in all"),
        ("v1/completions", {"prompt": "a", "logprobs": 3}, "2 alternatives"),
        ("v1/chat/completions", {"messages": user("a") * 4}, "3 messages"),
        ("v1/chat/completions", {"messages": user("a"), "n": 3}, "2 replies"),
        ("v1/chat/completions", {"messages": user("a"), "stop": ["a"] * 3}, "2 stop strings"),
        ("v1/completions", {"prompt": "a", "stop": ["a"] * 20_000}, "2 stop strings"),
        ("v1/completions", {"prompt": "a", "stop": ["a", "a" * 6]}, "5 characters"),
        ("v1/completions", {"prompt": "a", "logit_bias": dict.fromkeys("567", 1)}, "2 tokens or"),
        *(("invoke", *each) for each in FOR_THE_HANDLER),
    ],
)
def test_past_a_limit_http_refuses_before_tokenising(address, tiny, monkeypatch, path, body, limit):
    forbid_tokenising(tiny, monkeypatch)
    reply = httpx.post(address + path, json=body)
    assert (reply.status_code, f"more than {limit}" in reply.text) == (400, True)


def test_past_a_limit_the_handler_refuses_before_tokenising(tiny_folder, monkeypatch):
    handler = EndpointHandler(tiny_folder(), **SMALL)
    with pytest.raises(OverLimit, match="10 new tokens"):
        handler({"inputs": "a", "parameters": {"max_length": 100}})
    forbid_tokenising(handler.model, monkeypatch)
    for request, limit in FOR_THE_HANDLER:
        with pytest.raises(OverLimit, match=limit):
            handler(request)


def test_at_a_limit_a_request_works_and_defaults_give_way(address):
    scores = httpx.post(f"{address}v1/score", json={"text": "a" * 100}).json()
    assert len(scores["tokens"][0]["alternatives"]) == 2
    at_limits = {"n": 2, "ignore_eos": True, "stop": ["never", "no no"]}
    for path, body in [
        ("completions", {"prompt": "a"}),
        ("chat/completions", {"messages": user("a") * 3}),
    ]:
        reply = httpx.post(f"{address}v1/{path}", json={**body, **at_limits})
        assert reply.json()["usage"]["completion_tokens"] == 20
    assert httpx.post(f"{address}invoke", json={"inputs": ["a"] * 3}).status_code == 200


def test_gradios_client_has_the_limits_on_stop_strings(address):
    client = gradio_client.Client(address, verbose=False)
    for stops, limit in [(["a"] * 20_000, "2 stop strings"), (["a" * 6], "5 characters")]:
        with pytest.raises(Exception, match=limit):
            client.predict("Hi", stop=stops, api_name="/chat")


@pytest.fixture(scope="module")
def seven_tokens(serve, served):
    return serve(served[0], limits=Limits(limit_tokens=7))


def test_a_chat_without_a_length_shares_out_the_limit_on_tokens(seven_tokens):
    def chat(n):
        asked = {"messages": user("a"), "n": n, "ignore_eos": True}
        return httpx.post(f"{seven_tokens}v1/chat/completions", json=asked, timeout=60).json()

    assert [chat(n)["usage"]["completion_tokens"] for n in (1, 3)] == [7, 6]
    assert chat(8)["error"]["code"] == "limit_exceeded"


def test_the_limit_on_tokens_holds_for_a_single_reply(seven_tokens, tiny, monkeypatch, visit):
    Passes(tiny, monkeypatch).make_it_say([270])
    client = gradio_client.Client(seven_tokens, verbose=False)
    with pytest.raises(Exception, match="7 tokens in all"):
        client.predict("Hi", max_new_tokens=8, api_name="/chat")
    expected = text_of(tiny.chat(user("Hi"), max_new_tokens=7))
    assert client.predict("Hi", api_name="/chat") == expected
    page = visit(seven_tokens)
    send(page, "Hi")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"\b7 tokens"))


def test_an_echo_counts_as_its_tokens_and_not_its_characters(seven_tokens, tiny):
    few, many = "the the the", "🦔🦔🦔"
    assert len(prompt_ids(tiny.tokenizer, few)) <= 7 < len(prompt_ids(tiny.tokenizer, many))
    asked = [{"prompt": text, "echo": True, "max_tokens": 0} for text in (few, many)]
    replies = [httpx.post(f"{seven_tokens}v1/completions", json=each) for each in asked]
    assert [each.status_code for each in replies] == [200, 400]


def test_on_zero_gpu_a_chat_writes_no_more_than_it_reserves_time_for(monkeypatch):
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    body = ChatBody.read({"messages": user("a")}, Limits())
    assert body.sampling().max_new_tokens == body.max_new_tokens == 1024


@pytest.mark.parametrize("path", ["/v1/score", "/invoke", "/gradio_api/queue/join"])
def test_a_large_body_is_refused_unread(address, path):
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=30) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    reply = httpx.post(address[:-1] + path, content=(b" " * 100_000 for _ in range(20)))
    assert (reply.status_code, "more than 1 MB" in reply.text) == (413, True)
    assert httpx.post(address[:-1] + path, content=b"[" * 100_000).status_code == 400


@given(
    st.recursive(
        st.text('[]{}"\\a') | st.none(),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text('[{"\\'), inner, max_size=3)
        ),
    )
)
@example(['"', [[]]])
def test_depth_is_found_without_parsing(value):
    def depth(value):
        inner = list(value.values()) if isinstance(value, dict) else value
        return 1 + max(map(depth, inner), default=0) if isinstance(inner, list) else 0

    assert depth_of(json.dumps(value).encode()) == depth(value)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        assert depth_of(json.dumps(value, ensure_ascii=False).encode(encoding)) == depth(value)


def test_the_queue_and_each_visitors_share_of_it(address, serve, tiny, monkeypatch, visit):
    admission = serve.at(address).service.admission
    page, passes = visit(address), Passes(tiny, monkeypatch)
    passes.hold_at(1)

    def ask(visitor):  # as a proxy on this machine would pass it on
        headers = {"X-Forwarded-For": visitor}
        return httpx.post(f"{address}v1/score", json={"text": "a"}, headers=headers, timeout=60)

    with ThreadPoolExecutor() as threads:
        admitted = [threads.submit(ask, "ann") for _ in range(2)]
        wait_until(lambda: len(admission) == 2)
        refusal = ask("ann")
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "2")
        assert "Your address" in refusal.text
        admitted.append(threads.submit(ask, "bob"))
        wait_until(lambda: len(admission) == 3)
        assert "queue is full" in ask("cat").text
        send(page, "Hello")
        expect(page.locator(".chat .notice")).to_contain_text("queue is full")
        expect(page.get_by_label("Message", exact=True)).to_have_value("Hello")
        passes.release()
        assert [each.result().status_code for each in admitted] == [200] * 3
    assert ask("cat").status_code == 200


def test_a_stalled_upload_gives_up_its_place(address, serve, monkeypatch):
    monkeypatch.setattr(routes, "BODY_SECONDS", 0.1)
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=30) as connection:
        connection.sendall(
            b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
        assert len(serve.at(address).service.admission) == 0


def test_the_page_refuses_in_place(address, visit, tiny, monkeypatch):
    page = visit(address)
    send(page, "Hello")
    expect(page.locator(".facts")).to_contain_text("token")
    forbid_tokenising(tiny, monkeypatch)
    press(page, "Clear")
    send(page, "a" * 101)
    expect(page.locator(".chat .notice")).to_contain_text("more than 100 characters")
    for text, limit in [
        ("a" * 101, "100 characters"),
        ("owls hunt\n" * 2 + "a" * 1_000_000, "1 MB"),
    ]:
        score(page, text, "failed")
        expect(page.locator(".single .notice")).to_contain_text(limit)
    choose_files(page, dict.fromkeys(["a.csv", "b.csv"], b"text\nOwls\nRain\n"))
    expect(page.locator(".files .notice")).to_contain_text("The files have more than 3 rows")
    for name, data, limit in [
        ("a.csv", b"text\n" + b"Owls\n" * 4, "more than 3 rows"),
        ("a.txt", b"a" * 1_000_001, "more than 1 MB, which"),
        ("a.xlsx", workbook(Data=[[f"{n}" + "a" * 30_000 for n in range(40)]]), "when unpacked"),
    ]:
        choose_files(page, {name: data})
        expect(page.locator(".files .notice")).to_contain_text(limit)


def test_the_operator_sets_limits_by_flag_or_variable(monkeypatch):
    monkeypatch.setenv("TOKEN_SURPRISE_LIMIT_ROWS", "7")
    limits = App(["--limit-characters", "0"]).page.service.limits
    assert limits == Limits(limit_rows=7, limit_characters=0)
    limits.check_input_size("a" * 10**6)


def long_answers():
    step = {"token": "ab", "logprob": -1}
    exported = from_response(chat([step] * 60)).to_dict()
    return {
        "tokens.json": json.dumps(chat([{**step, "token": ""}] * 101)),
        "characters.json": json.dumps(chat([step] * 60)),
        "choices.json": json.dumps(chat([step] * 30, [step] * 30)),
        "alternatives.json": json.dumps(chat([{**step, "top_logprobs": [step] * 101}])),
        "stream.jsonl": lines(chunks([step] * 60)),
        "exported.json": json.dumps(exported),
    }


@pytest.mark.parametrize("name", long_answers())
def test_results_that_need_no_model_have_the_limit_on_characters(name, monkeypatch):
    file = File.holding(f"{name}.gz", gzip.compress(long_answers()[name].encode()))
    assert list(read_results(file, Limits(limit_characters=130)))
    monkeypatch.setattr("inference.hosted.to_scores._scores", None)  # the slow part is not reached
    with pytest.raises(OverLimit, match="more than 100 characters"):
        list(read_results(file, Limits(limit_characters=100)))


def test_the_page_refuses_a_packed_answer_or_row_that_is_too_long(small_address, visit):
    page = visit(small_address)
    answer = json.dumps(chat([{"token": "a", "logprob": -1}] * 250_001))
    choose_files(page, {"answer.json.gz": gzip.compress(answer.encode())})
    expect(page.locator(".files .notice")).to_contain_text("more than 250,000 characters")
    choose_files(page, {"row.csv.gz": gzip.compress(b"text\n" + b"a b " * 3_000_000)})
    expect(page.locator(".files .notice")).to_contain_text("A line of row.csv.gz has more than 10")


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (FileNotFoundError(2, "No such file", "/srv/ann/a.bin"), "The server failed"),
        (RuntimeError("cannot map /home/Ann Lee/models/a.bin: too short"), "map a.bin: too"),
        (OSError(13, "Denied", r"C:\Users\ann\a.bin"), "'a.bin'"),
        (
            RuntimeError("1/2 of me/owls at https://hub.example/a/b"),
            "1/2 of me/owls at https://hub.example/a/b",
        ),
    ],
)
def test_a_failure_tells_a_visitor_no_path(error, said):
    message = str(for_a_visitor(error))
    assert (said in message, "ann" in message.lower().replace("cannot", "")) == (True, False)
