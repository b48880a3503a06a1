"""What comes next after a text: the likeliest tokens or words as bars, and a continuation.

The browser's side is `questions/slot.js`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Never

from components import serialize
from components.runs import Payload, ViewFields, Views, text_of, views_of
from inference.analyses.next import (
    FILTERS,
    NextOptions,
    NextTokens,
    NextWords,
    open_text,
    tokens_after,
    words_after,
)
from inference.analysis import Analysis, Progress, rereads
from inference.generation import continue_text
from inference.job import Job
from inference.limits import Limits
from inference.records import Context
from inference.results.tokens import GeneratedToken
from inference.scoring.branches import space_before_any_word
from inference.scoring.next_token import Prediction
from inference.scoring.scorable import Scorable
from inference.serving.result_store import StoredResults
from inference.serving.run import Run
from inference.settings import Sampling, ScoreOptions, parsed

SECONDS_PER_VIEW = 0.08
LABELS = {
    "temperature": "Temperature",
    "top_p": "Top-p",
    "top_k": "Top-k",
    "min_p": "Min-p",
    "repetition_penalty": "Repetition penalty",
    "max_new_tokens": "Length",
}
# These change nothing, so that the bars start as the model's own.
NEUTRAL = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
DEFAULT_LENGTH, MAX_LENGTH = 40, 400  # tokens


class Guesses(NamedTuple):
    """The likeliest next tokens, and if they were asked for, the likeliest next words."""

    top_tokens: NextTokens
    distribution: Prediction  # the next token's logits, over the whole vocabulary
    next_token_index: int
    ends_text: list[bool]  # for each top token, whether it ends the text instead of adding to it
    top_words: NextWords | None
    ids_per_word: list[list[int]]  # for each top word, the tokens that add it to the text


def sliders(limits: Limits) -> list[dict[str, Any]]:
    """Return the label, range and initial value of each sampling slider under the bars."""
    described = []
    for name, label in LABELS.items():
        metadata = Sampling.specs()[name].metadata
        low, high, step = metadata["slider"]
        start = NEUTRAL.get(name)
        help = metadata["help"]
        if name == "max_new_tokens":
            high = limits.capped("new_tokens", MAX_LENGTH)
            start = min(DEFAULT_LENGTH, high)
            help = "The most tokens that Continue writes."
        ranged = {"min": low, "max": high, "step": step, "start": start}
        described.append({"name": name, "label": label, "help": help, **ranged})
    return described


def sampling_in(values: Mapping[str, Any]) -> Sampling:
    """Return the sampling settings for the sliders' values, which may be numbers or strings."""
    specs = Sampling.specs()
    filters = {
        name: parsed(name, specs[name], str(values[name])) for name in FILTERS if name in values
    }
    return Sampling.of(NEUTRAL | filters)


def chances_of(tokens: NextTokens) -> ViewFields:
    """Return each guess's chance after the sampling settings, and last, that of all others."""
    chances = [
        *(guess.after_sampling for guess in tokens.guesses),
        tokens.rest_after_sampling,
    ]
    return {"chances": [serialize.rounded(chance) for chance in chances]}


@rereads(times=2)
def predict_next(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, with_words: bool
) -> Analysis[Never, Guesses]:
    """Find the likeliest tokens after a text, and the likeliest words if they are wanted."""
    prepared = open_text(job, text, context, options)
    next_options = NextOptions(count=job.limits.capped("alternatives", NextOptions.count))
    top_tokens, distribution = yield from tokens_after(prepared, next_options)
    next_token_index = len(prepared.ids)
    token_bytes = job.tokenizer.vocabulary.bytes
    # As in `continue_text`, a token with no bytes ends the text too.
    ends_text = [
        candidate.id in job.info.end_ids or not token_bytes[candidate.id]
        for candidate in top_tokens.guesses
    ]
    top_words = None
    ids_per_word = []
    if with_words:
        top_words = yield from words_after(prepared, next_options)
        space = space_before_any_word(prepared, next_token_index)
        ids_per_word = [
            job.tokenizer.ids_of(space + candidate.text, parse_special=False, is_continuation=True)
            for candidate in top_words.guesses
        ]
    return Guesses(top_tokens, distribution, next_token_index, ends_text, top_words, ids_per_word)


def show_guesses(limits: Limits, run: Run, payload: Payload, results: StoredResults) -> Views:
    """Show the bars of what comes next.

    The logits are stored, so that moving a slider needs no forward pass.
    """
    options = limits.settings(ScoreOptions, payload["options"])
    sampling = sampling_in(payload["sliders"])
    with_words = payload["unit"] == "word"
    arguments = text_of(payload), payload["context"], options, with_words
    predicted = yield from views_of(run.perform(predict_next, payload["model"], *arguments))
    tokens = predicted.top_tokens
    words = predicted.top_words
    results.add(tokens)
    results.add_prediction(predicted.distribution)
    token_bars = [
        {
            "text": candidate.text,
            "logprob": candidate.logprob,
            "ids": [] if ends_text else [candidate.id],  # what a click on the bar appends
        }
        for candidate, ends_text in zip(tokens.guesses, predicted.ends_text, strict=True)
    ]
    fields = {
        "text": tokens.text,
        "position": predicted.next_token_index,
        "top_id": tokens.guesses[0].id,
        "entropy": tokens.entropy,
        "token": {"guesses": token_bars, "rest": tokens.rest, "notes": []},
        **chances_of(tokens.with_sampling(sampling, predicted.distribution)),
    }
    if words:
        results.add(words)
        word_bars = [
            {**candidate.to_dict(), "ids": ids}
            for candidate, ids in zip(words.guesses, predicted.ids_per_word, strict=True)
        ]
        notes = [note for note in words.notes if note not in tokens.notes]
        fields["word"] = {"guesses": word_bars, "rest": words.rest, "notes": notes}
    return fields


def show_continuation(limits: Limits, run: Run, payload: Payload, _: StoredResults) -> Views:
    """Sample a continuation, with a view of its new tokens every so often."""
    options = limits.settings(ScoreOptions, payload["options"])
    # Building the settings checks the requested length against the server's limit.
    length = limits.settings(Sampling, {"max_new_tokens": payload["length"]}).max_new_tokens
    sampling = replace(
        sampling_in(payload["sliders"]), max_new_tokens=length, alternatives=options.alternatives
    )
    token_batches: list[str] = []  # a JSON string for each step's tokens

    def draw(step: Progress[GeneratedToken]) -> ViewFields:
        if step.found:
            token_batches.append(serialize.pack_tokens(step.found, run.vocabulary))
        return {"slices": [*token_batches]}  # a copy, so that earlier views do not change

    arguments = text_of(payload), payload["context"], options, sampling
    writing = run.perform(continue_text, payload["model"], *arguments)
    model_ended_text = yield from views_of(writing, draw, SECONDS_PER_VIEW)
    return {"has_ended": model_ended_text}  # False if the length ran out first
