"""Results as the scripts read them. `heatmap/tokens.js` unpacks what `pack` makes."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

from components.plots import means
from components.plots import texts as text_plots
from components.scales import SCALES, TOKENS
from components.spans import units_of
from inference.analyses.comparison import Compared
from inference.analyses.divergence import Divergence
from inference.analyses.suites import SuiteResult
from inference.results.captions import (
    comparison_captions,
    context_caption,
    method_captions,
    place_of,
    settings_in_words,
)
from inference.results.labels import ModelIdentity
from inference.results.scores import Scores
from inference.results.tokens import Token
from inference.text.vocabulary import Vocabulary

SHOWN_PASSAGES = 5
LARGEST_NUMBER = 1e6  # JSON has no infinity


def pack(records: Iterable[dict[str, Any]]) -> str:
    """Write records as JSON columns: [{"a": 1}, {"a": 2}] -> '{"a":[1,2]}'.

    It is one string, as Gradio would walk through every value of a list.
    """
    return to_json(_columns(list(records)))


def _columns(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    if not records:
        return {}
    return {name: [record[name] for record in records] for name in records[0]}


def pack_tokens(tokens: Iterable[Token], vocabulary: Vocabulary | None = None) -> str:
    return pack(_token(token, vocabulary) for token in tokens)


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _words(scores: Scores) -> list[dict[str, Any]]:
    """Return each word's numbers, the indices of its tokens, and the text before it."""
    # `TOKENS` only shows token boundaries, so it has no number.
    numeric_keys = [scale.key for scale in SCALES if scale is not TOKENS]
    words = []
    previous_end = 0
    for word, span in zip(scores.words, units_of(scores, "word"), strict=True):
        text_before = scores.text[previous_end : word.start]
        first_token_index = span.position
        end_token_index = first_token_index + len(span.tokens)  # exclusive
        place = {"gap": text_before, "first": first_token_index, "after": end_token_index}
        numbers = {key: rounded(span.value(key)) for key in numeric_keys}
        numbers["corrected"] = rounded(word.surprisal)
        numbers["uncorrected"] = rounded(word.surprisal_uncorrected)
        words.append({"text": word.text, **place, **numbers})
        previous_end = word.end
    return words


def totals(scores: Scores) -> dict[str, Any]:
    """Return the words and the summary, which are known only once the whole text is scored."""
    # A file's rows get no charts, unless they are a hosted model's replies.
    has_charts = not scores.row_number or scores.settings.is_hosted
    return {
        "words": pack(_words(scores)),
        "method": _captions(scores),
        "summary": scores.summary.to_dict(),
        "settings": scores.settings.to_dict(),
        "notes": list(scores.notes),
        "conversation": _conversation(scores) if scores.turns else None,
        "figures": _figures(scores) if has_charts else None,
    }


def _captions(scores: Scores) -> list[str]:
    """Return phrases that say how a text was scored: its context, the model and the settings."""
    context = context_caption(scores)
    method = method_captions(scores)
    return [context, *method] if context else method


def _figures(scores: Scores) -> str:
    """Return a text's charts for each unit, as JSON."""
    figures = {}
    for unit in ("token", "word"):
        figures[unit] = {
            name: draw(scores, unit) for name, draw in text_plots.SCORE_PLOT_BY_KIND.items()
        }
    return to_json(figures)


def _conversation(scores: Scores) -> dict[str, Any]:
    """Return a conversation's turns, each with the index of its first token.

    Only an unscored turn has its `text`, as a scored one is drawn from its tokens.
    """
    starts = [token.start for token in scores.tokens]
    turns = []
    for turn in scores.turns:
        fields = {"role": turn.role, "first": bisect_left(starts, turn.start)}
        if not turn.is_scored:
            fields["text"] = scores.text[turn.start : turn.end]
        turns.append(fields)
    return {"turns": turns, "text": scores.text}


def suite(result: SuiteResult) -> dict[str, Any]:
    """Return a suite's result, as `results/overview.js` draws it."""
    (panel,) = means.panels_of(result)  # a suite always has exactly one
    return {
        "verdict": result.verdict,
        "figure": to_json(means.draw(panel)),
        "predictions": [prediction.to_dict() for prediction in result.predictions],
        "method": [result.model, *settings_in_words(result.settings)],
    }


