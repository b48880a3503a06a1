"""A SyntaxGym test suite: items, each a sentence under several conditions, and predictions."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from inference.errors import InputError, OverLimit
from inference.files.entry import Entry
from inference.files.input_file import File
from inference.files.syntaxgym.formulas import Formula
from inference.limits import Limits
from inference.records import Origin

MOST_PREDICTIONS = 100
RELATIONS = {"lessthan": "<", "greaterthan": ">", "equals": "="}


@dataclass(frozen=True)
class Sentence:
    condition: str
    regions: dict[int, str]  # in order, and stripped

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.regions.values()))

    @property
    def ends(self) -> list[int]:
        """Give each region's end in the text. The space after it belongs to the next one."""
        lengths = (len(text) + 1 if text else 0 for text in self.regions.values())
        return [max(end - 1, 0) for end in accumulate(lengths)]


@dataclass(frozen=True)
class SuiteItem:
    number: Any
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
        """An item that could not be read gets one entry, so that it keeps its place."""
        for number, item in enumerate(self.items, 1):
            for each in item.sentences or [Sentence("", {})]:
                row = {"suite": self.name, "item": item.number, "condition": each.condition}
                yield Entry(each.text, "", Origin(self.file, number, row=row), item.error)

    @property
    def reading(self) -> str:
        counts = {"item": len(self.items), "prediction": len(self.predictions)}
        parts = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
        return f"{self.file} is the SyntaxGym suite {self.name!r:.60}: {' and '.join(parts)}."


def holds_suite(file: File) -> bool:
    try:
        return file.suffix == ".json" and "region_meta" in _whole(file, None)
    except InputError:  # reading it as a table will say why
        return False


def read_suite(file: File, limits: Limits, encoding: str | None = None) -> Suite:
    """A fault in one item becomes its `error`. One that spoils every item is raised."""
    whole = _whole(file, encoding)
    try:
        meta, items = whole.get("meta") or {}, whole["items"]
        metric = str(meta.get("metric") or "sum").lower()
        if metric != "all" and "sum" not in metric:
            raise InputError(f"its metric is {metric!r:.40}, and only a region's sum is supported")
        limits.check("rows", len(items), f"{file.name} has")
        stated = whole.get("predictions") or meta.get("string_predictions") or []
        if len(stated) > MOST_PREDICTIONS:
            raise InputError(f"it has more than {MOST_PREDICTIONS} predictions")
        formulas = [Formula(_formula_text(each)) for each in stated]
        names = {int(number): str(name) for number, name in whole.get("region_meta", {}).items()}
        read = [_item(item, place, formulas) for place, item in enumerate(items, 1)]
        if all(item.error for item in read):
            first = str(read[0].error).removesuffix(".") if read else "Add one"
            raise InputError(f"it has no sound item. {first}")
    except OverLimit:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file.name} is not a usable SyntaxGym suite: {_why(error)}.") from None
    return Suite(file.name, str(meta.get("name") or Path(file.name).stem), names, formulas, read)


def _whole(file: File, encoding: str | None) -> dict[str, Any]:
    text = file.text(encoding)
    try:
        whole = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON ({error}); mend it there.") from None
    if not isinstance(whole, dict):
        raise InputError(f"{file.name} is not a SyntaxGym suite, which is one JSON object.")
    return whole


def _why(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"it lacks {error}" if isinstance(error, KeyError) else f"a value is wrong ({error})"


def _formula_text(prediction: Any) -> str:
    """The earliest suites compare one region under two conditions, without a formula."""
    if isinstance(prediction, str):
        return prediction
    if "relation" not in prediction:
        return prediction["formula"]
    left, right = (
        f"({prediction['region_number']};%{prediction[side]}%)"
        for side in ("l_operand", "r_operand")
    )
    return f"{left} {RELATIONS.get(prediction['relation'], prediction['relation'])} {right}"


def _item(item: Any, place: int, formulas: list[Formula]) -> SuiteItem:
    number = item.get("item_number") if isinstance(item, dict) else None
    number = number if isinstance(number, int | str) else place
    try:
        sentences = {each.condition: each for each in map(_sentence, item["conditions"])}
        if not sentences or len(sentences) < len(item["conditions"]):
            raise InputError("it has no conditions, or one of them twice")
        for condition, region in sorted({p for each in formulas for p in each.places}, key=str):
            if condition not in sentences:
                raise InputError(f"it lacks the condition {condition!r:.60}")
            if region is not None and region not in sentences[condition].regions:
                raise InputError(f"its condition {condition!r:.60} lacks region {region}")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return SuiteItem(number, [], f"Item {number} cannot be judged, as {_why(error)}.")
    return SuiteItem(number, list(sentences.values()))


def _sentence(condition: Any) -> Sentence:
    name, listed = condition["condition_name"].strip(), condition["regions"]
    regions = {int(each["region_number"]): (each["content"] or "").strip() for each in listed}
    if len(regions) < len(listed):
        raise InputError(f"its condition {name!r:.60} has a region's number twice")
    return Sentence(name, dict(sorted(regions.items())))
