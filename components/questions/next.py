"""What comes next, at the slot after a text: its bars, and a continuation from there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Never

from components import serialize
from components.runs import Asked, Shown, Views, text_of, views_of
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
USUAL_LENGTH, LONGEST = 40, 400  # tokens


class Guesses(NamedTuple):
    tokens: NextTokens
    prediction: Prediction
    position: int  # the index that the next token would have
    endings: list[bool]  # for each token, whether it ends the text in place of adding to it
    words: NextWords | None
    word_ids: list[list[int]]


def sliders(limits: Limits) -> list[dict[str, Any]]:
    """Describe the slot's sliders for its script."""
    described = []
    for name, label in LABELS.items():
        about = Sampling.specs()[name].metadata
        low, high, step = about["slider"]
        start, help = NEUTRAL.get(name), about["help"]
        if name == "max_new_tokens":
            high = limits.capped("new_tokens", LONGEST)
            start, help = min(USUAL_LENGTH, high), "The most tokens that Continue writes."
        ranged = {"min": low, "max": high, "step": step, "start": start}
        described.append({"name": name, "label": label, "help": help, **ranged})
    return described


def sampling_in(given: Mapping[str, Any]) -> Sampling:
    """Read the sliders' values, which may come as text."""
    specs = Sampling.specs()
    own = {name: parsed(name, specs[name], str(given[name])) for name in FILTERS if name in given}
    return Sampling.of(NEUTRAL | own)


def chances_of(found: NextTokens) -> Shown:
    """Give the bars' lengths after sampling. The last is that of all other tokens."""
    chances = [*(guess.after_sampling for guess in found.guesses), found.rest_after_sampling]
    return {"chances": [serialize.short(each) for each in chances]}


@rereads(times=2)
def guess(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, with_words: bool
) -> Analysis[Never, Guesses]:
    prepared = open_text(job, text, context, options)
    wanted = NextOptions(count=job.limits.capped("alternatives", NextOptions.count))
    tokens, prediction = yield from tokens_after(prepared, wanted)
    end, spelled = len(prepared.ids), job.tokenizer.vocabulary.bytes
    endings = [each.id in job.info.end_ids or not spelled[each.id] for each in tokens.guesses]
    if not with_words:
        return Guesses(tokens, prediction, end, endings, None, [])
    words = yield from words_after(prepared, wanted)
    space = prepared.space_before_a_word(end)
    word_ids = [job.tokenizer.ids_of(space + each.text, False, True) for each in words.guesses]
    return Guesses(tokens, prediction, end, endings, words, word_ids)


def show_guesses(limits: Limits, run: Run, asked: Asked, kept: StoredResults) -> Views:
    """The logits are kept, so that a slider needs no pass of the model."""
    options, sampling = (
        limits.settings(ScoreOptions, asked["options"]),
        sampling_in(asked["sliders"]),
    )
    arguments = text_of(asked), asked["context"], options, asked["unit"] == "word"
    found = yield from views_of(run.perform(guess, asked["model"], *arguments))
    tokens, words = found.tokens, found.words
    kept.add(tokens)
    kept.add_prediction(found.prediction)
    token_bars = [
        {"text": each.text, "logprob": each.logprob, "ids": [] if is_ending else [each.id]}
        for each, is_ending in zip(tokens.guesses, found.endings, strict=True)
    ]
    shown = {
        "text": tokens.text,
        "position": found.position,
        "top_id": tokens.guesses[0].id,
        "entropy": tokens.entropy,
        "token": {"guesses": token_bars, "rest": tokens.rest, "notes": []},
        **chances_of(tokens.under(sampling, found.prediction)),
    }
    if words:
        kept.add(words)
        word_bars = [
            {**each.to_dict(), "ids": ids}
            for each, ids in zip(words.guesses, found.word_ids, strict=True)
        ]
        notes = [note for note in words.notes if note not in tokens.notes]
        shown["word"] = {"guesses": word_bars, "rest": words.rest, "notes": notes}
    return shown


def show_continuation(limits: Limits, run: Run, asked: Asked, _: StoredResults) -> Views:
    options, slices = limits.settings(ScoreOptions, asked["options"]), list[str]()
    length = limits.settings(Sampling, {"max_new_tokens": asked["length"]}).max_new_tokens
    sampling = replace(
        sampling_in(asked["sliders"]), max_new_tokens=length, alternatives=options.alternatives
    )

    def draw(step: Progress[GeneratedToken]) -> Shown:
        if step.found:
            slices.append(serialize.pack_tokens(step.found, run.vocabulary))
        return {"slices": [*slices]}

    arguments = text_of(asked), asked["context"], options, sampling
    writing = run.perform(continue_text, asked["model"], *arguments)
    has_ended = yield from views_of(writing, draw, SECONDS_PER_VIEW)
    return {"has_ended": has_ended}
