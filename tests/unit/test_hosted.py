"""Answers of hosted models, in each publisher's format."""

import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

import token_surprise
from inference.analyses.exported import are_results
from inference.files.input_file import File
from inference.hosted.to_scores import BARE_CALLS, UNCOVERED
from token_surprise import InputError, from_response
from token_surprise.cli import main


def entry(data, chance, *others):
    def guess(data, chance):
        logprob = math.log(chance) if chance else -9999.0
        return {"token": data.decode(errors="replace"), "bytes": list(data), "logprob": logprob}

    return guess(data, chance) | {"top_logprobs": [guess(*each) for each in others]}


STEPS = [
    entry(b"Owls", 0.5, (b"Owls", 0.5), (b"Cats", 0.25)),
    entry(b" \xf0\x9f", 0.125, (b" hunt", 0.75), (b" \xf0\x9f", 0.125)),
    entry(b"\xa6\x89", 1, (b"\xa6\x89", 1)),
    entry(b" <img src=x onerror=alert(1)>", 1 / 64, (b".", 0.5), (b"!", 0.25)),
]
TEXT = "Owls 🦉 <img src=x onerror=alert(1)>"


def chat(*choices, **message):
    message = {"role": "assistant", "content": None, **message}
    listed = [
        {"index": n, "finish_reason": "stop", "message": message, "logprobs": {"content": steps}}
        for n, steps in enumerate(choices)
    ]
    return {"id": "a", "object": "chat.completion", "created": 1, "model": "far", "choices": listed}


def chunks(steps):
    for number, step in enumerate(steps, 1):
        ending = "stop" if number == len(steps) else None
        choice = {"index": 0, "delta": {}, "logprobs": {"content": [step]}, "finish_reason": ending}
        yield {"id": "a", "object": "chat.completion.chunk", "model": "far", "choices": [choice]}


def lines(values, form="{}\n"):
    return "".join(form.format(json.dumps(each)) for each in values)


def test_the_numbers_are_the_hosts_and_the_rest_is_null():
    scores = from_response(ChatCompletion.model_validate(chat(STEPS)))
    assert (scores.model, scores.text, scores.settings.backend) == ("far", TEXT, "hosted")
    assert [token.text for token in scores.tokens][:3] == ["Owls", " ", "🦉"]
    assert [token.surprisal for token in scores.tokens] == pytest.approx([1, 3, 0, 6])
    assert [token.rank for token in scores.tokens] == [1, 2, 1, None]
    assert [token.mass_above for token in scores.tokens] == [0, pytest.approx(0.75), 0, None]
    assert {(token.entropy, token.id) for token in scores.tokens} == {(None, None)}
    assert (scores.summary.bits, scores.summary.rank_buckets) == (pytest.approx(10), None)
    assert from_response(chat(STEPS[:3])).summary.rank_buckets == (3, 0, 0, 0)
    assert (scores.words[1].surprisal, scores.words[1].surprisal_uncorrected) == (
        None,
        pytest.approx(3),
    )


@pytest.mark.parametrize("logprob", [-9999, None])
def test_minus_9999_is_unknown_and_so_is_any_sum_with_it(logprob):
    unknown = entry(b"ls", 0) | {"logprob": logprob}
    scores = from_response(chat([entry(b"Ow", 0.5), unknown, entry(b" hunt", 0.25)]))
    assert [token.surprisal for token in scores.tokens] == [1, None, 2]
    assert [word.surprisal_uncorrected for word in scores.words] == [None, 2]
    assert (scores.summary.bits, scores.summary.perplexity, scores.longest_run) == (None,) * 3


def test_a_token_that_was_only_added_to_its_list_has_no_rank():
    tops = [None, {" a": -1.0, " b": -2.0}, {" c": -1.0, " d": -2.0, " e": -9.0}]
    numbers = {"tokens": ["X", " a", " e"], "token_logprobs": [None, -1.0, -9.0]}
    choice = {
        "text": "X a e",
        "logprobs": numbers | {"top_logprobs": tops},
        "finish_reason": "stop",
    }
    scores = from_response({"choices": [choice]})
    assert [token.rank for token in scores.tokens] == [None, 1, None]
    assert scores.summary.bits == pytest.approx(10 / math.log(2))


