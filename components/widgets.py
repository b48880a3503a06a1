"""Parts of the page that our own scripts draw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from components.assets import FOLDER, PATHS, markup, plotly_script, read

Defaults = dict[str, tuple[str, Any]]  # each input's label and first value, by its id


def widget(name: str, **props: Any) -> gr.HTML:
    """A part of the page that `NAME.js` draws into `NAME.html`, from its value and `props`.

    The markup never mentions the value: Gradio would evaluate a visitor's text as a template.
    """
    return gr.HTML(
        html_template=markup(name),
        js_on_load=read("start.js"),
        script=name,
        apply_default_css=False,
        elem_classes="widget",
        **props,
    )


@contextmanager
def folded(title: str, defaults: Defaults) -> Iterator[None]:
    """Put settings behind a button, which names those that are not at their `defaults`.

    Gradio's own accordion builds its inputs late, and drops edits.
    """
    with gr.Column(elem_classes="fold"):
        widget("fold", title=title, defaults=defaults)
        with gr.Column(elem_classes="fold-body"):
            yield


def _script(request: Request) -> Response:
    folder, name = request.path_params["folder"], request.path_params["name"]
    if not name.endswith(".js") or PATHS.get(name) != FOLDER / folder / name:
        return Response(status_code=404)
    return Response(read(name), media_type="text/javascript", headers={"Cache-Control": "no-cache"})


# Whatever stands in front of Gradio passes this prefix on.
SCRIPT_ROUTES = [
    Mount("/gradio_api/scripts/plotly", StaticFiles(directory=plotly_script().parent)),
    Route("/gradio_api/scripts/{folder}/{name}", _script),
]
