"""The values in a file of JSON or JSON Lines."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.files.input_file import CHUNK_BYTES, File

Values = Iterator[tuple[int, Any]]  # a line's or an element's number, and its value or a ValueError


class Json(NamedTuple):
    """An opened file of JSON or JSON Lines."""

    values: Callable[[], Values]
    whole: dict[str, Any] | None = None  # the object, if the file is just that


def open_json(file: File, encoding: str) -> Json:
    """Open a file that holds a JSON array, JSON Lines or a single object.

    Arrays and JSON Lines are streamed. A single object is read into memory whole.
    """

    def pieces() -> Iterator[str]:
        return file.lines(encoding, CHUNK_BYTES)

    def lines() -> Values:
        numbered = enumerate(file.lines(encoding), 1)
        return ((number, parse(line)) for number, line in numbered if line.strip())

    first_character = next((piece.lstrip()[0] for piece in pieces() if piece.strip()), "")
    if not first_character:
        raise InputError(f"{file.name} is empty; give some text to score.")
    if first_character == "[":
        return Json(lambda: _array_elements(file, encoding))
    first_two = list(islice(lines(), 2))
    first_line_number, first_value = first_two[0]
    first_line_is_valid = not isinstance(first_value, ValueError)
    if first_line_is_valid and len(first_two) > 1:  # JSON Lines
        return Json(lines)
    # An invalid first line may be only the start of an object that spans many lines.
    whole = first_value if first_line_is_valid else parse("".join(pieces()))
    if isinstance(whole, dict):
        return Json(values=lambda: iter([(first_line_number, whole)]), whole=whole)
    if isinstance(whole, ValueError) and not _has_object_on_a_line(file, encoding):
        raise InputError(f"{file.name} is not valid JSON ({whole}); mend it at that place.")
    return Json(lines)  # JSON Lines whose first line is damaged, or a lone value such as a string


def _has_object_on_a_line(file: File, encoding: str) -> bool:
    """Tell whether some unindented line is a whole JSON object.

    If so, an invalid file is JSON Lines with a bad line, and not one damaged object.
    """
    unindented = (line for line in file.lines(encoding) if line.startswith("{"))
    return any(isinstance(parse(line), dict) for line in unindented)


def parse(text: str) -> Any:
    """Parse JSON. Return the `ValueError` rather than raise it, so that it spoils only one row."""
    try:
        return json.loads(text, strict=False)
    except ValueError as error:
        return error
    except RecursionError:
        return ValueError("it is nested too deeply")


def not_json(error: ValueError) -> str:
    """Return the error message for a row that is invalid JSON, without the line and column."""
    return f"It is not valid JSON ({getattr(error, 'msg', error)})"


def _array_elements(file: File, encoding: str) -> Values:
    """Stream the elements of a file that is one array."""
    import json_stream  # `make gpu-check` must run on machines that lack it

    number = 0
    with file.reader(encoding) as reader:
        try:
            documents = json_stream.load_many(reader)
            for number, element in enumerate(next(documents), 1):
                value = json_stream.to_standard_types(element)
                yield number, value
            no_more = object()
            if next(documents, no_more) is not no_more:
                raise ValueError("more follows the array's end")
        except (ValueError, OSError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            # Put json_stream's obscure message in plain words.
            why = why.replace("Unknown operator", "a comma too many, or no value before")
            raise InputError(
                f"{file.name} is not valid JSON near element {number:,} ({why:.100}); mend it "
                "there."
            ) from None
