import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch
import transformers

import token_surprise
from inference.backends.local import hardware
from tests import tiny
from tests.helpers import ROOT, logprobs_of
from tests.reference import assert_matches_plain
from token_surprise import InputError


def refusal(*arguments, **options):
    with pytest.raises(InputError) as raised:
        token_surprise.load(*arguments, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("kind", ["bart", "t5", "vit"])
def test_a_model_that_is_not_causal_is_refused(kind, tmp_path):
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    assert f"is a {kind} model" in refusal(tmp_path)


def test_a_classifier_is_not_given_a_random_head(tiny_folder, tmp_path):
    shutil.copytree(tiny_folder(), tmp_path, dirs_exist_ok=True)
    transformers.AutoModelForSequenceClassification.from_pretrained(tiny_folder()).save_pretrained(
        tmp_path
    )
    assert "no weights for lm_head" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("config.json", "no config.json"),
        ("*.safetensors", "could not be loaded"),
        ("tok*", "tokenizer"),
    ],
)
def test_a_folder_that_lacks_a_file(tiny_folder, tmp_path, pattern, cause):
    shutil.copytree(tiny_folder("gpt2"), tmp_path / "m", ignore=shutil.ignore_patterns(pattern))
    assert cause in refusal(tmp_path / "m")


def test_bad_names_and_settings(tiny_folder):
    assert "no folder './nowhere'" in refusal("./nowhere")
    assert "no device 'cuda:99'" in refusal(tiny_folder(), device="cuda:99")
    assert "one of auto, exact, fast" in refusal(tiny_folder(), precision="best")
    assert "no revisions" in refusal(tiny_folder(), revision="v2")


def test_too_little_memory_is_said_before_loading(tiny_folder, monkeypatch):
    monkeypatch.setattr("inference.backends.local.device_memory.free_memory", lambda device: 1000)
    assert "choose a smaller model" in refusal(tiny_folder(), device="cpu")


def test_zero_gpu_does_not_ignore_a_memory_budget(tiny_folder, monkeypatch):
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    assert "leave out `max_memory`" in refusal(tiny_folder(), device="cpu", max_memory="cpu=1GiB")


