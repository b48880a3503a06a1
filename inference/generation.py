"""The one generation loop: a back end's sampled ids become records with text."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from inference.backend import Request, Stream
from inference.results import FinishReason, GeneratedToken
from inference.scoring.tokens import token_numbers
from inference.text.stops import find_stop, settled_length
from inference.text.vocabulary import Detokenizer, Vocabulary


class Generation(Iterator[GeneratedToken]):
    """A reply as it is written. Closing or dropping it ends the computation."""

    def __init__(
        self,
        request: Request,
        stream: Stream,
        vocabulary: Vocabulary,
        opens_text: bool,
        dropped_messages: int,
    ) -> None:
        self.prompt_ids = request.ids[: request.first]
        self.dropped_messages = dropped_messages
        self._stream = stream
        tokens = _decode(request, stream, vocabulary, opens_text)
        self._tokens = _end_at_stop(tokens, request.sampling.stop)

    def __next__(self) -> GeneratedToken:
        return next(self._tokens)

    def close(self) -> None:
        """End the reply. Any thread may call this."""
        self._stream.close()


def _decode(
    request: Request, stream: Stream, vocabulary: Vocabulary, opens_text: bool
) -> Generator[GeneratedToken, None, None]:
    detokenizer = Detokenizer(vocabulary, opens_text)
    remaining = len(request.ids) - request.first + request.sampling.max_new_tokens
    end = 0
    with closing(stream):
        for readings in stream:
            numbers = token_numbers(readings, vocabulary.labels)
            columns = readings.ids.tolist(), numbers, readings.after_sampling.tolist()
            for index, row, chances in zip(*columns, strict=True):
                remaining -= 1
                reason: FinishReason | None = None
                if index in request.end_ids:
                    reason, text = "stop", detokenizer.flush()
                else:
                    reason = None if remaining else "length"
                    text = detokenizer.add(index, last=not remaining)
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
