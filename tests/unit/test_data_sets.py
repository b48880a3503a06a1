"""Reading data sets for tuning. `tests/models/test_conversations.py` scores them."""

import datetime
import gzip
import json
import tracemalloc

import pytest

from inference.errors import InputError, OverLimit
from inference.files.formats.size_limits import check_sizes
from inference.files.input_file import File
from inference.files.options import PairOptions
from inference.limits import Limits
from tests.tables import delimited, entries, json_lines, opened, parquet, question, texts

ASKED, ANSWER = {"role": "user", "content": "Hi?"}, {"role": "assistant", "content": "Hello."}
MESSAGES = [ASKED, ANSWER]
LAYOUTS = {
    "messages": {"messages": MESSAGES},
    "UltraChat": {"prompt": "Do you like owls at all?", "prompt_id": "7", "Messages": MESSAGES},
    "ShareGPT": {
        "conversations": [{"from": "human", "value": "Hi?"}, {"from": "GPT", "value": "Hello."}]
    },
    "texts": {"prompt": "Hi?", "completion": "Hello."},
    "lists": {"prompt": [ASKED], "completion": [ANSWER]},
    "Alpaca": {"instruction": "Hi?", "input": "", "output": "Hello."},
    "with its text": {"Instruction": "Hi?", "Output": "Hello.", "text": "### Hi?\n### Hello."},
    "questions": {"id": "1", "question": "Hi?", "answer": "Hello."},
    "parts": {
        "messages": [
            {"role": role, "content": [{"type": "text", "value": text}], "loss_weight": weight}
            for role, text, weight in [("user", "Hi?", 0.0), ("assistant", "Hello.", 1.0)]
        ]
    },
    "as text": {"dialogue": json.dumps(MESSAGES)},
}
FORMATS = {
    "a.jsonl": lambda rows: json_lines(*rows),
    "a.JSONL.gz": lambda rows: gzip.compress(json_lines(*rows).encode()),
    "a.json": lambda rows: json.dumps(rows, indent=1),
    "a.parquet": parquet,
    "Standard input": parquet,
    "a.csv.gz": lambda rows: gzip.compress(
        delimited(
            [
                rows[0],
                *([c if isinstance(c, str) else json.dumps(c) for c in r.values()] for r in rows),
            ]
        ).encode()
    ),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_format_is_one_conversation(layout, name):
    read = entries(name, FORMATS[name]([LAYOUTS[layout]] * 2))
    assert [(e.conversation.messages, e.conversation.scored) for e in read] == [(MESSAGES, [1])] * 2


def test_a_file_of_one_conversation_is_not_read_as_its_turns():
    (entry,) = entries("a.json", json.dumps({"messages": MESSAGES}, indent=1))
    assert entry.conversation.messages == MESSAGES


def test_a_text_beside_a_conversation_is_a_question():
    data = json_lines({"text": "Owls hunt.", "messages": MESSAGES})
    assert {"text", "messages"} <= {each["column"] for each in question("a.jsonl", data).candidates}
    assert texts("a.jsonl", data, column="text") == ["Owls hunt."]
    stimulus = {"sentence": "Owls hunt.", "question": "Do they?", "answer": "yes"}
    assert texts("a.jsonl", json_lines(stimulus)) == ["Owls hunt."]
    assert entries("a.jsonl", data, column="messages")[0].conversation
    plain = json_lines(LAYOUTS["texts"])
    assert texts("a.jsonl", plain, column="completion", context_column="prompt") == ["Hello."]


def test_sharegpt_tools_system_and_weights():
    turns = [
        {"from": "human", "value": "Rain?"},
        {"from": "function_call", "value": '{"name": "look", "arguments": {"at": "sky"}}'},
        {"from": "observation", "value": "grey"},
        {"from": "gpt", "value": "No.", "weight": 0},
    ]
    row = {"conversations": turns, "system": "Be brief.", "tools": '[{"name": "look"}]'}
    found = entries("a.parquet", parquet([row]))[0].conversation
    assert [m["role"] for m in found.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert found.messages[2]["tool_calls"][0]["function"]["arguments"] == {"at": "sky"}
    assert (found.scored, found.tools) == ([2], [{"name": "look"}])


def test_each_bad_row_keeps_its_place():
    bad = {
        "is empty": [],
        "not a list of messages": "Hi",
        "no reply": [ASKED],
        "Message 2 needs a role": [ASKED, {"role": "narrator", "content": "x"}],
        "not text": [{**ASKED, "content": [{"type": "image"}]}, ANSWER],
        "tool call of message 2": [ASKED, {**ANSWER, "tool_calls": [{"function": {}}]}],
    }
    read = entries("a.jsonl", json_lines(*({"messages": m} for m in [*bad.values(), MESSAGES])))
    assert all(cause in entry.error for cause, entry in zip(bad, read, strict=False))
    assert read[-1].error is None


@pytest.mark.parametrize("name", ["a.json", "a.csv.gz", "a.parquet"])
def test_alpacas_input_history_and_system_are_the_prompt(name):
    row = {"output": "4", "input": "2 + 2", "instruction": "Add.", "system": "Be brief."}
    (entry,) = entries(name, FORMATS[name]([{**row, "history": [["Hi?", "Hello."]]}]))
    said = [
        "system: Be brief.",
        "user: Hi?",
        "assistant: Hello.",
        "user: Add.\n2 + 2",
        "assistant: 4",
    ]
    assert (entry.text, entry.conversation.scored) == ("\n".join(said), [4])


def test_a_loss_weight_of_0_is_not_scored_and_reasoning_is_kept():
    parts = [{"type": "reasoning", "value": "Hm."}, {"type": "text", "value": "Yes."}]
    turns = [ASKED, {**ANSWER, "loss_weight": 0.0}, ASKED, {**ANSWER, "content": parts}]
    found = entries("a.jsonl", json_lines({"messages": turns}))[0].conversation
    assert found.scored == [3]
    assert found.messages[3] == {**ANSWER, "content": "Yes.", "reasoning_content": "Hm."}


def sides(make):
    return {"chosen": make("Yes."), "rejected": make("No.")}


PREFERENCES = {
    "texts": {"prompt": "Hi?", **sides(str)},
    "Alpaca": {"instruction": "Hi?", "input": "", **sides(str)},
    "HH-RLHF": sides(lambda text: f"\n\nHuman: Hi?\n\nAssistant: {text}"),
    "longer names": {"prompt": "Hi?", "response_chosen": "Yes.", "response_rejected": "No."},
    "replies": {"prompt": [ASKED], **sides(lambda text: [{**ANSWER, "content": text}])},
    "whole": {
        "prompt": "Hi?",
        "messages": MESSAGES,
        **sides(lambda text: [*MESSAGES, ASKED, {**ANSWER, "content": text}]),
    },
    "ShareGPT": {
        "conversations": [*LAYOUTS["ShareGPT"]["conversations"], {"from": "human", "value": "Hi?"}],
        **sides(lambda text: {"from": "gpt", "value": text}),
    },
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv.gz", "a.parquet"])
@pytest.mark.parametrize("layout", PREFERENCES)
def test_a_preference_is_a_pair_of_replies(layout, name):
    data = FORMATS[name]([PREFERENCES[layout]] * 2)
    good, bad, *_ = entries(name, data, kind=PairOptions)
    for entry, reply in [(good, "Yes."), (bad, "No.")]:
        messages, scored = entry.conversation.messages, entry.conversation.scored
        assert (messages[-2:], scored) == (
            [ASKED, {**ANSWER, "content": reply}],
            [len(messages) - 1],
        )
    chosen = next(key for key in PREFERENCES[layout] if "chosen" in key)
    assert entries(name, data, column=chosen)[0].conversation.messages == good.conversation.messages
    with pytest.raises(InputError, match=r"holds pairs.* command pairs"):
        opened(name, data)


def test_the_limit_on_nesting_is_named():
    data = '{"text": "a", "more": ' + "[" * 33 + "]" * 33 + "}\n"
    with pytest.raises(InputError, match="limit of 32 levels of nesting"):
        opened("a.jsonl", data, Limits())


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv.gz", "a.parquet"])
def test_a_table_that_is_too_wide_is_refused(name):
    row = {"text": "Owls hunt.", **{f"c{n}": "1" for n in range(500)}}
    with pytest.raises(OverLimit, match="500 columns"):
        opened(name, FORMATS[name]([row] * 2), Limits())


def test_parquet_cells_stay_json():
    (entry,) = entries("a.parquet", parquet([{"text": "Hi.", "day": datetime.date(2020, 1, 2)}]))
    assert (entry.text, entry.origin.row) == ("Hi.", {"day": "2020-01-02"})


@pytest.mark.parametrize(("name", "cause"), [("a.parquet", "Parquet"), ("a.JSONL.gz", "unpacked")])
def test_a_file_that_is_cut_short_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        opened(name, FORMATS[name]([LAYOUTS["messages"]] * 9)[:-12])


def test_what_grows_past_the_limit_is_refused():
    limits, rows = Limits(limit_unpacked_mb=1), [{"text": "a b " * 5000}] * 100
    with pytest.raises(OverLimit, match="unpacked"):
        opened("a.parquet", parquet(rows), limits)
    with pytest.raises(OverLimit, match="unpacked"):
        check_sizes([File.holding("a.gz", FORMATS["a.JSONL.gz"](rows))], limits)


def test_a_packed_file_in_any_script_is_refused_before_it_is_unpacked():
    file = File.holding("a.txt.gz", gzip.compress("世".encode() * 10_000_000))
    tracemalloc.start()
    with pytest.raises(OverLimit, match="unpacked"):
        check_sizes([file], Limits(limit_unpacked_mb=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_the_one_conversation_of_a_json_file_may_be_named_in_any_letter_case():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (entry,) = entries("a.json", json.dumps({"messages": turns}), column="Messages")
    assert list(entry.conversation.messages) == turns
