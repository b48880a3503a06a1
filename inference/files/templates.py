"""Templates such as "{passage} {question}", which make a text from a row's cells."""

import re
from collections.abc import Callable, Iterable

# A doubled brace, or else a column's name in braces, with the whitespace before it.
FIELD = re.compile(r"\{\{|\}\}|(\s*)\{([^{}]+)\}")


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
    """Replace each {column} with `text_of(column)`. An empty cell drops the space before it too."""

    def replacement(match: re.Match[str]) -> str:
        space, name = match.groups()
        if not name:
            return match[0][0]  # a doubled brace
        text = text_of(name)
        return space + text if text else ""

    text = FIELD.sub(replacement, template)
    opening = FIELD.match(template)
    opening_field = opening[2] if opening else None
    if opening_field and not text_of(opening_field):
        return text.lstrip()  # nothing stands before it, so the whitespace after it goes
    return text
