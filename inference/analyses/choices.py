"""How likely each of several continuations of one prompt is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from inference.scoring.branches import Branch, as_branch, branch_at
from inference.scoring.per_entry import failure_factory, for_each
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable
from inference.settings import ScoreOptions, Settings, setting
from inference.text.joining import context_and_joiner
from inference.text.messages import Conversation, from_user, with_system_prompt

SMALLEST_REMAINDER = 1e-12  # of a choice's probability, after those of longer choices are taken


@dataclass(frozen=True, slots=True)
class Choice(Record):
    """One continuation of a prompt, and how likely it is beside the others."""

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
        """The choice that is the right answer, if the row has one."""
        return next((choice for choice in self.choices if choice.text == self.answer), None)

    @property
    def is_correct(self) -> bool | None:
        return None if self.right is None else self.best is self.right

    @classmethod
    def failed(cls, **known: Any) -> Self:
        return cls(**known, prompt=known["text"])

    @property
    def all_notes(self) -> list[str]:
        notes = list(self.notes)
        for choice in self.choices:
            notes += choice.notes
        return list(dict.fromkeys(notes))

    def own_cells(self, unit: str) -> Iterator[Row]:
        """Yield a row for each choice."""
        answer_choice = self.right  # the `Choice` whose text is `self.answer`
        best_share = max((choice.share for choice in self.choices), default=0)
        for choice in self.choices:
            yield {
                **choice.to_dict(),
                "text": self.text,
                "choice": choice.text,
                "is_best": choice.share == best_share,
                "is_answer": None if self.answer is None else choice is answer_choice,
                "notes": " ".join([*self.notes, *choice.notes]) or None,
            }

    def measured(self, unit: str) -> Iterator[Row]:
        best, right = self.best, self.right
        if best is None:
            return
        yield {
            "choice": best.text,
            "share": best.share,
            "is_correct": self.is_correct,
            "answer_share": None if right is None else right.share,
            "coverage": self.coverage,
        }


@dataclass(frozen=True, kw_only=True)
class PromptOptions(Settings):
    chat: bool = setting(False, "Each prompt is a user's message.")
    system_prompt: str | None = setting(None, "It goes before each prompt, as in a chat.")

    def prompt_of(
        self, text: str | Conversation, context: Context, joiner: str | None, lacks_template: bool
    ) -> Context:
        """Build the prompt that a row's choices follow, as plain text or as chat messages.

        A text is joined to its context. A conversation is cut before its last scored reply.
        `lacks_template` says that the model has no chat template.
        """
        wants_chat = self.chat or self.system_prompt is not None
        if isinstance(text, Conversation):
            # If the user asks for a chat, keep the messages even for a model with no template.
            prefers_plain_text = lacks_template and not wants_chat
            _reply, prompt = text.last_reply_and_context(prefers_plain_text)
            if isinstance(prompt, str):  # a single question, as plain text
                return prompt
            return with_system_prompt(self.system_prompt, prompt)
        if not isinstance(context, str):  # messages, after which the text is the user's turn
            return with_system_prompt(self.system_prompt, [*context, *from_user(text)])
        # Choose the joiner. A space at the end of the context may move into it.
        context, joiner = context_and_joiner(context, text, joiner)
        joined = context + joiner + text
        return with_system_prompt(self.system_prompt, from_user(joined)) if wants_chat else joined


def checked_choices(choices: Iterable[str]) -> list[str]:
    """Check that the choices are distinct texts, none of them empty, and return them as a list."""
    is_collection = isinstance(choices, Iterable) and not isinstance(choices, str)
    texts = list(choices) if is_collection else []
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise InputError("Give the choices as a list of one or more texts, none of them empty.")
    if len(set(texts)) < len(texts):
        repeated = next(text for text in texts if texts.count(text) > 1)
        raise InputError(f"The choice {repeated!r} is given twice; give each choice once.")
    return texts


def choose(
    job: Job, prompt: Context, choices: Iterable[str], options: ScoreOptions
) -> Analysis[Never, RowChoices]:
    """Find how likely each choice is after the prompt."""
    texts = [PreparedText(job, choice, prompt, options) for choice in checked_choices(choices)]
    if not texts[0].context_ids:
        raise InputError("Nothing comes before the choices; give a prompt, or a start token.")
    return _score_branches(texts[0], prompt, [as_branch(text) for text in texts])


def choose_in_rows(
    job: Job,
    entries: Iterable[Entry],
    count: int,
    options: ScoreOptions,
    prompting: PromptOptions,
    choices: Sequence[str],
) -> Analysis[RowChoices, None]:
    """Score the choices after each entry, whose context and text make up the prompt.

    `choices` is used for the rows that have no choices of their own.
    """

    def start(entry: Entry) -> Analysis[Never, RowChoices]:
        own_choices = list(entry.choices)
        lacks_template = job.tokenizer.chat.is_fallback
        prompt = prompting.prompt_of(entry.scorable, entry.context, options.joiner, lacks_template)
        job.limits.check_input_size(prompt, own_choices)
        result = yield from choose(job, prompt, own_choices or choices, options)
        lettered = _with_letters(result.choices, letter_by_text=entry.choices)
        return replace(result, choices=lettered, answer=entry.answer)

    return for_each(entries, count, start, failure_factory(RowChoices, job, options))


def _with_letters(
    choices: Iterable[Choice], letter_by_text: Mapping[str, str]
) -> tuple[Choice, ...]:
    """Give each choice its letter, such as "B", if it has one."""
    return tuple(replace(choice, letter=letter_by_text.get(choice.text, "")) for choice in choices)


@rereads(times=2)
def choose_in_place(
    job: Job,
    text: Scorable,
    context: Context,
    options: ScoreOptions,
    index: int | None,
    choices: Sequence[str],
) -> Analysis[Never, RowChoices]:
    """Score each choice in the place of the token at `index`, or with None, after the text."""
    prepared = PreparedText(job, text, context, options)
    index = len(prepared.ids) if index is None else prepared.checked_index(index)
    prompt = prepared.text[: prepared.offsets[index]]
    branches = [branch_at(prepared, index, choice) for choice in choices]
    return _score_branches(prepared, prompt, branches)


def _score_branches(
    source: PreparedText, prompt: Context, branches: Sequence[Branch]
) -> Analysis[Never, RowChoices]:
    """Score each branch, and return the branches as choices with their shares of probability.

    A branch is one choice's tokens after the prompt. `source` supplies the job and the settings.
    """
    job = source.job
    streams_by_branch = [_submit_windows(job, branch) for branch in branches]
    yield Progress(0, len(branches))
    logprobs = []
    for streams in streams_by_branch:
        logprobs.append(_total_logprob(streams))
        yield Progress(len(logprobs), len(branches))

    choices, coverage = _choices_and_coverage(branches, logprobs)
    return RowChoices(
        model=job.info.model,
        text=prompt if isinstance(prompt, str) else prompt[-1]["content"],
        context="",
        settings=source.settings,
        prompt=prompt,
        coverage=coverage,
        choices=choices,
    )


def _choices_and_coverage(
    branches: Sequence[Branch], logprobs: list[float]
) -> tuple[tuple[Choice, ...], float]:
    """Return a `Choice` for each branch, and their coverage: the probability of all together."""
    # One choice may begin another, as "New" begins "New York". The coverage and the shares must
    # count such an overlap only once. Each choice still reports its whole `logprob`.
    exclusive_logprobs, overlap_notes = _without_overlaps(branches, np.array(logprobs))
    log_coverage = np.logaddexp.reduce(exclusive_logprobs)
    shares = np.exp(exclusive_logprobs - log_coverage).tolist()
    coverage = float(np.exp(log_coverage))
    choices = tuple(
        Choice(
            text=branch.text,
            logprob=logprobs[n],
            share=shares[n],
            notes=(*branch.notes, *overlap_notes[n]),
            coverage=coverage,
            joiner=branch.joiner,
        )
        for n, branch in enumerate(branches)
    )
    return choices, coverage


def _submit_windows(job: Job, branch: Branch) -> list[Stream]:
    return [
        job.submit(Request.to_score(window.ids, window.first, alternatives=0))
        for window in branch.windows
    ]


def _total_logprob(streams: list[Stream]) -> float:
    """Wait for a branch's windows, and add up the log-probabilities of its tokens."""
    # `[:-1]` drops the extra token that `Request.to_score` samples after each window.
    by_window = (TokenStats.join(list(stream)).logprob[:-1] for stream in streams)
    return float(sum(logprobs.sum(dtype=np.float64) for logprobs in by_window))


