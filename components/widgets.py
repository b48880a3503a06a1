"""Parts of the page that our own scripts draw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from components.assets import SCRIPTS, markup, plotly_script, read, scripts_version

Defaults = dict[str, tuple[str, Any]]  # each input's label and initial value, by its id


def widget(script: str, **props: Any) -> gr.HTML:
    """Create a part of the page that a script draws, from the widget's value and `props`.

    The script, such as `chat/chat.js`, draws into the HTML file of the same name, and must be
    listed in `frame/widget_registry.js`. The markup never mentions the value: Gradio would evaluate
    a visitor's text as a template.
    """
    return gr.HTML(
        html_template=markup(script.removesuffix(".js") + ".html"),
        js_on_load=read("frame/mount_widget.js"),
        script=script,
        scripts_version=scripts_version(),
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
        widget("frame/fold.js", title=title, defaults=defaults)
        with gr.Column(elem_classes="fold-body"):
            yield


def _serve_script(request: Request) -> Response:
    """Serve one of the page's scripts. Any other path gets a 404."""
    path = f"{request.path_params['folder']}/{request.path_params['name']}"
    if path not in SCRIPTS:
        return Response(status_code=404)
    # The address names the version, so a browser may keep the script for good.
    is_current = request.path_params["version"] == scripts_version()
    caching = "max-age=31536000" if is_current else "no-store"
    return Response(read(path), media_type="text/javascript", headers={"Cache-Control": caching})


# Whatever stands in front of Gradio passes this prefix on.
SCRIPT_ROUTES = [
    Mount("/gradio_api/scripts/plotly", StaticFiles(directory=plotly_script().parent)),
    Route("/gradio_api/scripts/{version}/{folder}/{name}", _serve_script),
]
