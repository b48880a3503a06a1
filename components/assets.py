"""The page's own markup, scripts and styles, which lie beside their Python."""

import re
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from components.scales import CHANGE, KL, LENS, REPLY, scales_for

FOLDER = Path(__file__).parent
PATHS = {p.name: p for p in FOLDER.glob("*/*") if p.suffix in (".js", ".css", ".html", ".svg")}
IMPORTED = re.compile(r'(?<= from ")[./\w]+/(\w+\.js)(?=";)')
READING_STYLES = ("page.css", "heatmap.css", "reading.css", "results.css", "chart.css")


def read(*names: str) -> str:
    return "\n".join(PATHS[name].read_text(encoding="utf-8") for name in names)


def plotly_script() -> Path:
    return Path(str(files("plotly") / "package_data/plotly.min.js"))


def modules(name: str) -> dict[str, str]:
    """A script and all that it imports, by file name. Their imports are by that name too."""
    source = read(name)
    found = {name: IMPORTED.sub(r"\1", source)}
    for imported in IMPORTED.findall(source):
        found |= modules(imported)
    return found


def markup(name: str, **parts: str) -> str:
    """`$results` and `$compared` stand for the markup that those scripts draw into."""
    parts["compared"] = read("compared.html")
    parts["results"] = Template(read("results.html")).substitute(parts)
    return Template(read(f"{name}.html")).substitute(parts)


@cache
def shade_colours() -> dict[int, str]:
    """The light theme's come first in the style sheet. Cool shades are the negative ones."""
    found = re.findall(r"--(shade|cool)-(\d): (#\w+)", read("heatmap.css"))
    colours = {int(n) * (-1 if kind == "cool" else 1): colour for kind, n, colour in found[::-1]}
    return {**colours, 0: "#ffffff"}


def scales(is_hosted: bool = False) -> list[dict[str, Any]]:
    return [asdict(scale) for scale in scales_for(is_hosted)]


def reply_scale() -> dict[str, Any]:
    return asdict(REPLY)


def lens_scale() -> dict[str, Any]:
    return asdict(LENS)


def compared_scales() -> dict[str, Any]:
    return {scale.key: asdict(scale) for scale in (KL, CHANGE)}


def result_scales() -> dict[str, Any]:
    """Give all the scales that `results.js` takes, on the page and in an exported file."""
    return {
        "scales": scales(),
        "hosted_scales": scales(is_hosted=True),
        "compared_scales": compared_scales(),
    }
