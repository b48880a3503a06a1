"""The one door for text. It decides what the model reads, and which of the tokens count."""

import copy
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from inference import VERSION
from inference.errors import InputError
from inference.job import Job
from inference.records import Context
from inference.results.result import ScoreSettings, TextResult
from inference.results.tokens import Token
from inference.scoring.context_ids import Preceding, preceding
from inference.scoring.scorable import (
    Checked,
    OpenText,
    Scorable,
    as_read_by,
    checked_context,
    checked_open,
    unseen_facts,
)
from inference.scoring.windows import cut_windows, tokens_reread, window_and_stride
from inference.scoring.words import word_rule
from inference.settings import ScoreOptions
from inference.text.joining import UNSPACED_LETTER, space_between
from inference.text.messages import Conversation
from inference.text.transcript import turns_of
from inference.text.validation import check_text

Window = tuple[tuple[int, ...], int]  # its ids, and the index in them of the first one to score
Kind = TypeVar("Kind", bound=TextResult)


class Stretch(NamedTuple):
    """The text's tokens from `start` up to the next stretch are read after the ids `before`."""

    start: int
    before: list[int]


class Branch(NamedTuple):
    """Words that are scored as the rivals of others."""

    text: str
    ids: list[int]
    windows: list[Window]
    notes: tuple[str, ...]
    joiner: str


