"""A bundle for a Space starts beside the packages that its `requirements.txt` names."""

import gradio
import pytest

from tests.browser.actions import heatmap_text, score, wait_for_charts
from tests.helpers import free_port, server_process
from token_surprise.cli import main

pytestmark = pytest.mark.own_environment


def start(python, folder, variables):
    """As a Space is started: `python app.py` in its folder, with the address in variables."""
    port = free_port()
    address = {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port)}
    return server_process([python, "app.py"], port, cwd=folder, env={**variables, **address})


def test_a_bundle_installs_and_starts(
    tmp_path, tiny_folder, host_environment, host_variables, visit
):
    folder = tmp_path / "space"
    main(["bundle", "space", str(folder), "--model", tiny_folder(), "--engine", "batched"])
    host = host_environment("space", f"gradio=={gradio.__version__}")
    host.install(*(folder / "requirements.txt").read_text().splitlines())
    with start(host.python, folder.rename(tmp_path / "moved"), host_variables) as address:
        page = visit(address)
        score(page, "Owls hunt.")
        wait_for_charts(page)
        assert heatmap_text(page) == "Owls hunt."
