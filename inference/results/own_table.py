"""The user's own rows and column names, with a few measures added."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inference.errors import InputError
from inference.results.captions import context_of, method_of
from inference.results.layout import Layout, input_cells
from inference.results.result import Row, apart_from
from inference.results.scores import Pair, Scored, Scores, word_surprisal, word_tokens
from inference.results.table import Table
from inference.results.tokens import Token


def _mean(values: Sequence[Any]) -> float | None:
    return None if not values or None in values else sum(values) / len(values)


def _perplexity(tokens: Sequence[Token]) -> float | None:
    bits = _mean([token.surprisal for token in tokens])
    return None if bits is None or bits >= 1024 else 2**bits


OF_TOKENS: dict[str, Callable[[Sequence[Token]], Any]] = {
    "bits": lambda tokens: sum(token.surprisal or 0 for token in tokens),
    "bits_per_token": lambda tokens: _mean([token.surprisal for token in tokens]),
    "perplexity": _perplexity,
    "tokens": len,
    "entropy": lambda tokens: tokens[0].entropy if tokens else None,
    "mean_entropy": lambda tokens: _mean([token.entropy for token in tokens]),
    "rank": lambda tokens: tokens[0].rank if tokens else None,
}
OF_ROWS = ("error", "notes", "file", "row_number", "method")
TEXT_MEASURES = ("surprisal", *OF_TOKENS, *OF_ROWS)
PAIR_MEASURES = ("margin", "preferred", "bits_good", "bits_bad", *OF_ROWS)
UNITS = {(Scores, "text"), (Scores, "word"), (Pair, "text")}


def own_table(layout: Layout, measures: str | Sequence[str], unit: str | None) -> Table:
    """A measure that is named like one of the user's columns becomes `scored_NAME`."""
    unit, has_pairs = unit or "text", Pair in layout.kinds
    known = PAIR_MEASURES if has_pairs else TEXT_MEASURES
    typed = measures if isinstance(measures, str) else ",".join(measures)
    listed = typed.lower().replace(",", " ").split()
    if unknown := [name for name in listed if name not in known]:
        raise InputError(f"There is no measure {unknown[0]!r:.40}; use {', '.join(known)}.")
    if len(layout.kinds) > 1 or (layout.kind, unit) not in UNITS:
        raise InputError("Your own table has a row for each text, pair or word; choose one.")
    theirs, chosen = layout.own or ["text"], listed or _usual(layout, unit)
    added = list(dict.fromkeys(["word_number", "word", *chosen] if unit == "word" else chosen))

    def rows_of(result: Scored) -> Iterator[list[Any]]:
        first = result.sides[0]
        method = " · ".join(filter(None, [context_of(first), *method_of(first)]))
        cells, shared = input_cells(first), {**result.shared_cells(), "method": method}
        for measured in (not result.error and _measured(result, unit)) or [{}]:
            yield [*map(cells.get, theirs), *map((shared | measured).get, added)]

    delimiter = ";" if {*layout.delimiters} == {";"} else ","
    return Table([*theirs, *apart_from(theirs, added, "scored_")], rows_of, True, delimiter)


def _usual(layout: Layout, unit: str) -> list[str]:
    """Where nothing comes before a row, its first token's entropy is the same in every row."""
    if Pair in layout.kinds:
        numbers = ["margin", "preferred", "bits_good", "bits_bad"]
    elif unit == "word" or layout.has_continuations:
        numbers = ["surprisal", "entropy", "rank", "bits"]
    else:
        numbers = ["bits", "bits_per_token", "mean_entropy", "surprisal"]
    return [*numbers, "error", *(["file"] if layout.delimiters[1:] else []), "method"]


def _measured(result: Scored, unit: str) -> list[Row]:
    if isinstance(result, Pair):
        return result.own_cells(unit)
    if unit == "text":
        return [{"surprisal": word_surprisal(result), **_of_tokens(result.tokens)}]
    tokens = (result.tokens[own.start : own.stop] for own in word_tokens(result))
    return [
        {"word_number": n, "word": word.text, "surprisal": word.surprisal, **_of_tokens(own)}
        for n, (word, own) in enumerate(zip(result.words, tokens, strict=True), 1)
    ]


def _of_tokens(tokens: Sequence[Token]) -> dict[str, Any]:
    scored = [token for token in tokens if token.rank is not None]
    is_unknown = tokens and not scored
    return {} if is_unknown else {name: measure(scored) for name, measure in OF_TOKENS.items()}
