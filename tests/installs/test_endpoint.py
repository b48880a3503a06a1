"""The handler beside the packages that the Endpoints image pins, which do not include Gradio."""

import json
import math
import subprocess
from pathlib import Path

import pytest

from handler import EndpointHandler
from tests import tiny
from tests.helpers import GPT2, ROOT, SMOL
from tests.reference import plain_logprobs
from token_surprise.cli import main
from token_surprise.hosting.endpoint_models import MODEL_TYPES

pytestmark = pytest.mark.own_environment

PINNED = {"transformers": "4.51.3", "huggingface-hub": "0.30.2"}
GREEDY = {"do_sample": False, "max_new_tokens": 8}
REQUESTS = [
    {"inputs": "The sky is", "parameters": GREEDY},
    {"inputs": "Name a river.", "parameters": {"task": "chat", **GREEDY}},
    {"inputs": "The sky is", "parameters": {"task": "generations", "num_beams": 2, **GREEDY}},
]


@pytest.fixture(scope="module")
def environment(host_environment, tmp_path_factory, tiny_folder):
    environment = host_environment("endpoint", *(f"{name}=={v}" for name, v in PINNED.items()))
    before, folder = environment.packages(), tmp_path_factory.mktemp("bundle")
    main(["bundle", "endpoint", str(folder), "--model", tiny_folder()])
    environment.install(*(folder / "requirements.txt").read_text().splitlines())
    assert before.items() <= environment.packages().items(), "the bundle changed a host's package"
    return environment


@pytest.fixture
def python(environment):
    return environment.python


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


def test_the_hosts_packages_stay_and_gradio_is_absent(environment):
    packages = environment.packages()
    assert PINNED.items() <= packages.items()
    assert not any(name.startswith(("gradio", "starlette")) for name in packages)


def test_the_repositorys_handler_gives_the_same_answers_there(host, loaded_once):
    here = EndpointHandler(SMOL)
    assert host(ROOT, [(SMOL, request) for request in REQUESTS]) == [here(r) for r in REQUESTS]


def test_a_bundle_that_names_its_model(host, tmp_path, gpt2):
    flags = ["--model", GPT2, "--task", "surprise", "--engine", "batched"]  # nothing to compile
    main(["bundle", "endpoint", str(tmp_path), *flags])
    assert not list(tmp_path.glob("*.safetensors"))
    (rows,) = host(tmp_path, [(None, {"inputs": "Owls hunt at night."})])
    tokens = gpt2.score("Owls hunt at night.", start_token=False).tokens[1:]
    assert [row["rank"] + 1 for row in rows] == [token.rank for token in tokens]


def test_a_bundle_that_holds_its_weights(host, tmp_path, loaded_once):
    flags = ["--model", SMOL, "--with-weights", "--engine", "batched"]
    main(["bundle", "endpoint", str(tmp_path), *flags])
    assert SMOL not in (tmp_path / "handler.py").read_text()
    assert [path.name for path in tmp_path.glob("*.safetensors")] == ["model.safetensors"]
    assert host(tmp_path, [(None, REQUESTS[0])]) == [EndpointHandler(SMOL)(REQUESTS[0])]


def rope(**parameters):
    return {"rope_parameters": {"rope_theta": 777.0, **parameters}}


ORIGINAL = "original_max_position_embeddings"
SAVED_BY_5 = [
    ("llama", rope()),
    (
        "llama",
        rope(
            rope_type="llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            **{ORIGINAL: 64},
        ),
    ),
    ("qwen2", rope(rope_type="yarn", factor=4.0, **{ORIGINAL: tiny.CONTEXT})),
    ("qwen3", rope(rope_type="yarn", factor=4.0, **{ORIGINAL: tiny.CONTEXT // 4})),
    ("gpt_neox", rope(partial_rotary_factor=0.5)),
    (
        "phi3",
        {
            ORIGINAL: 64,
            **rope(rope_type="longrope", short_factor=[1.5] * 16, long_factor=[3.0] * 16),
        },
    ),
    (
        "gemma3_text",
        {
            "layer_types": ["sliding_attention", "full_attention"],
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 777.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 333.0},
            },
        },
    ),
]
SCORER = """
import json, sys, token_surprise
for name, text in json.load(sys.stdin):
    scores = token_surprise.load(name, device="cpu", engine="batched").score(text)
    print(json.dumps([(token.id, token.logprob) for token in scores.tokens]))
"""


@pytest.fixture
def run_there(python, host_variables):
    def lines(program, given=None):
        variables = {**host_variables, "PYTHONPATH": str(ROOT)}
        command = [python, "-c", program]
        output = subprocess.check_output(command, input=json.dumps(given), env=variables, text=True)
        return [json.loads(line) for line in output.splitlines()]

    return lines


def test_smollm2_and_models_that_transformers_5_saved_give_the_same_numbers(run_there, tmp_path):
    text, calls, modules = " ".join(tiny.CORPUS), [], []
    for number, (architecture, changes) in enumerate(SAVED_BY_5):
        modules.append(tiny.save(tmp_path / str(number), architecture, **changes).eval())
        calls.append((str(tmp_path / str(number)), text))
    ids = tiny.sentencepiece_style().encode(text)
    *scored, digits = run_there(SCORER, [*calls, (SMOL, "x =  42")])
    for module, tokens in zip(modules, scored, strict=True):
        expected = plain_logprobs(module, ids)[range(len(ids) - 1), ids[1:]]
        assert [index for index, _ in tokens] == ids[1:]
        assert [logprob for _, logprob in tokens] == pytest.approx(expected, abs=1e-3)
    # SmolLM2 reads digits as it was trained to.
    assert -sum(logprob for _, logprob in digits) / math.log(2) == pytest.approx(36.23, abs=0.01)


def test_our_list_of_that_versions_models_is_right(run_there):
    (listed,) = run_there(
        "import json; from transformers.models.auto import modeling_auto as auto;"
        "kinds = ('CAUSAL_LM', 'MASKED_LM', 'IMAGE_TEXT_TO_TEXT');"
        "lists = [getattr(auto, f'MODEL_FOR_{kind}_MAPPING_NAMES') for kind in kinds];"
        "print(json.dumps([name for names in lists for name in names]))"
    )
    assert set(listed) == set(MODEL_TYPES.split())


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
