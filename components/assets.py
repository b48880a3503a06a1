"""The page's own markup, scripts and styles, which lie beside their Python.

Each is named by its path from this folder, such as `frame/dom.js`.
"""

import hashlib
import re
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from components.scales import CHANGE, KL, LENS_SCALE, REPLY, scales_for

FOLDER = Path(__file__).parent
SCRIPTS = frozenset(path.relative_to(FOLDER).as_posix() for path in FOLDER.glob("*/*.js"))
# A script's import always names the folder, as in `from "../frame/dom.js";`.
IMPORTED = re.compile(r'(?<= from ")\.\./(\w+/\w+\.js)(?=";)')
# What the page and an exported file both need.
SHARED_STYLES = (
    "frame/page.css",
    "heatmap/heatmap.css",
    "heatmap/viewer.css",
    "results/results.css",
    "plots/chart.css",
)


def read(*paths: str) -> str:
    """Return the text of some files, one after another."""
    return "\n".join((FOLDER / path).read_text(encoding="utf-8") for path in paths)


@cache
def scripts_version() -> str:
    """Return a short name that changes whenever any script does."""
    return hashlib.sha256(read(*sorted(SCRIPTS)).encode()).hexdigest()[:12]


def plotly_script() -> Path:
    return Path(str(files("plotly") / "package_data/plotly.min.js"))


def modules(path: str) -> dict[str, str]:
    """Return the source of a script and of all that it imports, by path.

    The imports lose their `../`, so that an import map can resolve them with no server.
    """
    source = read(path)
    sources = {path: IMPORTED.sub(r"\1", source)}
    for imported in IMPORTED.findall(source):
        sources |= modules(imported)
    return sources


def markup(path: str, **parts: str) -> str:
    """Return an HTML file with each `$name` filled in from `parts`.

    `$results` and `$comparison` always stand for the markup of those two shared views.
    """
    parts["comparison"] = read("compare/comparison_view.html")
    parts["results"] = Template(read("results/results.html")).substitute(parts)
    return Template(read(path)).substitute(parts)


@cache
def shade_colours() -> dict[int, str]:
    """Return each shade's colour in the light theme. Cool shades are the negative ones."""
    colours: dict[int, str] = {}
    declarations = re.findall(r"--(shade|cool)-(\d): (#\w+)", read("heatmap/heatmap.css"))
    for kind, number, colour in declarations:
        shade = -int(number) if kind == "cool" else int(number)
        colours.setdefault(shade, colour)  # the light theme comes first in the style sheet
    return {**colours, 0: "#ffffff"}


def scales(is_hosted: bool = False) -> list[dict[str, Any]]:
    """Return the heatmap's colour scales as a widget's props, with the default first."""
    return [asdict(scale) for scale in scales_for(is_hosted)]


def reply_scale() -> dict[str, Any]:
    """Return the colour scale for the probabilities of a reply's tokens, as a widget's prop."""
    return asdict(REPLY)


def lens_scale() -> dict[str, Any]:
    """Return the colour scale for ranks in the logit lens, as a widget's prop."""
    return asdict(LENS_SCALE)


def comparison_scales() -> dict[str, Any]:
    """Return a comparison's colour scales by key: KL divergence, and the change in surprisal."""
    return {scale.key: asdict(scale) for scale in (KL, CHANGE)}


def result_scales() -> dict[str, Any]:
    """Return the scales that `results/results.js` takes, on the page and in an exported file."""
    return {
        "scales": scales(),
        "hosted_scales": scales(is_hosted=True),
        "compared_scales": comparison_scales(),
    }
