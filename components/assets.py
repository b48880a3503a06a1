"""The page's own markup, scripts and styles, which live in `static/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gradio as gr

from components.scales import CHANGE, SCALES

STATIC = Path(__file__).parent / "static"


def read(*names: str) -> str:
    return "\n".join((STATIC / name).read_text(encoding="utf-8") for name in names)


def widget(name: str, helpers: tuple[str, ...] = (), **props: Any) -> gr.HTML:
    """A part of the page that `NAME.js` draws into `NAME.html`, from its value and `props`.

    The markup never mentions the value: Gradio would evaluate a visitor's text as a template.
    """
    return gr.HTML(
        html_template=read(f"{name}.html"),
        js_on_load=read("dom.js", "links.js", *helpers, f"{name}.js"),
        apply_default_css=False,
        elem_classes="widget",
        **props,
    )


@contextmanager
def folded(title: str) -> Iterator[None]:
    """Settings behind a button. Gradio's accordion builds its inputs late, and drops edits."""
    with gr.Column(elem_classes="fold"):
        widget("fold", title=title)
        with gr.Column(elem_classes="fold-body"):
            yield


def scales() -> list[dict[str, Any]]:
    return [asdict(scale) for scale in SCALES]


def change_scale() -> dict[str, Any]:
    return asdict(CHANGE)