def scoring(scores: Scores) -> dict[str, Any]:
    """Return a whole scoring, as `heatmap/viewer.js` draws it."""
    return {"tokens": pack_tokens(scores.tokens), **totals(scores)}


def comparison(result: Compared, why_no_kl: str | None = None) -> dict[str, Any]:
    """Return a comparison, as `compare/comparison_view.js` draws it."""
    both = result.a, result.b
    kinds = ["change", "kl"] if isinstance(result, Divergence) else ["change"]
    plots = {kind: text_plots.difference(result, kind) for kind in kinds}
    view = {
        "figures": to_json(plots),
        "spans": pack(_compared_spans(result)),
        "tokens": [pack_tokens(scores.tokens) for scores in both],
        "summaries": [scores.summary.to_dict() for scores in both],
        "change": rounded(result.totals()["change"]),
        "origins": comparison_captions(*both),
        "has_two_models": ModelIdentity.of(result.a) != ModelIdentity.of(result.b),
        "why_no_kl": why_no_kl,
        "place": place_of(result.a),
        "error": result.fault,
    }
    if result.fault or not isinstance(result, Divergence):
        return view
    passages = [passage.to_dict() for passage in result.passages[:SHOWN_PASSAGES]]
    return {**view, "divergence": result.summary.to_dict(), "passages": passages}


def _compared_spans(result: Compared) -> Iterator[dict[str, Any]]:
    """Yield each span's numbers, with the index of the token whose guesses each side shows.

    A plain comparison shows the span's first token. A `Divergence` shows the token with the highest
    KL, which is also the span's KL.
    """
    starts_a = [token.start for token in result.a.tokens]
    starts_b = [token.start for token in result.b.tokens]

    def index_from(starts: list[int], offset: int) -> int:
        """Return the index of the first token from this character on, or else of the last one."""
        return min(bisect_left(starts, offset), len(starts) - 1)

    for change in result.changes("token"):
        token_a = index_from(starts_a, change.start)
        token_b = index_from(starts_b, change.start)
        if isinstance(result, Divergence):  # both sides have the same tokens
            end = max(bisect_left(starts_a, change.end), token_a + 1)  # at least one token
            highest_kl_token = max(
                range(token_a, end), key=lambda index: result.tokens[index].kl or 0
            )
            token_a = token_b = highest_kl_token
        yield {
            "text": change.text,
            "start": change.start,
            "token_a": token_a,
            "token_b": token_b,
            "a": rounded(change.bits_a),
            "b": rounded(change.bits_b),
            "kl": rounded(change.kl),
            "change": rounded(change.change),
        }


def _token(token: Token, vocabulary: Vocabulary | None) -> dict[str, Any]:
    """Return a token and its alternatives, as the scripts read them.

    Without a `vocabulary`, no alternative counts as whole characters.
    """
    others = token.alternatives
    # Only a generated token has chances after sampling: its own, and then its alternatives'.
    after_sampling = getattr(token, "after_sampling", None) or [None] * (1 + len(others))
    own_chance, *other_chances = after_sampling
    # Scripts find a token among its alternatives by id. If a host gave no ids, -rank stands in.
    own_id = -(token.rank or 0) if token.id is None else token.id
    alternatives = {
        "id": [-rank if other.id is None else other.id for rank, other in enumerate(others, 1)],
        "text": [other.text for other in others],
        "logprob": [rounded(other.logprob) for other in others],
        "sampled": [rounded(chance) for chance in other_chances],
        # Only an alternative that is whole characters can be put into the text box.
        "is_whole": [
            bool(vocabulary and other.text.encode() == vocabulary.bytes[other.id])
            for other in others
        ],
    }
    return {
        "id": own_id,
        "text": token.text,
        "rank": token.rank,
        "surprisal": rounded(token.surprisal),
        "mass_above": rounded(token.mass_above),
        "entropy": rounded(token.entropy),
        "sampled": rounded(own_chance),
        "alternatives": alternatives,
    }


def rounded(number: float | None) -> float | None:
    """Round a number to 8 digits for JSON. NaN becomes None, and infinity a large number."""
    if number is None or math.isnan(number):
        return None
    clamped = max(min(number, LARGEST_NUMBER), -LARGEST_NUMBER)
    return float(f"{clamped:.8g}")