@pytest.mark.parametrize("is_pythons", [False, True])
def test_geminis_answer(is_pythons):
    def guess(token, logprob):
        return {"token": token, "tokenId": len(token), "logProbability": logprob}

    tops = [{"candidates": [guess("Hi", -0.1), guess("Hello", -3.0)]}]
    result = {"chosenCandidates": [guess("Hello", -3.0)], "topCandidates": tops}
    answer = {"content": {"parts": [{"text": "Hello"}]}, "finishReason": "STOP"}
    text = json.dumps({"candidates": [answer | {"logprobsResult": result}], "modelVersion": "gem"})
    snake = "".join(f"_{c.lower()}" if c in "ICPRV" else c for c in text)
    scores = from_response(snake if is_pythons else text)
    (token,) = scores.tokens
    assert (scores.model, token.text, token.id, token.logprob, token.rank) == (
        "gem",
        "Hello",
        5,
        -3,
        2,
    )


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(chat(STEPS), indent=2),
        json.dumps([*chunks(STEPS)]),
        lines(chunks(STEPS)),
        lines(chunks(STEPS), "data: {}\r\n\r\n") + "data: [DONE]\r\n",
        lines([{"custom_id": "x", "response": {"status_code": 200, "body": chat(STEPS)}}]),
    ],
    ids=["whole", "array", "lines", "events", "batch"],
)
def test_each_way_of_saving_gives_the_same_tokens(saved, tmp_path):
    (tmp_path / "saved.txt").write_text(saved, "utf-16")
    (scores,) = token_surprise.read_results(tmp_path / "saved.txt")
    assert (scores.tokens, scores.notes) == (from_response(chat(STEPS)).tokens, ())


@pytest.mark.parametrize(
    "row",
    [
        {"text": "We await its completion.", "object": "its completion"},
        {"question": "Two and two?", "choices": [{"text": "4", "label": "A"}], "model": "a"},
        {"text": "Hi", "candidates": [{"content": "Hello"}]},
        {"text": "Hi", "response": chat(STEPS)},
    ],
)
def test_a_data_set_is_not_taken_for_answers(row):
    assert not are_results([File.holding("rows.jsonl", lines([row, row]).encode())])


@pytest.mark.parametrize("route", ["chat", "generate"])
def test_ollamas_own_answer_whole_and_streamed(route):
    def sent(text, steps, done):
        said = {"message": {"content": text}} if route == "chat" else {"response": text}
        return {"model": "far", "created_at": "now", **said, "logprobs": steps, "done": done}

    stream = [
        sent("Owls", STEPS[:1], False),
        sent(TEXT[4:], STEPS[1:], False),
        sent("", None, True),
    ]
    expected = from_response(chat(STEPS))
    assert from_response(sent(TEXT, STEPS, True)) == from_response(lines(stream)) == expected


def test_a_saved_answer_opens_from_its_path_and_score_points_to_show(tmp_path, capsys):
    (saved := tmp_path / "a.json").write_text(json.dumps(chat(STEPS, STEPS[:1])))
    with saved.open() as file:
        assert from_response(saved) == from_response(file) == from_response(saved.read_text())
    with pytest.raises(SystemExit):
        main(["score", str(saved)])
    assert "the command show" in capsys.readouterr().err
    main(["show", str(saved)])
    assert "a.json, choice 1 ==" in capsys.readouterr().out


def test_several_choices_are_several_results():
    first, second = from_response(chat(STEPS, STEPS[:1]))
    assert (first.text, second.text, second.row) == (TEXT, "Owls", {"choice": 1})


def test_a_call_without_numbers_is_shown_as_its_text():
    call = {"function": {"name": "look", "arguments": '{"at": 1}'}}
    scores = from_response(chat(None, tool_calls=[call]))
    assert (scores.text, scores.summary.scored_tokens) == ('look {"at": 1}', 0)


@pytest.mark.parametrize("key", ["content", "reasoning"])
def test_a_call_is_shown_once_though_the_reply_mentions_its_function(key):
    call = {"function": {"name": "look", "arguments": '{"at": 1}'}}
    message = {key: "I will look.", "tool_calls": [call]}
    steps = [entry(b"I will", 0.5), entry(b" look.", 0.5)]
    bare = from_response(chat(steps, **message))
    assert (bare.text, bare.notes) == ('I will look.\nlook {"at": 1}', (BARE_CALLS,))
    covered = from_response(chat([*steps, entry(b" look(at=1)", 0.5)], **message))
    assert (covered.text, covered.notes) == ("I will look. look(at=1)", ())


def test_geminis_call_is_shown_as_its_text_and_its_thought_is_no_reply():
    parts = [{"text": "Hm", "thought": True}, {"functionCall": {"name": "look", "args": {"é": 1}}}]
    candidate = {"content": {"parts": parts}, "logprobsResult": {}, "finishReason": "STOP"}
    scores = from_response({"candidates": [candidate]})
    assert (scores.text, scores.notes) == ('look {"é": 1}', (BARE_CALLS,))


