"""What was meant is scored, with no option, in each interface. Figures are GPT-2's, in bits."""

import csv
import io
import json
import random

import httpx
import pytest

import token_surprise
from inference.analyses.choices import choose_in_place
from inference.analysis import finish
from inference.settings import ScoreOptions
from tests.helpers import GPT2, SMOL, ids_of, logprobs_of, user
from tests.reference import assert_matches_plain, plain_model
from tests.tables import delimited, json_lines
from token_surprise.cli import main

BREAD, OWLS = "She spread the bread with", "Owls hunt at night."
NILE = {"instruction": "Name the longest river in Africa.", "input": "", "output": "Nile"}


@pytest.fixture
def run(loaded_once, capsys):
    """Runs a command. Gives what it wrote, and its status."""

    def run(command, *flags, model=GPT2):
        status = 0
        try:
            main([command, *map(str, flags), "--model", model])
        except SystemExit as ending:
            status = ending.code
        return *capsys.readouterr(), status

    return run


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def results(out):
    return [json.loads(line) for line in out.splitlines()]


@pytest.mark.parametrize(
    ("context", "text"), [(BREAD, "butter."), (f"{BREAD} ", "butter."), (f"{BREAD} ", " butter.")]
)
def test_a_word_after_a_context(gpt2, run, two_models, context, text):
    scores = gpt2.score(text, context)
    assert scores.summary.bits == pytest.approx(10.73, abs=0.005)
    assert scores.context + scores.settings.joiner + scores.text == f"{BREAD} butter."
    assert [(t.text, t.end) for t in scores.tokens] == [
        (text[:-1], len(text) - 1),
        (".", len(text)),
    ]
    assert scores.words[0].surprisal == pytest.approx(
        gpt2.score(f"{BREAD} butter.").words[-1].surprisal, abs=1e-3
    )
    (written,) = results(run("score", "--text", text, "--context", context, "--format", "json")[0])
    asked = {"model": GPT2, "text": text, "context": context}
    served = httpx.post(f"{two_models}v1/score", json=asked).json()
    for other in (written, served):
        assert other["summary"]["bits"] == pytest.approx(scores.summary.bits, abs=1e-3)
        assert (other["text"], other["settings"]) == (text, scores.settings.to_dict())


def test_a_joiner_is_exact_and_may_be_typed_as_an_escape(gpt2, run):
    assert gpt2.score("butter.", BREAD, joiner="").summary.bits == pytest.approx(29.59, abs=0.005)
    flags = ["--text", "butter.", "--context", BREAD, "--format", "json"]
    (broken,) = results(run("score", *flags, "--joiner", r"\n")[0])
    assert (broken["text"], broken["settings"]["joiner"]) == ("butter.", "\n")
    assert broken["summary"]["bits"] == pytest.approx(gpt2.score("\nbutter.", BREAD).summary.bits)
    labelled = gpt2.score("butter.", BREAD, joiner="\nAnswer: ").summary.bits
    assert labelled == pytest.approx(gpt2.score("butter.", f"{BREAD}\nAnswer:").summary.bits)


@pytest.mark.parametrize("text", ["hunt", " hunt", ", the owls", "\nowls"])
def test_sentencepiece_gets_a_space_just_where_a_writer_puts_one(model, text):
    whole = model.tokenizer.encode(f"the owls{' ' if text == 'hunt' else ''}{text}")
    before = model.tokenizer.encode("the owls")
    scores = model.score(text, "the owls")
    assert (before + ids_of(scores.tokens), scores.text, scores.notes) == (whole, text, ())
    assert_matches_plain(scores.tokens, plain_model(model.name), [1, *before])
    half = ids_of(model.score("ing", "hunt", joiner="").tokens)
    assert model.tokenizer.vocabulary.spell_out(half) == "ing"


def test_a_masked_model_cannot_read_half_a_word(bert):
    with pytest.raises(token_surprise.InputError, match="half a word"):
        bert.score("ter", "bread and but", joiner="")


