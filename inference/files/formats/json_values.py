"""The values in a file of JSON or JSON Lines."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.files.input_file import CHUNK_BYTES, File

Values = Iterator[tuple[int, Any]]  # a line's or an element's number, and its value or a ValueError


class Json(NamedTuple):
    values: Callable[[], Values]
    lone: dict[str, Any] | None = None  # the object, if the file is just that


def open_json(file: File, encoding: str) -> Json:
    """Lines and arrays are streamed. One object has to be read whole."""

    def pieces() -> Iterator[str]:
        return file.lines(encoding, CHUNK_BYTES)

    def lines() -> Values:
        numbered = enumerate(file.lines(encoding), 1)
        return ((number, parse(line)) for number, line in numbered if line.strip())

    opening = next((piece.lstrip()[0] for piece in pieces() if piece.strip()), "")
    if not opening:
        raise InputError(f"{file.name} is empty; give some text to score.")
    if opening == "[":
        return Json(lambda: _array(file, encoding))
    (number, first), *more = islice(lines(), 2)
    whole = parse("".join(pieces())) if isinstance(first, ValueError) else None if more else first
    if isinstance(whole, dict):
        return Json(lambda: iter([(number, whole)]), whole)
    # The objects inside a damaged one are indented, unlike those of JSON Lines.
    rows = (parse(line) for line in file.lines(encoding) if line.startswith("{"))
    if isinstance(whole, ValueError) and not any(isinstance(each, dict) for each in rows):
        raise InputError(f"{file.name} is not valid JSON ({whole}); mend it at that place.")
    return Json(lines)


def parse(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError as error:
        return error
    except RecursionError:
        return ValueError("it is nested too deeply")


def not_json(error: ValueError) -> str:
    return f"It is not valid JSON ({getattr(error, 'msg', error)})"


def _array(file: File, encoding: str) -> Values:
    import json_stream  # `make gpu-check` must run on machines that lack it

    number = 0
    with file.reader(encoding) as reader:
        try:
            documents = json_stream.load_many(reader)
            for number, element in enumerate(next(documents), 1):
                value = json_stream.to_standard_types(element)
                yield number, value
            if next(documents, documents) is not documents:
                raise ValueError("more follows the array's end")
        except (ValueError, OSError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            why = why.replace("Unknown operator", "a comma too many, or no value before")
            raise InputError(
                f"{file.name} is not valid JSON near element {number:,} ({why:.100}); mend it "
                "there."
            ) from None
