"""What a cell or a column holds, as far as its looks tell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from inference.text.joining import UNSPACED
from inference.text.unseen import AS_SEEN

TEXT_NAMES = frozenset(
    noun + ending
    for noun in ("text", "sentence", "word", "region", "passage", "content")
    for ending in ("", "s")
)
SIDE_NAMES = {
    side: re.compile(rf"((sent(ence)?|response).?)?({names})(.?(sent(ence)?|messages|response))?")
    for side, names in {
        "good": "good|grammatical|acceptable|correct|chosen",
        "bad": "bad|ungrammatical|unacceptable|incorrect|rejected",
    }.items()
}
PREFERRED = re.compile("chosen|rejected", re.IGNORECASE)  # sides that are replies to a prompt
MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "."}
# What a spreadsheet shows in place of a value. The last is ours, for a formula without one.
NOT_COMPUTED = "#NOT_COMPUTED!"
SHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|NOT_COMPUTED)!)")

NUMBER = re.compile(r"[-+−]?[\d.,]*\d%?")
CODE = re.compile(r"[\w./:-]*\d[\w./:-]*")
NAME = re.compile(r"[^\s,;|]+")
TWO_WORDS = re.compile(rf"[^\W\d_]\S*\s+\S*[^\W\d_]|[{UNSPACED}]{{5}}")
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
    def is_key(self) -> bool:
        return self in (Shape.NUMBER, Shape.CODE)

    @property
    def is_prose(self) -> bool:
        return self >= Shape.PHRASE


class Formatted(str):
    """A sheet's number or date. `shown` is how the sheet displays it, if we can tell."""

    shown: str | None = None


def shape_of(cell: Any) -> Shape:
    text = "" if cell is None else str(cell).strip()[:200]
    if text.lower() in MISSING or SHEET_ERROR.fullmatch(text):
        return Shape.BLANK
    if not isinstance(cell, str):
        return Shape.NUMBER if isinstance(cell, int | float) else Shape.OTHER
    if NUMBER.fullmatch(text):
        return Shape.NUMBER
    if TWO_WORDS.search(text):
        return Shape.SENTENCE if SENTENCE.search(text) else Shape.PHRASE
    if text[-1] in "!?" or (text[0].isupper() and text[-1] == "." and text[:-1].isalpha()):
        return Shape.PHRASE  # as in "Stop!" or "Yes."
    if CODE.fullmatch(text):
        return Shape.CODE
    return Shape.WORD if NAME.fullmatch(text) else Shape.OTHER


def usual_shape(cells: Iterable[Any]) -> Shape:
    """The shape that most of a column has. Phrases count as sentences."""
    shapes = [shape for shape in map(shape_of, cells) if shape]
    counts = Counter(Shape.SENTENCE if shape.is_prose else shape for shape in shapes)
    return max(counts, key=lambda shape: (counts[shape], shape), default=Shape.BLANK)


def is_usual_name(cell: str) -> bool:
    name = folded(cell)
    return name in TEXT_NAMES or any(side.fullmatch(name) for side in SIDE_NAMES.values())


def has_usual_name(cells: Iterable[str]) -> bool:
    """A test's header may have no such name, but its options' letters give it away."""
    names = set(map(folded, cells))
    return any(map(is_usual_name, names)) or names >= {"a", "b", "answer"}


def folded(name: str) -> str:
    return name.strip().casefold()


def tidied(cell: str, ends: str | None) -> str:
    """Give a cell as it looks. `ends` are the characters to strip, as `str.strip` takes them."""
    plain = cell if cell.isascii() else unicodedata.normalize("NFC", cell.translate(AS_SEEN))
    return plain.strip(ends)


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def number_in(cell: object) -> float | None:
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return number if abs(number) < 1e15 else None
