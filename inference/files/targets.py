"""A target is the word or phrase that is measured in a row's sentence."""

import re
from dataclasses import replace

from inference.errors import InputError
from inference.files.cells import is_blank, tidied
from inference.files.entries import Entry, Item
from inference.files.keys import named
from inference.files.table import Table
from inference.text.joining import UNSPACED

TARGET_NAMES = ("target( ?word)?|critical( ?word)?",)
STARRED = re.compile(r"(?<!\*)\*([^*\s](?:[^*]*[^*\s])?)\*(?!\*)")
# What would make a target only a part of a word, as in "cats", "cat's" or "cat-like".
LETTER = rf"[^\W{UNSPACED}]"
AS_A_WHOLE = rf"(?<!{LETTER})(?<!{LETTER}['’-])({{}})(?!['’-]?{LETTER})"


def has_starred_targets(table: Table, column: str) -> bool:
    """Fillers and slips have none. Each of those then gets an error, and not other numbers."""
    cells = [cell for cell in table.cells(column) if cell]
    marked = sum(cell.count("*") == 2 and bool(STARRED.search(cell)) for cell in cells)
    return 2 * marked > len(cells) or (marked > 1 and 4 * marked >= len(cells))


def check_no_targets(table: Table, text: str) -> None:
    """A column "target" may hold the words to measure, or only what each text is about."""
    for name in named(table.columns, TARGET_NAMES):
        rows = [*zip(table.cells(name), table.cells(text), strict=True)]
        inside = sum(
            0 < len(own) < len(line) and bool(_occurrences(own, line)) for own, line in rows
        )
        if 2 * inside > len(rows):
            raise InputError(
                f"In {table.name}, {name!r} holds words of {text!r}; measure just those with "
                f"`target_column={name!r}`, or the whole texts with `target_column=''`."
            )


def with_target(entry: Entry, column: str | None) -> Entry:
    """Make the entry the middle region of its sentence. Without a `column`, asterisks mark it."""
    if entry.error:
        return entry
    if column is None:
        found = list(STARRED.finditer(entry.text))
        lack = (
            "It has no target in asterisks; mark one, or score whole texts with `target_column=''`."
        )
        surplus = "It has several targets in asterisks; mark just one."
    else:
        cell = (entry.origin.row or {}).get(column)
        if is_blank(cell):
            return replace(entry, error=f"Its {column!r} is empty.")
        found = _occurrences(tidied(str(cell), None), entry.text)
        lack = f"Its target {cell!r:.60} is not a whole word or phrase of its sentence."
        surplus = f"Its target {cell!r:.60} occurs {len(found)} times; put the one in *asterisks*."
    if len(found) != 1:
        return replace(entry, error=surplus if found else lack)
    before, after = entry.text[: found[0].start()], entry.text[found[0].end() :]
    target = before[len(before.rstrip()) :] + found[0][1]
    item = Item(
        str(entry.origin.row_number),
        [before.rstrip(), target, after],
        entry.context,
        is_one_row=True,
    )
    origin = replace(entry.origin, item=item.name, item_text=item.excerpt(1))
    return replace(entry, text=target.lstrip(), item=item, region=1, origin=origin)


def _occurrences(target: str, sentence: str) -> list[re.Match[str]]:
    """Asterisks settle which one is meant. Letter case counts only if it makes a difference."""
    words = r"\s+".join(map(re.escape, target.split()))
    whole = AS_A_WHOLE.replace("{}", words)
    ways = [(rf"\*({words})\*", re.IGNORECASE), (whole, re.NOFLAG), (whole, re.IGNORECASE)]
    return next(filter(None, (list(re.finditer(each, sentence, how)) for each, how in ways)), [])
