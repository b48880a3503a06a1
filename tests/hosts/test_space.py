import subprocess
import sys
from pathlib import Path

import gradio
import httpx
import pytest
from huggingface_hub import metadata_load
from packaging.requirements import Requirement
from playwright.sync_api import expect

from tests.browser.actions import heatmap_text, press, score, send, set_slider, wait_for_charts
from tests.helpers import (
    ROOT,
    SMOL,
    copy_of_repository,
    free_port,
    server_process,
    text_of,
    user,
    wait_until,
)
from tests.hosts.conftest import pip
from token_surprise.cli import main


def requirements(folder):
    lines = (folder / "requirements.txt").read_text().splitlines()
    return {each.name: each.specifier for each in map(Requirement, lines)}


def start(python, folder, variables):
    """As a Space is started: `python app.py` in its folder, with the address in variables."""
    port = free_port()
    address = {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port)}
    return server_process([python, "app.py"], port, cwd=folder, env={**variables, **address})


def test_cards_and_requirements_follow_the_hosts_rules(tmp_path):
    main(["bundle", "space", str(tmp_path), "--model", SMOL])
    for folder in (tmp_path, ROOT):
        card = metadata_load(folder / "README.md")
        assert (card["sdk"], card["python_version"]) == ("gradio", "3.12")
        assert card["sdk_version"] in requirements(ROOT)["gradio"]
        assert len(card["short_description"]) <= 60
        assert (folder / card["app_file"]).exists()
    assert metadata_load(tmp_path / "README.md")["models"] == [SMOL]
    needed = requirements(tmp_path)
    assert not needed.keys() & {"gradio", "spaces"}
    assert "2.11.0" in needed["torch"]
    assert "2.12.0" not in needed["torch"]


def test_a_bundle_never_overwrites_and_is_never_half_written(tmp_path, tiny_folder, capsys):
    (tmp_path / "mine.txt").touch()
    for folder, extra in [(tmp_path, []), (tmp_path / "new", ["--checkpoint", "missing.pt"])]:
        with pytest.raises(SystemExit):
            main(["bundle", "space", str(folder), "--model", tiny_folder(), *extra])
    assert "not an empty folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_bundle_installs_and_starts(
    tmp_path, tiny_folder, host_environment, host_variables, visit
):
    folder, alone = tmp_path / "space", tmp_path / "requirements.txt"
    main(["bundle", "space", str(folder), "--model", tiny_folder(), "--engine", "batched"])
    python = host_environment("space", f"gradio=={gradio.__version__}")
    # The host installs before it copies the folder. torch stays, to spare a download of gigabytes.
    lines = (folder / "requirements.txt").read_text().splitlines(keepends=True)
    alone.write_text("".join(line for line in lines if not line.startswith("torch")))
    pip(python, "-r", alone)
    with start(python, folder.rename(tmp_path / "moved"), host_variables) as address:
        page = visit(address)
        score(page, "Owls hunt.")
        wait_for_charts(page)
        assert heatmap_text(page) == "Owls hunt."


def test_importing_the_app_gives_demo_without_loading_a_model(host_variables):
    script = "import app, sys; print(hasattr(app.demo, 'launch'), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=host_variables)
    assert output.split() == [b"True", b"False"]


def test_the_repository_runs_under_zero_gpus_rules(tmp_path, host_variables, visit, smol):
    log = tmp_path / "log"
    variables = {
        **host_variables,
        "SPACES_ZERO_GPU": "true",
        "PYTHONPATH": str(Path(__file__).with_name("fake_zero_gpu")),
        "FAKE_ZERO_GPU_LOG": str(log),
        "TOKEN_SURPRISE_MODEL": SMOL,
        "TOKEN_SURPRISE_DEVICE": "cpu",
    }
    with start(sys.executable, copy_of_repository(tmp_path / "space"), variables) as address:
        page = visit(address)
        press(page, "None")
        set_slider(page, "Temperature", 0)
        send(page, "Write a very long story.", wait=False)
        expect(page.locator(".reply")).to_contain_text("token")
        press(page, "Stop")
        wait_until(lambda: "stopped" in log.read_text())
        press(page, "Clear")

        set_slider(page, "Length", 6)
        send(page, "Hello")
        expected = smol.chat(user("Hello"), temperature=0, max_new_tokens=6)
        expect(page.locator(".markdown")).to_have_text(text_of(expected))

        score(page, "Owls hunt.")
        wait_for_charts(page)
        expect(page.locator(".summary")).to_contain_text(
            f"{smol.score('Owls hunt.').summary.bits:.1f}"
        )
        for text, message in [
            ("", "The text is empty"),
            ("over quota", "exceeded your GPU quota."),
        ]:
            score(page, text, "failed")
            expect(page.locator(".single .notice")).to_contain_text(message)

        asked = {"messages": user("Hello"), "temperature": 0, "max_tokens": 6}
        for stream in (False, True):
            reply = httpx.post(
                f"{address}/v1/chat/completions", json={**asked, "stream": stream}, timeout=60
            )
            assert '"finish_reason": "length"' in reply.text
        for path, body, status, said in [
            ("v1/score", {"text": "Owls"}, 200, "bits_per_byte"),
            ("v1/score", {"text": ""}, 400, "The text is empty"),
            ("v1/completions", {"prompt": "over quota"}, 429, "exceeded your GPU quota."),
            ("invoke", {"inputs": "Owls hunt", "parameters": {"task": "surprise"}}, 200, "rank"),
        ]:
            reply = httpx.post(f"{address}/{path}", json=body, timeout=60)
            assert (reply.status_code, said in reply.text) == (status, True)
    assert "pass\n" in log.read_text()
    assert "outside" not in log.read_text()
