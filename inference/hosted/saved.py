"""Finding the answers in a saved file, and putting each stream's pieces together."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pydantic import ValidationError

from inference.errors import InputError
from inference.files.file import File
from inference.files.reading import JSON
from inference.hosted.formats import Piece, Sent, format_of

Values = Iterable[tuple[int | None, Any]]  # a line's number, and its value or a ValueError
STREAM_FIELDS = ("data:", "event:", "id:", "retry:", ":")


@dataclass
class Answer:
    line: int | None
    id: str = ""
    model: str = ""
    custom_id: str | None = None  # of a batch's request
    choices: dict[int, Piece] = field(default_factory=dict)
    error: str | None = None

    @property
    def is_under_way(self) -> bool:
        return any(not each.has_ended for each in self.choices.values())

    def goes_on_with(self, sent: Sent) -> bool:
        """Some hosts give no ids, so a choice that has ended also marks the next answer."""
        again = (self.choices.get(n) for n, each in sent.pieces.items() if each.text or each.steps)
        is_same = not (sent.id and self.id) or sent.id == self.id
        return is_same and not any(each and each.has_ended for each in again)

    def add(self, sent: Sent) -> None:
        self.id, self.model = self.id or sent.id, self.model or sent.model
        for number, piece in sent.pieces.items():
            own = self.choices.setdefault(number, Piece())
            if sent.is_all:  # only this has the tokens' bytes, but a host may leave its numbers out
                piece.steps = piece.steps or own.steps or piece.steps
                self.choices[number] = piece
            else:
                own.extend(piece)


def holds_answers(file: File) -> bool:
    try:
        opening = "".join(islice(file.lines(file.encoding(), 100), 5)).lstrip()
        if file.suffix not in JSON and not opening.startswith(("{", "[", *STREAM_FIELDS)):
            return False
        return any(format_of(_unwrapped(value)) for _, value in islice(values_in(file), 20))
    except InputError:  # reading it as a table will say why
        return False


def values_in(file: File) -> Values:
    """Read one JSON value, JSON Lines, or server-sent events. Lines are streamed."""
    encoding = file.encoding()

    def lines() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(map(str.strip, file.lines(encoding)), 1):
            data = line.removeprefix("data:").strip()
            if data and data != "[DONE]" and not data.startswith(STREAM_FIELDS):
                yield number, _parse(data)

    first = [value for _, value in islice(lines(), 20)]
    if first and not isinstance(first[0], ValueError):
        whole = first[0] if len(first) == 1 else None
    elif any(format_of(_unwrapped(value)) for value in first):
        whole = None
    else:
        whole = _parse("".join(file.lines(encoding)))
    if whole is None:
        return lines()
    return enumerate(whole, 1) if isinstance(whole, list) else [(None, whole)]


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return ValueError(f"It is not valid JSON ({error!s:.100})")


def answers_in(values: Values) -> Iterator[Answer]:
    """A fault spoils the stream that it lies in, or else only its own line."""
    answer = None
    for line, value in values:
        name = value.get("custom_id", value.get("key")) if isinstance(value, dict) else None
        custom_id = None if name is None else str(name)
        try:
            sent = _read(_unwrapped(value))
        except ValueError as error:
            if answer and answer.is_under_way and custom_id is None:
                answer.error = answer.error or f"Line {line} of its stream spoils it. {error}."
                continue
            yield from filter(None, [answer])
            yield Answer(line, custom_id=custom_id, error=f"{error}.")
            answer = None
            continue
        if answer is None or custom_id is not None or not answer.goes_on_with(sent):
            yield from filter(None, [answer])
            answer = Answer(line, custom_id=custom_id)
        answer.add(sent)
    yield from filter(None, [answer])


def _unwrapped(value: Any) -> Any:
    """A line of a batch's output holds the answer under `response`."""
    is_in_batch = isinstance(value, dict) and value.keys() & {"custom_id", "key", "request"}
    if is_in_batch and isinstance(value.get("response"), dict):
        return value["response"].get("body", value["response"])
    return value


def _read(value: Any) -> Sent:
    if isinstance(value, ValueError):
        raise value
    if isinstance(value, dict) and (value.get("error") or value.get("type") == "error"):
        error = value.get("error") or value
        said = error.get("message") if isinstance(error, dict) else error
        raise ValueError(f"The host answered with an error: {said!r:.300}")
    if not (format := format_of(value)):
        raise ValueError("It is not an answer in OpenAI's or Gemini's format")
    try:
        return format.model_validate(value).sent()
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise ValueError(f"Its {place:.120} is damaged ({fault['msg']:.80})") from None
