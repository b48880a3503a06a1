"""What each host needs in its entry file, its requirements and its README card."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from inference.settings import VARIABLE_PREFIX

INSTALLED = Path(__file__).parents[2]  # the folder that holds our three packages

# A package's range on the host, where it differs from ours. None leaves the package out.
VERSION_RANGES: dict[str, dict[str, str | None]] = {
    # The card chooses Gradio. ZeroGPU allows only some releases of torch, and we test the newest.
    "space": {"gradio": None, "torch": ">=2.8,<2.14"},
    # The Endpoint's own server shares the environment. transformers 5, the hub library that comes
    # with it and Gradio's Starlette would each stop it from starting.
    "endpoint": {
        **dict.fromkeys(["fastapi", "fastapi-offline", "gradio", "prometheus-client"]),
        **dict.fromkeys(["markdown-it-py", "openpyxl", "pandas", "scipy", "segno"]),
        **dict.fromkeys(["gguf", "icu4py", "llguidance", "pyarrow"]),
        "transformers": ">=4.51.3,<5",
        "huggingface-hub": ">=0.30,<1",
    },
}

ENTRY = '''"""Written by `token-surprise bundle`. The host's own variables come before these."""

import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))
{defaults}
{start}
'''
START_CODE = {
    "space": (
        "from token_surprise.cli import App\n\napp = App([])\ndemo = app.page\n\n"
        'if __name__ == "__main__":\n    app.launch()'
    ),
    "endpoint": "from token_surprise.hosting.endpoint import EndpointHandler",
}
ABOUT = "Token Surprise shows what a language model expected, token by token."


def files(host: str, settings: dict[str, Any], paths: dict[str, str]) -> dict[str, str]:
    """Return the text of the entry file, the requirements and the card, by their file names.

    The entry file sets the `settings` as defaults of environment variables. `paths` holds the
    settings whose value is a path relative to the bundle.
    """
    expressions = {name: repr(str(value)) for name, value in settings.items()}
    expressions |= {name: f"str(HERE / {path!r})" for name, path in paths.items()}
    if paths.get("model") == ".":
        # The model is the bundle's root, which an Endpoint passes to its handler as `path`.
        del expressions["model"]
    defaults = "".join(
        f'os.environ.setdefault("{VARIABLE_PREFIX}{name.upper()}", {expression})\n'
        for name, expression in expressions.items()
    )
    hub_model = None if "model" in paths else settings["model"]
    entry = "app.py" if host == "space" else "handler.py"
    return {
        entry: ENTRY.format(defaults=defaults, start=START_CODE[host]),
        "requirements.txt": _requirements(host, settings),
        "README.md": _space_card(hub_model) if host == "space" else _endpoint_card(hub_model),
    }


def _requirements(host: str, settings: dict[str, Any]) -> str:
    """Return our requirements.txt with the host's version ranges, less the packages it omits."""
    ranges = dict(VERSION_RANGES[host])
    if host == "endpoint":
        if "quantize" not in settings:
            ranges["bitsandbytes"] = None
        if "adapter" not in settings:
            ranges["peft"] = None
    lines = []
    for line in _our_requirements():
        package = re.split(r"[^\w-]", line)[0].replace("_", "-")  # "torch>=2.8" gives "torch"
        if package not in ranges:
            lines.append(f"{line}\n")
        elif ranges[package] is not None:
            lines.append(f"{package}{ranges[package]}\n")
    return "".join(lines)


def _our_requirements() -> list[str]:
    """Return our requirements, from a checkout's file or else the package's metadata."""
    if (INSTALLED / "pyproject.toml").exists() and (INSTALLED / "app.py").exists():  # a checkout
        return (INSTALLED / "requirements.txt").read_text().splitlines()
    return [line for line in metadata.requires("token-surprise") or [] if "extra ==" not in line]


def _card(keys: dict[str, Any], body: str) -> str:
    """Return a README whose YAML header has those of the `keys` that have a value."""
    header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items() if value)
    return f"---\n{header}---\n\n# Token Surprise\n\n{ABOUT}\n\n{body}\n"


def _space_card(hub_model: str | None) -> str:
    keys = {
        "title": "Token Surprise",
        "short_description": "See what a language model expected, token by token",
        "sdk": "gradio",
        "sdk_version": metadata.version("gradio"),
        "python_version": "3.12",
        "app_file": "app.py",
        "models": [hub_model] if hub_model else None,
    }
    return _card(
        keys,
        "In the Space's settings, set the variable `GRADIO_SSR_MODE` to `false`. "
        "`TOKEN_SURPRISE_MODEL` changes the model; a private one needs the secret `HF_TOKEN`.",
    )


def _endpoint_card(hub_model: str | None) -> str:
    return _card(
        {"tags": ["endpoints-template"], "pipeline_tag": "text-generation"},
        f"Deploy this repository as an Inference Endpoint with the Custom task. It runs "
        f"{hub_model or 'the model that it holds'}, and answers "
        '`{"inputs": "some text", "parameters": {"task": "surprise"}}`. '
        "The other tasks are `generate`, `generations` and `chat`.",
    )
