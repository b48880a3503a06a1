"""Finding the answers in a saved file, and putting each stream's pieces together."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from inference.errors import InputError
from inference.files.formats.any_format import JSON
from inference.files.formats.json_values import Values, not_json, open_json, parse
from inference.files.input_file import File
from inference.hosted.response_schemas import Piece, Sent, format_of
from inference.limits import Limits

STREAM_FIELDS = ("data:", "event:", "id:", "retry:", ":")
BESIDE_AN_ERROR = {"error", "type", "id", "custom_id", "key", "request", "response"}
NO_DATA = (*STREAM_FIELDS, "[DONE]")


@dataclass
class Answer:
    line: int | None
    id: str = ""
    model: str = ""
    custom_id: str | None = None  # of a batch's request
    choices: dict[int, Piece] = field(default_factory=dict)
    error: str | None = None
    length: int = 0  # in characters, of all its choices together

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
        added = sum(piece.length for piece in sent.pieces.values())
        self.length = max(self.length, added) if sent.is_all else self.length + added


def saved_values(file: File) -> Values:
    """Read JSON, JSON Lines or server-sent events, whatever the file's name."""
    encoding = file.encoding
    opening = file.opening(encoding)
    if opening.startswith(STREAM_FIELDS):
        lines = enumerate(map(str.strip, file.lines(encoding)), 1)
        sent = ((number, line.removeprefix("data:").strip()) for number, line in lines)
        return ((n, parse(data)) for n, data in sent if data and not data.startswith(NO_DATA))
    if opening and file.suffix not in JSON and not opening.startswith(("{", "[")):
        raise InputError(f"{file.name} is not JSON; give a host's answer, or exported results.")
    return open_json(file, encoding).values()


def is_answer(value: Any) -> bool:
    """A host's error is an answer too, but a data set's row may have an error among its cells."""
    body = _unwrapped(value)
    is_error = isinstance(body, dict) and isinstance(body.get("error"), dict)
    return format_of(body) is not None or (is_error and body.keys() <= BESIDE_AN_ERROR)


def answers_in(values: Values, limits: Limits) -> Iterator[Answer]:
    """A fault spoils the stream that it lies in, or else only its own line."""
    answer = None
    for line, value in values:
        name = value.get("custom_id", value.get("key")) if isinstance(value, dict) else None
        custom_id = None if name is None else str(name)
        limits.check_lengths(value, "An answer has")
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
        limits.check("characters", answer.length, "An answer has")
    yield from filter(None, [answer])


def _unwrapped(value: Any) -> Any:
    """A line of a batch's output holds the answer under `response`."""
    is_in_batch = isinstance(value, dict) and value.keys() & {"custom_id", "key", "request"}
    if is_in_batch and isinstance(value.get("response"), dict):
        return value["response"].get("body", value["response"])
    return value


def _read(value: Any) -> Sent:
    if isinstance(value, ValueError):
        raise ValueError(not_json(value))
    if isinstance(value, dict) and (value.get("error") or value.get("type") == "error"):
        error = value.get("error") or value
        said = error.get("message") if isinstance(error, dict) else error
        raise ValueError(f"The host answered with an error: {said!r:.300}")
    if not (format := format_of(value)):
        raise ValueError("It is not an answer in the format of OpenAI, Gemini or Ollama")
    try:
        return format.model_validate(value).sent()
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise ValueError(f"Its {place:.120} is damaged ({fault['msg']:.80})") from None
