"""A server's limits on the size of requests. The command line and Python have no limits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from inference.errors import OverLimit
from inference.settings import Natural, Settings, setting

DEEPEST_JSON = 200  # for everyone: Python itself cannot go much deeper
# What each limit counts, for its message.
NOUNS = {
    "characters": "characters",
    "upload_mb": "MB",
    "unpacked_mb": "MB when unpacked",
    "rows": "rows",
    "nesting": "levels of nesting",
    "messages": "messages",
    "new_tokens": "new tokens",
    "tokens": "tokens in all",
    "rereading": "tokens to be read again, for a small stride or a masked model",
    "columns": "columns",
    "choices": "replies",
    "alternatives": "alternatives",
    "stops": "stop strings",
    "stop_characters": "characters",
    "biases": "tokens or phrases to favour or forbid",
}
# Which limit holds for a setting, under each name that an interface has for it.
LIMIT_OF = {
    **dict.fromkeys(["max_new_tokens", "max_tokens", "max_completion_tokens"], "new_tokens"),
    **dict.fromkeys(["n", "num_return_sequences", "num_beams"], "choices"),
    **dict.fromkeys(["alternatives", "logprobs", "top_logprobs"], "alternatives"),
}
# The same for lists, all of whose items are looked at for each new token.
LIMIT_OF_LIST = {
    **dict.fromkeys(["stop", "stop_strings"], "stops"),
    **dict.fromkeys(["logit_bias", "sequence_bias", "bad_words_ids", "force_words_ids"], "biases"),
}
Kind = TypeVar("Kind", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Limits(Settings):
    """What a server takes at most. A limit of 0 is switched off."""

    limit_characters: Natural = setting(
        250_000, "Of a text with its context, a conversation, or a request's texts."
    )
    limit_upload_mb: Natural = setting(
        10, "Of one request, or of the files that are scored together."
    )
    limit_unpacked_mb: Natural = setting(
        100, "Of the packed files that are scored together, unpacked."
    )
    limit_rows: Natural = setting(
        50_000, "Of the files that are scored together, or texts in a request."
    )
    limit_columns: Natural = setting(500, "Of one table.")
    limit_nesting: Natural = setting(32, "Levels of JSON.")
    limit_messages: Natural = setting(1000, "Of one conversation.")
    limit_new_tokens: Natural = setting(8192, "Of one reply.")
    limit_tokens: Natural = setting(500_000, "New and echoed ones, of all of a request's replies.")
    limit_rereading: Natural = setting(
        500_000, "Tokens that a small stride or a masked model reads, beyond twice the texts."
    )
    limit_choices: Natural = setting(
        16, "Replies to one prompt: n, or num_return_sequences, or beams."
    )
    limit_alternatives: Natural = setting(20, "At each position, and guesses at what comes next.")
    limit_search: Natural = setting(
        200, "Beginnings of words tried in a search for the next words."
    )
    limit_stops: Natural = setting(16, "Stop strings of one request.")
    limit_stop_characters: Natural = setting(100, "Of one stop string.")
    limit_biases: Natural = setting(
        1024, "Tokens or phrases in logit_bias, bad_words_ids and the like."
    )
    limit_queue: Natural = setting(256, "Requests under way, from all visitors.")
    limit_per_visitor: Natural = setting(
        64, "Requests under way from one address, which a classroom may share."
    )

    def check(self, name: str, amount: float, subject: str, setting: str = "") -> None:
        """Raise `OverLimit` if `amount` is above the field `limit_<name>`.

        `subject` opens the message, as in "The text has". `setting` names the parameter to blame.
        """
        limit = getattr(self, f"limit_{name}")
        if limit and amount > limit:
            raise _over_limit(name, limit, subject, setting)

    def capped(self, name: str, default: int) -> int:
        """Return `default`, lowered to the field `limit_<name>` if it is above that limit.

        A value that the caller did not choose is lowered rather than refused.
        """
        limit = getattr(self, f"limit_{name}")
        value = min(default, limit) if limit else default
        if name == "new_tokens":  # they also count towards the request's total
            return self.capped("tokens", value)
        return value

    def default_of(self, name: str, default: Any) -> Any:
        """Return a setting's default, lowered to the limit on that setting if there is one."""
        if name in LIMIT_OF and default:
            return self.capped(LIMIT_OF[name], default)
        return default

    def check_settings(self, values: Mapping[str, Any]) -> None:
        """Refuse any of these settings that is past its limit."""
        for name, value in values.items():
            if name in LIMIT_OF and isinstance(value, int | float):
                self.check(LIMIT_OF[name], value, "The request asks for", name)
                if LIMIT_OF[name] == "new_tokens":  # they also count towards the request's total
                    self.check("tokens", value, "The request asks for", name)
            elif name in LIMIT_OF_LIST:
                self._check_list(name, value if isinstance(value, list | tuple | dict) else [value])

    def _check_list(self, name: str, items: Collection[Any]) -> None:
        """Refuse a list setting that has too many items, or a stop string that is too long."""
        self.check(LIMIT_OF_LIST[name], len(items), "The request has", name)
        if LIMIT_OF_LIST[name] == "stops":
            longest = max((len(item) for item in items if isinstance(item, str)), default=0)
            self.check("stop_characters", longest, "A stop string has", name)

    def settings(self, kind: type[Kind], values: Mapping[str, Any]) -> Kind:
        """Check `values` against the limits, and build a `kind` whose defaults are capped too."""
        self.check_settings(values)
        limited = {name: spec for name, spec in kind.specs().items() if name in LIMIT_OF}
        defaults = {name: self.default_of(name, spec.default) for name, spec in limited.items()}
        return kind.of({**defaults, **values})

    @property
    def deepest(self) -> int:
        """The most levels of nesting that JSON may have, even with the limit switched off."""
        return min(self.limit_nesting or DEEPEST_JSON, DEEPEST_JSON)

    def nesting_error(self) -> OverLimit:
        """Return the error for a request whose JSON is deeper than `deepest`."""
        return _over_limit("nesting", self.deepest, "The request has")

    def check_input_size(self, *parts: object) -> None:
        """Refuse input that has too many characters in all, or a conversation that is too long.

        The `parts` are texts, token ids or messages, in any nesting of lists and dicts.
        """
        stack = list(parts)
        characters = 0
        item_count = 0
        while stack:
            part = stack.pop()
            if isinstance(part, dict):
                item_count += len(part)
                # A message's role and a part's type are labels, and not text.
                stack.extend(item for key, item in part.items() if key not in ("role", "type"))
            elif isinstance(part, list | tuple):
                is_conversation = part and isinstance(part[0], dict) and "role" in part[0]
                if is_conversation:
                    self.check("messages", len(part), "The conversation has")
                self.check("characters", len(part), "The text has")  # before a huge list is copied
                stack.extend(part)
                item_count += len(part)
            elif isinstance(part, str):
                characters += len(part)
            elif part is not None:
                characters += 1  # a token id
            # An item counts as half a character at least, or millions of empty ones would pass.
            self.check("characters", max(characters, item_count // 2), "The text has")

    def check_lengths(self, value: object, subject: str) -> None:
        """Refuse JSON in which any one text or list is past the limit on characters."""
        if not self.limit_characters:
            return
        level = [value]
        while level:
            lengths = (len(item) for item in level if isinstance(item, str | list))
            self.check("characters", max(lengths, default=0), subject)
            level = _next_level(level)

    def is_too_deep(self, value: object) -> bool:
        """Tell whether JSON has more levels of nesting than are allowed."""
        level = [value]
        for _ in range(self.deepest):
            level = _next_level(level)
            if not level:
                return False
        return any(isinstance(item, dict | list) for item in level)


NO_LIMITS = Limits(**dict.fromkeys(Limits.specs(), 0))


def _over_limit(limit_name: str, limit: int, opening: str, setting: str = "") -> OverLimit:
    """Make the error for an exceeded limit. `opening` starts its message, as in "The text has"."""
    blamed_setting = setting or limit_name
    return OverLimit(
        f"{opening} more than {limit:,} {NOUNS[limit_name]}, which is this server's limit; "
        "ask for less, or run Token Surprise yourself.",
        blamed_setting,
    )


def _next_level(values: list[object]) -> list[object]:
    """Return the children of the lists and dicts among these values: JSON's next level down."""
    items: list[object] = []
    for value in values:
        if isinstance(value, dict):
            items.extend(value.values())
        elif isinstance(value, list):
            items.extend(value)
    return items
