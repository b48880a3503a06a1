"""Why a token was expected: how much more surprising it is without each earlier sentence."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar

from inference.analysis import Analysis, Progress, rereads
from inference.backends.protocol import Request, Stream, started_ahead
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Message, Record, TextOrIds, names_of
from inference.results.result import Row, TextResult
from inference.scoring.prepared_text import PreparedText
from inference.scoring.token_records import BITS_PER_NAT
from inference.settings import LARGEST_DEFAULT_WINDOW, ScoreOptions
from inference.text.sentences import SENTENCE, WORD

MOST_PASSES = 64  # beside the one with nothing left out
PASSES_IN_FLIGHT = 8
WINDOW_CHARACTERS = 3 * LARGEST_DEFAULT_WINDOW  # each pass reads one window at most

Source = str | int  # "text", "context", or the index of a message in the context


@dataclass(frozen=True, slots=True)
class Cause(Record):
    """`bits` is how much more surprising the token is without this span; None if not tested."""

    source: Source
    text: str
    start: int
    end: int
    bits: float | None = None


@dataclass(frozen=True, kw_only=True)
class Explanation(TextResult):
    """Its `text` is the token's own."""

    COLUMNS: ClassVar = {"span": names_of(Cause)}

    surprisal: float | None = None
    spans: tuple[Cause, ...] = ()
    untested: tuple[Cause, ...] = ()  # the start of the token's own sentence, and any past the cap

    def own_cells(self, unit: str) -> list[Row]:
        return [span.to_dict() for span in (*self.spans, *self.untested)]


@rereads(times=MOST_PASSES, longest=WINDOW_CHARACTERS)
def explain(
    job: Job,
    text: TextOrIds,
    context: Context,
    options: ScoreOptions,
    token_index: int,
    within: Cause | None = None,
) -> Analysis[Cause, Explanation]:
    """The first step finds all the spans. Each later one finds one again, with its `bits`."""
    job.info.check_causal()
    before = _Before(PreparedText(job, text, context, options), token_index)
    spans, untested = before.choose_spans(within)
    yield Progress(0, len(spans), [*spans, *untested])
    streams = started_ahead(map(before.submit_without, [None, *spans]), PASSES_IN_FLIGHT)
    bits = (abs(float(next(stream).logprob[0])) * BITS_PER_NAT for stream in streams)
    surprisal, tested = next(bits), []
    for span, without in zip(spans, bits, strict=True):
        tested.append(replace(span, bits=without - surprisal))
        yield Progress(len(tested), len(spans), tested[-1:])
    found = before.text.result(
        Explanation, surprisal=surprisal, spans=tuple(tested), untested=tuple(untested)
    )
    return replace(found, text=before.token_text, notes=tuple(before.notes))


class _Before:
    """What the model reads before one token, and the parts of it that can be left out."""

    def __init__(self, text: PreparedText, token_index: int) -> None:
        self.text, self._context = text, text.context
        if text.turns:
            raise InputError("Give the reply as the text, and the messages before it as `context`.")
        index, self._starts = text.checked_index(token_index), text.offsets
        self._ids, self._texts = text.ids[:index], text.texts[:index]
        self._target, self.token_text = text.ids[index], text.texts[index]
        read = text.read_before(index)
        # In a later window, only the start token and the nearest tokens are read.
        excess = len(text.before) + index - len(read)
        self._oldest = max(index - len(read) + len(text.start_ids), 0)
        self._before, self._has_context = read[: len(read) - index + self._oldest], not excess
        unread = f"The first {excess:,} tokens do not fit the window, and are not read."
        self.notes = [unread] if excess else []

    def _sources(self) -> dict[Source, str]:
        text = "".join(self._texts)
        if not self._has_context:
            return {"text": text}
        if isinstance(self._context, str):
            return {"context": self._context, "text": text}
        return {**{n: m["content"] for n, m in enumerate(self._context)}, "text": text}

    def choose_spans(self, within: Cause | None) -> tuple[list[Cause], list[Cause]]:
        sources, own = self._sources(), []
        if within is None:
            spans = [s for source in sources for s in self._split(source, SENTENCE)]
            # Without the start of its own sentence any token is a surprise, which tells nothing.
            text = sources["text"]
            ahead = SENTENCE.finditer(text + self.token_text + "x", self._starts[self._oldest])
            opening = max((m.start() for m in ahead if m.start() <= len(text)), default=0)
            own = [span for span in spans if span.source == "text" and span.start >= opening]
            spans = spans[: len(spans) - len(own)]
            if not spans and own:
                within, own = own[0], []
        if within is not None:
            whole = sources.get(within.source)
            if whole is None or whole[within.start : within.end] != within.text:
                raise InputError(
                    "That span is not before this token; use one from its explanation."
                )
            spans = self._split(within.source, WORD, within.start, within.end)
        if not self.text.start_ids and any(len(self._ids_without(s)) == 1 for s in spans[:2]):
            self.notes.append("With no start token, nothing would be left before this token.")
            return [], spans + own
        if len(spans) > MOST_PASSES:
            self.notes.append(f"Only the nearest {MOST_PASSES} of {len(spans):,} are tested.")
        return spans[-MOST_PASSES:], spans[:-MOST_PASSES] + own

    def _split(
        self, source: Source, pattern: re.Pattern[str], start: int = 0, end: int | None = None
    ) -> list[Cause]:
        text = self._sources()[source]
        start = max(start, self._starts[self._oldest] if source == "text" else 0)
        matches = pattern.finditer(text, start, len(text) if end is None else end)
        return [Cause(source, match[0], match.start(), match.end()) for match in matches]

    def submit_without(self, left_out: Cause | None) -> Stream:
        ids = self._ids_without(left_out)
        return self.text.job.submit(Request.to_score(ids, len(ids) - 1, alternatives=0))

    def _ids_without(self, left_out: Cause | None) -> tuple[int, ...]:
        before, kept = self._before, list(range(self._oldest, len(self._ids)))
        if left_out and left_out.source == "text":
            # Whole tokens go, so that the others stay as they were written or sampled.
            kept = [n for n in kept if not left_out.start <= self._starts[n] < left_out.end]
        elif left_out:
            before = self.text.before_under(self._context_without(left_out))
        return (*before, *(self._ids[n] for n in kept), self._target)

    def _context_without(self, span: Cause) -> str | tuple[Message, ...]:
        whole = self._sources()[span.source]
        rest = whole[: span.start] + whole[span.end :]
        if isinstance(self._context, str):
            return rest
        messages = enumerate(self._context)
        return tuple({**m, "content": rest} if n == span.source else m for n, m in messages)
