"""Finding the answers in a saved file, and putting each stream's events together.

An "answer" is a host's whole response to one request. A "payload" is what one JSON value holds: an
answer, or one event of a streamed answer.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pydantic import ValidationError

from inference.errors import InputError
from inference.files.formats.any_format import JSON
from inference.files.formats.json_values import Values, not_json, open_json, parse
from inference.files.input_file import File
from inference.hosted.detect_provider import detect_schema
from inference.hosted.response_parts import Payload, Reply
from inference.limits import Limits

STREAM_FIELDS = ("data:", "event:", "id:", "retry:", ":")
ERROR_BODY_KEYS = {"error", "type", "id", "custom_id", "key", "request", "response"}
NON_DATA_PREFIXES = (*STREAM_FIELDS, "[DONE]")
BATCH_KEYS = {"custom_id", "key", "request"}


@dataclass
class Answer:
    """All that a host sent for one request, or the error that spoiled it."""

    line: int | None  # where it starts in its file
    id: str = ""
    model: str = ""
    custom_id: str | None = None  # of a batch's request
    choices: dict[int, Reply] = field(default_factory=dict)
    error: str | None = None
    length: int = 0  # in characters, of all its choices together

    @property
    def is_under_way(self) -> bool:
        return any(not reply.has_ended for reply in self.choices.values())

    def is_continued_by(self, payload: Payload) -> bool:
        """Tell whether a payload belongs to this answer's stream, and not to the next answer.

        A different id starts the next answer. Some hosts send no ids, so more text for a choice
        that has ended starts it too.
        """
        if payload.id and self.id and payload.id != self.id:
            return False
        for index, part in payload.replies.items():
            has_ended = index in self.choices and self.choices[index].has_ended
            if has_ended and (part.text or part.logprobs):
                return False
        return True

    def add(self, payload: Payload) -> None:
        """Append a payload to the choices, or let it replace them if it is complete."""
        self.id = self.id or payload.id
        self.model = self.model or payload.model
        for index, reply in payload.replies.items():
            so_far = self.choices.setdefault(index, Reply())
            if payload.is_complete:
                # Prefer the final payload, which alone has the tokens' bytes. If it lacks
                # log-probabilities, keep the streamed ones.
                if so_far.logprobs and not reply.logprobs:
                    reply.logprobs = so_far.logprobs
                self.choices[index] = reply
            else:
                so_far.extend(reply)
        length = sum(reply.length for reply in payload.replies.values())
        if payload.is_complete:  # it repeats what was streamed, which must not count twice
            self.length = max(self.length, length)
        else:
            self.length += length


def saved_values(file: File) -> Values:
    """Read JSON, JSON Lines or server-sent events, whatever the file's name."""
    encoding = file.encoding
    opening = file.opening(encoding)
    if opening.startswith(STREAM_FIELDS):  # server-sent events, as in "data: {…}"
        return _event_values(file.lines(encoding))
    if opening and file.suffix not in JSON and not opening.startswith(("{", "[")):
        raise InputError(f"{file.name} is not JSON; give a host's answer, or exported results.")
    return open_json(file, encoding).values()


def _event_values(lines: Iterable[str]) -> Values:
    """Yield the JSON value of each server-sent event, with the number of its line."""
    for number, line in enumerate(lines, 1):
        data = line.strip().removeprefix("data:").strip()
        if data and not data.startswith(NON_DATA_PREFIXES):
            yield number, parse(data)


def is_api_response(value: object) -> bool:
    """Tell whether a JSON value came from a host.

    A host's error body counts too. A data set's row may also have an "error" field, so the body
    must have no keys beyond `ERROR_BODY_KEYS`.
    """
    body = _unwrap_batch_line(value)
    if detect_schema(body) is not None:
        return True
    if not isinstance(body, dict):
        return False
    return isinstance(body.get("error"), dict) and body.keys() <= ERROR_BODY_KEYS


def answers_in(values: Values, limits: Limits) -> Iterator[Answer]:
    """Yield each answer, with the events of a stream put together.

    A bad value inside an unfinished stream becomes that answer's error. Anywhere else, it becomes
    an answer of its own, with an error.
    """
    answer = None
    for line, value in values:
        custom_id = _custom_id_of(value)
        is_batch_line = custom_id is not None  # each is a whole answer, and never part of a stream
        limits.check_lengths(value, "An answer has")
        try:
            payload = _to_payload(_unwrap_batch_line(value))
        except ValueError as error:
            if answer and answer.is_under_way and not is_batch_line:
                answer.error = answer.error or f"Line {line} of its stream spoils it. {error}."
                continue
            if answer:
                yield answer
            yield Answer(line, custom_id=custom_id, error=f"{error}.")
            answer = None
            continue
        if answer is None or is_batch_line or not answer.is_continued_by(payload):
            if answer:
                yield answer
            answer = Answer(line, custom_id=custom_id)
        answer.add(payload)
        limits.check("characters", answer.length, "An answer has")
    if answer:
        yield answer


def _custom_id_of(value: object) -> str | None:
    """Return the request's id if the value is a line of a batch's output, or else None."""
    if not isinstance(value, dict):
        return None
    # OpenAI's batches call the id "custom_id", and Gemini's call it "key".
    request_id = value.get("custom_id", value.get("key"))
    return None if request_id is None else str(request_id)


def _unwrap_batch_line(value: object) -> object:
    """Return the answer that a line of a batch's output holds, or else the value itself."""
    if not isinstance(value, dict) or not value.keys() & BATCH_KEYS:
        return value
    response = value.get("response")
    if not isinstance(response, dict):
        return value
    return response.get("body", response)  # OpenAI's batches wrap it in "body", and Gemini's do not


def _to_payload(value: object) -> Payload:
    """Validate one JSON value, or raise a ValueError that says what is wrong with it."""
    if isinstance(value, ValueError):  # it stands for a line that could not be parsed
        raise ValueError(not_json(value))
    if isinstance(value, dict) and (value.get("error") or value.get("type") == "error"):
        error = value.get("error") or value
        message = error.get("message") if isinstance(error, dict) else error
        raise ValueError(f"The host answered with an error: {message!r:.300}")
    schema = detect_schema(value)
    if schema is None:
        raise ValueError("It is not an answer in the format of OpenAI, Gemini or Ollama")
    try:
        return schema.model_validate(value).to_payload()
    except ValidationError as error:
        fault = error.errors()[0]
        location = ".".join(map(str, fault["loc"]))
        raise ValueError(f"Its {location:.120} is damaged ({fault['msg']:.80})") from None
