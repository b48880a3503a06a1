"""A target is the word or phrase that is measured in a row's sentence."""

import re
from dataclasses import replace

from inference.files.cell_values import is_blank, tidied
from inference.files.entry import Entry, Item
from inference.files.options import TARGET_IN_ASTERISKS
from inference.text.joining import UNSPACED

STARRED = re.compile(r"(?<!\*)\*([^*\s](?:[^*]*[^*\s])?)\*(?!\*)")  # *owl*, but not **owl**
BLANK = re.compile(r"(?<![^\W_])_+(?![^\W_])")  # as in "She poured the ___."
# These rule out what would make a target a part of a word, as in "cats", "cat's" or "cat-like".
LETTER = rf"[^\W{UNSPACED}]"
WORD_START = rf"(?<!{LETTER})(?<!{LETTER}['’-])"
WORD_END = rf"(?!['’-]?{LETTER})"
AFTER_ELISION = rf"(?<={LETTER}['’])"  # as "homme" is in "l'homme"
TARGET_REGION = 1  # its index in [before, target, after]


def is_starred(text: str) -> bool:
    """Tell whether a text has just one target in asterisks."""
    return text.count("*") == 2 and bool(STARRED.search(text))


def occurs_within(target: object, sentence: object) -> bool:
    """Tell whether `target` occurs in `sentence` as whole words, and is not all of it."""
    part, whole = str(target).strip(), str(sentence).strip()
    return len(part) < len(whole) and bool(_occurrences(part, whole))


def with_target(entry: Entry, column: str) -> Entry:
    """Narrow an entry to its target, and give it an item with the regions [before, target, after].

    The target is the row's cell in `column`. If `column` is `TARGET_IN_ASTERISKS`, the target is
    the part of the text in *asterisks*.
    """
    if entry.error:
        return entry
    if column == TARGET_IN_ASTERISKS:
        return _with_starred_target(entry)
    return _with_target_from(entry, column)


def _with_starred_target(entry: Entry) -> Entry:
    matches = list(STARRED.finditer(entry.text))
    if not matches:
        error = (
            "It has no target in asterisks; mark one, or score whole texts with `target_column=''`."
        )
        return replace(entry, error=error)
    if len(matches) > 1:
        return replace(entry, error="It has several targets in asterisks; mark just one.")
    return _narrowed_to(entry, matches[0])


def _with_target_from(entry: Entry, column: str) -> Entry:
    """Narrow an entry to the target in `column`. If the sentence has one blank, fill it first."""
    cell = (entry.origin.row or {}).get(column)
    if is_blank(cell):
        return replace(entry, error=f"Its {column!r} is empty.")
    word = tidied(str(cell))
    if len(BLANK.findall(entry.text)) == 1:
        # The asterisks make this the occurrence that is found, even if the word stands twice.
        entry = replace(entry, text=BLANK.sub(lambda _: f"*{word}*", entry.text))
    matches = _occurrences(word, entry.text)
    if not matches:
        error = f"Its target {cell!r:.60} is not a whole word or phrase of its sentence."
        return replace(entry, error=error)
    if len(matches) > 1:
        error = f"Its target {cell!r:.60} occurs {len(matches)} times; put the one in *asterisks*."
        return replace(entry, error=error)
    return _narrowed_to(entry, matches[0])


def _narrowed_to(entry: Entry, match: re.Match[str]) -> Entry:
    """Return an entry that scores only the matched target, within its sentence.

    The sentence becomes an item with the regions [before, target, after]. Group 1 of `match` is the
    target, without any asterisks.
    """
    before = entry.text[: match.start()].rstrip()
    space = entry.text[len(before) : match.start()]
    target = space + match[1]  # a region starts with the space before it
    after = entry.text[match.end() :]
    item = Item([before, target, after], entry.context, has_target=True)
    item_name = str(entry.origin.row_number)
    origin = replace(entry.origin, item=item_name, item_text=item.excerpt(TARGET_REGION))
    return replace(entry, text=target.lstrip(), item=item, region=TARGET_REGION, origin=origin)


def _occurrences(target: str, sentence: str) -> list[re.Match[str]]:
    """Return a target's matches in a sentence, from the first of four searches that has any.

    The searches are: in asterisks, as whole words, as whole words in any letter case, and after an
    elision as in "l'homme".
    """
    words = r"\s+".join(map(re.escape, target.split()))
    whole = f"{WORD_START}({words}){WORD_END}"
    searches = [
        (rf"\*({words})\*", re.IGNORECASE),
        (whole, re.NOFLAG),
        (whole, re.IGNORECASE),
        (f"{AFTER_ELISION}({words}){WORD_END}", re.NOFLAG),
    ]
    for pattern, flags in searches:
        if matches := list(re.finditer(pattern, sentence, flags)):
            return matches
    return []
