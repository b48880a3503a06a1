"""Small edits that make a text likelier to the model.

This module goes through the text sentence by sentence, and lists the candidate edits of each.
`edit_scoring.py` finds out which of those save enough bits.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from inference.analyses.edit_scoring import SPARE_TOKENS, Candidate, EditScorer, Saving
from inference.analysis import Analysis, Progress, rereads
from inference.backends.protocol import MASKED, BackendInfo
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Record, names_of
from inference.results.result import Row, TextResult
from inference.scoring.prepared_text import PreparedText
from inference.settings import ScoreOptions
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import Conversation
from inference.text.rewordings import Rewording, Rewordings
from inference.text.sentences import SENTENCE

SMALLEST_WINDOW = 4 * SPARE_TOKENS
NEARBY_CHARACTERS = 40  # on each side of an edit, which are tokenised with it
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


def why_no_suggestions(info: BackendInfo) -> str | None:
    """Return the reason why this model cannot suggest edits, or None if it can."""
    if info.is_masked:
        return MASKED
    if info.has_whole_distribution:
        return None
    return "Suggestions need every token's probability, and this model's server gives only a few"


@rereads(times=50)
def suggest(
    job: Job, text: str | Conversation, context: Context, options: ScoreOptions
) -> Analysis[Edit, Suggestions]:
    """Find edits that make a text likelier. Each step yields those of one sentence."""
    if why := why_no_suggestions(job.info):
        raise InputError(f"{why}; choose a causal model that runs on this machine.")
    if isinstance(text, Conversation):
        text, context = text.last_reply_and_context(
            prefers_plain_text=job.tokenizer.chat.is_fallback
        )
    if not isinstance(text, str):
        raise InputError("Suggestions are for one text; give it as a string.")
    prepared = PreparedText(job, text, context, options)
    if prepared.settings.window < SMALLEST_WINDOW:
        raise InputError(f"Suggestions need a `window` of at least {SMALLEST_WINDOW}.", "window")
    rewordings = Rewordings(job.tokenizer, text)
    total = len(prepared.ids)
    edits: list[Edit] = []
    yield Progress(0, total)
    sentences = _sentences(prepared)
    for number, sentence in enumerate(sentences):
        is_last = number == len(sentences) - 1
        span_stop = sentence.stop if is_last else sentences[number + 1].stop
        span = range(sentence.start, span_stop)  # this sentence and the next
        earlier_count = len(edits)
        candidates = _candidates(prepared, rewordings, sentence, span)
        if candidates:
            scorer = EditScorer(prepared, span)
            savings = scorer.worthwhile_savings(candidates, sentence_length=len(sentence))
            _add_non_adjacent_edits(edits, savings)
        yield Progress(sentence.stop, total, edits[earlier_count:])
    return prepared.result(Suggestions, edits=tuple(_best_first(edits)))


class Search(Iterator[int]):
    """A search for edits. Iterate for the count of tokens searched; the `edits` grow meanwhile."""

    def __init__(self, analysis: Analysis[Edit, Suggestions]) -> None:
        self._analysis = analysis
        self.edits: list[Edit] = []

    def __next__(self) -> int:
        step = next(self._analysis)
        self.edits = _best_first([*self.edits, *step.found])
        return step.done


def _best_first(edits: list[Edit]) -> list[Edit]:
    return sorted(edits, key=lambda edit: -edit.bits_saved)


def _sentences(text: PreparedText) -> list[range]:
    """Return the token indices of each sentence, cutting a long sentence into several ranges."""
    # An edit is scored on its sentence and the next, and the two must fit in half of the window.
    max_sentence_tokens = text.settings.window // 4
    sentence_ends = {
        bisect_left(text.offsets, match.end()) for match in SENTENCE.finditer(text.text)
    }
    edges = sorted({0, *sentence_ends, len(text.ids)})
    starts: list[int] = []
    for start, stop in pairwise(edges):
        starts += range(start, stop, max_sentence_tokens)
    return [range(start, stop) for start, stop in pairwise([*starts, len(text.ids)])]


def _candidates(
    text: PreparedText, rewordings: Rewordings, sentence: range, editable: range
) -> list[Candidate]:
    """List the candidate edits for the sentence that has these token indices.

    An edit may change only the tokens in `editable`, which covers this sentence and the next.
    """
    by_edit: dict[tuple[int, int, tuple[int, ...]], Candidate] = {}  # by (start, stop, new ids)
    in_sentence = rewordings.between(text.offsets[sentence.start], text.offsets[sentence.stop])
    # Of rewordings that give the same tokens, keep the one that must save the fewest bits to be
    # suggested. It is sorted last, so it overwrites the others.
    for rewording in sorted(in_sentence, key=lambda rewording: -rewording.min_bits_saved):
        candidate = _tokenize_rewording(text, rewording)
        if candidate is None:
            continue
        replaced = candidate.replaced
        # The text's first token has a score to compare only after a context or a start token.
        is_predicted = replaced.start != 0 or bool(text.context_ids)
        if is_predicted and editable.start <= replaced.start and replaced.stop <= editable.stop:
            by_edit[replaced.start, replaced.stop, candidate.ids] = candidate
    return list(by_edit.values())


def _tokenize_rewording(prepared: PreparedText, rewording: Rewording) -> Candidate | None:
    """Tokenise only the words near a rewording, and find which of the text's tokens it changes.

    Return None for an edit that cannot be scored this way.
    """
    text = prepared.text
    # Take at least `NEARBY_CHARACTERS` on each side, and go on outwards to a space.
    latest_start = max(rewording.start - NEARBY_CHARACTERS, 0)
    space_before = text.rfind(" ", 0, latest_start)
    near_start = space_before if space_before >= 0 else 0
    word_end = WORD_END.search(text, rewording.end + NEARBY_CHARACTERS)
    near_end = word_end.start() if word_end else len(text)
    reworded = (
        text[near_start : rewording.start] + rewording.replacement + text[rewording.end : near_end]
    )
    old_ids = prepared.encode_at(near_start, text[near_start:near_end])
    new_ids = prepared.encode_at(near_start, reworded)

    shared_prefix = common_prefix_length(old_ids, new_ids)
    old_tail, new_tail = old_ids[shared_prefix:], new_ids[shared_prefix:]
    # Find `old_tail` among the whole text's tokens, by counting back from the one at `near_end`.
    stop_token = bisect_right(prepared.offsets, near_end) - 1
    start_token = stop_token - len(old_tail)
    if prepared.ids[start_token:stop_token] != old_tail:
        return None  # the nearby words tokenise differently alone than in the whole text
    if not new_tail:
        return None  # the edit leaves no new token to score
    if len(new_tail) > len(old_tail) + SPARE_TOKENS:
        return None  # the longer text might not fit the window
    shared_suffix = common_prefix_length(old_tail[::-1], new_tail[::-1])
    changed_ids = tuple(new_tail[: len(new_tail) - shared_suffix])
    return Candidate(rewording, range(start_token, stop_token - shared_suffix), changed_ids)


def _add_non_adjacent_edits(edits: list[Edit], savings: list[Saving]) -> None:
    """Add the rewordings to `edits`, best first, skipping any within a character of an edit.

    The best saves the most bits beyond its `min_bits_saved`.
    Neighbours are skipped because edits of adjacent words often mend the same fault.
    """
    best_first = sorted(
        savings, key=lambda each: each.bits - each.rewording.min_bits_saved, reverse=True
    )
    for rewording, bits in best_first:
        start, end = rewording.start, rewording.end
        has_neighbour = any(start <= edit.end + 1 and edit.start <= end + 1 for edit in edits)
        if not has_neighbour:
            edits.append(Edit(start, end, rewording.replacement, bits))
