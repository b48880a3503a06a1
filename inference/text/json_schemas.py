"""JSON schemas as llguidance needs them, and its complaints in our words."""

import logging
import re
from itertools import combinations
from typing import Any

logger = logging.getLogger(__name__)

Schema = dict[str, Any]
TYPE_NAMES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}
# What to say for the first pattern that is found in llguidance's error.
ADVICE = {
    "oneOf constraints": (
        "a value might fit two alternatives of a oneOf; write anyOf, or give them all one "
        "required property, with another const in each"
    ),
    "Unimplemented keys: (.*)": r"the keywords \1 are not supported; leave them out",
    r"fuel|too (big|many|large|complex)|\blimits?\b|max is|decimal literal": (
        "it is too complex; simplify its alternatives, patterns or ranges"
    ),
    "Regex is empty": "no text fits one of its strings; loosen its pattern or its length",
    "Unsatisfiable schema: (.*)": r"no value fits it (\1); change that part",
    "NoExtension": "no reply could go on, as when a $ref leads only to itself; change that part",
    "Resource '([^']*)'": r"it refers to \1, which lies outside it; put that part in $defs",
    "Pointer '([^']*)'": r"it has no #\1, to which a $ref leads; add that part",
    "look-?around|backreference": (
        "a pattern looks around, or refers back to a group; write it without that"
    ),
    "(?m)^error: (.*)": r"a pattern is not valid (\1); mend it",
    "Unknown format: (.*)": r"the format \1 is not supported; leave it out",
    "Invalid type: (.*)": r"there is no type \1; change it",
    "Expected .* for '(.*)', got (.*)": r"\1 cannot be \2; change it",
    r"\b((type|properties) must be .*)": r"\1; change it",
    "multiple ?[oO]f": "a multipleOf cannot be kept to; change it, or leave it out",
    "patternProperty": "a key might fit two of its patternProperties; keep one",
    "min/maxProperties": "it counts properties that are optional; require them, or count none",
    "failed to parse": "it holds a number or a text that JSON cannot have; change that part",
}
OTHER_ADVICE = "it has a part that no reply can be kept to; simplify it"


def advice_for(error: str) -> str:
    """Say what to change in a schema. llguidance's own words are about its internals."""
    for pattern, advice in ADVICE.items():
        if match := re.search(pattern, error):
            return f"{match.expand(advice):.300}"
    logger.warning("llguidance refused a schema: %.300s", error)
    return OTHER_ADVICE


def with_plain_alternatives(schema: Schema) -> Schema:
    """Write anyOf for each oneOf whose alternatives no value can fit together.

    llguidance does so itself, but cannot tell that two numbers differ.
    """

    def rewritten(part: Any) -> Any:
        if isinstance(part, list):
            return [rewritten(each) for each in part]
        if not isinstance(part, dict):
            return part
        result = {
            k: each if k in ("const", "enum") else rewritten(each) for k, each in part.items()
        }
        if isinstance(part.get("oneOf"), list) and "anyOf" not in part:
            shared = {"type": part["type"]} if "type" in part else {}
            options = [shared | _resolved(each, schema) for each in part["oneOf"]]
            if all(_exclude_each_other(a, b, schema) for a, b in combinations(options, 2)):
                result["anyOf"] = result.pop("oneOf")
        return result

    return rewritten(schema)


def _resolved(part: Any, root: Schema) -> Schema:
    """Follow a $ref within the schema. What cannot be read allows every value."""
    if isinstance(part, dict) and str(part.get("$ref")).startswith("#/"):
        steps, part = part["$ref"].split("/")[1:], root
        for step in steps:
            part = part.get(step) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def _exclude_each_other(a: Schema, b: Schema, root: Schema) -> bool:
    if _differ_in_value(a, b):
        return True
    if a.get("type") != "object" or b.get("type") != "object":
        return False
    first, second = _required_properties(a, root), _required_properties(b, root)
    return any(_differ_in_value(first[name], second[name]) for name in first.keys() & second.keys())


def _required_properties(part: Schema, root: Schema) -> dict[str, Schema]:
    properties, required = part.get("properties"), part.get("required")
    if not isinstance(properties, dict) or not isinstance(required, list):
        return {}
    return {name: _resolved(each, root) for name, each in properties.items() if name in required}


def _differ_in_value(a: Schema, b: Schema) -> bool:
    """Tell whether two schemas list other values, or allow other types."""
    first, second = _listed_values(a), _listed_values(b)
    if first is not None and second is not None:
        return first.isdisjoint(second)
    first_types, second_types = _types(a), _types(b)
    return bool(first_types and second_types) and first_types.isdisjoint(second_types)


def _listed_values(part: Schema) -> set[tuple[str, Any]] | None:
    """Give each value with its type, since 1 is 1.0 but not true."""
    values = [part["const"]] if "const" in part else part.get("enum")
    if not isinstance(values, list) or any(type(each) not in TYPE_NAMES for each in values):
        return None
    return {(TYPE_NAMES[type(each)], each) for each in values}


def _types(part: Schema) -> set[str]:
    if values := _listed_values(part):
        return {name for name, _ in values}
    stated = part.get("type", [])
    names = stated if isinstance(stated, list) else [stated]
    return {"number" if each == "integer" else str(each) for each in names}
