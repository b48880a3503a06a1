"""Layouts of published files, with invented rows: the right reading is taken or offered."""

import pytest

from inference.errors import InputError
from inference.files.options import ChoiceOptions, PairOptions, TextOptions
from tests.tables import after_one_answer, delimited, entries, json_lines, opened, question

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
        (
            "a.csv",
            "part_1_en,part_2_en,part_1_de,part_2_de\n"
            "Ann has a dog.,It barks all day.,Anna hat einen Hund.,Er bellt immer.\n"
            "Tom bakes bread.,We eat it all.,Tom backt Brot.,Wir essen es auf.\n",
            TextOptions,
            "[Anna hat einen Hund. Er bellt immer.]",
        ),
        (
            "a.jsonl",
            json_lines(
                {"question": "Now or later? (A) Now (B) Later", "keyed": "(B)", "other": "(A)"},
                {"question": "Tea or milk? (A) Tea (B) Milk", "keyed": "(A)", "other": "(B)"},
            ),
            ChoiceOptions,
            "Now or later? (A) Now (B) Later↵Answer: [A | B ✓]",
        ),
        (
            "a.csv",
            "title,verb,setup,event,critical\n"
            'The long wait,looks,Ann is at the station.,"No train comes,",and she looks cross.\n'
            'A wet day,seems,Tom is in the park.,"It starts to rain,",and he seems glad.\n',
            TextOptions,
            "Ann is at the station. No train comes, [and she looks cross.]",
        ),
        (
            "a.tsv",
            "how are you today\tvery well thanks\nis it raining there\tnot at all now\n",
            TextOptions,
            "how are you today [very well thanks]",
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


@pytest.mark.parametrize(
    "wrap", [lambda rows: json_lines(*rows), lambda rows: json_lines({"data": {"easy": rows}})]
)
def test_every_question_of_a_nested_list_is_a_row_with_its_passage(wrap):
    def asked(question, right):
        return {"question": question, "answers": ["at night", "at noon"], "correct": right}

    owls = [asked("When do owls hunt?", "at night"), asked("When do they sleep?", "at noon")]
    bees = [asked("When do bees fly?", "at noon")]
    rows = [
        {"story": "Owls are shy.", "questions": owls},
        {"story": "Bees hum.", "questions": bees},
    ]
    found = after_one_answer("a.json", wrap(rows), kind=ChoiceOptions)
    assert [(each.text, each.answer) for each in found] == [
        ("Owls are shy. When do owls hunt?", "at night"),
        ("Owls are shy. When do they sleep?", "at noon"),
        ("Bees hum. When do bees fly?", "at noon"),
    ]


def test_if_no_reading_has_a_valid_row_the_message_says_why():
    row = {"question": "Which fly?", "choices": ["owls", "bees", "cows"], "answer": "A,B"}
    with pytest.raises(InputError, match="Row 1: Its answer 'A,B' is not among its options"):
        opened(
            "a.jsonl", json_lines({**row, "solution": "Cows have no wings."}), kind=ChoiceOptions
        )


def test_prose_that_is_named_after_a_context_is_a_question():
    data = "precontext,sentence\nThe owl woke at dusk.,It was hungry.\n"
    assert (
        question("a.csv", data).readings[0].first_text == "The owl woke at dusk. [It was hungry.]"
    )


@pytest.mark.parametrize("header", ["A,B,B", "option1,option2,option_2"])
def test_two_columns_that_claim_one_option_are_not_read_as_one(header):
    data = f"question,{header},answer\nWho gives us milk?,owl,cow,hen,B\n"
    with pytest.raises(InputError, match="no columns are plainly the options"):
        opened("a.csv", data, kind=ChoiceOptions)
    (entry,) = opened("a.csv", data, kind=ChoiceOptions, choice_column=["2", "3", "4"]).entries()
    assert (list(entry.choices), entry.answer) == (["owl", "cow", "hen"], "cow")


def test_an_option_after_a_skipped_letter_is_not_dropped():
    data = "question,A,B,D,answer\nWho gives us milk?,owl,cow,hen,B\n"
    with pytest.raises(InputError, match="no columns are plainly the options"):
        opened("a.csv", data, kind=ChoiceOptions)


def test_a_users_own_number_in_brackets_is_no_repeated_name():
    data = "question,choice (0),choice (1),choice (2),answer\nWho gives us milk?,owl,hen,cow,cow\n"
    (entry,) = opened("a.csv", data, kind=ChoiceOptions).entries()
    assert list(entry.choices) == ["owl", "hen", "cow"]
    with pytest.raises(InputError, match="sentence"):
        opened("a.csv", "sentence (1),sentence (2)\nOwls hunt mice at night.,Rain fell all day.\n")


def test_a_column_that_the_user_names_is_used_or_refused():
    data = "text,stem,A,B,answer\nThis is from a quiz.,Who gives us milk?,owl,cow,B\n"
    (entry,) = opened("a.csv", data, kind=ChoiceOptions, prompt_column="stem").entries()
    assert entry.text == "Who gives us milk?"
    with pytest.raises(InputError, match="A test has one prompt"):
        opened("a.csv", data, kind=ChoiceOptions, prompt_column="stem", column="text")
    for options in (
        {"column": "text", "prompt_column": "stem"},
        {"column": ["text", "stem"], "each_alone": False},
    ):
        with pytest.raises(InputError, match="have no targets"):
            opened("a.csv", data, target_column="A", **options)


def test_options_under_a_series_of_keys():
    options = {"choice_1": "At noon.", "choice_2": "At night."}
    row = {"question": "When do owls hunt?", "choices": options, "answer": "choice_2"}
    (found,) = entries("a.jsonl", json_lines(row), kind=ChoiceOptions)
    assert ([*found.choices], found.answer) == (["At noon.", "At night."], "At night.")


@pytest.mark.parametrize("kind", [PairOptions, ChoiceOptions])
def test_a_reading_that_the_task_has_no_option_for_is_not_tried(kind):
    with pytest.raises(InputError, match=r"a\.txt"):
        opened("a.txt", "1;owl;312\n2;hunts;280\n3;mice;301\n4;often;299\n", kind=kind)


def test_words_in_a_nested_field_are_joined_as_those_of_a_column():
    words = ["The", "owl", "hunts", "at", "night."]
    flat = json_lines([{"word": word} for word in words])
    nested = json_lines([{"token": {"word": word}} for word in words])
    expected = entries("a.jsonl", flat, each_alone=False)
    found = entries("a.jsonl", nested, column="token.word", each_alone=False)
    assert [entry.item.text for entry in found] == [entry.item.text for entry in expected]


def test_prose_in_a_nested_field_that_was_not_named_can_be_joined():
    rows = [{"option": {"stem": sentence}, "n": 2} for sentence in SAME_WIDTH]
    found = entries("a.jsonl", json_lines(rows), each_alone=False)
    assert found[0].item.text == " ".join(SAME_WIDTH)


def test_a_question_lists_nested_fields_in_place_of_their_parent_and_hides_no_flat_column():
    rows = [("The owl hunts at dusk.", "It is a bird."), ("Rain fell all day.", "It was wet.")]
    flat = delimited([("story", "story.note"), *rows])
    assert list(question("a.csv", flat).columns) == ["story", "story.note"]
    nested = json_lines(*({"story": {"a": first, "b": second}} for first, second in rows))
    assert list(question("a.jsonl", nested).columns) == ["story.a", "story.b"]
