"""The whole page: its header, tabs and theme."""

import asyncio
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr

from components import assets, chat, compare, files, questions, surprise, widgets
from components.frame.masthead import Masthead
from inference.limits import Limits
from inference.serving.pool import ModelPool
from inference.serving.result_store import IDLE_SECONDS
from inference.serving.run import Service
from inference.settings import is_zero_gpu

STYLES = (
    *assets.READING_STYLES,
    "chat.css",
    "surprise.css",
    "compare.css",
    "files.css",
    "why.css",
    "questions.css",
    "next.css",
)
TABS = {"Chat": chat, "Token surprise": surprise, "Compare": compare, "Files": files}
MOST_THREADS, SPARE_THREADS = 1024, 40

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
            self.unload(Masthead(service).stop)
            with gr.Tabs():
                for name, tab in TABS.items():
                    with gr.Tab(name, render_children=True):
                        self.unload(tab.build(service).stop)
                for name, build in (own_tabs or {}).items():
                    with gr.Tab(name):
                        build()
            for runs in questions.build(service):
                self.unload(runs.stop)
            self.unload(self._sweep_later)
        # A run that skipped the queue would be left half done. Our own limit on requests binds
        # before this size, which on ZeroGPU would otherwise be 1.
        self.queue(api_open=False, max_size=sys.maxsize)

    async def _sweep_later(self) -> None:
        asyncio.get_running_loop().call_later(IDLE_SECONDS, self.service.kept.sweep)

    def launch(self, **options: Any) -> Any:
        """Gradio takes a page's look and routes at launch, so whoever launches it gets them."""
        return super().launch(**{**self.launch_options(), **options})

    def launch_options(self) -> dict[str, Any]:
        return {
            # Our own limit on requests must bind first: it refuses, where Gradio would stall.
            "max_threads": (self.service.limits.limit_queue or MOST_THREADS) + SPARE_THREADS,
            # On Kaggle, SageMaker and Colab, Gradio would open a public link by itself.
            "share": False,
            "enable_monitoring": False,
            # We keep nothing in Gradio's sessions, each of which holds a copy of the page.
            "state_session_capacity": 32,
            "theme": _theme(),
            "css": assets.read(*STYLES),
            "favicon_path": assets.PATHS["icon.svg"],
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
