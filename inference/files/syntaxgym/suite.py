"""A SyntaxGym test suite: items, each a sentence under several conditions, and predictions."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inference.errors import InputError, OverLimit
from inference.files.entry import Entry
from inference.files.input_file import File
from inference.files.syntaxgym.formulas import Formula
from inference.limits import Limits
from inference.records import Origin

MAX_PREDICTIONS = 100
RELATIONS = {"lessthan": "<", "greaterthan": ">", "equals": "="}
# What JSON of the wrong shape raises while it is read. Our own `InputError` is a `ValueError`.
MALFORMED_SUITE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class Sentence:
    """An item's text under one condition."""

    condition: str
    regions: dict[int, str]  # by number, in order, and stripped

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.regions.values()))

    @property
    def ends(self) -> list[int]:
        """The offset at which each region ends in `text`. A space belongs to the next region."""
        ends = []
        end = 0
        for region in self.regions.values():
            if region and end > 0:
                end += len(" ")
            end += len(region)
            ends.append(end)
        return ends


@dataclass(frozen=True)
class SuiteItem:
    number: int | str
    sentences: list[Sentence]
    error: str | None = None


@dataclass(frozen=True)
class Suite:
    file: str
    name: str
    region_names: dict[int, str]
    predictions: list[Formula]
    items: list[SuiteItem]

    def entries(self) -> Iterator[Entry]:
        """Yield an entry for each sentence, and a single one with the error for a faulty item."""
        for number, item in enumerate(self.items, 1):
            sentences = item.sentences or [Sentence(condition="", regions={})]
            for sentence in sentences:
                row = {"suite": self.name, "item": item.number, "condition": sentence.condition}
                origin = Origin(self.file, number, row=row)
                yield Entry(sentence.text, context="", origin=origin, error=item.error)

    @property
    def reading(self) -> str:
        """A sentence that says how the file was read."""
        items = _counted(len(self.items), "item")
        predictions = _counted(len(self.predictions), "prediction")
        return f"{self.file} is the SyntaxGym suite {self.name!r:.60}: {items} and {predictions}."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def holds_suite(file: File) -> bool:
    """Tell whether a file is a .json object with SyntaxGym's "region_meta" key."""
    try:
        return file.suffix == ".json" and "region_meta" in _read_object(file, encoding=None)
    except InputError:  # reading it as a table will say why
        return False


def read_suite(file: File, limits: Limits, encoding: str | None = None) -> Suite:
    """Read a suite. A fault in one item becomes that item's `error`, and any other is raised."""
    whole = _read_object(file, encoding)
    try:
        meta = whole.get("meta") or {}
        raw_items = whole["items"]
        _check_metric(meta)
        limits.check("rows", len(raw_items), f"{file.name} has")
        formulas = _read_formulas(whole.get("predictions") or meta.get("string_predictions") or [])
        region_names = {
            int(number): str(name) for number, name in whole.get("region_meta", {}).items()
        }
        items = [_read_item(item, position, formulas) for position, item in enumerate(raw_items, 1)]
        _check_has_valid_item(items)
    except OverLimit:  # a suite that is too large keeps the limit's own message
        raise
    except MALFORMED_SUITE_ERRORS as error:  # these include the `InputError`s of the checks above
        raise InputError(f"{file.name} is not a usable SyntaxGym suite: {_why(error)}.") from None
    name = str(meta.get("name") or Path(file.name).stem)
    return Suite(file.name, name, region_names, formulas, items)


def _check_metric(meta: dict[str, Any]) -> None:
    """Refuse a suite that does not measure a region by the sum of its surprisals."""
    metric = str(meta.get("metric") or "sum").lower()
    includes_sum = metric == "all" or "sum" in metric  # it may be a list of metrics
    if not includes_sum:
        raise InputError(f"its metric is {metric!r:.40}, and only a region's sum is supported")


def _check_has_valid_item(items: list[SuiteItem]) -> None:
    """Refuse a suite that has no items, or whose items all have errors.

    `read_suite` puts the file's name before the message, and a full stop after it.
    """
    if not items:
        raise InputError("it has no valid item. Add one")
    if all(item.error for item in items):
        first_error = str(items[0].error).removesuffix(".")
        raise InputError(f"it has no valid item. {first_error}")


def _read_formulas(predictions: list[Any]) -> list[Formula]:
    if len(predictions) > MAX_PREDICTIONS:
        raise InputError(f"it has more than {MAX_PREDICTIONS} predictions")
    return [Formula(_formula_text(prediction)) for prediction in predictions]


def _read_object(file: File, encoding: str | None) -> dict[str, Any]:
    text = file.text(encoding)
    try:
        whole = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON ({error}); mend it there.") from None
    if not isinstance(whole, dict):
        raise InputError(f"{file.name} is not a SyntaxGym suite, which is one JSON object.")
    return whole


def _why(error: Exception) -> str:
    """Turn an error from reading a suite's JSON into a clause, such as "it lacks 'items'"."""
    if isinstance(error, InputError):
        return str(error)
    return f"it lacks {error}" if isinstance(error, KeyError) else f"a value is wrong ({error})"


def _formula_text(prediction: Any) -> str:
    """Return a prediction as a formula.

    The earliest suites compare one region under two conditions, without a formula.
    """
    if isinstance(prediction, str):
        return prediction
    if "relation" not in prediction:
        return prediction["formula"]
    region = prediction["region_number"]
    left, right = prediction["l_operand"], prediction["r_operand"]
    sign = RELATIONS.get(prediction["relation"], prediction["relation"])
    return f"({region};%{left}%) {sign} ({region};%{right}%)"


def _read_item(item: Any, position: int, formulas: list[Formula]) -> SuiteItem:
    """Read an item's JSON. If it has no number, use its `position` in the list."""
    number = item.get("item_number") if isinstance(item, dict) else None
    if not isinstance(number, int | str):
        number = position
    try:
        sentences = {
            sentence.condition: sentence for sentence in map(_read_sentence, item["conditions"])
        }
        if not sentences or len(sentences) < len(item["conditions"]):
            raise InputError("it has no conditions, or one of them twice")
        _check_has_mentioned_regions(sentences, formulas)
    except MALFORMED_SUITE_ERRORS as error:
        return SuiteItem(number, [], f"Item {number} cannot be judged, as {_why(error)}.")
    return SuiteItem(number, list(sentences.values()))


def _check_has_mentioned_regions(sentences: dict[str, Sentence], formulas: list[Formula]) -> None:
    """Refuse an item that lacks a condition or a region that some formula mentions."""
    places = {place for formula in formulas for place in formula.places}
    for condition, region in sorted(places, key=str):
        if condition not in sentences:
            raise InputError(f"it lacks the condition {condition!r:.60}")
        if region is not None and region not in sentences[condition].regions:
            raise InputError(f"its condition {condition!r:.60} lacks region {region}")


def _read_sentence(condition: Any) -> Sentence:
    name = condition["condition_name"].strip()
    raw_regions = condition["regions"]
    regions = {
        int(region["region_number"]): (region["content"] or "").strip() for region in raw_regions
    }
    if len(regions) < len(raw_regions):
        raise InputError(f"its condition {name!r:.60} has a region's number twice")
    return Sentence(name, dict(sorted(regions.items())))
