"""Other engines. Each runs as a script, so that it may live in an environment of its own."""

import argparse
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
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
    command = [python, str(Path(__file__).with_name(f"with_{peer}.py"))]
    return subprocess.check_output(command, input=json.dumps(request), text=True).splitlines()


def compare(flags: argparse.Namespace, jobs: dict[str, Any]) -> None:
    folder = flags.model
    if not os.path.isdir(folder):
        folder = str(Path(hf_hub_download(flags.model, "config.json")).parent)
    rows = []
    for module, name in PEERS.items():
        if not (python := getattr(flags, module)):
            print(f"{name} is not installed; skipped.", file=sys.stderr)
            continue
        lines = run_script(python, module, {"folder": folder, **jobs})
        rows += [json.loads(line) for line in lines if line.startswith('["')]
    if rows:
        print_table(["Peer", "Score, s", "Generate, s", f"{jobs['visitors']} visitors, s"], rows)
