"""How likely each of several continuations of one prompt is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Never, Self

import numpy as np

from inference.analysis import Analysis, Progress, rereads
from inference.backends.protocol import Request, Stream, TokenStats
from inference.errors import InputError
from inference.files.entry import Entry
from inference.job import Job
from inference.records import Context, Record, optional
from inference.results.result import Row, TextResult
from inference.scoring.per_entry import failing, for_each
from inference.scoring.prepared_text import Branch, PreparedText
from inference.scoring.scorable import Scorable
from inference.settings import ScoreOptions, Settings, setting
from inference.text.joining import join
from inference.text.messages import Conversation, from_user, with_system_prompt


@dataclass(frozen=True, slots=True)
class Choice(Record):
    text: str
    logprob: float
    share: float  # of the `coverage`
    notes: tuple[str, ...] = ()
    coverage: float = 1.0  # the probability of all the choices together
    joiner: str = ""  # what the model read between the prompt and this choice
    letter: str = optional("")  # if it is one of a row's own options


@dataclass(frozen=True, kw_only=True)
class RowChoices(TextResult):
    """The choices after one `prompt`. Its `text` is the prompt, or the prompt's last message."""

    COLUMNS: ClassVar = {
        "choice": [
            "text",
            "choice",
            "logprob",
            "share",
            "is_best",
            "coverage",
            "joiner",
            "letter",
            "is_answer",
        ]
    }
    MEASURES: ClassVar = {"text": ["choice", "share", "is_correct", "answer_share", "coverage"]}
    RANKED_BY: ClassVar = "share"

    prompt: Context
    coverage: float | None = None
    choices: tuple[Choice, ...] = ()
    answer: str | None = optional(None)  # the text of the right choice

    @property
    def best(self) -> Choice | None:
        return max(self.choices, key=lambda choice: choice.share, default=None)

    @property
    def right(self) -> Choice | None:
        return next((choice for choice in self.choices if choice.text == self.answer), None)

    @property
    def is_correct(self) -> bool | None:
        return None if self.right is None else self.best is self.right

    @classmethod
    def failed(cls, **known: Any) -> Self:
        return cls(**known, prompt=known["text"])

    @property
    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self.notes, *(n for c in self.choices for n in c.notes)]))

    def own_cells(self, unit: str) -> Iterator[Row]:
        best = max((choice.share for choice in self.choices), default=0)
        for choice in self.choices:
            own: Row = {"text": self.text, "choice": choice.text, "is_best": choice.share == best}
            own["is_answer"] = None if self.answer is None else choice is self.right
            yield choice.to_dict() | own | {"notes": " ".join([*self.notes, *choice.notes]) or None}

    def measured(self, unit: str) -> Iterator[Row]:
        judged = {"is_correct": self.is_correct, "answer_share": self.right and self.right.share}
        if best := self.best:
            yield {"choice": best.text, "share": best.share, **judged, "coverage": self.coverage}


@dataclass(frozen=True, kw_only=True)
class PromptOptions(Settings):
    chat: bool = setting(False, "Each prompt is a user's message.")
    system_prompt: str | None = setting(None, "It goes before each prompt, as in a chat.")

    def prompt_of(
        self, text: str | Conversation, context: Context, joiner: str | None, lacks_template: bool
    ) -> Context:
        """The choices take the place of a conversation's last reply."""
        is_chat = self.chat or self.system_prompt is not None
        if isinstance(text, Conversation):
            _, asked = text.last_reply(lacks_template and not is_chat)
            return (
                asked if isinstance(asked, str) else with_system_prompt(self.system_prompt, asked)
            )
        if not isinstance(context, str):
            return [*context, *from_user(text)]
        whole = "".join([*join(context, text, joiner), text])
        return with_system_prompt(self.system_prompt, from_user(whole)) if is_chat else whole


def checked_choices(choices: Iterable[str]) -> list[str]:
    listed = list(choices) if isinstance(choices, Iterable) and not isinstance(choices, str) else []
    if not listed or not all(isinstance(each, str) and each for each in listed):
        raise InputError("Give the choices as a list of one or more texts, none of them empty.")
    if len(set(listed)) < len(listed):
        repeated = next(each for each in listed if listed.count(each) > 1)
        raise InputError(f"The choice {repeated!r} is given twice; give each choice once.")
    return listed


