"""Classifying cells by their looks, and reading them as texts, keys or numbers."""

import json
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from string import ascii_letters
from typing import Any

from inference.errors import InputError
from inference.text.invisible_characters import TO_VISIBLE
from inference.text.joining import UNSPACED

R_MISSING = "NA"
MISSING = ("na", "nan", "n/a", "null")  # as statistics programs write an empty cell
PLACEHOLDERS = {"", *MISSING, "none", "-", "."}
# What a spreadsheet shows in place of a value. The last is ours, for a formula without one.
NOT_COMPUTED = "#NOT_COMPUTED!"
SHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|NOT_COMPUTED)!)")

SHAPE_CHARACTERS = 200  # of a cell, which are enough to tell its shape
MAX_NUMBER = 1e15  # a float holds larger whole numbers only roughly

NUMBER = re.compile(r"[-+−]?[\d.,]*\d%?")
CODE = re.compile(r"[\w./:-]*\d[\w./:-]*")
ONE_WORD = re.compile(r"[^\s,;|]+")
TWO_WORDS = re.compile(rf"[^\W\d_]\S*\s+\S*[^\W\d_]|[{UNSPACED}]{{5}}")
CHUNKED = re.compile(r"[^\W\d_]+([*/|_][^\s*/|_]+){2,}[.!?]")  # as in "The*owl*hunts."
SENTENCE_END = re.compile(r"[.!?。！？]\W{0,2}$")
THOUSANDS = re.compile(r"\d{1,3}([,.'\s]\d{3})+")  # as in 1,000 or 1.000
# Three words, or fewer with a sentence's end.
SENTENCE = re.compile(rf"\S\s+\S+\s+\S|(\s\S+|[{UNSPACED}])[.!?。！？]\W?$")


class Shape(IntEnum):
    """What a cell looks like. The later a shape is, the more it looks like a text to score."""

    BLANK = 0
    NUMBER = 1
    CODE = 2  # as in s1 or 4b
    OTHER = 3
    WORD = 4
    PHRASE = 5
    SENTENCE = 6

    @property
    def is_number_or_code(self) -> bool:
        """Whether such a cell could identify a row or an item."""
        return self in (Shape.NUMBER, Shape.CODE)

    @property
    def is_prose(self) -> bool:
        return self >= Shape.PHRASE


class FormattedCell(str):
    """A sheet's number or date. `shown` is how the sheet displays it, if we can tell."""

    shown: str | None = None


def shape_of(cell: object) -> Shape:
    """Classify a cell: "12" is a NUMBER, "s1" a CODE, "owl" a WORD and "the owl" a PHRASE."""
    text = "" if cell is None else str(cell).strip()[:SHAPE_CHARACTERS]
    if text.lower() in PLACEHOLDERS or SHEET_ERROR.fullmatch(text):
        return Shape.BLANK
    if not isinstance(cell, str):  # a value from JSON, Parquet or a DataFrame
        return Shape.NUMBER if isinstance(cell, int | float) else Shape.OTHER
    if NUMBER.fullmatch(text):
        return Shape.NUMBER
    if CHUNKED.fullmatch(text):  # as in "The*owl*hunts."
        return Shape.SENTENCE
    if TWO_WORDS.search(text):
        return Shape.SENTENCE if SENTENCE.search(text) else Shape.PHRASE
    if text[-1] in "!?":  # as in "Stop!"
        return Shape.PHRASE
    if text[0].isupper() and text[-1] == "." and text[:-1].isalpha():  # as in "Yes."
        return Shape.PHRASE
    if CODE.fullmatch(text):
        return Shape.CODE
    return Shape.WORD if ONE_WORD.fullmatch(text) else Shape.OTHER


def usual_shape(cells: Iterable[object]) -> Shape:
    """Return the shape that most of a column's cells have."""
    return commonest(Counter(map(shape_of, cells)))


