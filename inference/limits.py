"""The most that a server takes from anyone. The command line and Python have no limits."""

from dataclasses import dataclass
from typing import Any

from inference.errors import InputError
from inference.settings import Settings, setting

DEEPEST_JSON = 200  # for everyone: Python itself cannot go much deeper
NOUNS = {
    "characters": "characters",
    "upload_mb": "MB",
    "unpacked_mb": "MB when unpacked",
    "rows": "rows",
    "nesting": "levels of nesting",
    "messages": "messages",
    "new_tokens": "new tokens",
    "choices": "replies",
    "alternatives": "alternatives",
}


class OverLimit(InputError):
    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def _limit(default: int, help: str) -> Any:
    return setting(int, default, help, minimum=0)


@dataclass(frozen=True, kw_only=True)
class Limits(Settings):
    """0 switches a limit off."""

    limit_characters: int = _limit(250_000, "Of one text with its context, or one conversation.")
    limit_upload_mb: int = _limit(10, "Of one request, or of the files that are scored together.")
    limit_unpacked_mb: int = _limit(100, "Of an xlsx workbook, unpacked.")
    limit_rows: int = _limit(
        50_000, "Of the files that are scored together, or texts in a request."
    )
    limit_nesting: int = _limit(32, "Levels of JSON.")
    limit_messages: int = _limit(1000, "Of one conversation.")
    limit_new_tokens: int = _limit(8192, "Of one reply.")
    limit_choices: int = _limit(16, "Replies to one prompt: n, or num_return_sequences, or beams.")
    limit_alternatives: int = _limit(20, "At each position.")
    limit_queue: int = _limit(128, "Requests under way, from all visitors.")
    limit_per_visitor: int = _limit(8, "Requests under way from one visitor.")

    def check(self, name: str, amount: float, subject: str) -> None:
        """`subject` opens the refusal, as in "The text has"."""
        if 0 < (most := getattr(self, f"limit_{name}")) < amount:
            raise OverLimit(
                f"{subject} more than {most:,} {NOUNS[name]}, which is this server's limit; ask "
                "for less, or run Token Surprise yourself.",
                name,
            )

    def check_reading(self, *parts: Any) -> None:
        """`parts` are read together: texts, token ids or messages, in whatever shape they came."""
        for part in parts:
            if isinstance(part, list | tuple) and part and isinstance(part[0], dict):
                self.check("messages", len(part), "The conversation has")
        self.check("characters", _length(parts), "The text has")

    def is_too_deep(self, value: Any) -> bool:
        level = [value]
        for _ in range(min(self.limit_nesting or DEEPEST_JSON, DEEPEST_JSON)):
            inner = (each.values() if isinstance(each, dict) else each for each in _nested(level))
            if not (level := [item for items in inner for item in items]):
                return False
        return bool(_nested(level))


NO_LIMITS = Limits(**dict.fromkeys(Limits.specs(), 0))


def _length(value: Any) -> int:
    """A token id counts as one character."""
    if isinstance(value, dict):
        return sum(_length(item) for key, item in value.items() if key not in ("role", "type"))
    if isinstance(value, list | tuple):
        return len(value) if set(map(type, value)) == {int} else sum(map(_length, value))
    return len(value) if isinstance(value, str) else 1


def _nested(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]