def test_every_analysis_reads_what_the_heatmap_read(gpt2):
    text = "butter. " + "Owls hunt at night. Rain fell all day. " * 9
    tokens = gpt2.score(text, BREAD, window=64).tokens
    last = gpt2.lens(text, BREAD, window=64).layers[-1].tokens
    assert logprobs_of(last) == pytest.approx(logprobs_of(tokens), abs=1e-3)
    for index in (0, 30, 60, len(tokens) - 1):
        why = gpt2.explain(text, index, BREAD, window=64)
        assert why.surprisal == pytest.approx(tokens[index].surprisal, abs=1e-3)
    context = "Thank you for your time. I look forward to hearing"
    edits = [gpt2.suggest(f"{space}form you soon.", context).edits for space in ("", " ")]
    assert [found[0].replacement.strip() for found in edits] == ["from"] * 2
    assert edits[0][0].bits_saved == pytest.approx(edits[1][0].bits_saved, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "data", "bits", "old_option", "old_bits"),
    [
        ("a.csv", f"context,text\n{BREAD},butter.\n", 10.73, {"context_column": ""}, 27.05),
        ("a.csv", f"id,text\n1,{OWLS} \n", 49.94, {"verbatim": True}, 61.70),
        ("a.csv", f"id,text\n1, {OWLS}\n", 49.94, {"verbatim": True}, 55.79),
        (
            "a.csv",
            "id,text\n1,Zoe\u0308 ate at the cafe\u0301.\n",
            54.36,
            {"verbatim": True},
            100.54,
        ),
        ("a.txt", f"{OWLS}\n", 49.94, {"verbatim": True}, 52.23),
    ],
)
def test_a_file_is_scored_as_it_looks(gpt2, saved, name, data, bits, old_option, old_bits):
    found = [next(gpt2.score_file(saved(name, data), **each)) for each in ({}, old_option)]
    assert [each.summary.bits for each in found] == pytest.approx([bits, old_bits], abs=0.005)


def test_two_participants_words_in_any_order(gpt2, run, saved):
    texts = ["The old man the boats .", "Owls do n't sleep ."]
    rows = [
        [reader, item, zone, word]
        for reader in ("a", "b")
        for item, text in enumerate(texts)
        for zone, word in enumerate(text.split(), 1)
    ]
    random.Random(0).shuffle(rows)
    path = saved("a.csv", delimited([["subject", "item", "zone", "word"], *rows]))
    out, report, status = run("score", path, "--format", "csv")
    assert (status, "joined in the order of 'zone'" in report) == (0, True)
    whole = [gpt2.score(each).tokens for each in ("The old man the boats.", "Owls don't sleep.")]
    bits = {
        (r["item"], r["zone"], round(float(r["bits"]), 2)) for r in csv.DictReader(io.StringIO(out))
    }
    assert {each for each in bits if each[0] == "0"} == {
        ("0", str(zone), round(token.surprisal, 2)) for zone, token in enumerate(whole[0], 1)
    }
    assert sum(each[2] for each in bits if each[0] == "1") == pytest.approx(
        sum(token.surprisal for token in whole[1]), abs=0.03
    )


def test_words_in_a_script_without_spaces(gpt2):
    def words(text, **options):
        return [word.text for word in gpt2.score(text, **options).words]

    assert words("我喜欢学习中文") == ["我", "喜欢", "学习", "中文"]
    assert words("Well, 我喜欢 it.") == ["Well,", "我", "喜欢", "it."]
    assert words("我喜欢学习中文", words="whitespace") == ["我喜欢学习中文"]