def choose(
    job: Job, prompt: Context, choices: Iterable[str], options: ScoreOptions
) -> Analysis[Never, RowChoices]:
    texts = [PreparedText(job, each, prompt, options) for each in checked_choices(choices)]
    if not texts[0].before:
        raise InputError("Nothing comes before the choices; give a prompt, or a start token.")
    return _rank(texts[0], prompt, [text.as_branch() for text in texts])


def choose_in_rows(
    job: Job,
    entries: Iterable[Entry],
    count: int,
    options: ScoreOptions,
    prompting: PromptOptions,
    choices: Sequence[str],
) -> Analysis[RowChoices, None]:
    """Take each text and its context as a prompt. The `choices` are for those that have none."""

    def start(entry: Entry) -> Analysis[Never, RowChoices]:
        lacks_template = job.tokenizer.chat.is_makeshift
        prompt = prompting.prompt_of(entry.scorable, entry.context, options.joiner, lacks_template)
        job.limits.check_reading(prompt, [*entry.choices])
        found = yield from choose(job, prompt, entry.choices or choices, options)
        lettered = (
            replace(each, letter=entry.choices.get(each.text, "")) for each in found.choices
        )
        return replace(found, choices=tuple(lettered), answer=entry.answer)

    return for_each(entries, count, start, failing(RowChoices, job, options))


@rereads(times=2)
def choose_in_place(
    job: Job,
    text: Scorable,
    context: Context,
    options: ScoreOptions,
    index: int | None,
    choices: Sequence[str],
) -> Analysis[Never, RowChoices]:
    """Put each choice in the place of one of the text's tokens, or with None, after the last."""
    whole = PreparedText(job, text, context, options)
    index = len(whole.ids) if index is None else whole.checked_index(index)
    prompt = whole.text[: whole.offsets[index]]
    return _rank(whole, prompt, [whole.branch(index, each) for each in choices])


def _rank(
    source: PreparedText, prompt: Context, texts: Sequence[Branch]
) -> Analysis[Never, RowChoices]:
    """Score texts that follow the same tokens, as rivals. `source` gives the job and settings."""
    job = source.job

    def total(streams: list[Stream]) -> float:
        # A window's last row is for whatever may follow it.
        parts = (TokenStats.join([*stream]).logprob[:-1] for stream in streams)
        return float(sum(part.sum(dtype=np.float64) for part in parts))

    started = [[job.submit(Request.to_score(*each, 0)) for each in text.windows] for text in texts]
    yield Progress(0, len(texts))
    logprobs = []
    for streams in started:
        logprobs.append(total(streams))
        yield Progress(len(logprobs), len(texts))
    own, notes = _without_overlaps(texts, np.array(logprobs))
    together = np.logaddexp.reduce(own)
    shares, coverage = np.exp(own - together).tolist(), float(np.exp(together))
    choices = tuple(
        Choice(text.text, logprob, share, (*text.notes, *more), coverage, text.joiner)
        for text, logprob, share, more in zip(texts, logprobs, shares, notes, strict=True)
    )
    return RowChoices(
        model=job.info.model,
        text=prompt if isinstance(prompt, str) else prompt[-1]["content"],
        context="",
        settings=source.settings,
        prompt=prompt,
        coverage=coverage,
        choices=choices,
    )


def _without_overlaps(
    texts: Sequence[Branch], logprobs: np.ndarray
) -> tuple[np.ndarray, list[list[str]]]:
    """Where "New York" is a choice too, "New" counts only as far as it does not go on that way."""
    own, notes = logprobs.copy(), [list[str]() for _ in texts]
    longest_first = sorted(range(len(texts)), key=lambda n: -len(texts[n].ids))
    for place, n in enumerate(longest_first):
        ids = texts[n].ids
        longer = [m for m in longest_first[:place] if texts[m].ids[: len(ids)] == ids]
        if same := [texts[m].text for m in longer if texts[m].ids == ids]:
            raise InputError(
                f"The choices {same[0]!r} and {texts[n].text!r} are the same here; give just one."
            )
        own[n] += np.log(max(1 - np.exp(own[longer] - own[n]).sum(), 1e-12))
        notes[n] = [f"The share of {texts[n].text!r} leaves out {texts[m].text!r}." for m in longer]
    return own, notes
