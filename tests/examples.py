"""Runs the examples on a page of the docs, with its commands in this process."""

import io
import re
import shlex
import subprocess
import sys

from tests.helpers import ROOT
from token_surprise.cli import App, build_parser, main

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^(?:.*<<'END'\n(?s:.*?)^END|.+)$", re.MULTILINE)
OURS = re.compile(r"(?:(.+) \| )?(?:\.venv/bin/)?token-surprise (.+)")
FOR_THE_SHELL = ("cat ", "curl ", "echo ", "gzip ", "printf ")
# They install, upload or measure. `tests/installs` does the installing in its own way.
LEFT_OUT = ("make ", "pip ", "hf upload ", "vllm serve ", ".venv/bin/python -m benchmarks.")
# These flags name a server or a file that only the reader has.
ONLY_PARSED = {"--vllm-url", "--model_path"}
GUIDES = ("teaching", "study", "tuning")  # `tests/installs/test_install.py` runs them


def pages_with_examples():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return {page.stem: text for page in pages if BLOCK.search(text := page.read_text("utf-8"))}


def run_page(text, monkeypatch):
    names = {}
    for language, block in BLOCK.findall(text):
        if language == "python":
            exec(block, names)
        else:
            for command in COMMAND.findall(block.replace("\\\n", "")):
                run_command(command, monkeypatch)


def run_command(command, monkeypatch):
    if ours := OURS.fullmatch(command):
        piped = shell(ours[1]) if ours[1] else b""
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        run_ours(shlex.split(ours[2], comments=True))
    elif command.startswith("export "):
        monkeypatch.setenv(*shlex.split(command)[1].split("=", 1))
    elif command.startswith(FOR_THE_SHELL):
        print(shell(command).decode(), end="")
    else:
        assert command.startswith(LEFT_OUT), f"no test runs this example: {command}"


def run_ours(arguments):
    if ONLY_PARSED & set(arguments):
        build_parser().parse_args(arguments)
    elif arguments[0] == "serve":
        App(arguments[1:])  # checks every setting, but neither loads nor listens
    else:
        main(arguments)


def shell(command):
    return subprocess.check_output(["sh", "-ec", command])
