"""What `serve` says as it starts: the download, the loading, and who can use the model."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import segno
import torch
from playwright.sync_api import expect
from safetensors.torch import load_file, save_file

import token_surprise
from tests.browser.actions import send, set_slider
from tests.helpers import ROOT, free_port, server_process
from token_surprise import invitation

PADDING = 12_000_000  # bytes


class SlowHub(BaseHTTPRequestHandler):
    """Serves one folder as a repository, and stops halfway through its weights."""

    def do_HEAD(self):
        path = self.server.folder / self.path.rpartition("/")[2]
        if "/resolve/" not in self.path or not path.is_file():
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return b""
        data = path.read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def do_GET(self):
        data = self.do_HEAD()
        self.wfile.write(data[: PADDING - 1])
        if len(data) > PADDING:
            self.server.may_finish.wait(240)
        self.wfile.write(data[PADDING - 1 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tiny_folder, tmp_path):
    folder = Path(shutil.copytree(tiny_folder(), tmp_path / "repository"))
    weights = load_file(folder / "model.safetensors") | {"unused": torch.zeros(PADDING // 4)}
    save_file({k: v.clone() for k, v in weights.items()}, folder / "model.safetensors")
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowHub) as server:
        server.folder, server.may_finish = folder, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.may_finish.set()
        server.shutdown()


def serve_command(model, port):
    return [sys.executable, ROOT / "app.py", "--model", model, "--port", str(port)]


@pytest.mark.own_environment
def test_the_page_opens_first_shows_the_download_and_then_answers(hub, visit, tmp_path):
    address = f"http://127.0.0.1:{hub.server_port}"
    variables = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache")}
    port = free_port()
    with (
        (tmp_path / "log").open("w") as log,
        server_process(serve_command("a/b", port), port, env=variables, stderr=log) as started,
    ):
        page = visit(started)
        expect(page.locator(".stored .heatmap")).to_be_visible()
        state = page.locator(".state-line")
        expect(state).to_have_text(
            re.compile(r"Downloading the model: .* of 1\d(\.\d)? MB"), timeout=120_000
        )
        set_slider(page, "Length", 2)
        send(page, "Hello", wait=False)
        expect(page.locator(".facts")).to_contain_text("Waiting for the model")
        hub.may_finish.set()
        expect(page.locator(".facts")).to_contain_text("2 tokens", timeout=120_000)
        expect(state).to_have_text("Ready")
    assert "a/b: Loading the model" in (tmp_path / "log").read_text()


@pytest.mark.own_environment
def test_a_wrong_name_still_ends_the_server():
    ran = subprocess.run(serve_command("./nowhere", free_port()), capture_output=True, text=True)
    assert ran.returncode == 2
    assert "There is no folder './nowhere'" in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    ("options", "who"),
    [({}, "at all, with no password,"), ({"auth": "a:b"}, "who has the password")],
)
def test_share_asks_for_a_link_and_says_who_can_use_it(model, monkeypatch, capsys, options, who):
    stand_in = "http://127.0.0.1:1"
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **_: stand_in)
    with token_surprise.serve(model, share=True, port=free_port(), **options) as running:
        assert running.share_url.endswith("127.0.0.1:1")
    assert f"anyone {who} can use the model at {running.share_url}" in capsys.readouterr().out


def test_a_link_that_gradio_does_not_give_is_reported(model, monkeypatch, capsys):
    def refuse(**_):
        raise ValueError("no tunnel")

    monkeypatch.setattr("gradio.networking.setup_tunnel", refuse)
    with token_surprise.serve(model, share=True, port=free_port()):
        assert "Gradio gave no public link" in capsys.readouterr().out


def test_a_class_gets_the_networks_address_and_its_qr_code(monkeypatch, capsys):
    networks = {
        "lo": "127.0.0.1",
        "docker0": "172.17.0.1",
        "eth1": "10.0.0.9",
        "wlan0": "192.0.2.7",
    }
    addresses = {
        name: [SimpleNamespace(family=socket.AF_INET, address=each)]
        for name, each in networks.items()
    }
    states = {name: SimpleNamespace(isup=name != "eth1") for name in networks}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: addresses)
    monkeypatch.setattr("psutil.net_if_stats", lambda: states)
    assert "\n" not in invitation.invitation("http://127.0.0.1:7/", "127.0.0.1", None, False)

    _, sentence, *picture = invitation.invitation("http://h:7/", "0.0.0.0", None, False).split("\n")
    assert sentence.endswith("no password, can use the model at http://192.0.2.7:7/")
    lines = [re.sub("\x1b.*?m", "", line) for line in picture]
    dark = [[sign not in lit for sign in line[2:-2]] for line in lines for lit in ("█▀", "█▄")]
    expected = [list(map(bool, row)) for row in segno.make_qr("http://192.0.2.7:7/").matrix]
    assert dark[2 : 2 + len(expected)] == expected