def commonest(shapes: Counter[Shape]) -> Shape:
    """Return the commonest shape that is not blank. Phrases count as sentences.

    A tie goes to the shape that is more like a text.
    """
    counts: Counter[Shape] = Counter()
    for shape, count in shapes.items():
        if shape != Shape.BLANK:
            counts[Shape.SENTENCE if shape.is_prose else shape] += count
    return max(counts, key=lambda shape: (counts[shape], shape), default=Shape.BLANK)


def folded(name: str) -> str:
    """Return a name as it is compared: without letter case or the spaces around it."""
    return name.strip().casefold()


def matching_names(names: Collection[str], wanted: str) -> list[str]:
    """Return the name that is exactly `wanted`, or else all that equal it once `folded`."""
    if wanted in names:
        return [wanted]
    return [name for name in names if folded(name) == folded(wanted)]


def tidied(cell: str, strip_chars: str | None = None) -> str:
    """Return a cell in NFC form, without invisible characters or the whitespace around it.

    If `strip_chars` is given, only those characters are stripped, as with `str.strip`.
    """
    plain = cell if cell.isascii() else unicodedata.normalize("NFC", cell.translate(TO_VISIBLE))
    return plain.strip(strip_chars)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def number_in(cell: object) -> float | None:
    """Return a cell's number, which may have a decimal comma, or None if it holds none."""
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return number if abs(number) < MAX_NUMBER else None


def text_in(cell: object, should_tidy: bool) -> str:
    """Return a cell as text for a prompt or an option. A sheet's number is given as displayed.

    With `should_tidy`, invisible characters and the whitespace around the text are removed.
    """
    if isinstance(cell, list | dict):
        raise InputError(f"It has a list or an object where a text is needed: {cell!r:.40}.")
    if cell is None:
        return ""
    text = cell.shown if isinstance(cell, FormattedCell) and cell.shown else str(cell)
    return tidied(text) if should_tidy else text


def as_json_values(cells: Sequence[object]) -> list[Any]:
    """Turn arrays into lists, and dates, decimals and bytes into text, as JSON needs them."""

    def as_list_or_text(value: object) -> object:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(cells, default=as_list_or_text))


def normalized_cell(cell: object) -> str:
    """Return a cell as a normalized string to group rows by. A spreadsheet error gives ""."""
    text = "" if cell is None else str(cell).strip()
    return "" if SHEET_ERROR.fullmatch(text) else unicodedata.normalize("NFKC", text)


def normalized_cells(cells: Sequence[object]) -> list[str]:
    """Return each cell as a normalized string to group rows by: [" a", 1, None] -> ["a", "1", ""].

    For speed in a long column, equal strings are normalized only once.
    """
    # Only strings can go in the set, as lists are unhashable and 1 equals 1.0. So any other cell is
    # turned into its normalized string first.
    texts = [cell if type(cell) is str else normalized_cell(cell) for cell in cells]
    normalized_by_text = {text: normalized_cell(text) for text in set(texts)}
    return list(map(normalized_by_text.__getitem__, texts))


def positions_of(keys: Sequence[str]) -> list[float | None]:
    """Parse a column of positions: "3" and "R3" give 3, and a key without a number gives None.

    If the column has any plain whole number, then "1,000" and "1.000" both mean 1000.
    """
    numerals = {key: key.lstrip(f"{ascii_letters}_ ") for key in set(keys)}
    has_whole_numbers = any(numeral.isdecimal() for numeral in numerals.values())
    positions = {}
    for key, numeral in numerals.items():
        if has_whole_numbers and THOUSANDS.fullmatch(numeral):
            numeral = re.sub(r"\D", "", numeral)
        positions[key] = number_in(numeral)
    return list(map(positions.__getitem__, keys))


def parse_index(digits: str) -> int:
    """Convert decimal digits to an index. A huge number is capped at `sys.maxsize`."""
    return int(min(float(digits), sys.maxsize))  # `int` alone refuses a very long string
