"""Putting back the characters that a host lost, where it cut one between two tokens.

Ollama sends U+FFFD for each part of such a character. The reply's own text has it whole.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

LOST = "\ufffd"


def restored(texts: Sequence[str], reply: str) -> list[str]:
    """Give the tokens' texts with the reply's characters in place of the lost ones."""
    spelled = "".join(texts)
    if LOST not in spelled:
        return list(texts)
    letters = list(spelled)
    for start, stop, in_reply in _differences(spelled, reply):
        marks = [place for place in range(start, stop) if spelled[place] == LOST]
        whole = [letter for letter in in_reply if not letter.isascii()]
        if _stand_for(marks, whole):
            for place, part in zip(marks, _spread(whole, len(marks)), strict=True):
                letters[place] = part
    cuts = pairwise([0, *accumulate(map(len, texts))])
    return ["".join(letters[start:stop]) for start, stop in cuts]


def _differences(spelled: str, reply: str) -> Iterator[tuple[int, int, str]]:
    """Yield each stretch of `spelled` that is not in the reply, and what the reply has there."""
    from rapidfuzz.distance import Levenshtein  # few answers need it

    edits = Levenshtein.opcodes(spelled, reply)
    for is_equal, group in groupby(edits, key=lambda edit: edit.tag == "equal"):
        if not is_equal:
            own = list(group)
            yield own[0].src_start, own[-1].src_end, reply[own[0].dest_start : own[-1].dest_end]


def _stand_for(marks: list[int], characters: list[str]) -> bool:
    """Marks that are not side by side must be one for each byte, or we could not place them."""
    if not 0 < len(characters) <= len(marks):
        return False
    are_side_by_side = marks[-1] - marks[0] == len(marks) - 1
    return are_side_by_side or len("".join(characters).encode()) == len(marks)


def _spread(characters: list[str], count: int) -> list[str]:
    """Share out `count` parts by the characters' bytes, and put each character in its last part."""
    ends = list(accumulate(len(each.encode()) for each in characters))
    parts = [""] * count
    for character, end in zip(characters, ends, strict=True):
        parts[(end * count - 1) // ends[-1]] += character
    return parts
