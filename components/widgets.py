"""Parts of the page that our own scripts draw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr

from components.assets import markup, read


def widget(name: str, helpers: tuple[str, ...] = (), **props: Any) -> gr.HTML:
    """A part of the page that `NAME.js` draws into `NAME.html`, from its value and `props`.

    The markup never mentions the value: Gradio would evaluate a visitor's text as a template.
    """
    return gr.HTML(
        html_template=markup(name),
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
