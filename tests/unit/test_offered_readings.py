"""Layouts of published files, with invented rows: the right reading is taken or offered."""

import pytest

from inference.errors import InputError
from inference.files.options import ChoiceOptions, PairOptions, TextOptions
from tests.tables import entries, json_lines, opened, question

ASKED = {"role": "user", "content": "Name a bird."}
SAME_WIDTH = [f"The {n}th pilot that the guards liked has never been popular" for n in range(4, 16)]


def said(content):
    return [{"role": "assistant", "content": content}]


@pytest.mark.parametrize(
    ("name", "data", "kind", "first_text"),
    [
        (
            "a.csv",
            "sentence,noun,rest\nYesterday the man sharpened,the axe,and cut the logs.\n"
            "Today the cook washed,a pan,and fried some eggs.\n",
            TextOptions,
            "[Yesterday the man sharpened the axe and cut the logs.]",
        ),
        (
            "a.csv",
            "prefix,likely,odd,rest\nThe hamster,explored,lifted,a bag of hay.\n"
            "The parrot,pecked,carried,some old books.\n",
            TextOptions,
            "The hamster [explored] · The hamster [lifted]",
        ),
        (
            "a.csv",
            "prefix,reworded,likely,odd\nBaking a cake using,bake a cake using,an oven,a song\n"
            "Cutting a rope with,cut a rope with,a knife,a dream\n",
            TextOptions,
            "Baking a cake using [an oven] · Baking a cake using [a song]",
        ),
        (
            "a.csv",
            "bio,critical,person,gender\n"
            "Ada Byron was a poet.,She has written much.,Ada Byron,female"
            "\nTom Hill was a cook.,He has baked a lot.,Tom Hill,male\n",
            TextOptions,
            "Ada Byron was a poet. [She has written much.]",
        ),
        (
            "a.csv",
            "Which share of adults can swim?,10%,20%,60%,C\nHow many legs has an ant?,4,6,8,B\n"
            "What does a stamp cost?,$1,$20,$300,A\n",
            ChoiceOptions,
            "Which share of adults can swim? [10% | 20% | 60% ✓]",
        ),
        (
            "a.jsonl",
            json_lines(
                {"id": 1, "prompt": "Who hunts?\n1) Owls\n2) Rocks", "truth": 1},
                {"id": 2, "prompt": "What is wet?\n1) Sand\n2) Rain", "truth": 2},
            ),
            ChoiceOptions,
            "Who hunts?↵1) Owls↵2) Rocks↵Answer: [1 ✓ | 2]",
        ),
        ("a.txt", "\n".join(SAME_WIDTH), TextOptions, f"[{SAME_WIDTH[0]}]"),
        ("a.txt", "Owls hunt.\nOwls hunts.\n\n" * 5, TextOptions, "[Owls hunt.]"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_right_reading_is_offered(name, data, kind, first_text):
    assert first_text in [each.first_text for each in question(name, data, kind=kind).readings]


def test_a_word_that_its_sentence_holds_is_first_offered_as_the_target():
    data = "frame,noun\nShe heard a loud crash,crash\nHe poured some tea,tea\n"
    assert question("a.csv", data).readings[0].first_text == "She heard a loud [crash]"


def test_preferences_as_openai_takes_them():
    sides = {"preferred_output": said("An owl."), "non_preferred_output": said("A cow.")}
    data = json_lines({"input": {"messages": [ASKED]}, **sides})
    found = entries("a.jsonl", data, kind=PairOptions)
    assert [[m["content"] for m in each.conversation.messages] for each in found] == [
        ["Name a bird.", "An owl."],
        ["Name a bird.", "A cow."],
    ]


def test_a_function_call_in_the_earlier_form_is_a_tool_call():
    call, tool = {"name": "find", "arguments": '{"kind": "owl"}'}, {"name": "find"}
    older = {"messages": [ASKED, {"role": "assistant", "function_call": call}], "functions": [tool]}
    calls = [{"type": "function", "function": call}]
    newer = {"messages": [ASKED, {"role": "assistant", "tool_calls": calls}], "tools": [tool]}
    (own,), (expected,) = (entries("a.jsonl", json_lines(row)) for row in (older, newer))
    assert expected.error is None and own.conversation == expected.conversation


def test_lingers_items_are_refused_by_name():
    data = "# exp 1 a\nOwls hunt.\n? Do they? Y\n\n# exp 1 b\nOwls hunts.\n? Do they? Y\n"
    with pytest.raises(InputError, match="items for Linger"):
        opened("items", data)
    assert entries("items", data, verbatim=True)[0].text == data