def test_an_alpaca_files_answer_is_scored(gpt2, smol, saved):
    path = saved("a.json", json.dumps([NILE]))
    (plain,), (chat,) = gpt2.score_file(path), smol.score_file(path)
    assert (plain.context, plain.text) == (NILE["instruction"], "Nile")
    before = [50256, *gpt2.tokenizer.encode(NILE["instruction"])]
    assert ids_of(plain.tokens) == gpt2.tokenizer.encode(" Nile")
    assert_matches_plain(plain.tokens, plain_model(GPT2), before)
    expected = smol.score([*user(NILE["instruction"]), {"role": "assistant", "content": "Nile"}])
    assert chat.summary.bits == pytest.approx(expected.summary.bits, abs=1e-3)
    assert [cell.column for cell in chat.cells_read] == list(NILE)


def test_a_preference_file_is_pairs(gpt2, smol, run, saved):
    path = saved(
        "a.jsonl", json_lines({"prompt": BREAD, "chosen": "butter.", "rejected": "socks."})
    )
    (pair,) = results(run("pairs", path, "--format", "json")[0])
    assert pair["margin"] == pytest.approx(
        gpt2.score("socks.", BREAD).summary.bits - 10.73, abs=0.01
    )
    (pair,) = results(run("pairs", path, "--format", "json", model=SMOL)[0])
    good, bad = (
        smol.score([*user(BREAD), {"role": "assistant", "content": reply}]).summary.bits
        for reply in ("butter.", "socks.")
    )
    assert pair["margin"] == pytest.approx(bad - good, abs=1e-3)
    out, report, status = run("score", path)
    assert (out, status, "the command pairs" in report) == ("", 2, True)


@pytest.mark.parametrize("command", ["score", "lens", "suggest", "choices"])
def test_failed_rows_are_counted_and_a_run_of_nothing_else_fails(run, saved, command):
    flags = ["--format", "json", *(["--choice", "Yes"] if command == "choices" else [])]
    for rows, failures, expected in [
        ("1,\n2,Owls hunt.\n", "1 of 2", 0),
        ("1,\n2,\n", "2 of 2", 2),
    ]:
        out, report, status = run(command, saved("a.csv", f"id,text\n{rows}"), *flags)
        assert (status, report.splitlines()[-1]) == (
            expected,
            f"{failures} rows could not be scored.",
        )
        assert [each["row"] for each in results(out)] == [{"id": "1"}, {"id": "2"}]


def test_every_command_reads_a_word_table_and_an_alpaca_file(run, saved):
    table = saved("a.tok", "word\tzone\titem\nold\t2\t1\nThe\t1\t1\n")
    for path, text in [(table, "The old"), (saved("a.json", json.dumps([NILE])), "Nile")]:
        for command in ("lens", "suggest"):
            assert [r["text"] for r in results(run(command, path, "--format", "json")[0])] == [text]
    (found,) = results(run("choices", path, "--choice", "Nile", "--format", "json")[0])
    assert found["prompt"] == NILE["instruction"]
    test = saved("a.csv", "id,question,answer\n1,Is the sky blue?,yes\n")
    (found,) = results(run("choices", test, "--choice", "yes", "--format", "json", model=SMOL)[0])
    assert (found["prompt"], found["row"]) == (
        user("Is the sky blue?"),
        {"id": "1", "answer": "yes"},
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["--window", "8", "--window", "9"],
        ["--context-column", "a", "--context-column", "b"],
        ["--text", "b"],
        ["--start-token", "--no-start-token"],
    ],
)
def test_a_flag_that_takes_one_value_is_refused_twice(run, flags):
    out, report, status = run("score", "--text", "a", *flags)
    assert (out, status, f"{flags[0]} is given twice" in report) == ("", 2, True)


@pytest.mark.parametrize("context", ["", BREAD, user("Hi")])
def test_a_tokens_own_words_in_its_place_have_its_number(model, context):
    text, options = "the owls, (hunting)\nboats sail. " * 6, ScoreOptions(window=48)
    for index, token in enumerate(model.score(text, context, window=48).tokens):
        if token.text.strip():
            asked = text, context, options, index, [token.text.strip()]
            (choice,) = finish(choose_in_place(model.job(), *asked)).choices
            assert choice.logprob == pytest.approx(token.logprob, abs=1e-3), token
