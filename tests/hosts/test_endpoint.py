"""The handler beside the packages that the Endpoints image pins, which do not include Gradio."""

import json
import subprocess
from pathlib import Path

import pytest

from handler import EndpointHandler
from tests.helpers import GPT2, ROOT, SMOL
from tests.hosts.conftest import pip
from token_surprise.cli import main

PINNED = ["transformers==4.51.3", "huggingface_hub==0.30.2"]
GREEDY = {"do_sample": False, "max_new_tokens": 8}
REQUESTS = [
    {"inputs": "The sky is", "parameters": GREEDY},
    {"inputs": "Name a river.", "parameters": {"task": "chat", **GREEDY}},
    {"inputs": "The sky is", "parameters": {"task": "generations", "num_beams": 2, **GREEDY}},
]


def installed(python):
    return set(subprocess.check_output([python, "-m", "pip", "freeze"], text=True).split())


@pytest.fixture(scope="module")
def python(host_environment, tmp_path_factory, tiny_folder):
    python = host_environment("endpoint", *PINNED)
    before, folder = installed(python), tmp_path_factory.mktemp("bundle")
    main(["bundle", "endpoint", str(folder), "--model", tiny_folder()])
    pip(python, "-r", folder / "requirements.txt")
    assert before <= installed(python), "the bundle changed one of the host's packages"
    return python


@pytest.fixture
def host(python, host_variables, tmp_path_factory):
    def answers(folder, calls):
        output = subprocess.check_output(
            [python, Path(__file__).with_name("endpoint_host.py"), folder],
            input="\n".join(map(json.dumps, calls)),
            cwd=tmp_path_factory.mktemp("elsewhere"),
            env=host_variables,
            text=True,
        )
        return [json.loads(line) for line in output.splitlines()]

    return answers


def test_the_hosts_packages_stay_and_gradio_is_absent(python):
    packages = {line.replace("huggingface-hub", "huggingface_hub") for line in installed(python)}
    assert set(PINNED) <= packages
    assert not any(line.startswith(("gradio", "starlette")) for line in packages)


def test_the_repositorys_handler_gives_the_same_answers_there(host):
    here = EndpointHandler(SMOL)
    assert host(ROOT, [(SMOL, request) for request in REQUESTS]) == [here(r) for r in REQUESTS]


def test_a_bundle_that_names_its_model(host, tmp_path, gpt2):
    flags = ["--model", GPT2, "--task", "surprise", "--engine", "batched"]  # nothing to compile
    main(["bundle", "endpoint", str(tmp_path), *flags])
    assert not list(tmp_path.glob("*.safetensors"))
    (rows,) = host(tmp_path, [(None, {"inputs": "Owls hunt at night."})])
    tokens = gpt2.score("Owls hunt at night.", start_token=False).tokens[1:]
    assert [row["rank"] + 1 for row in rows] == [token.rank for token in tokens]


def test_a_bundle_that_holds_its_weights(host, tmp_path):
    main(["bundle", "endpoint", str(tmp_path), "--model", SMOL, "--with-weights"])
    assert SMOL not in (tmp_path / "handler.py").read_text()
    assert [path.name for path in tmp_path.glob("*.safetensors")] == ["model.safetensors"]
    assert host(tmp_path, [(None, REQUESTS[0])]) == [EndpointHandler(SMOL)(REQUESTS[0])]


def test_architectures_match_that_version_of_transformers(python, host_variables, tmp_path):
    script = Path(__file__).with_name("check_architectures.py")
    variables = {**host_variables, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [python, script, tmp_path], env=variables, stdout=subprocess.PIPE, check=True
    )
    report = json.loads(result.stdout)
    assert len(report) >= 12
    assert {name: (error < 1e-3, same) for name, (error, same) in report.items()} == dict.fromkeys(
        report, (True, True)
    )
