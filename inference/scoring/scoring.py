"""Scoring one text, window by window."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from inference.backends.protocol import Backend, BackendInfo, Cancel, Readings, Request
from inference.errors import InputError
from inference.limits import Rereading
from inference.results.records import Message, Scores, ScoreSettings, Token
from inference.scoring.inputs import checked_context, preceding_ids, spacing_notes, tokenize
from inference.scoring.tokens import summarise, token_numbers
from inference.scoring.windows import cut_windows, tokens_reread, window_and_stride
from inference.scoring.words import find_words
from inference.settings import ScoreOptions
from inference.text.tokenizer import Tokenizer

Progress = Callable[[int, int], object]


class Scoring:
    """A text that is being scored. Iterate for its tokens in slices, or ask for the `result`."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        backend: Backend,
        text: str | Sequence[int],
        context: str | Sequence[Message],
        options: ScoreOptions,
        cancel: Cancel,
        rereading: Rereading | None = None,
    ) -> None:
        self._tokenizer, self._backend, self._cancel = tokenizer, backend, cancel
        self._tokenized = tokenize(tokenizer, backend.info, text)
        self._offsets = [0, *accumulate(map(len, self._tokenized.texts))]
        self._context = checked_context(context)
        before, start_id = preceding_ids(tokenizer, self._context, options.start_token)
        backend.info.check_ids(before + self._tokenized.ids)
        self._settings = settings = score_settings(tokenizer, backend.info, options, start_id)
        if len(before) >= settings.window:
            raise InputError(
                f"The context has {len(before):,} tokens and fills the window of "
                f"{settings.window:,}; shorten it or choose a larger window."
            )
        ids, first = [*before, *self._tokenized.ids], max(len(before), 1)
        if rereading:
            rereading.add(tokens_reread(len(ids), settings.window, settings.stride))
        windows = cut_windows(ids, first, start_id is not None, settings.window, settings.stride)
        self._requests = (Request.to_score(*window, options.alternatives) for window in windows)
        spacing = spacing_notes(text, self._context) if isinstance(text, str) else []
        self._notes = (*self._tokenized.notes, *spacing)
        self._parts: list[Readings] = []
        self.token_count = len(self._tokenized.ids)
        self.tokens: list[Token] = [] if before else [self._token(0, ())]
        self._request = next(self._requests)
        self._stream = backend.submit(self._request, cancel)

    def __iter__(self) -> Iterator[list[Token]]:
        shown = 0
        for readings in self._read_windows():
            self._parts.append(readings)
            scored = readings.rows(0, self.token_count - len(self.tokens))
            for numbers in token_numbers(scored, self._tokenizer.vocabulary.labels):
                self.tokens.append(self._token(len(self.tokens), numbers))
            if shown < len(self.tokens):
                yield self.tokens[shown:]
                shown = len(self.tokens)

    def result(self, progress: Progress | None = None) -> Scores:
        for _ in self:
            if progress:
                progress(len(self.tokens), self.token_count)
        scored_count = self.token_count - sum(token.rank is None for token in self.tokens[:1])
        if sum(part.size for part in self._parts) <= scored_count:
            raise InputError("Scoring was stopped before the end of the text; score it again.")
        readings = Readings.join(self._parts)
        text = "".join(self._tokenized.texts)
        return Scores(
            model=self._backend.info.model,
            text=text,
            context=self._context,
            notes=self._notes,
            settings=self._settings,
            summary=summarise(self.tokens, readings.rows(0, scored_count)),
            tokens=tuple(self.tokens),
            words=find_words(
                text,
                self.tokens,
                self._tokenizer.vocabulary.kinds(self._backend.info.end_ids),
                readings.kind_mass,
            ),
        )

    def regions(self, ends: Sequence[int]) -> list[Scores]:
        """The result, cut at these offsets. A token goes to the region that it starts in."""
        whole, readings = self.result(), Readings.join(self._parts)
        unscored = self.token_count - whole.summary.scored_tokens
        cuts = [bisect_left(self._offsets, end) for end in ends[:-1]]
        edges = [self._offsets[cut] for cut in cuts]
        kinds = self._tokenizer.vocabulary.kinds(self._backend.info.end_ids)
        words = find_words(whole.text, whole.tokens, kinds, readings.kind_mass, edges)
        word_starts = [word.start for word in words]
        regions: list[Scores] = []
        for first, after in pairwise([0, *cuts, self.token_count]):
            start, end = self._offsets[first], self._offsets[after]
            own = words[bisect_left(word_starts, start) : bisect_left(word_starts, end)]
            tokens = tuple(_moved(token, -start) for token in whole.tokens[first:after])
            scored = readings.rows(max(first - unscored, 0), max(after - unscored, 0))
            regions.append(
                replace(
                    whole,
                    text=whole.text[start:end],
                    notes=whole.notes if first == 0 < after else (),
                    summary=summarise(tokens, scored),
                    tokens=tokens,
                    words=tuple(_moved(word, -start) for word in own),
                )
            )
        return regions

    def _read_windows(self) -> Iterator[Readings]:
        """A row for each scored token, then one for what may follow the text."""
        while True:
            following = next(self._requests, None)
            wanted = len(self._request.ids) - self._request.first + (following is None)
            with closing(self._stream) as stream:
                for readings in stream:
                    yield readings.rows(0, wanted)
                    wanted -= readings.size
            if following is None or self._cancel.is_set():
                return
            self._request = following
            self._stream = self._backend.submit(following, self._cancel)

    def _token(self, index: int, numbers: tuple[Any, ...]) -> Token:
        start, end = self._offsets[index : index + 2]
        return Token(self._tokenized.ids[index], self._tokenized.texts[index], start, end, *numbers)


def _moved(span: Any, offset: int) -> Any:
    return replace(span, start=span.start + offset, end=span.end + offset)


def score_settings(
    tokenizer: Tokenizer, info: BackendInfo, options: ScoreOptions, start_id: int | None
) -> ScoreSettings:
    labels = tokenizer.vocabulary.labels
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
    )
