"""The package, installed outside the checkout, runs the guides and the notebook as written."""

import json
import os
import re
import shlex
import subprocess
import sys
from itertools import groupby

import httpx
import nbformat
import pandas
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

from tests.browser.actions import heatmap_text, score, wait_for_charts
from tests.examples import BLOCK
from tests.first_run import first_run
from tests.helpers import (
    ROOT,
    copy_of_repository,
    environment_with_our_libraries,
    free_port,
    server_process,
)

pytestmark = pytest.mark.own_environment

PACKAGES = ("components", "inference", "token_surprise")


def wheel(source):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-n"], cwd=source, check=True)
    return str(next(source.glob("dist/*.whl")))


def git_url(source):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        subprocess.run(["git", *command], cwd=source, check=True)
    return f"git+{source.as_uri()}"


def install(package, folder):
    """Gives the `bin` of a new environment, which must hold every file of our packages."""
    programs = environment_with_our_libraries(folder / "environment")
    pip = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    source = copy_of_repository(folder / "source")
    expected = files_in(source)
    subprocess.run([programs / "python", *pip, "--no-compile", package(source)], check=True)
    assert files_in(next(folder.glob("environment/lib/*/site-packages"))) == expected
    return programs


def files_in(folder):
    paths = (path for package in PACKAGES for path in (folder / package).rglob("*"))
    return {
        path.relative_to(folder): path.read_bytes()
        for path in paths
        if path.is_file() and path.parent.name != "__pycache__"
    }


@pytest.fixture(scope="module")
def programs(tmp_path_factory, pytestconfig):
    package = git_url if pytestconfig.getoption("--swap-installs") else wheel
    return install(package, tmp_path_factory.mktemp("installed"))


@pytest.fixture
def follow(programs, host_variables, tmp_path):
    """Runs a guide's blocks as they are written, in an empty folder. Gives what they printed."""
    path = f"{programs}{os.pathsep}{host_variables['PATH']}"
    where = {"cwd": tmp_path, "env": host_variables | {"PATH": path, "BROWSER": "true"}}

    def serve(line):
        port = free_port()
        on_loopback = line.replace("0.0.0.0", "127.0.0.1")
        command = [programs / "token-surprise", *shlex.split(on_loopback)[1:], "--port", str(port)]
        with server_process(command, port, "/health", **where) as address:
            asked = {"json": {"text": "Owls"}, "auth": ("class", "owls"), "timeout": 120}
            assert httpx.post(f"{address}/v1/score", **asked).status_code == 200

    def follow_guide(name):
        blocks = BLOCK.findall((ROOT / f"docs/guides/{name}.md").read_text("utf-8"))
        printed = b""
        for language, run in groupby(blocks, lambda block: block[0]):
            sources = [source for _, source in run]
            if language == "python":
                printed += subprocess.check_output(
                    [programs / "python", "-c", "".join(sources)], **where
                )
            for source in sources if language == "sh" else ():
                if source.startswith("token-surprise serve"):
                    serve(source)
                else:
                    printed += subprocess.check_output(["sh", "-ec", source], **where)
        return printed.decode()

    return follow_guide


def test_the_guide_to_teaching(follow, tmp_path):
    follow("teaching")
    assert "The old man the boats." in (tmp_path / "lesson.html").read_text()


def test_the_guide_to_a_study(follow, tmp_path):
    printed = follow("study")
    scored = pandas.read_csv(tmp_path / "scored.csv").groupby("condition").mean(numeric_only=True)
    for name in ("surprisal_gpt2", "surprisal_pythia-70m"):
        assert scored[name]["likely"] < scored[name]["odd"]
    assert "precision" not in (tmp_path / "conditions.svg").read_text()
    joined = pandas.read_csv(tmp_path / "joined.csv")
    assert [*joined.columns] == ["item", "zone", "word", "rt", "surprisal", "entropy", "rank"]
    assert "2 of 2" in printed
    assert "Pimentel" in printed


def test_the_guide_to_a_tuned_model(follow, tmp_path):
    ours, trainers = map(float, re.findall(r"^(?:ours|trainer's) (.+)", follow("tuning"), re.M))
    assert ours == pytest.approx(trainers, abs=1e-4)
    assert pandas.read_csv(tmp_path / "worst.csv").row_number.tolist() == [2]
    assert (tmp_path / "changed.html").read_text().count('class="result"') == 2


def test_the_notebook_installs_the_package_and_runs(tmp_path, monkeypatch, pytestconfig, visit):
    programs = environment_with_our_libraries(tmp_path / "environment")
    source = copy_of_repository(tmp_path / "source")
    expected = files_in(source)
    package = wheel if pytestconfig.getoption("--swap-installs") else git_url
    notebook = nbformat.read(ROOT / "examples/token_surprise.ipynb", as_version=4)
    notebook.cells[1].source = f"SOURCE = {package(source)!r}"
    kernel = {"argv": [str(programs / "python"), "-m", "ipykernel", "-f", "{connection_file}"]}
    (folder := tmp_path / "kernels/python3").mkdir(parents=True)
    (folder / "kernel.json").write_text(json.dumps(kernel | {"display_name": "New"}))
    for name, value in {"JUPYTER_PATH": tmp_path, "TOKEN_SURPRISE_PORT": free_port()}.items():
        monkeypatch.setenv(name, str(value))

    client = NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    with client.setup_kernel():
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)
        outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
        shown = [each.data["text/html"] for each in outputs if "text/html" in each.get("data", ())]
        (tmp_path / "shown.html").write_text("<meta charset=utf-8>" + "".join(shown))
        page = visit((tmp_path / "shown.html").as_uri())
        heatmap, inline = (page.frame_locator("iframe").nth(n) for n in (0, -1))
        expect(heatmap.locator(".inspector").first).to_contain_text("from")
        expect(page.locator("table")).to_contain_text("surprisal")
        inline.locator("body").wait_for()
        expect(inline.locator(".state-line")).to_have_text("Ready")
        page.goto("about:blank")
    assert files_in(next(tmp_path.glob("environment/lib/*/site-packages"))) == expected


def test_the_first_run_that_other_systems_make(programs, tiny_folder):
    first_run(programs / "token-surprise", tiny_folder("bloom"))  # it has nothing to compile


def test_an_installed_wheel_serves_the_page(programs, tmp_path, tiny_folder, visit):
    port = free_port()
    command = [programs / "token-surprise", "serve", "--port", str(port)]
    command += ["--model", tiny_folder(), "--engine", "batched"]  # nothing to compile
    with server_process(command, port, cwd=tmp_path) as address:
        page = visit(address)
        score(page, "Owls hunt.")
        assert heatmap_text(page) == "Owls hunt."
        wait_for_charts(page)
        expect(page.locator(".single .heatmap .lines")).to_have_css("white-space", "break-spaces")
