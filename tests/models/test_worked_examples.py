"""Every example in the docs runs, and the worked ones do what the docs say."""

import json
import shutil
from pathlib import Path

import pytest

from tests import examples
from tests.helpers import ROOT, SMOL, free_port

PAGES = examples.pages_with_examples()
DEFAULT_MODEL, USUAL_ADDRESS = "HuggingFaceTB/SmolLM2-360M-Instruct", "http://127.0.0.1:7860"
WITH_OWN_TEST = {"data", "api", *examples.GUIDES}
NOT_FOR_USERS = {"architecture", "development"}


@pytest.fixture
def run(loaded_once, tiny_folder, tmp_path, monkeypatch, capsys):
    """Smaller models stand in for the default one. Gives what the page's examples printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", SMOL)
    monkeypatch.setenv("TOKEN_SURPRISE_PORT", str(free_port()))
    shutil.copy(ROOT / "LICENSE", tmp_path)
    Path("README.md").write_text("# Owls\n\nThey hunt at night.\n")

    def run_page(text):
        for _, block in examples.BLOCK.findall(text):
            assert USUAL_ADDRESS not in block, "somebody's real server may be there"
        examples.run_page(text.replace(DEFAULT_MODEL, tiny_folder()), monkeypatch)
        return capsys.readouterr()

    return run_page


@pytest.mark.parametrize("page", sorted(PAGES.keys() - WITH_OWN_TEST - NOT_FOR_USERS))
def test_a_pages_examples_run(run, page):
    assert "could not be scored" not in run(PAGES[page]).err  # a failed row ends no command


def test_a_test_with_answers(run):
    assert '"accuracy": 1.0' in run(PAGES["data"]).out


def test_the_clients_of_the_api(run, smol_address):
    out, _ = run(PAGES["api"].replace(USUAL_ADDRESS, smol_address.rstrip("/")))
    scores, end = json.JSONDecoder().raw_decode(out)
    assert scores["text"] == "Owls hunt at night."
    assert all(said in out[end:] for said in ("[None, -", '"legs"', "'perplexity'"))
