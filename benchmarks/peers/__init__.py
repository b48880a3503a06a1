"""Other engines. Each runs as a script, so that it may live in an environment of its own."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from huggingface_hub import hf_hub_download

from benchmarks.common import print_table

PEERS = {"llama_cpp": "llama.cpp", "vllm": "vLLM"}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for module, name in PEERS.items():
        parser.add_argument(
            "--" + module.replace("_", "-"),
            metavar="PYTHON",
            default=sys.executable if find_spec(module) else None,
            help=f"A Python that has {name}. Default: this one, if it has.",
        )


def run_script(python: str, peer: str, request: dict[str, Any]) -> list[str]:
    """Run `with_PEER.py` in another Python, with `request` as JSON input, and return its lines."""
    command = [python, str(Path(__file__).with_name(f"with_{peer}.py"))]
    return subprocess.check_output(command, input=json.dumps(request), text=True).splitlines()


def folder_of(model: str) -> str:
    """Return a model's local folder: the path itself, or its folder in the Hugging Face cache."""
    return (
        model if os.path.isdir(model) else str(Path(hf_hub_download(model, "config.json")).parent)
    )


@contextmanager
def llama_cpp_replies(
    flags: argparse.Namespace, kind: str, new: int
) -> Iterator[Callable[[list[int]], float]]:
    """Start llama.cpp, and yield a function that times its reply of `new` tokens to a prompt.

    `kind` is the GGUF type of the weights, such as Q8_0.
    """
    command = [flags.llama_cpp, str(Path(__file__).with_name("with_llama_cpp.py"))]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as peer:

        def seconds_for(prompt: list[int]) -> float:
            print(json.dumps(prompt), file=peer.stdin, flush=True)
            return float(next(peer.stdout or iter(())))

        jobs = {"folder": folder_of(flags.model), "new": new, "one_by_one": kind}
        print(json.dumps(jobs), file=peer.stdin, flush=True)
        yield seconds_for


def compare(flags: argparse.Namespace, jobs: dict[str, Any]) -> None:
    """Run the jobs on each peer that is installed, and print a table of their times."""
    folder, rows = folder_of(flags.model), []
    for module, name in PEERS.items():
        if not (python := getattr(flags, module)):
            print(f"{name} is not installed; skipped.", file=sys.stderr)
            continue
        lines = run_script(python, module, {"folder": folder, **jobs})
        rows += [json.loads(line) for line in lines if line.startswith('["')]
    if rows:
        print_table(["Peer", "Score, s", "Generate, s", f"{jobs['visitors']} visitors, s"], rows)
