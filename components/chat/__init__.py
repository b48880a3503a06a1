"""The Chat tab. Conversations live in the visitor's browser, and come with each request."""

import math
import time
from itertools import accumulate
from typing import Any

import gradio as gr

from components import assets, packing, widgets
from components.chat.markdown import as_typed, to_html
from components.controls import Controls, text_box
from components.examples import OPENERS, STEERED, SYSTEM_PROMPTS
from components.runs import Runs, Views, batches, views_of
from inference.backends.protocol import Cancel
from inference.model import Model
from inference.results.records import GeneratedToken
from inference.serving.run import Run, Service
from inference.settings import Sampling
from inference.text.chat import check_messages

SECONDS_PER_VIEW = 0.12
LABELS = {
    "temperature": "Temperature",
    "max_new_tokens": "Length",
    "top_p": "Top-p",
    "top_k": "Top-k",
    "min_p": "Min-p",
    "repetition_penalty": "Repetition penalty",
    "seed": "Seed",
}


def build(service: Service) -> Runs:
    def render_markdown(texts: list[str]) -> list[str]:
        """For replies opened from a file, whose own markup could not be trusted."""
        most = service.limits.limit_characters or math.inf
        sizes = zip(texts, accumulate(map(len, texts)), strict=True)
        # Past the limit a saved chat still opens whole, but as plain text.
        return [to_html(text) if size <= most else as_typed(text) for text, size in sizes]

    with gr.Row():
        with gr.Column(scale=15, min_width=320):
            chat = widgets.widget(
                "chat",
                openers=OPENERS,
                steered=STEERED,
                settings=["system_prompt", *LABELS],
                scale_of_surprisal=assets.scales()[0],
                server_functions=[render_markdown],
            )
        with gr.Column(scale=5, min_width=280):
            system_prompt = text_box(
                "System prompt",
                "setting-system_prompt",
                SYSTEM_PROMPTS["Helpful"],
                lines=3,
                placeholder="Instructions that the model reads before the conversation.",
            )
            widgets.widget("presets", texts=SYSTEM_PROMPTS, box=system_prompt.elem_id)
            with widgets.folded("Sampling"):
                controls = Controls(Sampling, LABELS, service.limits)

    def work(run: Run, asked: dict[str, Any]) -> Views:
        sampling = controls.read(asked["settings"])
        check_messages(asked["messages"])
        yield from views_of(run, write_reply, asked["model"], asked, sampling)

    return Runs(service, chat, work)


def write_reply(
    model: Model, cancel: Cancel, asked: dict[str, Any], sampling: dict[str, Any]
) -> Views:
    generation = model.chat(
        asked["messages"], begin=asked["begin"], cancel=cancel, show_sampling=True, **sampling
    )
    vocabulary = model.tokenizer.vocabulary
    yield {
        "prompt": vocabulary.spell_out(generation.prompt_ids),
        "dropped": generation.dropped_messages,
    }
    tokens: list[GeneratedToken] = []
    slices: list[str] = []
    began, counted_from = 0.0, 0
    for batch in batches(generation, SECONDS_PER_VIEW):
        now = time.perf_counter()
        tokens += batch
        if not began and len(tokens) > len(
            generation.begun_ids
        ):  # reading the prompt is not writing
            began, counted_from = now, len(tokens)
        slices = [*slices, packing.pack(batch, vocabulary)]
        text = "".join(token.text for token in tokens)
        reason = tokens[-1].finish_reason
        is_full = len(generation.prompt_ids) + len(tokens) >= model.info.context_length
        yield {
            "state": "done" if reason else "writing",
            "html": to_html(text),
            "slices": slices,
            "rate": (len(tokens) - counted_from) / (now - began) if 0 < began < now else None,
            "limit": ("context" if is_full else "length") if reason == "length" else None,
        }
