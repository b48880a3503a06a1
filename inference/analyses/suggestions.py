"""Small edits that make a text likelier to the model.

Reading the rest of the text after every possible edit would cost too much. So each sentence's edits
are first ranked by their first token, the best are read for a few tokens, and only those that still
look good are read to the end of the next sentence.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from inference.analysis import Analysis, Progress, rereads
from inference.backends.protocol import (
    MASKED,
    BackendInfo,
    Request,
    Stream,
    TokenStats,
    started_ahead,
)
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Record, names_of
from inference.results.result import Row, TextResult
from inference.scoring.prepared_text import PreparedText
from inference.scoring.token_records import BITS_PER_NAT
from inference.settings import ScoreOptions
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import Conversation
from inference.text.rewordings import Rewording, Rewordings
from inference.text.sentences import SENTENCE

GLANCE_TOKENS = 2  # that follow an edit, in its first reading
GLANCES_PER_TOKEN = 2
MOST_OF_A_KIND = 2  # in one place, so that one odd word does not use up the readings
GLANCE_SLACK_BITS = 4.0  # what the rest of the text may still add to an edit's saving
TOKENS_PER_FULL_READING = 4
USUAL_TOKEN_BITS = 3.0
SPARE_TOKENS = 16  # of the window, for an edit that makes the text longer
NEARBY = 40  # characters on each side of an edit, which are tokenised with it
WORD_END = re.compile(r"(?<=\S) ")


@dataclass(frozen=True, slots=True)
class Edit(Record):
    """`replacement` takes the place of `text[start:end]`. An insertion has `start == end`."""

    start: int
    end: int
    replacement: str
    bits_saved: float


@dataclass(frozen=True, kw_only=True)
class Suggestions(TextResult):
    COLUMNS: ClassVar = {"edit": ["text", *names_of(Edit)]}

    edits: tuple[Edit, ...] = ()  # the best first; they do not overlap

    def own_cells(self, unit: str) -> list[Row]:
        return [{"text": self.text[edit.start : edit.end], **edit.to_dict()} for edit in self.edits]


class _Trial(NamedTuple):
    """A rewording as the model sees it: `ids` take the place of the text's tokens in `old`."""

    rewording: Rewording
    old: range
    ids: tuple[int, ...]


def why_no_suggestions(info: BackendInfo) -> str | None:
    if info.is_masked:
        return MASKED
    if info.has_whole_distribution:
        return None
    return "Suggestions need every token's probability, and this model's server gives only a few"


@rereads(times=50)
def suggest(
    job: Job, text: str | Conversation, context: Context, options: ScoreOptions
) -> Analysis[Edit, Suggestions]:
    if why := why_no_suggestions(job.info):
        raise InputError(f"{why}; choose a causal model that runs on this machine.")
    if isinstance(text, Conversation):
        text, context = text.last_reply(job.tokenizer.chat.is_makeshift)
    if not isinstance(text, str):
        raise InputError("Suggestions are for one text; give it as a string.")
    prepared = PreparedText(job, text, context, options)
    if prepared.settings.window < 4 * SPARE_TOKENS:
        raise InputError(f"Suggestions need a `window` of at least {4 * SPARE_TOKENS}.", "window")
    rewordings, cuts = Rewordings(job.tokenizer, text), _sentence_cuts(prepared)
    edits: list[Edit] = []
    yield Progress(0, cuts[-1])
    for number, (start, stop) in enumerate(pairwise(cuts)):
        reach, known = range(start, cuts[min(number + 2, len(cuts) - 1)]), len(edits)
        if trials := _trials(prepared, rewordings, stop, reach):
            _keep(edits, _Sentence(job, prepared, reach).judge(trials, stop - start))
        yield Progress(stop, cuts[-1], edits[known:])
    return prepared.result(Suggestions, edits=tuple(_best_first(edits)))


class Search(Iterator[int]):
    """Iterate for the count of tokens searched. The `edits` grow meanwhile."""

    def __init__(self, analysis: Analysis[Edit, Suggestions]) -> None:
        self._analysis = analysis
        self.edits: list[Edit] = []

    def __next__(self) -> int:
        step = next(self._analysis)
        self.edits = _best_first([*self.edits, *step.found])
        return step.done


def _best_first(edits: list[Edit]) -> list[Edit]:
    return sorted(edits, key=lambda edit: -edit.bits_saved)


def _sentence_cuts(text: PreparedText) -> list[int]:
    """Give token indices. A sentence is cut further if two such would not fit the window."""
    longest = text.settings.window // 4
    ends = {bisect_left(text.offsets, match.end()) for match in SENTENCE.finditer(text.text)}
    cuts = sorted({0, *ends, len(text.ids)})
    return [*(cut for pair in pairwise(cuts) for cut in range(*pair, longest)), cuts[-1]]


def _trials(text: PreparedText, rewordings: Rewordings, stop: int, reach: range) -> list[_Trial]:
    """List what could be changed in the sentence that starts the `reach` and ends at `stop`."""
    trials = dict[Any, _Trial]()
    nearby = rewordings.between(text.offsets[reach.start], text.offsets[stop])
    for rewording in sorted(nearby, key=lambda each: -each.margin):
        trial = _tokenised(text, rewording)
        is_scored = trial and (text.before or trial.old.start)
        if trial and is_scored and reach.start <= trial.old.start and trial.old.stop <= reach.stop:
            trials[trial.old.start, trial.old.stop, trial.ids] = trial
    return list(trials.values())


