"""The Chat tab. Conversations live in the visitor's browser, and come with each request."""

import math
import time
from dataclasses import asdict, replace
from itertools import accumulate
from typing import Any

import gradio as gr

from components import assets, serialize, stored_example, widgets
from components.chat.markdown import as_typed, to_html
from components.controls import Controls, defaults_of, text_box
from components.examples import OPENERS, PREFILLED_REPLY_EXAMPLE, SYSTEM_PROMPTS
from components.runs import Payload, Runs, ViewFields, Views, views_of
from components.scales import SURPRISAL
from inference.analysis import Progress
from inference.generation import ReplyStart, converse
from inference.limits import Limits
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import Sampling
from inference.text.messages import check_messages

SECONDS_PER_VIEW = 0.12
SAMPLING_LABELS = {
    "temperature": "Temperature",
    "max_new_tokens": "Length",
    "top_p": "Top-p",
    "top_k": "Top-k",
    "min_p": "Min-p",
    "repetition_penalty": "Repetition penalty",
    "presence_penalty": "Presence penalty",
    "frequency_penalty": "Frequency penalty",
    "seed": "Seed",
}


def build(service: Service) -> Runs:
    """Build the tab, and return its runs."""
    with gr.Row():
        with gr.Column(scale=15, min_width=320):
            chat = _build_chat_widget(service.limits)
        with gr.Column(scale=5, min_width=280):
            _build_system_prompt_box()
            # Top-k and the settings after it go in a collapsed section.
            folds = {"top_k": "More sampling"}
            controls = Controls(Sampling, SAMPLING_LABELS, service.limits, folds=folds)

    def work(run: Run, payload: Payload, _: StoredResults) -> Views:
        """Write a reply to the messages, with a view of its new tokens every so often."""
        sampling = replace(controls.read(payload["settings"]), show_sampling=True)
        check_messages(payload["messages"])
        reply_prefix = payload["begin"]  # texts and token ids that the reply must start with
        # If the conversation outgrows the context, leave its oldest turns out of the prompt. The
        # page still shows those turns, and says how many messages the model did not read.
        drop_turns = True
        reply = run.perform(
            converse, payload["model"], payload["messages"], sampling, reply_prefix, drop_turns
        )
        yield from views_of(reply, _Reply(run).draw, SECONDS_PER_VIEW)
        return {}

    return Runs(service, "chat", chat, work)


def _build_chat_widget(limits: Limits) -> gr.HTML:
    """Build the widget that shows the conversation and sends the visitor's messages."""

    def render_markdown(texts: list[str]) -> list[str]:
        """Render the replies of a saved chat as HTML, as a file's own markup cannot be trusted."""
        max_characters = limits.limit_characters or math.inf
        # An empty text counts as 1, so that endless empty ones reach the limit too.
        running_totals = accumulate(len(text) or 1 for text in texts)
        # Past the limit a saved chat still opens whole, but as plain text.
        return [
            to_html(text) if total <= max_characters else as_typed(text)
            for text, total in zip(texts, running_totals, strict=True)
        ]

    setting_names = ["system_prompt", *SAMPLING_LABELS]
    return widgets.widget(
        "chat/chat.js",
        openers=OPENERS,
        prefill_example=PREFILLED_REPLY_EXAMPLE,
        settings=setting_names,
        system_prompt=SYSTEM_PROMPTS["Helpful"],
        defaults=defaults_of(Sampling, SAMPLING_LABELS, limits),
        surprisal_colour_scale=asdict(SURPRISAL),
        probability_colour_scale=assets.reply_scale(),
        example=stored_example.read(),
        server_functions=[render_markdown],
    )


def _build_system_prompt_box() -> None:
    """Build the system prompt's text box, and the presets that fill it in."""
    box = text_box(
        "System prompt",
        "setting-system_prompt",
        SYSTEM_PROMPTS["Helpful"],
        rows=3,
        placeholder="Instructions that the model reads before the conversation.",
    )
    widgets.widget("chat/presets.js", texts=SYSTEM_PROMPTS, box=box.elem_id)


class _Reply:
    """Collects a reply's tokens as they are generated, and makes the fields that show it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reply_start: ReplyStart  # set by the first call of `draw`
        self._text = ""
        self._token_batches: list[str] = []  # a JSON string for each step's tokens
        # For tokens per second: the time and the token count at the first step that sampled.
        self._decoding_began_at: float | None = None
        self._tokens_when_decoding_began = 0

    def draw(self, step: Progress[Any]) -> ViewFields:
        """Return the fields to show after a step: first the prompt, and then the reply so far."""
        last = step.found[-1]
        if isinstance(last, ReplyStart):
            self._reply_start = last
            return {"prompt": last.prompt, "dropped": last.dropped_messages}
        new_tokens = step.found
        reply_length = step.done  # in tokens, so far
        rate = self._tokens_per_second(reply_length)
        self._text += "".join(token.text for token in new_tokens)
        batch = serialize.pack_tokens(new_tokens, self._run.vocabulary)
        # Make a new list, because earlier views still hold the old list.
        self._token_batches = [*self._token_batches, batch]
        limit = None
        if last.finish_reason == "length":
            # Name what cut the reply off: the model's context, or the Length setting.
            is_context_full = reply_length >= self._reply_start.max_reply_tokens
            limit = "context" if is_context_full else "length"
        return {
            "html": to_html(self._text),
            "slices": self._token_batches,
            "rate": rate,
            "limit": limit,
        }

    def _tokens_per_second(self, token_count: int) -> float | None:
        """Return the rate of decoding, or None until its second step.

        The first sampled token starts the clock, so that prefill is not timed.
        """
        now = time.perf_counter()
        if self._decoding_began_at is None:
            if token_count > self._reply_start.forced_tokens:
                self._decoding_began_at = now
                self._tokens_when_decoding_began = token_count
            return None
        seconds = now - self._decoding_began_at
        return (token_count - self._tokens_when_decoding_began) / seconds if seconds > 0 else None
