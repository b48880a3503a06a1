"""Scoring one text, window by window."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from numbers import Integral
from typing import TYPE_CHECKING, Any

from inference.backend import Cancel, Readings, Request
from inference.errors import InputError
from inference.results import Message, Scores, ScoreSettings, Token
from inference.settings import Sampling, ScoreOptions
from inference.text.chat import check_messages
from inference.text.tokenizer import Tokenized, check_text
from inference.tokens import summarise, token_numbers
from inference.windows import cut_windows, window_and_stride
from inference.words import find_words

if TYPE_CHECKING:
    from inference.model import Model

Progress = Callable[[int, int], object]


class Scoring:
    """A text that is being scored. Iterate for its tokens in slices, or ask for the `result`."""

    def __init__(
        self,
        model: "Model",
        text: str | Sequence[int],
        context: str | Sequence[Message],
        options: ScoreOptions,
        cancel: Cancel,
    ) -> None:
        self._model, self._cancel = model, cancel
        self._tokenized = tokenize(model, text)
        self._offsets = [0, *accumulate(map(len, self._tokenized.texts))]
        self._context = checked_context(context)
        before, self._start_id = preceding_ids(model, self._context, options.start_token)
        model.check_ids(before + self._tokenized.ids)
        self._window, self._stride = window_and_stride(options, model.info.context_length)
        if len(before) >= self._window:
            raise InputError(
                f"The context has {len(before):,} tokens and fills the window of "
                f"{self._window:,}; shorten it or choose a larger window."
            )
        windows = cut_windows(
            [*before, *self._tokenized.ids],
            max(len(before), 1),
            self._start_id is not None,
            self._window,
            self._stride,
        )
        one_more = Sampling(max_new_tokens=1, temperature=0, alternatives=options.alternatives)
        self._requests = (Request(ids, first, one_more) for ids, first in windows)
        self._parts: list[Readings] = []
        self.token_count = len(self._tokenized.ids)
        self.tokens: list[Token] = [] if before else [self._token(0, ())]
        self._request = next(self._requests)
        self._stream = model.backend.submit(self._request, cancel)

    def __iter__(self) -> Iterator[list[Token]]:
        shown = 0
        for readings in self._read_windows():
            self._parts.append(readings)
            scored = readings.rows(0, self.token_count - len(self.tokens))
            for numbers in token_numbers(scored, self._model.tokenizer.vocabulary.labels):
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
            model=self._model.name,
            text=text,
            context=self._context,
            notes=self._tokenized.notes,
            settings=self._settings(),
            summary=summarise(self.tokens, readings.rows(0, scored_count)),
            tokens=tuple(self.tokens),
            words=find_words(text, self.tokens, self._model.token_kinds, readings.kind_mass),
        )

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
            self._stream = self._model.backend.submit(following, self._cancel)

    def _token(self, index: int, numbers: tuple[Any, ...]) -> Token:
        start, end = self._offsets[index : index + 2]
        return Token(self._tokenized.ids[index], self._tokenized.texts[index], start, end, *numbers)

    def _settings(self) -> ScoreSettings:
        info, labels = self._model.info, self._model.tokenizer.vocabulary.labels
        return ScoreSettings(
            revision=info.revision,
            backend=info.name,
            precision=info.precision,
            dtype=info.dtype,
            quantize=info.quantize,
            start_token=None if self._start_id is None else labels[self._start_id],
            window=self._window,
            stride=self._stride,
            adapter=info.adapter,
            checkpoint=info.checkpoint,
        )


def tokenize(model: "Model", text: Any) -> Tokenized:
    given = text.tolist() if hasattr(text, "tolist") else text
    is_ids = isinstance(given, list | tuple) and all(isinstance(i, Integral) for i in given)
    if not is_ids and not isinstance(given, str):
        raise InputError("Give one text or its token ids; for several texts use score_many.")
    if not given:
        raise InputError("The text is empty; give some text to score.")
    if not is_ids:
        return model.tokenizer.split(check_text(given, "text"))
    ids = [int(index) for index in given]
    model.check_ids(ids)
    return Tokenized(ids, model.tokenizer.vocabulary.texts(ids))


def checked_context(context: str | Sequence[Message]) -> str | tuple[Message, ...]:
    return context if isinstance(context, str) else tuple(check_messages(context))


def preceding_ids(
    model: "Model", context: str | Sequence[Message], start_token: bool
) -> tuple[list[int], int | None]:
    """What the model reads before the text, and the start token if that leads it."""
    start_id = model.tokenizer.start_id if start_token else None
    if not isinstance(context, str):
        # Exactly the prompt of a chat, so that a reply scores as it was generated.
        ids = model.chat_format.encode(context)
        return ids, start_id if ids[0] == start_id else None
    if start_token and start_id is None:
        raise InputError("This model's tokenizer has no start token; switch the start token off.")
    ids = model.tokenizer.encode(check_text(context, "context"))
    return ids if start_id is None else [start_id, *ids], start_id