def _tokenised(prepared: PreparedText, rewording: Rewording) -> _Trial | None:
    """Tokenise only the words near an edit, and see which of the text's tokens it changes."""
    text, (start, end, replacement, *_) = prepared.text, rewording
    low = max(text.rfind(" ", 0, max(start - NEARBY, 0)), 0)
    high = match.start() if (match := WORD_END.search(text, end + NEARBY)) else len(text)
    old = prepared.encode(text[low:high], low)
    new = prepared.encode(text[low:start] + replacement + text[end:high], low)
    same = common_prefix_length(old, new)
    old, new, after = old[same:], new[same:], bisect_right(prepared.offsets, high) - 1
    if prepared.ids[after - len(old) : after] != old or len(new) > len(old) + SPARE_TOKENS:
        return None
    kept = common_prefix_length(old[::-1], new[::-1])
    changed = range(after - len(old), after - kept)
    return _Trial(rewording, changed, tuple(new[: len(new) - kept])) if new else None


def _keep(edits: list[Edit], found: list[tuple[Rewording, float]]) -> None:
    """Edits of neighbouring words often mend one fault, so only the better one is kept."""
    for (start, end, replacement, *_), bits in sorted(found, key=lambda f: f[0].margin - f[1]):
        if all(start > edit.end + 1 or end < edit.start - 1 for edit in edits):
            edits.append(Edit(start, end, replacement, bits))


class _Sentence:
    """Judges one sentence's trials. `reach` is its tokens and those of the next sentence."""

    def __init__(self, job: Job, text: PreparedText, reach: range) -> None:
        self._job, self._ids, self._reach = job, text.ids, reach
        lead = text.before[: len(text.start_ids)]
        earlier = text.before[len(lead) :] + text.ids[: reach.start]
        excess = len(lead) + len(earlier) + len(reach) + SPARE_TOKENS - text.settings.window
        # The start moves in steps, so that one sentence's keys and values serve the next.
        step = text.settings.window // 8
        self._before = (*lead, *earlier[max(-(-excess // step) * step, 0) :])
        self._bits = np.zeros(len(reach))

    def judge(self, trials: list[_Trial], length: int) -> list[tuple[Rewording, float]]:
        hopes = self._hopes(trials)
        trials = _best(trials, hopes, -GLANCE_SLACK_BITS, GLANCES_PER_TOKEN * length + 8)
        glances = self._savings(trials, GLANCE_TOKENS)
        trials = _best(trials, glances, -GLANCE_SLACK_BITS, length // TOKENS_PER_FULL_READING + 1)
        savings = zip(trials, self._savings(trials, len(self._reach)), strict=True)
        return [(each.rewording, bits) for each, bits in savings if bits >= each.rewording.margin]

    def _hopes(self, trials: list[_Trial]) -> list[float]:
        """Read the text as it is, and guess each trial's saving from its first token's chance."""
        reach, first_bits = self._reach, np.zeros(len(trials))
        places = np.array([trial.old.start - reach.start for trial in trials])
        tails = [self._tail(trial, GLANCE_TOKENS) for trial in trials]
        firsts = np.array([tail[0] for tail in tails])
        ids = (*self._before, *self._ids[reach.start : reach.stop])
        done = 0 if self._before else 1  # nothing predicts a first token
        stream = self._job.submit(Request.to_score(ids, len(self._before) + done, 0, "logits"))
        for readings in stream:
            rows = self._bits[done : done + readings.size]
            rows[:] = -BITS_PER_NAT * readings.logprob[: len(rows)]
            own = (done <= places) & (places < done + readings.size)
            logprobs = stream.extra.log_softmax(dim=1)[places[own] - done, firsts[own]]
            first_bits[own] = -BITS_PER_NAT * logprobs.cpu().numpy()
            done += readings.size
        return [
            self._old_bits(trial, GLANCE_TOKENS) - bits - USUAL_TOKEN_BITS * (len(tail) - 1)
            for trial, tail, bits in zip(trials, tails, first_bits, strict=True)
        ]

    def _savings(self, trials: list[_Trial], ahead: int) -> list[float]:
        """Count the bits that each trial saves, as far as `ahead` tokens after it."""

        def start(trial: _Trial) -> Stream:
            before = (*self._before, *self._ids[self._reach.start : trial.old.start])
            return self._job.submit(
                Request.to_score((*before, *self._tail(trial, ahead)), len(before), 0)
            )

        savings = []
        for trial, stream in zip(trials, started_ahead(map(start, trials)), strict=True):
            new_bits = -BITS_PER_NAT * float(TokenStats.join([*stream]).logprob[:-1].sum())
            savings.append(self._old_bits(trial, ahead) - new_bits)
        return savings

    def _tail(self, trial: _Trial, ahead: int) -> tuple[int, ...]:
        return (
            *trial.ids,
            *self._ids[trial.old.stop : min(trial.old.stop + ahead, self._reach.stop)],
        )

    def _old_bits(self, trial: _Trial, ahead: int) -> float:
        start = self._reach.start
        return float(self._bits[trial.old.start - start : trial.old.stop + ahead - start].sum())


def _best(trials: list[_Trial], savings: Sequence[float], least: float, count: int) -> list[_Trial]:
    """Keep the trials that pass their margins by the most, and by at least `least`."""
    excess = [bits - trial.rewording.margin for trial, bits in zip(trials, savings, strict=True)]
    kept, seen = [], Counter[tuple[int, str]]()
    for n in np.argsort(excess)[::-1]:
        place = trials[n].rewording.start, trials[n].rewording.kind
        seen[place] += 1
        if excess[n] >= least and seen[place] <= MOST_OF_A_KIND:
            kept.append(trials[n])
    return kept[:count]