class PreparedText:
    """`ids` are the text's own tokens, and `texts` holds each one's slice of `text`."""

    windows_in_flight = 1

    def __init__(self, job: Job, text: Scorable, context: Context, options: ScoreOptions) -> None:
        self.job, self._options = job, options
        self.notes: tuple[str, ...] = ()
        self.turns: list[range] = []  # of a conversation: only these tokens count
        self.conversation: Conversation | None = None
        self._is_open, self._ends_in_space = isinstance(text, OpenText), False
        given: str | list[int] | Conversation
        if isinstance(text, OpenText):
            (given, appended), checked = checked_open(text), checked_context(context)
        else:
            given, checked = as_read_by(job.tokenizer.chat, text, context)
        self._given = given if isinstance(given, str) else None
        if isinstance(given, list) and not isinstance(checked, str):  # a reply, as it was written
            options = replace(options, window=options.window or job.info.context_length)
        if isinstance(given, Conversation):
            self._read_conversation(given)
        elif self._is_open:
            self._read_open(given, checked)
            self._append(appended, is_first=not (self.ids or checked))
        else:
            self._read_text(given, checked)
        self.context, self.lead = self._preceding.context, self._preceding.lead
        self.before = self._stretches[0].before
        self.start_ids = [] if self._preceding.start_id is None else [self._preceding.start_id]
        self._place_tokens()
        is_templated = self.conversation or not isinstance(self.context, str)
        self.settings = replace(
            score_settings(job, options, self._preceding.start_id),
            words=word_rule(options.words, self.text),
            special_tokens=self._preceding.is_marked,
            joiner=self._preceding.joiner,
            template_date=job.tokenizer.chat.date if is_templated else None,
        )
        self._check_length()

    def _read_text(self, given: str | list[int], context: Checked) -> None:
        tokenizer = self.job.tokenizer
        self._preceding = found = preceding(tokenizer, context, self._given, self._options)
        if isinstance(given, str):
            self._split(given, found.lead, goes_on=bool(context))
        else:
            self.job.info.check_ids(given)
            self.ids, self.texts = given, tokenizer.vocabulary.texts(given)
        before = found.ids
        if found.is_marked and not context and self.ids[0] == tokenizer.start_id:
            before, self._preceding = [], found._replace(start_id=self.ids[0])
        self._stretches = [Stretch(0, before)]

    def _read_open(self, given: str | list[int], context: Checked) -> None:
        if isinstance(given, str):
            self._ends_in_space = given.endswith(" ")
            self._given = given = given.removesuffix(" ")
            if given[-1:].isspace() and not self._ends_in_space:
                # GPT-2 has one token for two line breaks, but never before a word.
                self._read_text(f"{given}a", context)
                if self.texts.pop() == "a":
                    self.ids.pop()
                    return
        if given:
            self._read_text(given, context)
            return
        tokenizer = self.job.tokenizer
        self._preceding = found = preceding(tokenizer, context, self._given, self._options)
        self._ends_in_space |= found.lead.endswith(" ")
        lead = found.lead.removesuffix(" ")
        lead_ids = tokenizer.ids_of(lead, is_marked=False, goes_on=True) if lead else []
        self.ids, self.texts, self._stretches = [], [], [Stretch(0, [*found.ids, *lead_ids])]

    def _append(self, ids: list[int], is_first: bool) -> None:
        if ids:
            self.job.info.check_ids(ids)
            self.ids = [*self.ids, *ids]
            self.texts += self.job.tokenizer.vocabulary.texts(ids, opens_text=is_first)
            self._ends_in_space = False

    def _split(self, text: str, lead: str, goes_on: bool) -> None:
        """The `lead` is read with the first token, but is no part of the text."""
        tokenizer, found = self.job.tokenizer, self._preceding
        joint = f"{found.context}{found.joiner}"[-1:] + text[0] if goes_on else ""
        if tokenizer.is_word_piece and joint.isalnum() and space_between(*joint):
            raise InputError("This model's tokenizer cannot read half a word; leave out `joiner`.")
        split = tokenizer.split(lead + text, found.is_marked, goes_on)
        self.ids, self.texts, left = split.ids, [], len(lead)
        for each in split.texts:
            self.texts.append(each[left:])
            left = max(left - len(each), 0)
        self.notes = (*split.notes, *unseen_facts(text, goes_on, self._is_open))
        if self._options.special_tokens is None and not found.is_marked:
            spelled = tokenizer.chat.first_special(text)
            self.notes += (f"The text's {spelled} is read as plain text.",) if spelled else ()

    def _read_conversation(self, conversation: Conversation) -> None:
        tokenizer, self.ids, self._stretches = self.job.tokenizer, [], []
        self.conversation = conversation
        for turn in turns_of(tokenizer.chat, conversation, self.job.info.end_ids):
            self.job.cancel.check()
            if not turn.goes_on:
                self.job.count_rereading(turn.shown)
                self._stretches.append(Stretch(len(self.ids), turn.ids[: turn.shown]))
            shift = len(self.ids) - turn.shown
            self.turns.append(range(turn.start + shift, turn.stop + shift))
            self.ids += turn.ids[turn.shown :]
        self.texts = tokenizer.vocabulary.texts(self.ids, spells_special=True)
        has_start = self.ids[0] == tokenizer.start_id
        self._preceding = Preceding([], tokenizer.start_id if has_start else None, "")

    def _place_tokens(self) -> None:
        self.text = "".join(self.texts)
        self.offsets = [0, *accumulate(map(len, self.texts))]
        self.is_scored = np.zeros(len(self.ids), bool)
        for span in self.turns or [range(len(self.ids))]:
            self.is_scored[max(span.start, len(self.unscored())) : span.stop] = True

    def _check_length(self) -> None:
        window, stride = self.settings.window, self.settings.stride
        if len(self.before) >= window:
            raise InputError(
                f"The context has {len(self.before):,} tokens and fills the window of "
                f"{window:,}; shorten it or choose a larger `window`."
            )
        self.job.count_rereading(tokens_reread(len(self.before) + len(self.ids), window, stride))

    def result(self, kind: type[Kind], notes: Iterable[str] = (), **own: Any) -> Kind:
        """Make a result that records what was read, and how. `own` are its further fields."""
        return kind(
            model=self.job.info.model,
            text=self.text,
            context=self.context,
            notes=(*self.notes, *notes),
            settings=self.settings,
            **own,
        )

    def unscored(self) -> list[Token]:
        """List the first token, if nothing comes before it."""
        if self.before or not self.ids:
            return []
        return [Token(self.ids[0], self.texts[0], 0, self.offsets[1])]

    def counted(self, tokens: Iterable[Token], first: int) -> Iterator[Token]:
        """Take the numbers from those that do not count. `first` is the first one's index."""
        for token, counts in zip(tokens, self.is_scored[first:], strict=False):
            yield token if counts else Token(token.id, token.text, token.start, token.end)

    def counts_as(self, other: "PreparedText") -> bool:
        """Tell whether both have the same tokens, and score the same ones."""
        return self.ids == other.ids and np.array_equal(self.is_scored, other.is_scored)

    def byte_count(self, start: int, stop: int) -> int:
        """Count the bytes that these tokens score, without what a template has put around them."""
        special = self.job.tokenizer.vocabulary.special
        is_marked = self.turns or self.settings.special_tokens

        def count(span: range) -> int:
            own = (n for n in span if not (is_marked and self.ids[n] in special))
            text = "".join(self.texts[n] for n in own)
            return len((text.strip() if self.turns else text).encode())

        return sum(map(count, self.turns or [range(max(start, len(self.unscored())), stop)]))

    def windows(self, start: int = 0, stop: int = sys.maxsize) -> Iterator[Window]:
        """With `start` and `stop`, only that slice of the text's tokens is scored."""
        sizes, done = (self.settings.window, self.settings.stride), len(self.unscored())
        ends = [stretch.start for stretch in self._stretches[1:]]
        for (begin, before), end in zip(self._stretches, [*ends, None], strict=True):
            read = [*before, *self.ids[begin:end]]
            for ids, first in cut_windows(read, max(len(before), 1), bool(self.start_ids), *sizes):
                count = len(ids) - first
                if max(start, done) < min(stop, done + count) or len(read) == 1:
                    yield ids[: first + min(stop - done, count)], first + max(start - done, 0)
                done += count

    def checked_index(self, index: int) -> int:
        """Check the index of a token that a question is about. It may count from the end."""
        count = len(self.ids)
        if type(index) is not int or not -count <= index < count:
            raise InputError(f"The text has no token {index!r}; choose one from 0 to {count - 1}.")
        if index % count < len(self.unscored()):
            raise InputError("Nothing comes before this token; choose a later one.")
        return index % count

    def read_before(self, index: int) -> list[int]:
        """Give just the ids that the model reads before this token, in its window.

        The index after the last token's stands for whatever comes next.
        """
        if index < len(self.ids):
            ids, first = next(self.windows(index, index + 1))
            return list(ids[:first])
        read = [*self.before, *self.ids]
        if not read:
            raise InputError("There is nothing to go on from; give a text, or `start_token=True`.")
        return self._latest(read, self.settings.window - 1)

    def with_room_for(self, count: int, ids: list[int]) -> list[int]:
        """Leave out the oldest ids, so that `count` more fit. They get half the context at most."""
        context_length = self.job.info.context_length
        return self._latest(ids, context_length - min(count, context_length // 2))

    def _latest(self, ids: list[int], most: int) -> list[int]:
        """Keep the start token, and as many of the last ids as make `most` in all."""
        if len(ids) <= most:
            return ids
        return [*self.start_ids, *ids[len(ids) - most + len(self.start_ids) :]]

    def word_start(self, index: int) -> int:
        """Pass over tokens of whitespace, but not the single space that belongs to a word."""
        spelled = self.job.tokenizer.vocabulary.bytes
        while index + 1 < len(self.ids) and spelled[self.ids[index]].isspace():
            is_its_own = (
                spelled[self.ids[index]] == b" " and spelled[self.ids[index + 1]][:1].strip()
            )
            if is_its_own:
                break
            index += 1
        return index

    def space_before_a_word(self, index: int) -> str:
        """Give the space, if any, that any word would have in this token's place."""
        last = self._text_before(index)[-1:]
        return self._space_before(index, last if UNSPACED_LETTER.match(last) else "a")

    def _space_before(self, index: int, words: str) -> str:
        tokenizer = self.job.tokenizer
        if index == len(self.ids):
            gets_a_space = tokenizer.adds_space and not (self.ids or self.context)
            if self._ends_in_space or gets_a_space:
                return space_between("a", words)
        else:
            own = tokenizer.vocabulary.bytes[self.ids[index]]
            if own.startswith(b" "):
                return space_between("a", words)
            if own[:1].isalnum() or not own.isascii():  # it is inside a word, or starts a line
                return ""
        return space_between(self._text_before(index), words)

    def _text_before(self, index: int) -> str:
        earlier = self.context if isinstance(self.context, str) else ""
        if not self.ids:  # any joiner has been read already
            earlier += self._preceding.joiner
        return earlier + self.text[: self.offsets[index]]

    def before_under(self, context: Checked) -> list[int]:
        """Give what `before` would be under another context, with the text's tokens unchanged."""
        options = replace(self._options, special_tokens=self._preceding.is_marked)
        return preceding(self.job.tokenizer, context, self._given, options).ids

    def encode(self, part: str, offset: int) -> list[int]:
        """Tokenise other words for a stretch of the text that starts at this offset."""
        lead, goes_on = "" if offset else self.lead, bool(offset or self.context)
        return self.job.tokenizer.ids_of(lead + part, self._preceding.is_marked, goes_on)

    def as_branch(self) -> Branch:
        return Branch(self.text, self.ids, [*self.windows()], self.notes, self.settings.joiner)

    def branch(self, index: int, words: str) -> Branch:
        """Put words in the place of this token, after just what it was read after.

        If they spell the token, or the character that it begins, they are those very ids.
        """
        if index < len(self.ids):
            stop = next((n for n in range(index, len(self.ids)) if self.texts[n]), index) + 1
            written = ("" if index else self.lead) + self.texts[stop - 1]
            if words in (written, written.removeprefix(" "), self.texts[stop - 1]):
                windows = [*self.windows(index, stop)]
                return Branch(words, self.ids[index:stop], windows, (), written.removesuffix(words))
        lead = self._space_before(index, words)
        other = copy.copy(self)
        other._split(check_text(words, "choice"), lead, goes_on=True)
        other.before, other.turns = self.read_before(index), []
        other._stretches = [Stretch(0, other.before)]
        other.settings = replace(self.settings, joiner=lead)
        other._place_tokens()
        return other.as_branch()


def score_settings(job: Job, options: ScoreOptions, start_id: int | None) -> ScoreSettings:
    info, labels = job.info, job.tokenizer.vocabulary.labels
    window, stride = window_and_stride(options, info.context_length)
    return ScoreSettings(
        revision=info.revision,
        backend=info.name,
        precision=info.precision,
        dtype=info.dtype,
        quantize=info.quantize,
        start_token=None if start_id is None else labels[start_id],
        window=window,
        stride=stride,
        adapter=info.adapter,
        checkpoint=info.checkpoint,
        label=info.label,
        masking=options.masking if info.is_masked else None,
        token_surprise_version=VERSION,
    )


def run_settings(job: Job, options: ScoreOptions) -> ScoreSettings:
    """Give the settings for a row that has no text. What would spoil every row is raised."""
    return score_settings(job, options, preceding(job.tokenizer, "", None, options).start_id)
