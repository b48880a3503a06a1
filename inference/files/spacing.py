"""The spaces between an item's words or regions."""

from collections.abc import Sequence

from inference.text.joining import space_between


def add_joiners(
    cells: Sequence[str], joiner: str | None, attach_punctuation: bool | None = None
) -> list[str]:
    """Put a separator before each word that needs one: "The", "owl", "." -> "The", " owl", ".".

    The separator is `joiner`, by default a space. With `joiner=""`, cells hold their own spaces.
    `attach_punctuation` leaves out a space where a writer would, as before a full stop, and is on
    by default only when no `joiner` is given.
    """
    if joiner == "":
        return _with_own_spaces(cells)
    separator = " " if joiner is None else joiner
    if attach_punctuation is None:
        attach_punctuation = joiner is None
    may_omit_separator = attach_punctuation and separator.isspace()  # a visible joiner always stays
    regions = []
    text_so_far = ""
    for text in map(str.strip, cells):
        needs_separator = bool(text and text_so_far)
        if needs_separator and may_omit_separator:
            needs_separator = bool(space_between(text_so_far, text))
        region = separator + text if needs_separator else text
        regions.append(region)
        text_so_far += region
    return regions


def _with_own_spaces(cells: Sequence[str]) -> list[str]:
    """Move each cell's trailing spaces to the next cell: "The ", "owl" -> "The", " owl".

    A token starts with its space, so the space must count towards the word after it.
    """
    regions = []
    pending_spaces = ""
    for cell in cells:
        text = cell.rstrip()
        if text:
            regions.append(pending_spaces + text)
            pending_spaces = cell[len(text) :]
        else:
            regions.append("")
            pending_spaces += cell
    return regions
