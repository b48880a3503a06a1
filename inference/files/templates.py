"""Templates such as "{passage} {question}", which make a text from a row's cells."""

import re
from collections.abc import Callable, Iterable, Iterator

# A doubled brace, or else a column's name in braces, with the whitespace before it.
FIELD = re.compile(r"\{\{|\}\}|(\s*)\{([^{}]+)\}")
# Any whitespace, and then a doubled brace, a column's name in braces, one character or the end.
PIECE = re.compile(r"(\s*)(\{\{|\}\}|\{([^{}]+)\}|\S|\Z)")
ESCAPED_BRACES = {"{{": "{", "}}": "}"}


def fields_of(template: str | None) -> list[str]:
    """List the columns that a template names."""
    # An escaped brace, "{{" or "}}", also matches, but has no name.
    return [name for _space, name in FIELD.findall(template or "") if name]


def template_joining(columns: Iterable[str]) -> str:
    """Return the template that joins columns with spaces: ["a", "b"] -> "{a} {b}"."""
    return " ".join(f"{{{name}}}" for name in columns)


def rename_fields(template: str, rename: Callable[[str], str]) -> str:
    """Rewrite each column name in a template."""

    def replacement(match: re.Match[str]) -> str:
        space, name = match.groups()
        if not name:  # an escaped brace, "{{" or "}}"
            return match[0]
        return f"{space}{{{rename(name)}}}"

    return FIELD.sub(replacement, template)


def fill(template: str, text_of: Callable[[str], str]) -> str:
    """Replace each {column} with `text_of(column)`.

    An empty cell leaves no stray whitespace behind. If a is "Hi" and b is empty, "{a} {b} there"
    gives "Hi there", "{b} {a}" gives "Hi", and "{a} {b}." gives "Hi." with no space.
    """
    filled = ""
    pending_spaces: list[str] = []  # the whitespace before each empty cell that was just left out
    for space_before, text, is_cell in _pieces(template, text_of):
        if is_cell and not text:
            pending_spaces.append(space_before)
            continue
        if pending_spaces:  # this piece comes after an empty cell
            is_first_text = not filled
            is_punctuation_or_end = not is_cell and not text.isalnum()
            directly_follows_cell = not space_before
            if is_first_text or (is_punctuation_or_end and directly_follows_cell):
                space_before = ""
            else:
                space_before = _widest([*pending_spaces, space_before])
            pending_spaces = []
        filled += space_before + text
    return filled


def _pieces(template: str, text_of: Callable[[str], str]) -> Iterator[tuple[str, str, bool]]:
    """Split a template into pieces, and yield (whitespace before, text, is a cell) for each.

    A piece is a {column}, an escaped brace, one literal character, or "" for the template's end.
    """
    for space_before, piece, column_name in PIECE.findall(template):
        if column_name:  # the name inside the braces, which is "" for any other piece
            yield space_before, text_of(column_name), True
        else:
            yield space_before, ESCAPED_BRACES.get(piece, piece), False


def _widest(spaces: list[str]) -> str:
    """Return the run of whitespace with the most line breaks, and of those the longest."""
    return max(spaces, key=lambda space: (space.count("\n"), len(space)))
