"""Why a token was expected: how much more surprising it is without each earlier sentence."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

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

MAX_PASSES = 64  # forward passes, beside the one with nothing left out
PASSES_IN_FLIGHT = 8
WINDOW_CHARACTERS = 3 * LARGEST_DEFAULT_WINDOW  # each pass reads one window at most

Source = str | int  # "text", "context", or the index of a message in the context


@dataclass(frozen=True, slots=True)
class Cause(Record):
    """A span before a token. `bits` is how much more surprising the token is without it.

    It is None for a span that was not tested.
    """

    source: Source
    text: str
    start: int
    end: int
    bits: float | None = None


@dataclass(frozen=True, kw_only=True)
class Explanation(TextResult):
    """What each earlier span does to one token's surprisal. Its `text` is that token's."""

    COLUMNS: ClassVar = {"span": names_of(Cause)}

    surprisal: float | None = None
    spans: tuple[Cause, ...] = ()
    untested: tuple[Cause, ...] = ()  # the start of the token's own sentence, and any past the cap

    def own_cells(self, unit: str) -> list[Row]:
        return [span.to_dict() for span in (*self.spans, *self.untested)]


@rereads(times=MAX_PASSES, longest=WINDOW_CHARACTERS)
def explain(
    job: Job,
    text: TextOrIds,
    context: Context,
    options: ScoreOptions,
    token_index: int,
    within: Cause | None = None,
) -> Analysis[Cause, Explanation]:
    """Measure how much more surprising a token is with each earlier sentence left out in turn.

    If `within` is a span from an earlier explanation, each word of that span is left out in turn
    instead. The first step yields all the spans. Each later step yields one span with its `bits`.
    """
    job.info.check_causal()
    ablation = _Ablation(PreparedText(job, text, context, options), token_index)
    spans, untested = ablation.choose_spans(within)
    yield Progress(0, len(spans), [*spans, *untested])
    left_out_by_pass = [None, *spans]  # the first pass leaves out nothing
    streams = started_ahead(map(ablation.submit_without, left_out_by_pass), PASSES_IN_FLIGHT)
    surprisals = (_surprisal_in_bits(stream) for stream in streams)
    surprisal = next(surprisals)  # with nothing left out
    tested = []
    for span, surprisal_without in zip(spans, surprisals, strict=True):
        tested.append(replace(span, bits=surprisal_without - surprisal))
        yield Progress(len(tested), len(spans), tested[-1:])
    explanation = ablation.text.result(
        Explanation, surprisal=surprisal, spans=tuple(tested), untested=tuple(untested)
    )
    return replace(explanation, text=ablation.token_text, notes=tuple(ablation.notes))


def _surprisal_in_bits(stream: Stream) -> float:
    """Wait for a stream that scores one token, and return that token's surprisal."""
    logprob = float(next(stream).logprob[0])
    return abs(logprob) * BITS_PER_NAT


class _WindowParts(NamedTuple):
    """What the model reads before one token: some context ids, and then the text's tokens."""

    context_ids: list[int]  # the start token, and as much of the context as fits
    first_text_index: int  # the first of the text's tokens that fits
    dropped_count: int  # of earlier tokens that do not fit


def _window_before(text: PreparedText, index: int) -> _WindowParts:
    """Split the window before the token at `index` into the context's part and the text's.

    If the earlier tokens do not all fit, the oldest are dropped, but the start token stays.
    """
    window_ids = text.ids_before(index)
    room_for_text = len(window_ids) - len(text.start_ids)
    text_tokens_in_window = min(index, room_for_text)
    all_earlier_count = len(text.context_ids) + index  # `context_ids` includes the start token
    return _WindowParts(
        context_ids=window_ids[: len(window_ids) - text_tokens_in_window],
        first_text_index=index - text_tokens_in_window,
        dropped_count=all_earlier_count - len(window_ids),
    )


