"""Opening the results in an exported JSON file, or a host's answers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any

from pydantic import TypeAdapter, ValidationError

from inference.analyses.choices import RowChoices
from inference.analyses.comparison import Compared, Comparison, compare
from inference.analyses.divergence import Divergence
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.files.formats.json_values import Values
from inference.files.input_file import File
from inference.hosted.saved_responses import is_answer, saved_values
from inference.hosted.to_scores import scores_in
from inference.limits import Limits
from inference.results.result import JSON_FORMAT
from inference.results.scores import Pair, Scored, Scores
from inference.results.tokens import RANK_BAND_ENDS

Stored = Scored | Comparison | Divergence | RowChoices | SuiteResult
KINDS: dict[type, set[str]] = {  # the first whose keys a result has
    Divergence: {"a", "b", "summary"},
    Comparison: {"a", "b"},
    Pair: {"good", "bad"},
    SuiteResult: {"settings", "means"},
    RowChoices: {"settings", "choices"},
    Scores: {"settings", "tokens", "words"},
}
TELLING_LINES = 20  # a file's first line may be damaged, or be a request that failed


def are_results(files: Sequence[File]) -> bool:
    exported = [_holds_results(file) for file in files]
    if any(exported) and not all(exported):
        name = files[exported.index(True)].name
        raise InputError(f"{name} holds results; open it apart from the other files.")
    return any(exported)


def holds_answers(file: File) -> bool:
    return any(map(is_answer, _first_values(file)))


def _holds_results(file: File) -> bool:
    return any(_kind_of(value) or is_answer(value) for value in _first_values(file))


def _first_values(file: File) -> Iterator[Any]:
    with suppress(InputError):  # reading it as a table will say why
        yield from (value for _, value in islice(saved_values(file), TELLING_LINES))


def _format_of(value: Any) -> int:
    number = value.get("format") if isinstance(value, dict) else None
    return number if type(number) is int else 0


def _kind_of(value: Any) -> type | None:
    kinds = (kind for kind, keys in KINDS.items() if _format_of(value) and keys <= value.keys())
    return next(kinds, None)


def read_results(file: File, limits: Limits) -> Iterator[Stored]:
    """Yield the results in a file."""
    values = saved_values(file)
    first = list(islice(values, TELLING_LINES))
    is_hosts = any(is_answer(value) for _, value in first)
    values = chain(first, values)
    results = scores_in(values, file.name, limits) if is_hosts else _exported(values, file, limits)
    for count, result in enumerate(results, 1):
        limits.check("rows", count, f"{file.name} has")
        yield result


def _exported(values: Values, file: File, limits: Limits) -> Iterator[Stored]:
    for number, value in values:
        limits.check_lengths(value, f"A result in {file.name} has")
        try:
            if limits.is_too_deep(value):
                raise ValueError(f"it is past the limit of {limits.deepest} levels of nesting")
            yield from_dict(value)
        except ValueError as error:
            raise InputError(
                f"Result {number:,} of {file.name} cannot be opened, because {error}."
            ) from None


def from_dict(value: Any) -> Stored:
    """Make a result from its JSON, or raise a `ValueError` that says what is wrong."""
    if isinstance(value, ValueError):
        raise ValueError("it is not valid JSON, or is cut short")
    if _format_of(value) > JSON_FORMAT:
        raise ValueError("a newer version of Token Surprise wrote it")
    if not (kind := _kind_of(value)):
        raise ValueError(
            "only a host's answers open, and exported scores, pairs, choices, comparisons or suites"
        )
    try:
        result: Stored = adapter_for(kind).validate_python(value)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ValueError(f"its {place:.80} is damaged") from None
    for scores in result.sides if isinstance(result, Scored | Compared) else ():
        _check(scores)
    if isinstance(result, Compared) and not result.fault:
        _check_sides(result)
    return result


@cache
def adapter_for(record: type) -> Any:
    return TypeAdapter(record)


def _check(scores: Scores) -> None:
    text, tokens, words = scores.text, scores.tokens, scores.words
    if not scores.error and "".join(token.text for token in tokens) != text:
        raise ValueError("its tokens do not join to its text")
    spans: Any
    for spans in (tokens, words):
        is_placed = all(0 <= s.start <= s.end and text[s.start : s.end] == s.text for s in spans)
        if not is_placed or any(a.end > b.start for a, b in pairwise(spans)):
            raise ValueError("its offsets do not fit its text, which was edited or normalised")
    if (buckets := scores.summary.rank_buckets) and len(buckets) != len(RANK_BAND_ENDS) + 1:
        raise ValueError("its summary.rank_buckets is damaged")


def _check_sides(result: Compared) -> None:
    counts = {len(each.tokens) for each in (result, *result.sides) if hasattr(each, "tokens")}
    is_uneven = isinstance(result, Divergence) and len(counts) > 1
    if is_uneven or not all(each.tokens for each in result.sides):
        raise ValueError("its tokens are damaged")
    compare(*result.sides)  # it refuses different texts
