"""A model's file that is cut short is named, and the kernels' cache never spoils a run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
from huggingface_hub import hf_hub_download

import token_surprise
from tests import tiny
from tests.helpers import GPT2, ROOT, user

FILES = [
    *[("whole", name) for name in ("model.safetensors", "config.json", "generation_config.json")],
    *[("whole", name) for name in ("tokenizer.json", "tokenizer_config.json")],
    ("shards", "model-00002-of-00004.safetensors"),
    ("shards", "model.safetensors.index.json"),
    ("pickled", "pytorch_model.bin"),
    ("merges", "merges.txt"),
    ("merges", "vocab.json"),
    ("adapter", "adapter_model.safetensors"),
    ("adapter", "adapter_config.json"),
]


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    root = tmp_path_factory.mktemp("layouts")
    module = tiny.save(root / "whole", "llama", tiny.TOOL_TEMPLATE)
    for name in ("shards", "pickled"):
        shutil.copytree(root / "whole", root / name, ignore=shutil.ignore_patterns("model.*"))
    module.save_pretrained(root / "shards", max_shard_size="300KB")
    torch.save(module.state_dict(), root / "pickled/pytorch_model.bin")
    tiny.build("gpt2", vocab_size=50257, hidden_size=16).save_pretrained(root / "merges")
    for name in ("vocab.json", "merges.txt"):
        shutil.copyfile(hf_hub_download(GPT2, name), root / "merges" / name)
    peft.get_peft_model(module, peft.LoraConfig(r=2)).save_pretrained(root / "adapter")
    return root


@pytest.mark.parametrize(("layout", "name"), FILES)
def test_a_file_that_is_cut_short_is_named(layout, name, layouts, tmp_path):
    folder = shutil.copytree(layouts / layout, tmp_path / layout)
    options = {"model": layouts / "whole", "adapter": folder} if layout == "adapter" else {}
    data = (folder / name).read_bytes()

    def load():
        return token_surprise.load(options.get("model", folder), adapter=options.get("adapter"))

    assert load().score("Owls").summary.bits
    for size in (len(data) // 2, 0):
        (folder / name).write_bytes(data[:size])
        with pytest.raises(token_surprise.InputError, match=name):
            load()


def test_a_chat_template_that_is_cut_short_is_named(layouts, tmp_path):
    folder = shutil.copytree(layouts / "whole", tmp_path / "whole")
    (folder / "chat_template.jinja").write_text(tiny.TOOL_TEMPLATE[:200])
    with pytest.raises(token_surprise.InputError, match=r"chat_template\.jinja"):
        token_surprise.load(folder).chat(user("Hi"))


# It prints a token's log-probability by a kernel, and whether the kernel came from the cache.
REDUCING = """
import inspect, json, resource, sys, torch
from inference.backends.local.kernels.cpu.torch_ops import reduce_logits

if sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
table = torch.zeros(1, 10)
reduce_logits.reduce(torch.zeros(1, 16), torch.tensor([0]), 0, torch.eye(4)[[0] * 16].T, table)
kernel = inspect.getclosurevars(reduce_logits._reduce).nonlocals["parallel"]
print(json.dumps([round(table[0, 1].exp().item(), 4), bool(kernel.stats.cache_hits)]))
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Runs a kernel in a new process, from a copy of the sources that has a cache of its own."""
    ignored = shutil.ignore_patterns("*.nb?")
    shutil.copytree(ROOT / "inference", tmp_path / "inference", ignore=ignored)
    variables = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ""}

    def run(*arguments):
        command = [sys.executable, "-B", "-c", REDUCING, *arguments]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))

    return run


@pytest.mark.own_environment
def test_the_kernels_compile_on_a_full_disk_and_over_a_damaged_cache(run_kernel, tmp_path):
    assert run_kernel("with a full disk") == [1 / 16, False]
    assert run_kernel() == [1 / 16, False]
    for path in (tmp_path / "cache").rglob("*.nb?"):
        data = path.read_bytes()
        path.write_bytes(data[:2000] + bytes(4096) + data[6096:])  # a block that was never written
    assert run_kernel() == [1 / 16, False]
    assert run_kernel() == [1 / 16, True]


@pytest.mark.own_environment
def test_a_change_to_any_source_of_a_kernel_compiles_it_anew(run_kernel, tmp_path):
    assert run_kernel() == [1 / 16, False]
    source = Path(tmp_path, "inference/backends/local/kernels/cpu/reduce_row.py")
    changed, count = re.subn(r"out\[1\] = .+", "out[1] = 0", source.read_text())  # the logprob
    assert count == 1
    source.write_text(changed)
    assert run_kernel() == [1, False]