def _without_overlaps(
    branches: Sequence[Branch], logprobs: np.ndarray
) -> tuple[np.ndarray, list[list[str]]]:
    """Subtract from each choice's probability that of the longer choices that begin with it.

    With the choices "New" and "New York", "New" gets P("New") − P("New York"), so that nothing
    counts twice. Return the new log-probabilities, and each choice's notes about this.
    """
    exclusive = logprobs.copy()  # [choices]
    notes: list[list[str]] = [[] for _ in branches]
    # Longer choices go first, so that what is subtracted has no overlaps of its own.
    longest_first = sorted(range(len(branches)), key=lambda n: -len(branches[n].ids))
    for position, index in enumerate(longest_first):
        branch = branches[index]
        extensions = [
            n for n in longest_first[:position] if branches[n].ids[: len(branch.ids)] == branch.ids
        ]
        for n in extensions:
            longer = branches[n]
            if longer.ids == branch.ids:
                raise InputError(
                    f"The choices {longer.text!r} and {branch.text!r} are the same here; give "
                    "just one."
                )
            notes[index].append(f"The share of {branch.text!r} leaves out {longer.text!r}.")
        # In logs, P − ΣP(longer) is log P + log(1 − ΣP(longer) / P).
        extended_share = np.exp(exclusive[extensions] - exclusive[index]).sum()
        exclusive[index] += np.log(max(1 - extended_share, SMALLEST_REMAINDER))
    return exclusive, notes
