"""The repository as a ZeroGPU Space. Only the host's device API is a stand-in."""

import base64
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose_files, press, score, send, set_slider, wait_for_charts
from tests.helpers import (
    SMOL,
    copy_of_repository,
    free_port,
    server_process,
    text_of,
    user,
    wait_until,
)

pytestmark = pytest.mark.own_environment

QUOTA_SECONDS = 120  # an anonymous visitor's


class DeviceApi(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        asked = dict(parse_qsl(url.query))
        self.server.calls.append((url.path, asked))
        status, idle = 200, self.server.reuses_workers
        reply = {"idle": idle, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "go"}
        if int(asked.get("durationSeconds", 0)) > self.server.quota:
            status, reply = 429, {"left": self.server.quota, "wait": 3600}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def device_api():
    with ThreadingHTTPServer(("127.0.0.1", 0), DeviceApi) as server:
        server.calls, server.quota, server.reuses_workers = [], QUOTA_SECONDS, True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def host(device_api):
    device_api.calls.clear()
    device_api.quota, device_api.reuses_workers = QUOTA_SECONDS, True
    device_api.asked = lambda path: [asked for own, asked in device_api.calls if own == path]
    return device_api


@pytest.fixture(scope="module")
def address(device_api, host_variables, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("zero-gpu"), free_port()
    # Without SYSTEM=spaces, Gradio does not start the package's reload server on all interfaces.
    variables = {
        **host_variables,
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{device_api.server_port}",
        "ZEROGPU_OFFLOAD_DIR": str(folder / "tensors"),
        "ZEROGPU_MMAP_AUTOPRUNE_PATTERN": str(folder / "nothing"),  # or it deletes our downloads
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "GRADIO_SERVER_PORT": str(port),
        "TOKEN_SURPRISE_MODEL": SMOL,
    }
    command = [sys.executable, Path(__file__).with_name("zero_gpu_host.py")]
    space = copy_of_repository(folder / "space")
    with server_process(command, port, cwd=space, env=variables) as started:
        assert ("/startup-report", {}) in device_api.calls
        packed = sum(each.stat().st_size for each in (folder / "tensors").iterdir())
        assert packed == pytest.approx(2 * 134.5e6, rel=0.01)  # two bytes a weight
        yield started


def post(address, path, body, **options):
    return httpx.post(f"{address}/{path}", json=body, timeout=120, **options)


def test_the_page_works_and_stop_frees_the_gpu(address, host, visit, smol):
    page = visit(address)
    expect(page.locator(".model-state")).to_contain_text("cuda · exact · batched")
    press(page, "None")
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 2000)
    send(page, "Write a very long story.", wait=False)
    expect(page.locator(".reply")).to_contain_text("token")
    press(page, "Stop")
    wait_until(lambda: host.asked("/release"), 20)
    press(page, "Clear")

    set_slider(page, "Length", 6)
    send(page, "Hello")
    expected = smol.chat(user("Hello"), temperature=0, max_new_tokens=6)
    expect(page.locator(".markdown")).to_have_text(text_of(expected))

    score(page, "Owls hunt.")
    wait_for_charts(page)
    bits = smol.score("Owls hunt.").summary.bits
    expect(page.locator(".summary")).to_contain_text(f"{bits:.1f}")
    host.quota = 1
    for text, message in [("", "The text is empty"), ("Owls", "reached its GPU limit")]:
        score(page, text, "failed")
        expect(page.locator(".single .notice")).to_contain_text(message)

    host.quota = QUOTA_SECONDS
    choose_files(page, {"a.csv": b"text\nOwls hunt.\nRain fell.\n"})
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")
    page.locator(".files .start").click()
    expect(page.locator(".files .notice")).to_contain_text("Scored 2 rows")


def test_a_link_and_the_sliders_spend_no_quota(address, host, visit):
    page = visit(f"{address}/#tab=compare&text=Owls%20hunt")
    expect(page.get_by_label("Text to compare")).to_have_value("Owls hunt")
    page.evaluate("location.hash = '#tab=surprise&text=Owls%20hunt&token=next'")
    expect(page.locator(".single .notice")).to_contain_text("Press Score")
    assert not host.asked("/schedule")
    press(page, "Score")
    bars = page.locator(".next-bars:not(.empty)")
    expect(bars).to_be_visible()
    before, spent = bars.inner_text(), len(host.asked("/schedule"))
    page.locator(".next").get_by_label("Temperature").fill("0.3")
    expect(bars).not_to_have_text(before, use_inner_text=True)
    assert len(host.asked("/schedule")) == spent > 0


def test_events_that_arrive_together_all_get_in(address, host):
    def join(number):
        body = {"data": ["", "", *[None] * 5], "session_hash": f"visitor{number}"}
        return post(address, "gradio_api/call/score", body).status_code

    with ThreadPoolExecutor(10) as threads:
        assert list(threads.map(join, range(10))) == [200] * 10


def test_the_routes_answer(address, host):
    asked = {"messages": user("Hello"), "temperature": 0, "max_tokens": 6}
    for path, body, status, said in [
        ("v1/chat/completions", asked, 200, '"finish_reason": "length"'),
        ("v1/chat/completions", {**asked, "stream": True}, 200, '"finish_reason": "length"'),
        ("v1/completions", {"prompt": [99999]}, 400, "no token 99999"),
        ("v1/score", {"text": "Owls"}, 200, "bits_per_byte"),
        ("invoke", {"inputs": "Owls hunt", "parameters": {"task": "surprise"}}, 200, "rank"),
        (
            "invoke",
            {"inputs": "Owls", "parameters": {"num_beams": 2, "max_length": 5}},
            200,
            "Owls",
        ),
    ]:
        reply = post(address, path, body)
        assert (reply.status_code, said in reply.text) == (status, True), reply.text
    assert httpx.get(f"{address}/metrics").status_code == 200


def test_a_route_spends_its_callers_quota_by_the_size_of_the_work(address, host):
    token = f"a.{base64.urlsafe_b64encode(b'{}').decode()}.c"
    headers = {"X-IP-Token": token}
    assert post(address, "v1/score", {"text": "Owls"}, headers=headers).is_success
    refusal = post(address, "v1/completions", {"prompt": "a", "max_tokens": 8000}, headers=headers)
    assert (refusal.status_code, "exceeded your ZeroGPU quota" in refusal.text) == (429, True)
    short, long = host.asked("/schedule")
    assert short["token"] == long["token"] == token
    reserved = [1.5 * int(each["durationSeconds"]) for each in (short, long)]  # the host's factor
    assert reserved[0] < 10 < 200 < reserved[1]


def test_a_routes_worker_leaves_no_other_visitors_connection_open(address, host):
    host.reuses_workers = False  # so that the route forks while the connection is open
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=15) as other:
        other.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n")
        assert post(address, "v1/score", {"text": "Owls"}).is_success
        other.sendall(b"Connection: close\r\n\r\n")
        assert other.makefile("rb").read().endswith(b'{"status":"ok"}')
