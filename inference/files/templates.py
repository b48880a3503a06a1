"""Templates such as "{passage} {question}", which make a text from a row's cells."""

import re
from collections.abc import Callable, Iterable

FIELD = re.compile(r"\{\{|\}\}|(\s*)\{([^{}]+)\}")


def fields_of(template: str | None) -> list[str]:
    return [name for _, name in FIELD.findall(template or "") if name]


def joining(columns: Iterable[str]) -> str:
    """Write the template that joins these columns."""
    return " ".join(f"{{{name}}}" for name in columns)


def renamed(template: str, rename: Callable[[str], str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        space, name = match.groups()
        return f"{space}{{{rename(name)}}}" if name else match[0]

    return FIELD.sub(replacement, template)


def filled(template: str, text_of: Callable[[str], str]) -> str:
    """Fill a template in. An empty cell takes the whitespace before it away."""

    def replacement(match: re.Match[str]) -> str:
        space, name = match.groups()
        if not name:
            return match[0][0]  # a doubled brace
        text = text_of(name)
        return space + text if text else ""

    whole = FIELD.sub(replacement, template)
    first = FIELD.match(template)
    starts_empty = first and first[2] and not text_of(first[2])
    return whole.lstrip() if starts_empty else whole
