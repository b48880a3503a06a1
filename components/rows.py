"""Tokens as `tokens.js` reads them."""

import json
from collections.abc import Iterable
from typing import Any

from inference.results import GeneratedToken, Token
from inference.text.vocabulary import Vocabulary


def pack(tokens: Iterable[Token], vocabulary: Vocabulary) -> str:
    """One string, because Gradio would walk through every value of a list."""
    return to_json([_row(token, vocabulary) for token in tokens])


def to_json(rows: list[Any]) -> str:
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))


def _row(token: Token, vocabulary: Vocabulary) -> list[Any]:
    sampled = token.after_sampling if isinstance(token, GeneratedToken) else None
    own, *others = sampled or [None] * (1 + len(token.alternatives))
    alternatives = [
        # The last value says if the token is whole characters, which could be typed.
        [
            other.id,
            other.text,
            short(other.logprob),
            short(chance),
            other.text.encode() == vocabulary.bytes[other.id],
        ]
        for other, chance in zip(token.alternatives, others, strict=True)
    ]
    numbers = map(short, (token.surprisal, token.mass_above, token.entropy, own))
    return [token.id, token.text, token.rank, *numbers, alternatives]


def short(number: float | None) -> float | None:
    # JSON has no infinity; a million bits is as impossible.
    return None if number is None else float(f"{max(min(number, 1e6), -1e6):.6g}")
