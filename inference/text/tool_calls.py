"""How a model writes a call of a tool, and finding such calls in its reply."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from inference.text.chat_template import CALL_ID_PLACEHOLDER

Schemas = Mapping[str, Mapping[str, Any]]  # of the functions' parameters, by their names
PARSE_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class Call(NamedTuple):
    name: str
    arguments: str  # a JSON object


CallsWithEnds = Iterator[tuple[Call, int]]  # each with the index in the text where it ends


def _make_call(name: str, arguments: object) -> Call:
    return Call(name, json.dumps(arguments, ensure_ascii=False, allow_nan=False))


@dataclass(frozen=True)
class CallFormat:
    """A way to write tool calls: `before`, the function's name, `between`, its JSON, and `after`.

    Where a format writes a call's id, these texts hold `CALL_ID_PLACEHOLDER`. Some families
    have a native syntax whose arguments are not JSON, which a subclass reads. Such a model writes
    JSON only when a forced tool call constrains it to.
    """

    before: str
    between: str
    after: str

    @property
    def marker(self) -> str:
        """The text with which the calls in a reply start, such as "<tool_call>"."""
        # `before` may hold a call's id, which varies. The marker is the first word before any id.
        before_call_id, _, _ = self.before.partition(CALL_ID_PLACEHOLDER)
        return before_call_id.split()[0]

    def is_part_of_call(self, special: str) -> bool:
        """Tell whether this special token is part of how a call is written."""
        return special in f"{self.before} {self.between} {self.after}"

    def write(self, name: str, arguments: Mapping[str, Any]) -> str:
        call = _make_call(name, arguments)
        return f"{self.before}{name}{self.between}{call.arguments}{self.after}"

    def read(self, text: str, schemas: Schemas) -> tuple[list[Call], str]:
        """Parse the tool calls in a reply, and return them with the text that follows them.

        The native syntax is tried first, and then JSON. Parsing stops at a broken call.
        """
        calls = []
        end = 0
        for parse in (self._native_calls, self._json_calls):
            with suppress(*PARSE_ERRORS):
                for call, call_end in parse(text, schemas):
                    calls.append(call)
                    end = call_end
            if calls:
                break
        rest = text[end:]
        if self._end_marker:
            _, _, rest = rest.partition(self._end_marker)
        return calls, rest

    @property
    def _end_marker(self) -> str:
        """The text that ends a reply's calls, such as "</tool_call>", or "" if there is none."""
        # `after` may hold a call's id, which varies. The marker is the last word after any id.
        _, _, after_call_id = self.after.rpartition(CALL_ID_PLACEHOLDER)
        words = after_call_id.split()
        # In LFM2's format, a leading ")]" closes the call, and is no part of the marker.
        return words[-1].lstrip(")]") if words else ""

    def _native_calls(self, text: str, schemas: Schemas) -> CallsWithEnds:
        """Yield the calls that are written in the family's native syntax, if it has one."""
        return iter(())

    def _json_calls(self, text: str, schemas: Schemas) -> CallsWithEnds:
        """Yield the calls whose arguments are JSON.

        Models vary their whitespace, and some put several calls inside one pair of markers.
        """
        name = rf"\b(?P<name>{_name_pattern(schemas)})"
        brace_follows = r"(?=\{)"
        up_to_arguments = re.compile(rf"{name}\s*{self._between_pattern()}\s*{brace_follows}")
        end = 0
        while match := up_to_arguments.search(text, end):
            arguments_start = match.end()
            _, end = json.JSONDecoder().raw_decode(text, arguments_start)
            yield Call(match["name"], text[arguments_start:end]), end

    def _between_pattern(self) -> str:
        """Return a regex for the text between a function's name and its arguments."""
        if CALL_ID_PLACEHOLDER not in self.between:
            return _loose_pattern(self.between)
        before_id, _, after_id = self.between.rpartition(CALL_ID_PLACEHOLDER)
        # A model makes up its own call id, or leaves the id out.
        optional_id = rf"(?:{_loose_pattern(before_id)}\s*[\w-]+)?"
        return rf"{optional_id}\s*{_loose_pattern(after_id)}"


def _loose_pattern(text: str) -> str:
    """Return a regex for this text that allows any whitespace, and any digits for its digits.

    Some formats number their calls, so the digits differ from call to call.
    """
    any_spacing = r"\s*".join(re.escape(word) for word in text.split())
    return re.sub(r"\d+", r"\\d+", any_spacing)


def _name_pattern(schemas: Schemas) -> str:
    """Return a pattern for the name of any of these functions."""
    return "|".join(map(re.escape, schemas))


class _InTags(CallFormat):
    """Qwen 3.5's format, as in <parameter=at>sea</parameter>. Only the schema tells 5 from "5"."""

    PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)

    def _native_calls(self, text: str, schemas: Schemas) -> CallsWithEnds:
        call_pattern = rf"<function=({_name_pattern(schemas)})>(.*?)</function>"
        for match in re.finditer(call_pattern, text, re.DOTALL):
            name, body = match.groups()
            if self.PARAMETER.sub("", body).strip():
                return  # it holds something other than parameters
            properties = schemas[name].get("properties", {})
            arguments = {
                key: _parse_value(value, properties.get(key))
                for key, value in self.PARAMETER.findall(body)
            }
            yield _make_call(name, arguments), match.end()


