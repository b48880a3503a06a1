"""Every wait for a model can be stopped, and holds up nobody else."""

import socket
import threading

import httpx
import pytest
from playwright.sync_api import expect

from inference.backends.local import loading
from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.browser.actions import press, score, send
from tests.helpers import user, wait_until


@pytest.fixture
def slow(serve, tiny_folder, monkeypatch):
    """A server whose model `b` goes on loading until the test ends."""
    pool = ModelPool(dict.fromkeys("ab", LoadOptions(model=tiny_folder(), device="cpu")))
    with pool.use("a"):
        address = serve(pool=pool)
    ended, load = threading.Event(), loading.start_backend
    monkeypatch.setattr(loading, "start_backend", lambda *given: ended.wait(300) and load(*given))
    yield serve.at(address)
    assert not pool.is_loaded("b")
    ended.set()
    with pool.use("b"):
        pass


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("v1/chat/completions", {"model": "b", "messages": user("Hi"), "stream": True}),
        ("v1/score", {"model": "b", "text": "Owls"}),
        ("invoke?model=b", {"inputs": "Owls"}),
    ],
)
def test_hanging_up_ends_the_wait(slow, path, body):
    request = httpx.Request("POST", slow.local_url + path, json=body)
    size = len(request.content)
    head = f"POST /{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", request.url.port)) as connection:
        connection.sendall(head.encode() + request.content)
        wait_until(lambda: waiting_for_b(slow))
        assert httpx.post(f"{slow.local_url}v1/score", json={"text": "Owls"}).is_success
    wait_until(lambda: not waiting_for_b(slow))


def waiting_for_b(server):
    return "b" in server.pool._slots and server.pool._slots["b"].leases


@pytest.mark.parametrize(("name", "body"), [("score", {"text": "a"}), ("chat", {"message": "a"})])
def test_hanging_up_on_gradios_endpoints_ends_the_wait(slow, name, body):
    with httpx.Client(base_url=f"{slow.local_url}gradio_api/call") as http:
        event = http.post(f"/v2/{name}", json={**body, "model": "b"}).json()["event_id"]
        with http.stream("GET", f"/{name}/{event}") as reply:
            assert next(reply.iter_lines()) == "event: generating"
    wait_until(lambda: not waiting_for_b(slow) and not len(slow.service.admission))


def test_an_empty_text_is_refused_without_waiting(slow):
    reply = httpx.post(f"{slow.local_url}v1/score", json={"model": "b", "text": ["a", ""]})
    assert "is empty" in reply.text
    assert "b" not in slow.pool._slots


def test_stop_and_another_choice_end_the_pages_waits(slow, visit):
    page = visit(slow.local_url)
    page.get_by_label("Model in use").select_option("b")
    send(page, "Hello", wait=False)
    expect(page.locator(".reply")).to_contain_text("Loading the model")
    press(page, "Stop")
    expect(page.locator(".reply")).to_contain_text("stopped")
    score(page, "", "failed")
    score(page, "Owls", "loading")
    press(page, "Stop")
    expect(page.locator(".single .notice")).to_have_text("Stopped.")
    page.get_by_label("Model in use").select_option("a")
    score(page, "Owls")
    wait_until(lambda: not waiting_for_b(slow))
