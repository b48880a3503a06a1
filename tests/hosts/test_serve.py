import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.helpers import ROOT, free_port
from token_surprise.cli import App


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.own_environment
def test_a_signal_ends_a_busy_server_and_leaves_nothing(sent, status, tiny_folder, tmp_path):
    port = free_port()
    command = ["-m", "token_surprise", "serve", "--model", tiny_folder(), "--port", str(port)]
    process = subprocess.Popen(
        [sys.executable, *command, "--api-key", "sesame"],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    asked = {"prompt": ["Owls"] * 500, "max_tokens": 600, "ignore_eos": True, "stream": True}
    try:
        assert f"http://127.0.0.1:{port}/" in process.stdout.readline().decode()
        assert process.stdout.readline().startswith(b"Ready")
        listening = psutil.Process(process.pid).net_connections()
        assert {each.laddr.ip for each in listening if each.status == "LISTEN"} == {"127.0.0.1"}
        assert list(tmp_path.glob("token-surprise-*"))
        with (
            httpx.Client(base_url=f"http://127.0.0.1:{port}", auth=("me", "sesame")) as http,
            http.stream("GET", "/gradio_api/heartbeat/a"),
            http.stream("POST", "/v1/completions", json=asked) as reply,
        ):
            lines = reply.iter_lines()
            assert "text_completion" in next(lines)
            process.send_signal(sent)
            log = process.communicate(timeout=60)[1].decode()
    finally:
        process.kill()
    assert (process.returncode, "Traceback" in log, "sesame" in log) == (status, False, False)
    assert not list(tmp_path.glob("token-surprise-*"))


def test_a_server_ends_if_it_cannot_find_a_later_model(tiny_folder, capsys):
    app = App(["--model", tiny_folder(), "--model", "./nowhere", "--port", str(free_port())])
    with pytest.raises(SystemExit, match="2"):
        app.launch()
    assert "nowhere" in capsys.readouterr().err
