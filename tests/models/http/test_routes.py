"""Our own routes, Gradio's client, and what happens when a client leaves."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import gradio_client
import pytest
import schemathesis
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import Passes, text_of, user, wait_until, wait_until_idle
from tests.marks import CAN_RUN_TUNED
from token_surprise.hosting.endpoint import EndpointHandler
from token_surprise.hosting.endpoint.pipeline import GENERATE_ONLY_PARAMETERS, PipelineOptions
from token_surprise.server.api_description import POSTS
from token_surprise.server.openai import parameters
from token_surprise.server.score_and_invoke import HandlerParameters

LONG = {"max_tokens": 500, "ignore_eos": True}


def metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("token_surprise_"), *s.labels.values()): s.value for s in samples}


@contextmanager
def hanging_up(http, path, body):
    data = json.dumps(body)
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall((head + data).encode())
        yield


def test_score_gives_the_json_of_python(http, tiny):
    asked = {"context": "Rain fell.", "alternatives": 2, "window": 32}
    expected = tiny.score("Owls 🦔", **asked).to_dict()
    assert http.post("/v1/score", json={"text": "Owls 🦔", **asked}).json() == expected
    several = http.post("/v1/score", json={"text": ["Owls", [270, 271]]}).json()
    assert [each["text"] for each in several] == ["Owls", tiny.score([270, 271]).text]


def test_invoke_answers_as_the_handler(http, tiny):
    handler = EndpointHandler(tiny.name)
    for task in ("surprise", "generate", "chat"):
        more = {} if task == "surprise" else {"seed": 1, "max_new_tokens": 5}
        request = {"inputs": "Owls hunt.", "parameters": {"task": task, **more}}
        assert http.post("/invoke", json=request).json() == handler(request)
    assert "rank" in http.post("/invoke?task=surprise", json={"inputs": "Owls"}).json()[0]
    refusal = http.post("/invoke", json={})
    assert (refusal.status_code, refusal.json()["error"][:25]) == (400, "The request has no inputs")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/v1/score", b"{", 400, "not valid JSON"),
        ("POST", "/v1/score", b"\xff", 400, "UTF-8"),
        ("POST", "/v1/score", b"[]", 400, "JSON object"),
        ("POST", "/v1/score", b'{"text": "\\ud800"}', 400, "broken character"),
        ("POST", "/v1/score", b'{"text": "a", "window": NaN}', 400, "window must be"),
        ("POST", "/v1/score", b'{"text": "a", "model": "/tmp"}', 404, "does not offer"),
        ("POST", "/v1/completions", b'{"prompt": ["a", [99999]]}', 400, "no token 99999"),
        ("POST", "/v1/completions", b'{"prompt": "a", "best_of": 3}', 400, "best_of"),
        ("POST", "/gradio_api/call/nope", b'{"data": []}', 400, "chat and score"),
        ("POST", "/gradio_api/call/v2/nope", b"{}", 400, "chat and score"),
        ("POST", "/gradio_api/call/v2/score", b'{"txt": "a"}', 400, "chat and score"),
        ("POST", "/gradio_api/call/v2/score", b"{}", 400, "chat and score"),
        ("POST", "/gradio_api/run/nope", b'{"data": []}', 400, "chat and score"),
        (
            "POST",
            "/gradio_api/queue/join",
            b'{"data": [], "fn_index": 999, "session_hash": "a"}',
            400,
            "chat and score",
        ),
        ("POST", "/v1/embeddings", b"{}", 404, "no such route"),
        ("POST", "/chat/completions", b"{}", 404, "begin with /v1"),
        ("GET", "/v1/completions", b"", 405, "another method"),
    ],
)
def test_errors_have_openais_shape(http, method, path, body, status, cause):
    reply = http.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, list(reply.json()["error"])) == (
        status,
        ["message", "type", "param", "code"],
    )
    assert cause in reply.json()["error"]["message"]


def failing_with(kind):
    def fail(*_, **__):
        raise kind("our own slip")

    return fail


def assert_is_our_fault(reply, caplog):
    assert (reply.status_code, "our own slip" in reply.text) == (500, False)
    assert "our own slip" in caplog.text


@pytest.mark.parametrize("kind", [KeyError, TypeError])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("call/v2/score", {"text": "a"}),
        ("call/score", {"data": ["a", "", *[None] * 9]}),
        ("queue/join", {"data": [], "fn_index": 0, "session_hash": "a"}),
    ],
)
def test_our_fault_in_a_gradio_route_is_ours(http, serve, monkeypatch, caplog, kind, path, body):
    monkeypatch.setattr(serve.at(http.base_url)._queue, "push", failing_with(kind))
    assert_is_our_fault(http.post(f"/gradio_api/{path}", json=body), caplog)


def test_our_fault_in_reading_a_body_is_ours(http, monkeypatch, caplog):
    monkeypatch.setattr(parameters, "check_messages", failing_with(ValueError))
    assert_is_our_fault(http.post("/v1/chat/completions", json={"messages": user("a")}), caplog)


def test_advice_on_the_operators_settings_goes_to_the_log(http, tiny, monkeypatch, caplog):
    Passes(tiny, monkeypatch).change = lambda _, logits: logits * torch.nan
    message = http.post("/v1/score", json={"text": "Owls"}).json()["error"]["message"]
    assert ("not finite" in message, "operator" in message) == (True, True)
    assert ("precision" in message, "precision" in caplog.text) == (False, True)


def test_the_page_leaves_advice_on_loading_to_the_operator(serve, tiny_folder, visit, caplog):
    pool = ModelPool({"a": LoadOptions(model=tiny_folder(), revision="main")})
    state = visit(serve(pool=pool)).locator(".model-state")
    expect(state).to_contain_text("has no revisions; tell the server's operator")
    assert "leave out `revision`" in caplog.text


def test_a_form_on_another_site_cannot_run_the_model(http):
    headers = {"Origin": "http://127.0.0.1:1", "Content-Type": "text/plain; x=json"}
    assert http.post("/v1/score", content='{"text": "a"}', headers=headers).status_code == 403


def test_metrics_count_the_responses_route(http):
    key = "requests_total", "/v1/responses", "200"
    before = metrics(http).get(key, 0)
    http.post("/v1/responses", json={"input": "Owls", "max_output_tokens": 2})
    assert metrics(http)[key] == before + 1


def test_health_and_metrics(http, tiny):
    assert http.get("/health").json() == {"status": "ok"}
    before = metrics(http)
    http.post("/v1/completions", json={"prompt": [270] * 9, "max_tokens": 4, "ignore_eos": True})
    wait_until_idle(tiny)
    change = {key: value - before.get(key, 0) for key, value in metrics(http).items()}
    assert change["requests_total", "/v1/completions", "200"] == 1
    assert change["first_byte_seconds_count", "/v1/completions"] == 1
    assert (change["tokens_read_total", tiny.name], change["tokens_written_total", tiny.name]) == (
        9,
        4,
    )
    assert metrics(http)["requests_under_way",] == metrics(http)["sequences", tiny.name] == 0


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"prompt": "Owls", "n": 3, **LONG}),
        ("/v1/chat/completions", {"messages": user("Hi"), "stream": True, **LONG}),
        ("/v1/score", {"text": [270] * 5000}),
        ("/invoke", {"inputs": "Owls", "parameters": {"max_new_tokens": 500, "ignore_eos": True}}),
    ],
)
def test_a_client_that_hangs_up_stops_the_work(http, tiny, monkeypatch, path, body):
    passes = Passes(tiny, monkeypatch)
    passes.hold_at(3)
    with hanging_up(http, path, body):
        passes.wait_until_held()
        assert metrics(http)["requests_under_way",] == 1
    wait_until(lambda: metrics(http)["requests_under_way",] == 0)
    passes.release()
    wait_until_idle(tiny)
    assert len(passes) == 3


def test_gradios_client_sees_two_endpoints_and_leaving_stops_them(http, tiny, monkeypatch):
    client = gradio_client.Client(str(http.base_url), verbose=False)
    described = client.view_api(all_endpoints=True, return_format="dict")
    assert (list(described["named_endpoints"]), described["unnamed_endpoints"]) == (
        ["/chat", "/score"],
        {},
    )
    assert client.predict("Owls hunt.", api_name="/score") == tiny.score("Owls hunt.").to_dict()
    sampling = {"seed": 1, "max_new_tokens": 8}
    earlier = [*user("Hi"), {"role": "assistant", "content": "Yes"}]
    expected = text_of(tiny.chat([*earlier, *user("And?")], **sampling))
    assert client.predict("And?", earlier, **sampling, api_name="/chat") == expected
    with pytest.raises(Exception, match="The text is empty"):
        client.predict("", api_name="/score")

    passes = Passes(tiny, monkeypatch)
    passes.hold_at(2)
    # As a client's process ends: its connections close, and it sends nothing more.
    with http.stream("GET", "/gradio_api/heartbeat/leaver") as heartbeat:
        lines = heartbeat.iter_lines()
        next(lines)
        http.post(
            "/gradio_api/call/score",
            json={"data": ["Owls hunt. " * 900, "", *[None] * 9], "session_hash": "leaver"},
        ).raise_for_status()
        passes.wait_until_held()
    wait_until(lambda: metrics(http)["requests_under_way",] == 0)
    passes.release()
    wait_until_idle(tiny)
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("score", {"text": "Owls hunt. " * 9000}),
        ("chat", {"message": "Hi", "max_new_tokens": 600, "seed": 1}),
    ],
)
def test_curl_hanging_up_on_gradios_endpoints_stops_the_work(
    http, serve, tiny, monkeypatch, name, body
):
    monkeypatch.setattr("token_surprise.server.gradio_api.SECONDS_PER_UPDATE", 0)
    queue, passes = serve.at(http.base_url)._queue, Passes(tiny, monkeypatch)
    passes.hold_at(4)
    event = http.post(f"/gradio_api/call/v2/{name}", json=body).json()["event_id"]
    with http.stream("GET", f"/gradio_api/call/{name}/{event}") as reply:
        lines = reply.iter_lines()
        assert next(lines) == "event: generating"
        passes.wait_until_held()
        asked = queue.event_ids_to_events[event]
    wait_until(lambda: not asked.alive)
    passes.hold_at(8)  # Gradio closes a generator only where it yields, which takes a few passes
    wait_until(lambda: metrics(http)["requests_under_way",] == 0)
    passes.release()
    wait_until_idle(tiny)
    assert len(passes) <= 8


def test_beams_let_others_take_steps_and_stop_at_a_hang_up(http, tiny, monkeypatch):
    if not CAN_RUN_TUNED:
        pytest.skip("only on the tuned engine does a search make passes of our own")
    passes = Passes(tiny, monkeypatch)
    passes.hold_at(3)
    endless = {"num_beams": 2, "min_new_tokens": 600, "max_new_tokens": 600}
    with (
        ThreadPoolExecutor() as threads,
        hanging_up(http, "/invoke", {"inputs": ["Owls"] * 50, "parameters": endless}),
    ):
        passes.wait_until_held()
        other = threads.submit(http.post, "/v1/score", json={"text": "Owls"})
        wait_until(lambda: metrics(http)["sequences", tiny.name])
        passes.hold_at(200)
        assert other.result(30).is_success
        passes.wait_until_held()
    wait_until(lambda: metrics(http)["requests_under_way",] == 0)
    passes.release()
    wait_until(lambda: not tiny.backend._global_rng_lock.locked())
    assert len(passes) == 200


def test_the_openapi_page_works_without_any_other_host(http, visit):
    page = visit(f"{http.base_url}docs")
    page.get_by_text("/v1/score").first.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"bits_per_byte"')


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize("path", [*POSTS, "/v1/models/{name}"])
def test_no_request_breaks_a_route(http, path, mode):
    described = schemathesis.openapi.from_url(f"{http.base_url}openapi.json")
    described.validate()
    conformance = [checks.status_code_conformance, checks.response_schema_conformance]
    operation = described[path]["POST" if path in POSTS else "GET"]

    @given(operation.as_strategy(generation_mode=mode if path in POSTS else mode.POSITIVE))
    @settings(max_examples=30, suppress_health_check=list(HealthCheck))
    def check(case):
        reply = case.call_and_validate(checks=[not_a_server_error, *conformance], timeout=60)
        assert "Traceback" not in reply.text

    check()


ODD = st.sampled_from(
    [None, True, -1, 0, 1, 2, 0.5, 1e-300, 1e39, 1e308, 2**63, 10**400, "", "a", "\ud800", "\0"]
)
VALUES = (
    ODD
    | st.lists(ODD | st.lists(ODD, max_size=2), max_size=2)
    | st.dictionaries(st.sampled_from(["role", "content", "text", "include_usage"]), ODD)
)


@pytest.mark.parametrize("path", POSTS)
@given(st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_odd_value_in_a_good_request_breaks_a_route(http, path, data):
    content = POSTS[path]["openapi_extra"]["requestBody"]["content"]["application/json"]
    body, fields = dict(content["example"]), content["schema"]["properties"]
    inner = body
    if path == "/invoke":
        inner = body["parameters"] = {"max_new_tokens": 3}
        fields = [
            *HandlerParameters.model_fields,
            *PipelineOptions.specs(),
            *GENERATE_ONLY_PARAMETERS,
            "truncate",
        ]
    inner.update(
        data.draw(st.dictionaries(st.sampled_from(list(fields)), VALUES, min_size=1, max_size=2))
    )
    reply = http.post(path, content=json.dumps(body))
    assert reply.status_code in (200, 400, 404), reply.text