@pytest.mark.parametrize(
    ("content", "notes"), [("Owls 🦉", ()), ("🦉", ()), ("Owls hunt 🦉", (UNCOVERED,))]
)
def test_text_without_numbers_is_noted_wherever_it_lies(content, notes):
    assert from_response(chat(STEPS[:3], content=content)).notes == notes


def test_a_certain_token_tells_how_long_the_lists_are():
    tops = [{"a": 0.0, "b": -30.0}, {" c": -1.0, " d": -2.0}]
    numbers = {"tokens": ["a", " d"], "token_logprobs": [0.0, -2.0], "top_logprobs": tops}
    scores = from_response({"choices": [{"text": "a d", "logprobs": numbers}]})
    assert [token.rank for token in scores.tokens] == [1, 2]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"error": {"message": "No credit"}}', "No credit"),
        ("id,text\n1,Hi\n", "is not JSON"),
        ('{\n "choices": [\n  {"text": "a"}\n', "line 4 column"),
    ],
)
def test_a_saved_file_that_holds_no_reply_says_why(saved, cause, tmp_path):
    (tmp_path / "saved").write_text(saved)
    with pytest.raises(InputError, match=cause):
        token_surprise.read_results(tmp_path / "saved")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"choices": [{"message": {"content": "Hi"}, "logprobs": None}]}, "logprobs set to true"),
        ({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}, "responseLogprobs"),
        (chat([{**STEPS[0], "bytes": [300]}]), r"choices\.0\.logprobs\.content\.0\.bytes\.0"),
        (chat([{**STEPS[0], "logprob": 0.5}]), r"content\.0\.logprob is damaged"),
        ({"error": {"message": "No credit"}}, "No credit"),
        (json.dumps(chat(STEPS), indent=1)[:-20], r"line \d+ column"),
        (lines([*chunks(STEPS)][:2]) + '{"cut\n' + lines([*chunks(STEPS)][3:]), "Line 3"),
        (5, "not an answer"),
    ],
)
def test_a_refusal_names_the_cause(answer, cause):
    with pytest.raises(InputError, match=cause):
        from_response(answer)


def test_a_stream_that_was_cut_says_so():
    assert from_response([*chunks(STEPS)][:1]).notes == ("The stream ends before the reply does.",)


def test_a_damaged_line_of_a_batch_spoils_only_itself():
    valid = lines([{"custom_id": "x", "response": {"body": chat(STEPS)}}])
    refused = lines([{"custom_id": "y", "response": None, "error": {"message": "Too long"}}])
    found = from_response(valid[:50] + "\n" + valid + refused + valid)
    assert [(each.row_number, bool(each.error)) for each in found] == [
        (1, True),
        (2, False),
        (3, True),
        (4, False),
    ]
    assert found[2].row == {"custom_id": "y"}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(min_size=1), st.lists(st.integers(0, 30)))
def test_any_cuts_of_a_texts_bytes_join_to_it_and_open_again(tmp_path_factory, text, cuts):
    data, edges = text.encode(), sorted({0, *cuts})
    parts = [data[start:end] for start, end in zip(edges, [*edges[1:], None], strict=True)]
    scores = from_response(chat([entry(part, 0.5) for part in parts if part]))
    token_surprise.export(scores, path := tmp_path_factory.getbasetemp() / "hosted.json")
    assert (scores.text, token_surprise.read_results(path)) == (text, [scores])


@pytest.mark.parametrize("format", ["ansi", "json", "csv", "html", "svg"])
@pytest.mark.parametrize("unit", ["token", "word"])
def test_show_writes_every_format(format, unit, tmp_path, capsys):
    (saved := tmp_path / "a.json").write_text(json.dumps(chat([*STEPS, entry(b" x", 0)])))
    main(["show", str(saved), "--format", format, "--unit", unit])
    out, report = capsys.readouterr()
    assert ("Owls" in out, "far · the numbers are the host's" in report) == (True, True)
    assert format not in ("html", "svg") or "<img src=x" not in out


def test_show_imports_no_torch(tmp_path):
    (saved := tmp_path / "a.json").write_text(json.dumps(chat(STEPS)))
    script = "import sys; from token_surprise.cli import main; main(sys.argv[1:]); "
    script += "sys.exit(bool({'torch', 'transformers', 'gradio'} & sys.modules.keys()))"
    assert b"Owls" in subprocess.check_output([sys.executable, "-c", script, "show", saved])


def test_a_chosen_token_that_ties_with_the_last_of_the_top_keeps_its_rank():
    tied = entry(b"!", 0.05, (b".", 0.6), (b"?", 0.05), (b"!", 0.05))
    token = from_response(chat([STEPS[0], tied])).tokens[1]
    assert (token.rank, [each.text for each in token.alternatives]) == (2, [".", "!", "?"])
