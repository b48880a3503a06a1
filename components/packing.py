"""Results as the scripts read them."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from inference.results.captions import context_of, method_of
from inference.results.records import GeneratedToken, Pair, Result, Scores, Token, notes_of, sides
from inference.results.tidy import word_surprisal
from inference.text.vocabulary import Vocabulary

LONGEST_CELL = 200


def pack(tokens: Iterable[Token], vocabulary: Vocabulary | None = None) -> str:
    """One string, because Gradio would walk through every value of a list."""
    return to_json([_row(token, vocabulary) for token in tokens])


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def totals(scores: Scores) -> dict[str, Any]:
    """What is known only once the whole text is scored."""
    starts = [token.start for token in scores.tokens]
    words, end, first = [], 0, 0
    for word in scores.words:
        after = bisect_left(starts, word.end)
        numbers = short(word.surprisal), short(word.surprisal_uncorrected)
        words.append([scores.text[end : word.start], word.text, *numbers, first, after])
        end, first = word.end, after
    return {
        "words": to_json(words),
        "method": [*filter(None, [context_of(scores)]), *method_of(scores)],
        "summary": scores.summary.to_dict(),
        "settings": scores.settings.to_dict(),
        "notes": list(scores.notes),
    }


def reading(scores: Scores) -> dict[str, Any]:
    return {"tokens": pack(scores.tokens), **totals(scores)}


def entry(result: Result) -> dict[str, Any]:
    """A result's row in the table. Its first figure is the one whose distribution is shown."""
    first, *_ = texts = sides(result)
    if isinstance(result, Pair):
        names, verdict = ["Good", "Bad"], {"Prefers": result.preferred}
        bits = {"Good, bits": first.summary.bits, "Bad, bits": result.bad.summary.bits}
        figures = {"Margin, bits": result.margin, **bits}
    else:
        names, verdict, summary = ["Text"], {}, result.summary
        mean = None if summary.bits is None else summary.bits / max(summary.scored_tokens, 1)
        figures = {"Bits per token": mean, "Bits": summary.bits, "Perplexity": summary.perplexity}
        if result.item is not None and (corrected := word_surprisal(result)) is not None:
            figures = {"Word surprisal": corrected, "Bits": summary.bits}
        figures["Tokens"] = summary.scored_tokens
    return {
        "file": first.file,
        "number": first.row_number,
        "texts": {name: _cell(scores.text) for name, scores in zip(names, texts, strict=True)},
        "figures": {} if result.error else {name: short(each) for name, each in figures.items()},
        "verdict": verdict,
        "sentence": first.item_text,
        "state": first.run_state,
        "cells": [[name, _cell(cell)] for name, cell in (first.row or {}).items()],
        "error": result.error,
        "notes": notes_of(*texts),
    }


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def _row(token: Token, vocabulary: Vocabulary | None) -> list[Any]:
    sampled = token.after_sampling if isinstance(token, GeneratedToken) else None
    own, *others = sampled or [None] * (1 + len(token.alternatives))
    alternatives = [
        # The last value says if the token is whole characters, which could be typed.
        [
            other.id,
            other.text,
            short(other.logprob),
            short(chance),
            vocabulary is not None and other.text.encode() == vocabulary.bytes[other.id],
        ]
        for other, chance in zip(token.alternatives, others, strict=True)
    ]
    numbers = map(short, (token.surprisal, token.mass_above, token.entropy, own))
    return [token.id, token.text, token.rank, *numbers, alternatives]


def short(number: float | None) -> float | None:
    # JSON has no infinity; a million bits is as impossible.
    return (
        None
        if number is None or math.isnan(number)
        else float(f"{max(min(number, 1e6), -1e6):.6g}")
    )
