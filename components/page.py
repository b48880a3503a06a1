"""The whole page: its header, tabs and theme."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from components import assets, chat_tab, surprise_tab
from components.runs import EVENT_OPTIONS, View, failure
from components.shared_model import SharedModel
from inference.errors import InputError
from inference.model import Model
from inference.settings import LoadOptions, is_zero_gpu

STYLES = ("page.css", "chat.css", "heatmap.css", "surprise.css")
ENGINES = {
    "tuned": "Kernels tuned for this CPU run the model, and visitors share its passes.",
    "batched": "transformers runs the model, and visitors share its passes.",
    "plain": "Plain transformers runs the model, for one visitor after another.",
}


class Page(gr.Blocks):
    def __init__(self, options: LoadOptions, model: Model | None = None) -> None:
        super().__init__(title="Token Surprise", analytics_enabled=False)
        self.shared_model = SharedModel(options, model)
        if is_zero_gpu():
            self.shared_model.get()  # ZeroGPU knows only the weights that are there at launch
        with self:
            header = assets.widget("header", model=options.model)
            with gr.Tabs():
                with gr.Tab("Chat"):
                    chat_runs = chat_tab.build(self.shared_model)
                with gr.Tab("Token surprise", render_children=True):
                    surprise_runs = surprise_tab.build(self.shared_model)
            self.load(self._describe_model, outputs=header, **EVENT_OPTIONS)
            self.unload(chat_runs.stop)
            self.unload(surprise_runs.stop)

    def launch(self, **options: Any) -> Any:
        """Gradio takes a page's look at launch, so it is given here for whoever launches it."""
        defaults = {
            "theme": _theme(),
            "css": assets.read(*STYLES),
            "favicon_path": assets.STATIC / "icon.svg",
            "footer_links": [],
            "run_history": False,
            "ssr_mode": False,
        }
        return super().launch(**{**defaults, **options})

    def _describe_model(self) -> Iterator[View]:
        if not self.shared_model.is_loaded:
            yield {"state": "loading", "message": "loading the model…"}
        try:
            info = self.shared_model.get().info
        except InputError as error:
            yield failure(error)
        else:
            yield {"state": "ready", "message": info.summary, "help": ENGINES[info.engine]}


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
