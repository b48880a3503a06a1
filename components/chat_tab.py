"""The Chat tab. The conversation lives in the visitor's browser, and comes with each request."""

import time
from collections.abc import Generator, Iterator
from typing import Any

import gradio as gr

from components import assets
from components.controls import Controls
from components.examples import OPENERS, SYSTEM_PROMPTS
from components.markdown import to_html
from components.runs import Runs, View, batches
from components.shared_model import SharedModel
from inference.backend import Cancel
from inference.model import Model
from inference.results import GeneratedToken
from inference.settings import Sampling

SECONDS_PER_VIEW = 0.1
LABELS = {
    "temperature": "Temperature",
    "max_new_tokens": "Length",
    "top_p": "Top-p",
    "top_k": "Top-k",
    "min_p": "Min-p",
    "repetition_penalty": "Repetition penalty",
    "seed": "Seed",
}


def build(shared_model: SharedModel) -> Runs:
    with gr.Row():
        with gr.Column(scale=7, min_width=320):
            chat = assets.widget("chat", ("runs.js",), openers=OPENERS)
        with gr.Column(scale=3, min_width=280):
            system_prompt = gr.Textbox(
                SYSTEM_PROMPTS["Helpful"],
                label="System prompt",
                lines=3,
                elem_id="system-prompt",
                placeholder="Instructions that the model reads before the conversation.",
            )
            assets.widget("presets", texts=SYSTEM_PROMPTS, box=system_prompt.elem_id)
            with assets.folded("Sampling"):
                controls = Controls(Sampling, LABELS)

    def work(
        model: Model, cancel: Cancel, messages: Any, system: str, values: tuple[Any, ...]
    ) -> Generator[View, None, None]:
        if system and system.strip():
            messages = [{"role": "system", "content": system}, *messages]
        yield from write_reply(model, cancel, messages, controls.read(values))

    runs = Runs(shared_model, work)

    def reply(
        event: gr.EventData, request: gr.Request, system: str, *values: Any
    ) -> Iterator[View]:
        yield from runs.stream(request, event.messages, system, values, run=event.run)

    runs.connect(chat, reply, [system_prompt, *controls.inputs])
    return runs


def write_reply(
    model: Model, cancel: Cancel, messages: Any, sampling: dict[str, Any]
) -> Generator[View, None, None]:
    generation = model.chat(messages, cancel=cancel, alternatives=0, **sampling)
    tokens: list[GeneratedToken] = []
    began = 0.0
    for batch in batches(generation, SECONDS_PER_VIEW):
        now = time.perf_counter()
        began = began or now  # from the first token: reading the prompt is not writing
        tokens += batch
        text = "".join(token.text for token in tokens)
        reason = tokens[-1].finish_reason
        is_full = len(generation.prompt_ids) + len(tokens) >= model.info.context_length
        yield {
            "state": "done" if reason else "writing",
            "text": text,
            "html": to_html(text),
            "tokens": len(tokens),
            "rate": (len(tokens) - 1) / (now - began) if now > began else None,
            "limit": ("context" if is_full else "length") if reason == "length" else None,
            "dropped": generation.dropped_messages,
        }