class _Ablation:
    """What the model reads before one token, and the spans of it that can be left out."""

    def __init__(self, text: PreparedText, token_index: int) -> None:
        if text.turns:
            raise InputError("Give the reply as the text, and the messages before it as `context`.")
        self.text = text
        self._index = index = text.checked_index(token_index)
        self.token_text = text.texts[index]
        self._window = _window_before(text, index)
        self.notes: list[str] = []
        dropped_count = self._window.dropped_count
        if dropped_count:
            self.notes.append(
                f"The first {dropped_count:,} tokens do not fit the window, and are not read."
            )

    def _sources(self) -> dict[Source, str]:
        """Return the texts from which spans can be left out, in the order that they are read."""
        context = self.text.context
        text_before = "".join(self.text.texts[: self._index])
        if self._window.dropped_count:  # the window may cut the context, so only the text is tested
            return {"text": text_before}
        if isinstance(context, str):
            return {"context": context, "text": text_before}
        contents: dict[Source, str] = {n: message["content"] for n, message in enumerate(context)}
        return contents | {"text": text_before}

    def choose_spans(self, within: Cause | None) -> tuple[list[Cause], list[Cause]]:
        """Return the spans to test, and those that stay untested.

        The spans are the sentences before the token, or with `within`, the words of that span.
        """
        if within is not None:
            return self._testable(self._words_in(within), already_untested=[])
        earlier_spans, own_sentence_spans = self._sentences()
        if own_sentence_spans and not earlier_spans:
            # The token is inside the first sentence, so test the words of that sentence.
            first_sentence = own_sentence_spans[0]
            return self._testable(self._words_in(first_sentence), already_untested=[])
        # The token's own sentence is not tested, as any token is a surprise without it.
        return self._testable(earlier_spans, already_untested=own_sentence_spans)

    def _sentences(self) -> tuple[list[Cause], list[Cause]]:
        """Split what precedes the token into the earlier sentences and the token's own sentence.

        The second list is empty if the token starts its sentence.
        """
        sources = self._sources()
        spans = [span for source in sources for span in self._split(source, SENTENCE)]
        own_start = self._own_sentence_start(text_before=sources["text"])
        own_spans = [span for span in spans if span.source == "text" and span.start >= own_start]
        earlier_spans = spans[: len(spans) - len(own_spans)]
        return earlier_spans, own_spans

    def _own_sentence_start(self, text_before: str) -> int:
        """Return the character offset at which the token's own sentence starts."""
        # `SENTENCE` needs a non-space character. The "x" lets a whitespace token start a sentence.
        text_through_token = text_before + self.token_text + "x"
        window_start = self.text.offsets[self._window.first_text_index]
        token_start = len(text_before)
        sentences = SENTENCE.finditer(text_through_token, pos=window_start)
        return max((each.start() for each in sentences if each.start() <= token_start), default=0)

    def _words_in(self, span: Cause) -> list[Cause]:
        """Split a span into its words, after checking that it really lies before the token."""
        source_text = self._sources().get(span.source)
        if source_text is None or source_text[span.start : span.end] != span.text:
            raise InputError("That span is not before this token; use one from its explanation.")
        return self._split(span.source, WORD, span.start, span.end)

    def _testable(
        self, spans: list[Cause], already_untested: list[Cause]
    ) -> tuple[list[Cause], list[Cause]]:
        """Return the spans to test and the untested ones, and note why any cannot be tested.

        Only the `MAX_PASSES` spans nearest to the token are tested.
        """
        if self._removal_could_empty_input(spans):
            self.notes.append("With no start token, nothing would be left before this token.")
            return [], spans + already_untested
        if len(spans) > MAX_PASSES:
            self.notes.append(f"Only the nearest {MAX_PASSES} of {len(spans):,} are tested.")
        farther, nearest = spans[:-MAX_PASSES], spans[-MAX_PASSES:]
        return nearest, farther + already_untested

    def _removal_could_empty_input(self, spans: list[Cause]) -> bool:
        """Tell whether removing one of these spans would leave no token to predict from."""
        if self.text.start_ids:  # the start token is never removed
            return False
        # A token belongs to the span in which it starts. So only the first span can hold all the
        # earlier tokens, or the second if no token starts in the first.
        return any(map(self._holds_all_earlier_tokens, spans[:2]))

    def _holds_all_earlier_tokens(self, span: Cause) -> bool:
        """Tell whether only the explained token would remain without this span."""
        return len(self._ids_without(span)) == 1

    def _split(
        self, source: Source, pattern: re.Pattern[str], start: int = 0, end: int | None = None
    ) -> list[Cause]:
        """Return a span for each match in the part of a source that the model reads."""
        text = self._sources()[source]
        visible_start = self.text.offsets[self._window.first_text_index] if source == "text" else 0
        matches = pattern.finditer(
            text, max(start, visible_start), len(text) if end is None else end
        )
        return [Cause(source, match[0], match.start(), match.end()) for match in matches]

    def submit_without(self, span: Cause | None) -> Stream:
        """Submit a request to score the token without `span`. None leaves nothing out."""
        ids = self._ids_without(span)
        return self.text.job.submit(Request.to_score(ids, first=len(ids) - 1, alternatives=0))

    def _ids_without(self, span: Cause | None) -> tuple[int, ...]:
        """Return the ids up to and including the token, without those of the span."""
        text = self.text
        context_ids = self._window.context_ids
        indices = list(range(self._window.first_text_index, self._index))
        if span and span.source == "text":
            # Whole tokens go, so that the others stay as they were written or sampled.
            indices = [n for n in indices if not span.start <= text.offsets[n] < span.end]
        elif span:  # it lies in the context
            context_ids = text.context_ids_for(self._context_without(span))
        return (*context_ids, *(text.ids[n] for n in indices), text.ids[self._index])

    def _context_without(self, span: Cause) -> str | tuple[Message, ...]:
        """Return the context with this span cut out of its text, or out of its message."""
        source_text = self._sources()[span.source]
        rest = source_text[: span.start] + source_text[span.end :]
        if isinstance(self.text.context, str):
            return rest
        return tuple(
            {**message, "content": rest} if n == span.source else message
            for n, message in enumerate(self.text.context)
        )
