"""The one generation loop: a back end's sampled ids become records with text."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from inference.backends.protocol import Request, Stream
from inference.results.records import FinishReason, GeneratedToken
from inference.scoring.tokens import token_numbers
from inference.text.stops import find_stop, settled_length
from inference.text.vocabulary import Detokenizer, Vocabulary

Row = tuple[int, tuple[Any, ...], list[float]]  # an id, its numbers, and its chances after sampling


class Generation(Iterator[GeneratedToken]):
    """A reply as it is written. Closing or dropping it ends the computation."""

    def __init__(
        self,
        request: Request,
        stream: Stream,
        vocabulary: Vocabulary,
        prompt_length: int,
        *,
        echo: bool = False,
        opens_text: bool = False,
        dropped_messages: int = 0,
    ) -> None:
        self.prompt_ids = request.ids[:prompt_length]
        self.begun_ids = request.ids[prompt_length:]
        self.dropped_messages = dropped_messages
        self._stream = stream
        rows = _rows(stream, vocabulary)
        most = len(self.begun_ids) + request.sampling.max_new_tokens
        tokens = _decode(rows, most, request.end_ids, Detokenizer(vocabulary, opens_text))
        echoed = _echo(self.prompt_ids, rows, vocabulary) if echo else ()
        self._tokens = chain(echoed, _end_at_stop(tokens, request.sampling.stop))

    @property
    def has_begun(self) -> bool:
        """Before the first token is taken: whether the back end has answered yet."""
        return self._stream.has_waiting

    def __next__(self) -> GeneratedToken:
        return next(self._tokens)

    def close(self) -> None:
        """End the reply. Any thread may call this."""
        self._stream.close()


def _rows(stream: Stream, vocabulary: Vocabulary) -> Generator[Row, None, None]:
    with closing(stream):
        for readings in stream:
            numbers = token_numbers(readings, vocabulary.labels)
            yield from zip(
                readings.ids.tolist(), numbers, readings.after_sampling.tolist(), strict=True
            )


def _echo(
    ids: Sequence[int], rows: Iterator[Row], vocabulary: Vocabulary
) -> Iterator[GeneratedToken]:
    """The prompt's own records. The first has no numbers."""
    numbers = chain([()], (row for _, row, _ in islice(rows, len(ids) - 1)))
    end = 0
    for index, text, row in zip(ids, vocabulary.texts(ids), numbers, strict=False):
        start, end = end, end + len(text)
        yield GeneratedToken(index, text, start, end, *row)


def _decode(
    rows: Generator[Row, None, None], most: int, end_ids: frozenset[int], detokenizer: Detokenizer
) -> Generator[GeneratedToken, None, None]:
    end = 0
    with closing(rows):
        for count, (index, row, chances) in enumerate(rows, 1):
            reason: FinishReason | None = None
            if index in end_ids:
                reason, text = "stop", detokenizer.flush()
            else:
                reason = "length" if count == most else None
                text = detokenizer.add(index, last=count == most)
            start, end = end, end + len(text)
            sampled = tuple(chances) if chances and not math.isnan(chances[0]) else None
            fields: tuple[Any, ...] = (index, text, start, end, *row, reason, sampled)
            yield GeneratedToken(*fields)
            if reason:
                return


def _end_at_stop(
    tokens: Generator[GeneratedToken, None, None], stops: Sequence[str]
) -> Iterator[GeneratedToken]:
    """Hold back tokens that may begin a stop string. Those that make one up lose that text."""
    held: list[GeneratedToken] = []
    for token in tokens:
        held.append(token)
        text, offset = "".join(each.text for each in held), held[0].start
        if (found := find_stop(text, stops)) is not None:
            tokens.close()
            held[-1] = replace(token, finish_reason="stop")
            yield from (_cut(each, offset + found) for each in held)
            return
        settled = offset + settled_length(text, stops)
        while held and held[0].end <= settled:
            yield held.pop(0)
    yield from held


def _cut(token: GeneratedToken, limit: int) -> GeneratedToken:
    start, end = min(token.start, limit), min(token.end, limit)
    return replace(token, text=token.text[: end - start], start=start, end=end)
