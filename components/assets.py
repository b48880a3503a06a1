"""The page's own markup, scripts and styles, which live in `static/`."""

from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

from components.scales import CHANGE, SCALES

PATHS = {path.name: path for path in Path(__file__).with_name("static").glob("*/*")}
# What draws a scored text, on the page and in an exported file alike.
READING_SCRIPTS = (
    "tokens.js",
    "heatmap.js",
    "legend.js",
    "inspector.js",
    "summary.js",
    "reading.js",
)
RESULTS_SCRIPTS = (*READING_SCRIPTS, "table.js", "results.js")
READING_STYLES = ("page.css", "heatmap.css", "reading.css", "results.css")


def read(*names: str) -> str:
    return "\n".join(PATHS[name].read_text(encoding="utf-8") for name in names)


def markup(name: str, **parts: str) -> str:
    """`$results` stands for the markup that `results.js` draws into."""
    return Template(read(f"{name}.html")).substitute(results=read("results.html"), **parts)


def scales() -> list[dict[str, Any]]:
    return [asdict(scale) for scale in SCALES]


def change_scale() -> dict[str, Any]:
    return asdict(CHANGE)