class Hub(BaseHTTPRequestHandler):
    """Holds a private model, and one whose weights break off unless a token is sent."""

    def do_HEAD(self):
        parts = self.path.removeprefix("/api/models").split("/")
        codes = {"gated": (401, "GatedRepo"), "old": (404, "RevisionNotFound")}
        status, code = codes.get(parts[2], (401, "RepoNotFound"))
        body = b""
        has_token = self.headers["Authorization"] == "Bearer hf_test"
        if parts[2] == "flaky" or (parts[2] == "private" and has_token):
            file = Path(self.server.folder, parts[-1])
            status, code = (200, "") if file.is_file() else (404, "EntryNotFound")
            body = file.read_bytes() if file.is_file() else b""
        if self.command == "GET" and parts[-1] == "model.safetensors" and not has_token:
            body = body[: len(body) // 2]
        self.send_response(status)
        headers = {
            "X-Error-Code": code,
            "X-Repo-Commit": "c" * 40,
            "ETag": hashlib.sha1(body).hexdigest(),
        }
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


LOADS_EACH_LINE = """
import os, sys, token_surprise
from inference.serving.pool import ModelPool, LoadOptions

names = ["a/gated", "a/old", "a/private", "a/flaky", "a/unreachable"]
pool = ModelPool({name: LoadOptions(model=name) for name in names})
for line in sys.stdin:
    name, _, os.environ["HF_TOKEN"] = line.strip().partition(" ")
    try:
        with pool.use(name) as model:
            print(model.info.revision, flush=True)
    except token_surprise.InputError as error:
        print(error, flush=True)
"""


@contextmanager
def loading_from(port, home):
    """In a process of its own, because the Hub's address is read on import."""
    variables = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", LOADS_EACH_LINE]
    with subprocess.Popen(command, env=variables, cwd=ROOT, **pipes) as process:

        def load(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield load


@pytest.mark.own_environment
def test_the_hubs_refusals_a_private_model_a_failed_download_and_no_network(tmp_path, tiny_folder):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub, loading_from(hub.server_port, tmp_path) as load:
        hub.folder = tiny_folder()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        assert "is gated; accept its terms" in load("a/gated")
        assert "no such revision" in load("a/old")
        assert "no folder or public model named a/private" in load("a/private")
        assert load("a/private hf_test") == "c" * 40
        cut = load("a/flaky")
        assert "a/flaky could not be loaded" in cut and "try again" in cut
        assert load("a/flaky hf_test") == "c" * 40
        hub.shutdown()
        hub.server_close()
        assert "the Hub cannot be reached" in load("a/unreachable")


def test_code_that_comes_with_a_model_runs_only_if_trusted(tiny_folder, tmp_path):
    folder = Path(shutil.copytree(tiny_folder(), tmp_path / "own_code"))
    (folder / "own.py").write_text(
        "import transformers\n"
        "class Config(transformers.LlamaConfig):\n    model_type = 'own'\n"
        "class Model(transformers.LlamaForCausalLM):\n    config_class = Config\n"
    )
    config = json.loads((folder / "config.json").read_text())
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(
        json.dumps({**config, "model_type": "own", "auto_map": classes})
    )
    assert "`trust_remote_code=True`" in refusal(folder)
    assert token_surprise.load(folder, trust_remote_code=True).score("Owls").summary.bits > 0


def test_arguments_come_before_variables(tiny_folder, monkeypatch):
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", tiny_folder())
    monkeypatch.setenv("TOKEN_SURPRISE_PRECISION", "fast")
    fast, exact = token_surprise.load(), token_surprise.load(precision="exact")
    assert fast.name == tiny_folder()
    fast, exact = fast.score("Owls hunt."), exact.score("Owls hunt.")
    assert (fast.settings.precision, exact.settings.precision) == ("fast", "exact")
    assert logprobs_of(fast.tokens) == pytest.approx(logprobs_of(exact.tokens), abs=0.3)
    monkeypatch.setenv("TOKEN_SURPRISE_TRUST_REMOTE_CODE", "maybe")
    assert "TOKEN_SURPRISE_TRUST_REMOTE_CODE must be true or false" in refusal()


@pytest.mark.parametrize(
    ("device", "model_type", "dtype"),
    [
        ("cuda:0", "llama", torch.float16),
        ("cuda:1", "llama", torch.bfloat16),
        ("cuda", "llama", torch.float16),
        ("cuda:0", "gemma3_text", torch.float32),
        ("cuda:1", "gemma3_text", torch.bfloat16),
    ],
)
def test_the_number_format_suits_the_gpu_that_is_used(monkeypatch, device, model_type, dtype):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda n: [(7, 5), (9, 0)][n])
    config = transformers.AutoConfig.for_model(model_type, dtype="bfloat16")
    assert hardware.choose_dtype("fast", torch.device(device), config) == dtype


def test_a_language_model_that_also_sees_is_run_on_text(tmp_path):
    tokenizer = tiny.sentencepiece_style()
    tokenizer.save_pretrained(tmp_path)
    text = {"model_type": "mistral", "vocab_size": len(tokenizer), **tiny.GATED}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    config = transformers.Mistral3Config(text_config=text, vision_config=sizes)
    module = transformers.Mistral3ForConditionalGeneration(config).eval()
    module.save_pretrained(tmp_path)
    model, ids = token_surprise.load(tmp_path, device="cpu"), list(range(20, 300))
    assert (model.info.engine, model.info.notice) == ("batched", None)
    assert_matches_plain(model.score(ids).tokens, module, [1])
    assert_matches_plain(list(model.generate(ids, max_new_tokens=5, seed=1)), module, ids)
