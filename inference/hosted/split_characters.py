"""Restoring the characters that a host lost by splitting their bytes between tokens.

Ollama sends U+FFFD for each part of such a character. The reply's own text has it whole.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

LOST = "\ufffd"


def restore_characters(texts: Sequence[str], reply: str) -> list[str]:
    """Return the tokens' texts, with each U+FFFD repaired from the reply's text where possible.

    The tokens "caf", U+FFFD, U+FFFD and the reply "café" give "caf", "", "é".
    """
    joined = "".join(texts)
    if LOST not in joined:
        return list(texts)
    characters = list(joined)
    for start, stop, in_reply in _differences(joined, reply):
        lost_positions = [position for position in range(start, stop) if joined[position] == LOST]
        # An ASCII character is one byte, so it cannot have been split.
        originals = [character for character in in_reply if not character.isascii()]
        if _can_place(originals, lost_positions):
            replacements = _spread(originals, len(lost_positions))
            for position, replacement in zip(lost_positions, replacements, strict=True):
                characters[position] = replacement
    # `characters` still has an element for each old character, so the tokens' offsets hold.
    spans = pairwise([0, *accumulate(map(len, texts))])
    return ["".join(characters[start:stop]) for start, stop in spans]


def _differences(joined_tokens: str, reply: str) -> Iterator[tuple[int, int, str]]:
    """Yield each stretch where the tokens' joined text differs from the reply.

    A stretch is its start and stop in `joined_tokens`, and what the reply has in that place.
    """
    from rapidfuzz.distance import Levenshtein  # few answers need it

    edits = Levenshtein.opcodes(joined_tokens, reply)
    for is_equal, group in groupby(edits, key=lambda edit: edit.tag == "equal"):
        if not is_equal:
            adjacent_edits = list(group)
            first, last = adjacent_edits[0], adjacent_edits[-1]
            yield first.src_start, last.src_end, reply[first.dest_start : last.dest_end]


def _can_place(characters: list[str], lost_positions: list[int]) -> bool:
    """Tell whether these characters can replace the U+FFFD marks at these positions.

    Each character needs a mark at least. If the marks are not adjacent, there must be exactly one
    for each byte, or else the match would be a guess.
    """
    count = len(lost_positions)
    if not characters or len(characters) > count:
        return False
    are_side_by_side = lost_positions[-1] - lost_positions[0] == count - 1
    return are_side_by_side or len("".join(characters).encode()) == count


def _spread(characters: list[str], mark_count: int) -> list[str]:
    """Return a replacement for each of the U+FFFD marks that stand for these characters.

    The marks divide the characters' bytes evenly, and each character goes to the mark that holds
    its last byte. So a mark may get none or several: "é中" over 5 marks is "", "é", "", "", "中".
    """
    byte_ends = list(accumulate(len(character.encode()) for character in characters))
    total_bytes = byte_ends[-1]
    replacements = [""] * mark_count
    for character, byte_end in zip(characters, byte_ends, strict=True):
        last_mark = math.ceil(mark_count * byte_end / total_bytes) - 1
        replacements[last_mark] += character
    return replacements
