"""Finding reasoning and calls in a reply's text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.text import tool_calls
from inference.text.reasoning import Splitter

PIECES = st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", " ", "\n", "a", "b c"]))


def split(pieces, is_open):
    splitter = Splitter(is_open)
    parts = [*map(splitter.add, pieces), splitter.add("", flush=True)]
    return tuple(map("".join, zip(*parts, strict=True)))


@pytest.mark.parametrize(
    ("text", "is_open", "expected"),
    [
        ("<think>\nHm, so.\n</think>\n\nYes. ", False, ("Hm, so.", "Yes. ")),
        ("Hm.</think>Yes.", True, ("Hm.", "Yes.")),
        ("<think>Never ends </th", False, ("Never ends </th", "")),
        (" Write <think> so.</think>", False, ("", " Write <think> so.</think>")),
        ("<thi", False, ("", "<thi")),
    ],
)
def test_reasoning_is_parted_from_the_answer(text, is_open, expected):
    assert split(text, is_open) == expected


@given(PIECES, st.booleans())
def test_the_parts_do_not_depend_on_how_the_text_arrives(pieces, is_open):
    whole = "".join(pieces)
    assert split(pieces, is_open) == split([whole], is_open) == split(whole, is_open)


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        (
            tool_calls.IN_BRACES,
            '<|tool_call>call:f{a:{b:[<|"|>x,y:"z"}<|"|>,null]},c:-1.5}<tool_call|>',
            [{"a": {"b": ['x,y:"z"}', None]}, "c": -1.5}],
        ),
        (tool_calls.IN_BRACES, "<|tool_call>call:f{}<tool_call|>" * 2, [{}, {}]),
        (tool_calls.IN_BRACES, "<|tool_call>call:f{a:}<tool_call|>", []),
        (
            tool_calls.IN_PYTHON,
            '<|tool_call_start|>[f(a={"b": true}), f()]<|tool_call_end|>',
            [{"a": {"b": True}}, {}],
        ),
        (tool_calls.IN_PYTHON, "<|tool_call_start|>[f(a=open('x'))]<|tool_call_end|>", []),
        (tool_calls.IN_PYTHON, "<|tool_call_start|>[f(1)]<|tool_call_end|>", []),
        (
            tool_calls.IN_TAGS,
            "<tool_call><function=f><parameter=a>\nx\n y\n</parameter></function>",
            [{"a": "x\n y"}],
        ),
        (
            tool_calls.IN_TAGS,
            r'<tool_call><function=f><parameter=a>["x\/y", "\ud83e\udd89"]</parameter></function>',
            [{"a": ["x/y", "🦉"]}],
        ),
        (tool_calls.IN_TAGS, "<tool_call><function=g></function>", []),
        (tool_calls.IN_TAGS, "<tool_call><function=f><parameter=a>cut</function>", []),
    ],
)
def test_a_familys_own_calls_are_read_and_broken_ones_are_not(format, text, expected):
    found, _ = format.read(text, {"f": {}})
    assert [json.loads(each.arguments) for each in found] == expected


@pytest.mark.parametrize(
    ("schema", "text", "expected"),
    [
        ({"enum": ["null", "zero"]}, "null", "null"),
        ({"enum": ["string", 5]}, "5", 5),
        ({"anyOf": [{"enum": ["1", "2"]}, {"type": "null"}]}, "1", "1"),
        ({"type": ["string", "null"]}, "null", None),
    ],
)
def test_a_parameter_in_tags_is_read_by_its_schema(schema, text, expected):
    reply = f"<tool_call><function=f><parameter=a>{text}</parameter></function>"
    (call,), _ = tool_calls.IN_TAGS.read(reply, {"f": {"properties": {"a": schema}}})
    assert json.loads(call.arguments) == {"a": expected}
