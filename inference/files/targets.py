"""A target is the word or phrase that is measured in a row's sentence."""

import re
from dataclasses import replace

from inference.files.cell_values import is_blank, tidied
from inference.files.entry import Entry, Item
from inference.files.options import ASTERISKS
from inference.text.joining import UNSPACED

STARRED = re.compile(r"(?<!\*)\*([^*\s](?:[^*]*[^*\s])?)\*(?!\*)")
BLANK = re.compile(r"(?<![^\W_])_+(?![^\W_])")  # as in "She poured the ___."
# What would make a target only a part of a word, as in "cats", "cat's" or "cat-like".
LETTER = rf"[^\W{UNSPACED}]"
AS_A_WHOLE = rf"(?<!{LETTER})(?<!{LETTER}['’-])({{}})(?!['’-]?{LETTER})"


def is_starred(text: str) -> bool:
    return text.count("*") == 2 and bool(STARRED.search(text))


def is_target_of(target: object, sentence: object) -> bool:
    """Tell whether one cell holds a word or a phrase of another."""
    part, whole = str(target).strip(), str(sentence).strip()
    return len(part) < len(whole) and bool(_occurrences(part, whole))


def with_target(entry: Entry, column: str) -> Entry:
    """Make the entry the middle region of its sentence."""
    if entry.error:
        return entry
    if column == ASTERISKS:
        found = list(STARRED.finditer(entry.text))
        lack = (
            "It has no target in asterisks; mark one, or score whole texts with `target_column=''`."
        )
        surplus = "It has several targets in asterisks; mark just one."
    else:
        cell = (entry.origin.row or {}).get(column)
        if is_blank(cell):
            return replace(entry, error=f"Its {column!r} is empty.")
        word = tidied(str(cell), None)
        if len(BLANK.findall(entry.text)) == 1:
            entry = replace(entry, text=BLANK.sub(lambda _: f"*{word}*", entry.text))
        found = _occurrences(word, entry.text)
        lack = f"Its target {cell!r:.60} is not a whole word or phrase of its sentence."
        surplus = f"Its target {cell!r:.60} occurs {len(found)} times; put the one in *asterisks*."
    if len(found) != 1:
        return replace(entry, error=surplus if found else lack)
    before, after = entry.text[: found[0].start()], entry.text[found[0].end() :]
    target = before[len(before.rstrip()) :] + found[0][1]
    item = Item(
        [before.rstrip(), target, after],
        entry.context,
        is_one_row=True,
    )
    origin = replace(entry.origin, item=str(entry.origin.row_number), item_text=item.excerpt(1))
    return replace(entry, text=target.lstrip(), item=item, region=1, origin=origin)


def _occurrences(target: str, sentence: str) -> list[re.Match[str]]:
    """Asterisks settle which one is meant. Letter case counts only if it makes a difference."""
    words = r"\s+".join(map(re.escape, target.split()))
    whole = AS_A_WHOLE.replace("{}", words)
    ways = [(rf"\*({words})\*", re.IGNORECASE), (whole, re.NOFLAG), (whole, re.IGNORECASE)]
    ways.append((rf"(?<={LETTER}['’])({words})(?!['’-]?{LETTER})", re.NOFLAG))  # as in l'homme
    return next(filter(None, (list(re.finditer(each, sentence, how)) for each, how in ways)), [])
