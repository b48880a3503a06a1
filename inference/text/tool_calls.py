"""How a model writes a call of a tool, and finding such calls in its reply."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from inference.text.chat_template import PROBE_ID

Schemas = Mapping[str, Mapping[str, Any]]  # of the functions' parameters, by their names
BROKEN = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class Call(NamedTuple):
    name: str
    arguments: str  # a JSON object


Found = Iterator[tuple[Call, int]]  # each with the place where it ends


def _call(name: str, arguments: Any) -> Call:
    return Call(name, json.dumps(arguments, ensure_ascii=False, allow_nan=False))


@dataclass(frozen=True)
class CallFormat:
    """A call is `before`, a function's name, `between`, its arguments as JSON, and `after`.

    Any of the three may hold the probe's id, which stands for any call's.
    Some families have another way of their own. They are kept to JSON only in a forced call.
    """

    before: str
    between: str
    after: str

    @property
    def marker(self) -> str:
        """The calls in a reply start with this."""
        return self.before.partition(PROBE_ID)[0].split()[0]

    def has_token(self, special: str) -> bool:
        return special in f"{self.before} {self.between} {self.after}"

    def write(self, name: str, arguments: Any) -> str:
        return f"{self.before}{name}{self.between}{_call(name, arguments).arguments}{self.after}"

    def read(self, text: str, schemas: Schemas) -> tuple[list[Call], str]:
        """Give the calls, and the text after them. A broken call ends the reading."""
        calls, end = [], 0
        for way in (self._own_calls, self._json_calls):
            with suppress(*BROKEN):
                for call, end in way(text, schemas):  # noqa: B007
                    calls.append(call)
            if calls:
                break
        after = self.after.rpartition(PROBE_ID)[2]
        closer = after.split()[-1].lstrip(")]") if after.strip() else ""
        return calls, text[end:].partition(closer)[2] if closer else text[end:]

    def _own_calls(self, text: str, schemas: Schemas) -> Found:
        return iter(())

    def _json_calls(self, text: str, schemas: Schemas) -> Found:
        """Models vary their whitespace, and some put several calls inside one pair of markers."""
        lead, has_id, rest = self.between.rpartition(PROBE_ID)
        between = _loosely(rest)
        if has_id:  # a model makes up its own, or leaves it out
            between = rf"(?:{_loosely(lead)}\s*[\w-]+)?\s*{between}"
        head, end = re.compile(rf"\b({_any_of(schemas)})\s*{between}\s*(?={{)"), 0
        while match := head.search(text, end):
            _, end = json.JSONDecoder().raw_decode(text, match.end())
            yield Call(match[1], text[match.end() : end]), end


def _loosely(text: str) -> str:
    """Give a pattern for a text with any whitespace, and with any number in place of a call's."""
    return re.sub(r"\d+", r"\\d+", r"\s*".join(map(re.escape, text.split())))


def _any_of(schemas: Schemas) -> str:
    return "|".join(map(re.escape, schemas))


class _InTags(CallFormat):
    """Qwen 3.5 writes <parameter=at>sea</parameter>. Only the schema tells 5 from "5"."""

    PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)

    def _own_calls(self, text: str, schemas: Schemas) -> Found:
        for match in re.finditer(rf"<function=({_any_of(schemas)})>(.*?)</function>", text, re.S):
            if self.PARAMETER.sub("", match[2]).strip():
                return
            kinds = schemas[match[1]].get("properties", {})
            given = self.PARAMETER.findall(match[2])
            yield _call(match[1], {k: _typed(v, kinds.get(k)) for k, v in given}), match.end()


def _typed(text: str, schema: Any) -> Any:
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    stated = str(
        [each.get("type") or each.get("enum") for each in options if isinstance(each, dict)]
    )
    is_text = "'string'" in stated or repr(text) in stated
    if not is_text or ("'null'" in stated and text in ("null", "None")):
        with suppress(*BROKEN):
            return _literal(ast.parse(text.strip(), mode="eval").body)
    return text


def _literal(node: ast.expr) -> Any:
    """Read a value that is written in Python, in JSON, or in a mixture. Nothing is run."""

    class Words(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.Constant:
            return ast.Constant(json.loads(name.id))  # true, false and null

    return ast.literal_eval(Words().visit(node))


class _InBraces(CallFormat):
    """Gemma 4 writes {at:<|"|>sea<|"|>}: its keys are bare, and a token stands for each quote."""

    QUOTE = '<|"|>'
    CALL = re.compile(r"call:([\w.-]+)(\{.*?\})\s*(?=<tool_call\|>)", re.DOTALL)
    KEY = re.compile(r"(?<=[{,])\s*([^\s{}\[\],:\"][^{}\[\],:]*):")

    def has_token(self, special: str) -> bool:
        return special == self.QUOTE or super().has_token(special)

    def _own_calls(self, text: str, schemas: Schemas) -> Found:
        for match in self.CALL.finditer(text):
            parts = match[2].split(self.QUOTE)
            parts[1::2] = map(json.dumps, parts[1::2])
            parts[::2] = (self.KEY.sub(r'"\1":', each) for each in parts[::2])
            if match[1] in schemas:
                yield _call(match[1], json.loads("".join(parts))), match.end()


class _InPython(CallFormat):
    """LFM2 writes [look(at="sea"), wait()]."""

    CALLS = re.compile(r"<\|tool_call_start\|>\s*(\[.*?\])\s*(?=<\|tool_call_end\|>)", re.DOTALL)

    def write(self, name: str, arguments: Any) -> str:
        given = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in arguments.items())
        return f"{self.before}{name}({given}{self.after}"

    def _own_calls(self, text: str, schemas: Schemas) -> Found:
        for match in self.CALLS.finditer(text):
            for call in getattr(ast.parse(match[1], mode="eval").body, "elts", ()):
                name = ast.unparse(getattr(call, "func", call)).replace(" ", "")
                if not isinstance(call, ast.Call) or call.args or name not in schemas:
                    return
                if not all(each.arg for each in call.keywords):
                    return
                yield _call(name, {k.arg: _literal(k.value) for k in call.keywords}), match.end()


class _Harmony(CallFormat):
    """gpt-oss names the function in a message's header, which its detokenizer shows as `TAGGED`."""

    @property
    def marker(self) -> str:
        return TAGGED.marker

    def has_token(self, special: str) -> bool:
        return False

    def read(self, text: str, schemas: Schemas) -> tuple[list[Call], str]:
        return TAGGED.read(text, schemas)


TAGGED = CallFormat('<tool_call>\n{"name": "', '", "arguments": ', "}\n</tool_call>")
IN_TAGS = _InTags("<tool_call>\n<function=", ">\n", "\n</function>\n</tool_call>")
IN_BRACES = _InBraces("<|tool_call>call:", "", "<tool_call|>")
IN_PYTHON = _InPython("<|tool_call_start|>[", "(**", ")]<|tool_call_end|>")
HARMONY = _Harmony("<|channel|>commentary to=functions.", " <|constrain|>json<|message|>", "")
