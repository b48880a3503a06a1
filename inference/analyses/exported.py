"""Opening the results in an exported JSON file, or the saved responses of a hosted model."""

from collections.abc import Iterable, Iterator, Sequence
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
from inference.hosted.saved_responses import is_api_response, saved_values
from inference.hosted.to_scores import scores_in
from inference.limits import Limits
from inference.results.result import JSON_FORMAT
from inference.results.scores import Pair, Scored, Scores
from inference.results.tokens import RANK_BAND_ENDS, Token, Word

Stored = Scored | Comparison | Divergence | RowChoices | SuiteResult
# A result is of the first kind whose keys it has.
KINDS: dict[type, set[str]] = {
    Divergence: {"a", "b", "summary"},
    Comparison: {"a", "b"},
    Pair: {"good", "bad"},
    SuiteResult: {"settings", "means"},
    RowChoices: {"settings", "choices"},
    Scores: {"settings", "tokens", "words"},
}
# How many lines decide what a file holds. The first may be damaged, or be a request that failed.
SNIFFED_LINES = 20


def are_results(files: Sequence[File]) -> bool:
    """Tell whether the files hold results, and not inputs. A mix of both is an `InputError`."""
    exported = [_holds_results(file) for file in files]
    if any(exported) and not all(exported):
        name = files[exported.index(True)].name
        raise InputError(f"{name} holds results; open it apart from the other files.")
    return any(exported)


def holds_api_responses(file: File) -> bool:
    """Tell whether a file holds the saved responses of a hosted model."""
    return any(map(is_api_response, _first_values(file)))


def _holds_results(file: File) -> bool:
    """Tell whether a file starts with exported results, or a hosted model's saved responses."""
    return any(_result_class_of(value) or is_api_response(value) for value in _first_values(file))


def _first_values(file: File) -> Iterator[Any]:
    """Yield a file's first few JSON values, and stop quietly if it cannot be read as JSON."""
    with suppress(InputError):  # the error is reported when the file is read as a table
        yield from (value for _, value in islice(saved_values(file), SNIFFED_LINES))


def _format_of(value: Any) -> int:
    """Return the version of an exported result's JSON format, or 0 for any other value."""
    number = value.get("format") if isinstance(value, dict) else None
    return number if type(number) is int else 0


def _result_class_of(value: Any) -> type | None:
    """Return the class of an exported result, or None for any other value."""
    if not _format_of(value):
        return None
    for kind, keys in KINDS.items():
        if keys <= value.keys():
            return kind
    return None


def read_results(file: File, limits: Limits) -> Iterator[Stored]:
    """Yield a file's exported results, or scores made from its saved API responses."""
    values = saved_values(file)
    first_values = list(islice(values, SNIFFED_LINES))
    values = chain(first_values, values)
    results: Iterable[Stored]
    if any(is_api_response(value) for _, value in first_values):
        results = scores_in(values, file.name, limits)
    else:
        results = _read_exported(values, file, limits)
    for count, result in enumerate(results, 1):
        limits.check("rows", count, f"{file.name} has")
        yield result


def _read_exported(values: Values, file: File, limits: Limits) -> Iterator[Stored]:
    """Yield the result in each JSON value. One that is damaged or too large is an `InputError`."""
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
    # The file's reader passes on the parse error in place of a value that it could not read.
    if isinstance(value, ValueError):
        raise ValueError("it is not valid JSON, or is cut short")
    if _format_of(value) > JSON_FORMAT:
        raise ValueError("a newer version of Token Surprise wrote it")
    kind = _result_class_of(value)
    if kind is None:
        raise ValueError("it is not an export of scores, pairs, choices, comparisons or suites")
    try:
        result: Stored = validator_for(kind).validate_python(value)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ValueError(f"its {place:.80} is damaged") from None
    if isinstance(result, Scored | Compared):
        for scores in result.text_results:
            _check_scores(scores)
    if isinstance(result, Compared) and not result.fault:
        _check_sides(result)
    return result


@cache
def validator_for(record: type) -> TypeAdapter[Any]:
    """Return pydantic's validator for a record class. It is cached, as it is slow to build."""
    return TypeAdapter(record)


def _check_scores(scores: Scores) -> None:
    """Raise a `ValueError` if the parts of some scores do not fit together."""
    text = scores.text
    if not scores.error and "".join(token.text for token in scores.tokens) != text:
        raise ValueError("its tokens do not join to its text")
    if not _spans_fit(text, scores.tokens) or not _spans_fit(text, scores.words):
        raise ValueError("its offsets do not fit its text, which was edited or normalised")
    buckets = scores.summary.rank_buckets
    if buckets and len(buckets) != len(RANK_BAND_ENDS) + 1:
        raise ValueError("its summary.rank_buckets is damaged")


def _spans_fit(text: str, spans: Sequence[Token | Word]) -> bool:
    """Tell whether each span is the slice of the text at its offsets, and none overlap."""
    are_slices = all(
        0 <= span.start <= span.end <= len(text) and text[span.start : span.end] == span.text
        for span in spans
    )
    return are_slices and all(earlier.end <= later.start for earlier, later in pairwise(spans))


def _check_sides(result: Compared) -> None:
    """Raise a `ValueError` if the two scorings in a comparison do not fit together."""
    a, b = result.text_results
    tokens_fit = bool(a.tokens and b.tokens)
    if isinstance(result, Divergence):
        tokens_fit &= len(result.tokens) == len(a.tokens) == len(b.tokens)
    if not tokens_fit:
        raise ValueError("its tokens are damaged")
    compare(a, b)  # it refuses different texts
