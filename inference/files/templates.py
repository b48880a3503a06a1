"""Templates such as "{passage} {question}", which make a text from a row's cells."""

import re
from collections.abc import Callable, Iterable

# A doubled brace, or else a column's name in braces, with the whitespace before it.
FIELD = re.compile(r"\{\{|\}\}|(\s*)\{([^{}]+)\}")
# Any whitespace, and then a doubled brace, a column's name in braces, one character or the end.
PIECE = re.compile(r"(\s*)(\{\{|\}\}|\{([^{}]+)\}|\S|\Z)")
ESCAPED_BRACES = {"{{": "{", "}}": "}"}


def fields_of(template: str | None) -> list[str]:
    """List the columns that a template names."""
    return [name for _, name in FIELD.findall(template or "") if name]


def template_joining(columns: Iterable[str]) -> str:
    """Return the template that joins columns with spaces: ["a", "b"] -> "{a} {b}"."""
    return " ".join(f"{{{name}}}" for name in columns)


def rename_fields(template: str, rename: Callable[[str], str]) -> str:
    """Rewrite each column name in a template."""

    def replacement(match: re.Match[str]) -> str:
        space, name = match.groups()
        return f"{space}{{{rename(name)}}}" if name else match[0]

    return FIELD.sub(replacement, template)


def fill(template: str, text_of: Callable[[str], str]) -> str:
    """Replace each {column} with `text_of(column)`.

    An empty cell is left out, and only the widest of the gaps around it stays. No gap stays at the
    start, or before punctuation that touches the cell: "{a} {empty}." becomes "A.".
    """
    filled = ""
    unused_gaps: list[str] = []  # those before the empty cells that were just left out
    for gap, piece, name in PIECE.findall(template):
        text = text_of(name) if name else ESCAPED_BRACES.get(piece, piece)
        if name and not text:
            unused_gaps.append(gap)
            continue
        if unused_gaps:
            is_touching_punctuation = not gap and not name and not text.isalnum()
            gap = "" if not filled or is_touching_punctuation else _widest([*unused_gaps, gap])
            unused_gaps = []
        filled += gap + text
    return filled


def _widest(gaps: list[str]) -> str:
    return max(gaps, key=lambda gap: (gap.count("\n"), len(gap)))
