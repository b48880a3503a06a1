"""Runs tests with the lowest versions that `requirements.txt` allows.

Gradio cannot be installed beside the lowest transformers, which only an Endpoint uses. So there are
two environments: one without the page's libraries, and one with the lowest transformers 5.
An old torch comes with gigabytes of CUDA; `TORCH=torch==2.13.0` takes that one instead.
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOLS = ["pytest", "hypothesis", "playwright", "openai"]
OF_THE_PAGE = {"gradio", "fastapi", "fastapi-offline"}
# Gradio and transformers 5 need later releases of these, and pip chooses them.
RAISED_BY_THE_PAGE = {
    "huggingface_hub",
    "tokenizers",
    "safetensors",
    "accelerate",
    "peft",
    "fastapi",
}
# These tests name an engine, and with an old transformers their models use a slower one.
SLOWER = "not (gpt2 or opt- or gemma] or plain-dtype)"
TESTS = {
    "endpoint": ["--noconftest", "tests/gpu", "-k", SLOWER],
    "page": [
        *("tests/unit", "tests/gpu", "tests/models/test_half_weights.py"),
        *("tests/models/test_gguf.py", "tests/models/http/test_families.py"),
        *("-k", f"not page and {SLOWER}"),
    ],
}


def lowest(kind):
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = {re.split("[<>=]", line)[0]: re.sub(r",<[\d.]+", "", line) for line in lines}
    pins["torch"] = os.environ.get("TORCH", pins["torch"])
    if kind == "endpoint":
        return [pin.replace(">=", "==") for name, pin in pins.items() if name not in OF_THE_PAGE]
    pins["transformers"] = "transformers>=5.0"
    return [p if name in RAISED_BY_THE_PAGE else p.replace(">=", "==") for name, p in pins.items()]


def passes(kind, folder, arguments):
    venv.create(folder, with_pip=True)
    python = str(folder / "bin/python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", *lowest(kind), *TOOLS], check=True)
    return not subprocess.call([python, "-m", "pytest", "-q", *TESTS[kind], *arguments], cwd=ROOT)


if __name__ == "__main__":
    outcomes = [passes(kind, Path(sys.argv[1], kind).resolve(), sys.argv[2:]) for kind in TESTS]
    sys.exit(not all(outcomes))
