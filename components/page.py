"""The whole page: its header, tabs and theme."""

import asyncio
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr

from components import assets, widgets
from components.chat.tab import build as build_chat
from components.compare.tab import build as build_compare
from components.files.tab import build as build_files
from components.frame.masthead import Masthead
from components.questions.registry import build as build_questions
from components.surprise.tab import build as build_surprise
from inference.limits import Limits
from inference.serving.pool import ModelPool
from inference.serving.result_store import IDLE_SECONDS
from inference.serving.run import Service
from inference.settings import is_zero_gpu

STYLES = (
    *assets.SHARED_STYLES,
    "chat/chat.css",
    "surprise/surprise.css",
    "compare/compare.css",
    "files/files.css",
    "questions/why.css",
    "questions/questions.css",
    "questions/next.css",
)
TABS = {
    "Chat": build_chat,
    "Token surprise": build_surprise,
    "Compare": build_compare,
    "Files": build_files,
}
MAX_THREADS = 1024  # if there is no limit on requests
SPARE_THREADS = 40

OwnTabs = Mapping[str, Callable[[], object]]  # each function builds a tab out of Gradio's parts


class Page(gr.Blocks):
    def __init__(
        self, pool: ModelPool, limits: Limits | None = None, own_tabs: OwnTabs | None = None
    ) -> None:
        super().__init__(title="Token Surprise", analytics_enabled=False)
        self.pool = pool
        self.service = service = Service(pool, limits or Limits())
        if is_zero_gpu():
            pool.load_all()  # ZeroGPU knows only the weights that are there at launch
        with self:
            # Building a part puts it on the page. `unload` stops its work when a visitor leaves.
            self.unload(Masthead(service).stop)
            with gr.Tabs():
                for name, build_tab in TABS.items():
                    with gr.Tab(name, render_children=True):
                        self.unload(build_tab(service).stop)
                for name, build in (own_tabs or {}).items():
                    with gr.Tab(name):
                        build()
            for runs in build_questions(service):
                self.unload(runs.stop)
            self.unload(self._remove_idle_results_later)
        self.queue(
            api_open=False,  # a run that skipped the queue would be left half done
            max_size=sys.maxsize,  # we limit requests ourselves, and on ZeroGPU the default is 1
        )
        # After each event, Gradio would summarise thousands for a monitoring page that is off.
        self._queue.ANAYLTICS_CACHE_FREQUENCY = sys.maxsize  # Gradio's spelling

    async def _remove_idle_results_later(self) -> None:
        """When a visitor leaves, schedule the removal of all idle results, `IDLE_SECONDS` later.

        This is async so that Gradio calls it on the event loop, which `call_later` needs.
        """
        asyncio.get_running_loop().call_later(IDLE_SECONDS, self.service.result_store.sweep)

    def launch(self, **options: Any) -> Any:
        """Launch with the page's look and routes, which Gradio takes only at launch."""
        return super().launch(**{**self.launch_options(), **options})

    def launch_options(self) -> dict[str, Any]:
        """Return Gradio's launch options for the page. Options given to `launch` override them."""
        return {
            # Give Gradio more threads than our limit on requests. A request over the limit then
            # gets our refusal, and does not hang while it waits for a thread.
            "max_threads": (self.service.limits.limit_queue or MAX_THREADS) + SPARE_THREADS,
            # On Kaggle, SageMaker and Colab, Gradio would open a public link by itself.
            "share": False,
            "enable_monitoring": False,
            # We keep nothing in Gradio's sessions, each of which holds a copy of the page.
            "state_session_capacity": 32,
            "theme": _theme(),
            "css": assets.read(*STYLES),
            "favicon_path": assets.FOLDER / "frame/icon.svg",
            "footer_links": [],
            "run_history": False,
            "ssr_mode": False,
            "app_kwargs": {"routes": [*widgets.SCRIPT_ROUTES]},
        }


def _theme() -> gr.themes.Base:
    # Only the visitor's own fonts, so that nothing is fetched from another host.
    return gr.themes.Base(
        primary_hue="orange",
        neutral_hue="stone",
        font=["system-ui", "-apple-system", "Segoe UI", "Noto Sans", "sans-serif"],
        font_mono=["ui-monospace", "Menlo", "Consolas", "monospace"],
        radius_size="md",
    ).set(
        body_background_fill="#faf9f7",
        body_background_fill_dark="#141210",
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_400",
        block_background_fill_dark="#1e1b19",
        block_radius="10px",
        block_title_text_color="*neutral_700",
        block_title_text_weight="600",
        block_info_text_color="*neutral_600",
        input_background_fill="*neutral_100",
        input_background_fill_dark="*neutral_800",
        input_placeholder_color="*neutral_500",
        input_placeholder_color_dark="*neutral_400",
        color_accent="*primary_700",
        slider_color="*primary_600",
    )
