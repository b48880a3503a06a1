"""Opening the results in an exported JSON file, or a host's answers."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any

from pydantic import TypeAdapter, ValidationError

from inference.analyses.choices import RowChoices
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.files.file import File
from inference.files.json_values import Values
from inference.hosted.saved import is_answer, is_refusal, saved_values
from inference.hosted.scores import scores_in
from inference.limits import Limits
from inference.results.result import JSON_FORMAT
from inference.results.scores import Pair, Scored, Scores
from inference.results.tokens import RANK_BAND_ENDS

Stored = Scored | RowChoices | SuiteResult
KINDS = {"good": Pair, "means": SuiteResult, "choices": RowChoices, "tokens": Scores}  # by a key
TELLING_LINES = 20  # a file's first line may be damaged, or be a request that failed


def are_results(files: Sequence[File]) -> bool:
    exported = [_holds_results(file) for file in files]
    if any(exported) and not all(exported):
        name = files[exported.index(True)].name
        raise InputError(f"{name} holds results; open it apart from the other files.")
    return any(exported)


def _holds_results(file: File) -> bool:
    try:
        first = islice(saved_values(file), TELLING_LINES)
        return any(_is_exported(value) or is_answer(value) for _, value in first)
    except InputError:  # reading it as a table will say why
        return False


def _is_exported(value: Any) -> bool:
    inner = value.get("good", value.get("a", value)) if isinstance(value, dict) else None
    keys = {*inner} if isinstance(inner, dict) else set()
    return {"format", "settings"} <= keys and bool(KINDS.keys() & keys)


def read_results(file: File, limits: Limits) -> Iterator[Stored]:
    """Yield the results in a file. A comparison gives its two readings."""
    values = saved_values(file)
    first = list(islice(values, TELLING_LINES))
    is_hosts = any(is_answer(value) or is_refusal(value) for _, value in first)
    values = chain(first, values)
    results = scores_in(values, file.name) if is_hosts else _exported(values, file, limits)
    for count, result in enumerate(results, 1):
        limits.check("rows", count, f"{file.name} has")
        yield result


def _exported(values: Values, file: File, limits: Limits) -> Iterator[Stored]:
    for number, value in values:
        is_comparison = isinstance(value, dict) and {"a", "b"} <= value.keys()
        try:
            if limits.is_too_deep(value):
                raise ValueError(f"it is past the limit of {limits.deepest} levels of nesting")
            yield from map(from_dict, [value["a"], value["b"]] if is_comparison else [value])
        except ValueError as error:
            raise InputError(
                f"Result {number:,} of {file.name} cannot be opened ({error}); export it again."
            ) from None


def from_dict(value: Any) -> Stored:
    """Make a result from its JSON, or raise a `ValueError` that says what is wrong."""
    if not isinstance(value, dict) or type(value.get("format")) is not int:
        raise ValueError("it is not an exported result, or is cut short")
    if value["format"] > JSON_FORMAT:
        raise ValueError("a newer version of Token Surprise wrote it")
    kind = next((kind for key, kind in KINDS.items() if key in value), Scores)
    try:
        result: Stored = adapter_for(kind).validate_python(value)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ValueError(f"its {place:.80} is damaged") from None
    for scores in result.sides if isinstance(result, Scored) else ():
        _check(scores)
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
    if len(scores.summary.rank_buckets) != len(RANK_BAND_ENDS) + 1:
        raise ValueError("its summary.rank_buckets is damaged")
