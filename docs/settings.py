"""Writes `settings.md` from the settings' own declarations. Run it after changing one."""

from collections.abc import Iterator
from dataclasses import Field
from pathlib import Path
from typing import Any

from inference.analyses.choices import PromptOptions
from inference.analyses.next import NextOptions
from inference.files.options import ChoiceOptions, PairOptions, TextOptions
from inference.limits import Limits
from inference.settings import LoadOptions, Sampling, ScoreOptions, Settings, schema_of
from token_surprise.hosting.endpoint import HandlerOptions
from token_surprise.serving import ServerOptions

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# Settings

A setting such as `top_p` is a keyword in Python, and the flag `--top-p`. Commands, `load` and
`serve` also read variables such as `TOKEN_SURPRISE_TOP_P`. `settings.py` writes this page.
"""
GROUPS: dict[str, list[type[Settings]]] = {
    "Loading": [LoadOptions],
    "Scoring": [ScoreOptions, NextOptions],
    "Sampling": [Sampling],
    "Files": [TextOptions, PairOptions, ChoiceOptions, PromptOptions],
    "Server": [ServerOptions, HandlerOptions],
    "Limits": [Limits],
}


def page() -> str:
    lines, listed = [OPENING], set[str]()
    for title, kinds in GROUPS.items():
        fields = {name: each for kind in kinds for name, each in kind.specs().items()}
        lines += [f"## {title}\n", "| Setting | Meaning |\n|---|---|"]
        lines += [_row(each) for name, each in fields.items() if name not in listed]
        lines.append("")
        listed |= fields.keys()
    return "\n".join(lines)


def _row(field: Field[Any]) -> str:
    meaning = " ".join(_sentences(field)).replace("|", "\\|").replace("<", "&lt;")
    return f"| `{field.name}` | {meaning.replace('*', '&ast;')} |"


def _sentences(field: Field[Any]) -> Iterator[str]:
    yield field.metadata["help"]
    if choices := schema_of(field.type).get("enum"):
        yield f"One of {', '.join(f'`{each}`' for each in choices)}."
    if field.default is True:
        yield "Default: on."
    elif field.default is not False and field.default not in (None, (), ""):
        yield f"Default: `{field.default}`."


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