def _parse_value(text: str, schema: object) -> object:
    """Convert a parameter's text to a value, such as "5" to 5.

    The text stays a string if it is not a valid literal, or if its schema allows a string. The
    exception is "null" or "None" where the schema also allows null.
    """
    types = _strings_under("type", schema)
    may_be_string = "string" in types or text in _strings_under("enum", schema)
    is_null = "null" in types and text in ("null", "None")
    if may_be_string and not is_null:
        return text
    # JSON comes first, because Python would misread its escapes, such as \/ or a surrogate pair.
    with suppress(*PARSE_ERRORS):
        return json.loads(text)
    try:
        return _literal(ast.parse(text.strip(), mode="eval").body)
    except PARSE_ERRORS:
        return text


def _strings_under(keyword: str, schema: object) -> set[str]:
    """Return the strings under a keyword, such as "type", in a schema or its alternatives."""
    if not isinstance(schema, dict):
        return set()
    strings: set[str] = set()
    for alternative in schema.get("anyOf", [schema]):
        if isinstance(alternative, dict):
            strings.update(_strings_in(alternative.get(keyword)))
    return strings


def _strings_in(value: object) -> Iterator[str]:
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)
    elif isinstance(value, dict):
        yield from _strings_in([*value.keys(), *value.values()])


def _literal(node: ast.expr) -> object:
    """Read a value that is written in Python, in JSON, or in a mixture. Nothing is run."""

    class JsonConstants(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.Constant:
            return ast.Constant(json.loads(name.id))  # true, false and null

    return ast.literal_eval(JsonConstants().visit(node))


class _InBraces(CallFormat):
    """Gemma 4's format, as in {at:<|"|>sea<|"|>}. Keys are bare, and a token is the quote."""

    QUOTE = '<|"|>'
    CALL = re.compile(r"call:([\w.-]+)(\{.*?\})\s*(?=<tool_call\|>)", re.DOTALL)
    KEY = re.compile(r"(?<=[{,])\s*([^\s{}\[\],:\"][^{}\[\],:]*):")

    def is_part_of_call(self, special: str) -> bool:
        return special == self.QUOTE or super().is_part_of_call(special)

    def _native_calls(self, text: str, schemas: Schemas) -> CallsWithEnds:
        for match in self.CALL.finditer(text):
            name, body = match.groups()
            if name in schemas:
                yield _make_call(name, json.loads(self._to_json(body))), match.end()

    def _to_json(self, body: str) -> str:
        """Put JSON's quotes around the strings and the bare keys."""
        parts = []
        for index, part in enumerate(body.split(self.QUOTE)):
            is_string = index % 2 == 1
            parts.append(json.dumps(part) if is_string else self.KEY.sub(r'"\1":', part))
        return "".join(parts)


class _InPython(CallFormat):
    """LFM2's format, as in [look(at="sea"), wait()]."""

    CALLS = re.compile(r"<\|tool_call_start\|>\s*(\[.*?\])\s*(?=<\|tool_call_end\|>)", re.DOTALL)

    def write(self, name: str, arguments: Mapping[str, Any]) -> str:
        keywords = ", ".join(
            f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items()
        )
        return f"{self.before}{name}({keywords}{self.after}"  # `after` closes the parenthesis

    def _native_calls(self, text: str, schemas: Schemas) -> CallsWithEnds:
        """Yield the calls in each Python list, and stop at the first broken or unknown call."""
        for match in self.CALLS.finditer(text):
            call_list = ast.parse(match[1], mode="eval").body
            if not isinstance(call_list, ast.List | ast.Tuple):  # such as [a] + [b]
                continue
            for call in call_list.elts:
                # A positional argument has no name, so it cannot go into a JSON object.
                if not isinstance(call, ast.Call) or call.args:
                    return
                name = ast.unparse(call.func).replace(" ", "")  # get-time is read as get - time
                has_double_star = any(keyword.arg is None for keyword in call.keywords)
                if name not in schemas or has_double_star:
                    return
                arguments = {keyword.arg: _literal(keyword.value) for keyword in call.keywords}
                yield _make_call(name, arguments), match.end()


class _Harmony(CallFormat):
    """gpt-oss's format, which names the function in a message's header.

    `HarmonyDetokenizer` rewrites each call in the `TAGGED` format, so replies are parsed as that.
    """

    @property
    def marker(self) -> str:
        """The text that starts a call, once `HarmonyDetokenizer` has rewritten it as `TAGGED`."""
        return TAGGED.marker

    def is_part_of_call(self, special: str) -> bool:
        """Return False: calls are rewritten in the `TAGGED` format, without Harmony's tokens."""
        return False

    def read(self, text: str, schemas: Schemas) -> tuple[list[Call], str]:
        """Parse the calls, which `HarmonyDetokenizer` has rewritten in the `TAGGED` format."""
        return TAGGED.read(text, schemas)


TAGGED = CallFormat('<tool_call>\n{"name": "', '", "arguments": ', "}\n</tool_call>")
IN_TAGS = _InTags("<tool_call>\n<function=", ">\n", "\n</function>\n</tool_call>")
IN_BRACES = _InBraces("<|tool_call>call:", "", "<tool_call|>")
# A forced call has JSON arguments, which "(**" keeps valid as Python: look(**{"at": "sea"}).
IN_PYTHON = _InPython("<|tool_call_start|>[", "(**", ")]<|tool_call_end|>")
HARMONY = _Harmony("<|channel|>commentary to=functions.", " <|constrain|>json<|message|>", "")
