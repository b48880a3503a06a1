"""Every example in the docs runs, and the worked ones do what the docs say."""

import json
import re
import shutil
from pathlib import Path

import pandas
import pytest

import token_surprise
from tests import examples
from tests.helpers import ROOT, SMOL

PAGES = examples.pages_with_examples()
DEFAULT_MODEL, USUAL_ADDRESS = "HuggingFaceTB/SmolLM2-360M-Instruct", "http://127.0.0.1:7860"
WITH_OWN_TEST = {"tutorial", "material", "experiments", "api"}
NOT_FOR_USERS = {"architecture", "development"}


@pytest.fixture
def run(loaded_once, tiny_folder, tmp_path, monkeypatch, capsys):
    """Smaller models stand in for the default one. Gives what the page's examples printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", SMOL)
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
    run(PAGES[page])


def test_the_tutorial(run):
    out, report = run(PAGES["tutorial"])
    assert "7 of 7 tokens scored" in out
    assert "the text is in 'sentence'" in report
    right, wrong = pandas.read_csv("scores.csv").bits
    assert right < wrong
    verbs = dict(re.findall(r"^(are|is) ([\d.]+)$", out, re.MULTILINE))
    assert float(verbs["are"]) < float(verbs["is"])
    assert Path("scores.html").read_text().count('class="result"') == 2
    means = pandas.read_csv("verbs-scored.csv").groupby("condition").surprisal.mean()
    assert means["agrees"] < means["disagrees"]
    assert f"{means['agrees']:.3f}" in report
    assert "disagrees" in Path("verbs.html").read_text()


def test_the_experiments(run):
    out, _ = run(PAGES["experiments"])
    scored = pandas.read_csv("scored.csv").groupby("condition").mean(numeric_only=True)
    for name in ("surprisal_gpt2", "surprisal_pythia-70m"):
        assert scored[name]["likely"] < scored[name]["odd"]
    assert '"accuracy": 1.0' in out
    assert re.search(r"ifd +Where is Paris\? → ", out)
    assert Path("changed.html").read_text().count('class="result"') == 3


def test_suites_data_sets_and_other_material(run):
    out, _ = run(PAGES["material"])
    joined = pandas.read_csv("joined.csv")
    assert [*joined.columns] == ["item", "word", "rt", "surprisal", "entropy", "rank"]
    assert "agreement: 1 of 1 items pass" in out
    assert pandas.read_csv("worst.csv").row_number.tolist() == [2]
    assert pandas.read_csv("liked.csv").preferred.tolist() == ["good"]
    assert pandas.read_csv("words.csv").text.tolist() == ["我", "喜欢", "学习", "中文"]
    (masked,) = token_surprise.read_results("masked.json")
    assert sum(token.logprob for token in masked.tokens) == pytest.approx(-32.7798, abs=1e-3)


def test_the_clients_of_the_api(run, smol_address):
    out, _ = run(PAGES["api"].replace(USUAL_ADDRESS, smol_address.rstrip("/")))
    scores, end = json.JSONDecoder().raw_decode(out)
    assert scores["text"] == "Owls hunt at night."
    assert all(said in out[end:] for said in ("[None, -", '"legs"', "'perplexity'"))
