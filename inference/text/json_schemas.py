"""JSON schemas as llguidance needs them, and its complaints in our words."""

import logging
import re
from itertools import combinations
from typing import Any

logger = logging.getLogger(__name__)

Schema = dict[str, Any]
TYPE_NAMES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}
# These keywords map names to schemas. A name is the user's own, even if it is spelt like a keyword.
NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
# What to say for the first of these patterns that occurs in llguidance's error.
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
    """Turn llguidance's error, which is about its internals, into advice on the schema."""
    for pattern, advice in ADVICE.items():
        if match := re.search(pattern, error):
            return f"{match.expand(advice):.300}"
    logger.warning("llguidance refused a schema: %.300s", error)
    return OTHER_ADVICE


def with_plain_alternatives(schema: Schema) -> Schema:
    """Return the schema with anyOf for each oneOf whose alternatives exclude one another.

    llguidance accepts a oneOf only if it can prove that itself, and it cannot tell that two numbers
    differ.
    """
    return _rewrite(schema, schema)


def _rewrite(part: Any, root: Schema) -> Any:
    """Copy a part of the `root` schema, with each exclusive oneOf in it turned into anyOf."""
    if isinstance(part, list):
        return [_rewrite(item, root) for item in part]
    if not isinstance(part, dict):
        return part
    rewritten = {}
    for key, value in part.items():
        if key in ("const", "enum"):  # these hold data, not schemas
            rewritten[key] = value
        elif key in NAMED_SCHEMAS and isinstance(value, dict):
            rewritten[key] = {name: _rewrite(schema, root) for name, schema in value.items()}
        else:
            rewritten[key] = _rewrite(value, root)
    if _has_exclusive_alternatives(part, root):
        rewritten["anyOf"] = rewritten.pop("oneOf")
    return rewritten


def _has_exclusive_alternatives(part: Schema, root: Schema) -> bool:
    """Tell whether this part has a oneOf that can become an anyOf with the same meaning."""
    if not isinstance(part.get("oneOf"), list) or "anyOf" in part:
        return False
    inherited = {"type": part["type"]} if "type" in part else {}
    alternatives = [inherited | _resolve(alternative, root) for alternative in part["oneOf"]]
    return all(_exclude_each_other(a, b, root) for a, b in combinations(alternatives, 2))


def _resolve(part: Any, root: Schema) -> Schema:
    """Return the schema that a local $ref points to, or the part itself if it has none.

    Anything that is not an object gives `{}`, the schema that allows every value.
    """
    if isinstance(part, dict) and str(part.get("$ref")).startswith("#/"):
        path = part["$ref"].removeprefix("#/").split("/")
        part = root
        for key in path:
            part = part.get(key) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def _exclude_each_other(a: Schema, b: Schema, root: Schema) -> bool:
    """Tell whether it is certain that no value fits both schemas."""
    if _differ_in_value(a, b):
        return True
    if a.get("type") != "object" or b.get("type") != "object":
        return False
    # Two objects exclude each other if they both require a property, and disagree on its value.
    first, second = _required_properties(a, root), _required_properties(b, root)
    return any(_differ_in_value(first[name], second[name]) for name in first.keys() & second.keys())


def _required_properties(part: Schema, root: Schema) -> dict[str, Schema]:
    properties, required = part.get("properties"), part.get("required")
    if not isinstance(properties, dict) or not isinstance(required, list):
        return {}
    return {name: _resolve(value, root) for name, value in properties.items() if name in required}


def _differ_in_value(a: Schema, b: Schema) -> bool:
    """Tell whether two schemas share none of their listed values, or none of their types."""
    first, second = _listed_values(a), _listed_values(b)
    if first is not None and second is not None:
        return first.isdisjoint(second)
    first_types, second_types = _types(a), _types(b)
    are_both_typed = bool(first_types and second_types)  # a schema with no type allows any
    return are_both_typed and first_types.isdisjoint(second_types)


def _listed_values(part: Schema) -> set[tuple[str, object]] | None:
    """Return the values of a const or an enum, or None if there is none or any is not a scalar.

    Each value is paired with its JSON type's name, so that 1 equals 1.0 but not true.
    """
    values = [part["const"]] if "const" in part else part.get("enum")
    if not isinstance(values, list) or any(type(value) not in TYPE_NAMES for value in values):
        return None
    return {(TYPE_NAMES[type(value)], value) for value in values}


def _types(part: Schema) -> set[str]:
    """Return the types of a schema's enum or const, or else its `type`. An integer is a number."""
    if typed_values := _listed_values(part):
        return {type_name for type_name, _value in typed_values}
    stated = part.get("type", [])
    names = stated if isinstance(stated, list) else [stated]
    return {"number" if name == "integer" else str(name) for name in names}
