"""Results as the scripts read them. `reading/tokens.js` unpacks what `pack` makes."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from components.plots import means, texts
from components.scales import SCALES
from components.spans import units_of
from inference.analyses.comparison import Change, Compared
from inference.analyses.divergence import Divergence
from inference.analyses.suites import SuiteResult
from inference.results.captions import (
    context_of,
    method_of,
    origins_of,
    place_of,
    settings_in_words,
)
from inference.results.scores import Scores
from inference.results.tokens import Token
from inference.text.vocabulary import Vocabulary

SHOWN_PASSAGES = 5


def pack(records: Iterable[dict[str, Any]]) -> str:
    """Give a list for each name. It is one string, as Gradio would walk through every value."""
    return to_json(_columns(list(records)))


def _columns(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [each[name] for each in records] for name in (records[0] if records else ())}


def pack_tokens(tokens: Iterable[Token], vocabulary: Vocabulary | None = None) -> str:
    return pack(_token(token, vocabulary) for token in tokens)


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def totals(scores: Scores) -> dict[str, Any]:
    """Give the words and the summary, which are known only once the whole text is scored."""
    words, end = [], 0
    for word, unit in zip(scores.words, units_of(scores, "word"), strict=True):
        first, gap = unit.position, scores.text[end : word.start]
        place = {"gap": gap, "first": first, "after": first + len(unit.tokens)}
        numbers = {scale.key: short(unit.value(scale.key)) for scale in SCALES if scale.labels}
        numbers["corrected"] = short(word.surprisal)
        numbers["uncorrected"] = short(word.surprisal_uncorrected)
        words.append({"text": word.text, **place, **numbers})
        end = word.end
    is_row = scores.row_number and not scores.settings.is_hosted  # a table has too many
    return {
        "words": pack(words),
        "method": [*filter(None, [context_of(scores)]), *method_of(scores)],
        "summary": scores.summary.to_dict(),
        "settings": scores.settings.to_dict(),
        "notes": list(scores.notes),
        "conversation": _conversation(scores) if scores.turns else None,
        "figures": None if is_row else _figures(scores),
    }


def _figures(scores: Scores) -> str:
    kinds = texts.OF_SCORES.items()
    return to_json({u: {name: of(scores, u) for name, of in kinds} for u in ("token", "word")})


def _conversation(scores: Scores) -> dict[str, Any]:
    """A scored turn is drawn from its tokens, and any other as plain text."""
    starts = [token.start for token in scores.tokens]
    turns = [
        {"role": turn.role, "first": bisect_left(starts, turn.start)}
        | ({} if turn.is_scored else {"text": scores.text[turn.start : turn.end]})
        for turn in scores.turns
    ]
    return {"turns": turns, "text": scores.text}


def suite(result: SuiteResult) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "figure": to_json(means.draw(means.panels_of(result)[0])),
        "predictions": [prediction.to_dict() for prediction in result.predictions],
        "method": [result.model, *settings_in_words(result.settings)],
    }


def reading(scores: Scores) -> dict[str, Any]:
    return {"tokens": pack_tokens(scores.tokens), **totals(scores)}


def comparison(result: Compared, why_no_kl: str | None = None) -> dict[str, Any]:
    both = result.a, result.b
    starts = [[token.start for token in scores.tokens] for scores in both]

    def span(each: Change) -> dict[str, Any]:
        a, b = (min(bisect_left(own, each.start), len(own) - 1) for own in starts)
        if isinstance(result, Divergence):  # the span's KL is that of the token that moved most
            own = range(a, max(bisect_left(starts[0], each.end), a + 1))
            a = b = max(own, key=lambda index: result.tokens[index].kl or 0)
        numbers = {"a": short(each.bits_a), "b": short(each.bits_b), "kl": short(each.kl)}
        numbers["change"] = short(each.change)
        return {"text": each.text, "start": each.start, "token_a": a, "token_b": b, **numbers}

    kinds = ["change", "kl"] if isinstance(result, Divergence) else ["change"]
    view = {
        "figures": to_json({kind: texts.difference(result, kind) for kind in kinds}),
        "spans": pack(map(span, result.changes("token"))),
        "tokens": [pack_tokens(scores.tokens) for scores in both],
        "summaries": [scores.summary.to_dict() for scores in both],
        "change": short(result.totals()["change"]),
        "origins": origins_of(*both),
        "has_two_models": method_of(result.a) != method_of(result.b),
        "why_no_kl": why_no_kl,
        "place": place_of(result.a),
        "error": result.fault,
    }
    if result.fault or not isinstance(result, Divergence):
        return view
    passages = [passage.to_dict() for passage in result.passages[:SHOWN_PASSAGES]]
    return {**view, "divergence": result.summary.to_dict(), "passages": passages}


def _token(token: Token, vocabulary: Vocabulary | None) -> dict[str, Any]:
    others = token.alternatives
    own, *chances = getattr(token, "after_sampling", None) or [None] * (1 + len(others))
    alternatives = {
        "id": [-n if each.id is None else each.id for n, each in enumerate(others, 1)],
        "text": [each.text for each in others],
        "logprob": [short(each.logprob) for each in others],
        "sampled": [short(chance) for chance in chances],
        # Only whole characters could be typed.
        "is_whole": [
            bool(vocabulary and e.text.encode() == vocabulary.bytes[e.id]) for e in others
        ],
    }
    numbers = {name: short(getattr(token, name)) for name in ("surprisal", "mass_above", "entropy")}
    # The scripts find a token among its alternatives by its id, which a host may not give.
    exact = {
        "id": -(token.rank or 0) if token.id is None else token.id,
        "text": token.text,
        "rank": token.rank,
    }
    return {**exact, **numbers, "sampled": short(own), "alternatives": alternatives}


def short(number: float | None) -> float | None:
    if number is None or math.isnan(number):
        return None
    return float(f"{max(min(number, 1e6), -1e6):.8g}")  # JSON has no infinity
