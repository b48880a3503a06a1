"""Files that could be read in several ways. The figures are GPT-2's, in bits."""

import json
import pickle
import shlex
from pathlib import Path

import datasets
import numpy as np
import pandas
import pytest

import token_surprise
from tests.helpers import GPT2, ROOT
from token_surprise import AmbiguousFile, InputError
from token_surprise.cli import main

FILES = ROOT / "tests/files"


def bits(results):
    return [each.summary.bits for each in results]


def candidates(score, name, **options):
    with pytest.raises(AmbiguousFile) as asked:
        score(FILES / name, **options)
    return asked.value.candidates


def after_one_answer(score, name, **options):
    return list(score(FILES / name, **candidates(score, name, **options)[0]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two-versions.csv", {0: 69.072, 1: 73.121}),
        ("prefix-and-whole.tsv", {0: 2.141, 1: 7.101}),
        ("nested-reply.jsonl", {0: 27.980}),
        ("two-continuations.csv", {0: 2.987, 1: 20.595}),
        ("fragment-and-word.csv", {0: 5.583}),
        ("two-contexts.tsv", {0: 2.684}),
        ("region-columns.csv", {4: 14.316}),
        ("two-replies.jsonl", {0: 23.168}),
        ("screen-lines.tsv", {4: 5.743}),
        ("one-speech.csv", {2: 4.569}),
        ("two-speeches.csv", {2: 4.569}),
    ],
)
def test_the_first_answer_gives_the_number_that_was_meant(gpt2, name, expected):
    found = bits(after_one_answer(gpt2.score_file, name))
    assert {row: found[row] for row in expected} == pytest.approx(expected, abs=2e-3)


def test_a_template_joins_the_regions_before_one(gpt2):
    options = {"column": "Disambiguator", "template": "{Start} {Noun} {Verb} {Rest}"}
    found = gpt2.score_file(FILES / "region-columns.csv", **options)
    assert bits(found)[0] == pytest.approx(14.316, abs=2e-3)


def test_words_without_an_item_are_offered_in_their_sentence(smol):
    found = after_one_answer(smol.score_file, "no-item.csv")
    assert bits(found)[2::5] == pytest.approx([2.438] * 2, abs=2e-3)


def test_naming_a_column_of_words_does_not_drop_their_context(gpt2):
    found = after_one_answer(gpt2.score_file, "fragment-and-word.csv", column="word")
    assert bits(found)[0] == pytest.approx(5.583, abs=2e-3)
    alone = gpt2.score_file(FILES / "fragment-and-word.csv", column="word", each_alone=True)
    assert bits(alone)[0] == pytest.approx(18.208, abs=2e-3)


def test_pairs_of_continuations_need_no_option(gpt2):
    pair = next(gpt2.score_pairs(FILES / "two-continuations.csv"))
    assert bits(pair.text_results) == pytest.approx([2.987, 20.595], abs=2e-3)


def test_a_reply_that_both_sides_share_never_counts_on_one_alone(smol):
    (pair,) = smol.score_pairs(FILES / "longer-rejected.jsonl")
    assert (pair.margin, "beginning of the other" in pair.error) == (None, True)


def test_a_premise_is_the_prompt(gpt2):
    first, _ = after_one_answer(gpt2.score_choices_in_file, "premise.jsonl")
    assert -first.choices[0].logprob / np.log(2) == pytest.approx(29.851, abs=2e-3)


def test_a_number_that_may_be_an_index_or_an_option_is_a_question(model):
    found = after_one_answer(model.score_choices_in_file, "numeral-options.jsonl")
    assert [row.answer for row in found] == ["2", "3", "4"]


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("own-labels.jsonl", ["sky", "night", "honey"]),
        ("nested-stem.jsonl", ["sky", "honey"]),
        ("option-twice.csv", ["4", "sky"]),
        ("words-then-numbers.csv", ["Paris", "sky", "water", "7", "4", "1945"]),
    ],
)
def test_every_row_of_a_test_is_marked(model, name, answers):
    rows = list(model.score_choices_in_file(FILES / name))
    assert [row.right.text for row in rows] == answers


@pytest.mark.parametrize(
    ("method", "name", "cause"),
    [
        ("score_choices_in_file", "blank.jsonl", "fill a blank"),
        ("score_file", "words.conllu", "CoNLL-U"),
        ("score_pairs", "alternating.txt", "alternating lines"),
    ],
)
def test_a_layout_that_is_not_read_is_refused_by_name(model, method, name, cause):
    with pytest.raises(InputError, match=cause):
        getattr(model, method)(FILES / name)


@pytest.mark.parametrize("name", ["two-contexts.tsv", "screen-lines.tsv", "nested-reply.jsonl"])
def test_the_flags_of_a_question_can_be_pasted_into_a_shell(gpt2, loaded_once, capsys, name):
    command = ["score", str(FILES / name), "--model", GPT2, "--format", "json"]
    with pytest.raises(SystemExit) as ended:
        main(command)
    lines = capsys.readouterr().err.splitlines()
    offered = [shlex.split(line) for line in lines if line.startswith("  --")]
    assert (ended.value.code, "Its columns" in lines[-1]) == (2, True)
    for flags, keywords in zip(offered, candidates(gpt2.score_file, name), strict=True):
        main([*command, *flags])
        written = [json.loads(line)["text"] for line in capsys.readouterr().out.splitlines()]
        assert written == [each.text for each in gpt2.score_file(FILES / name, **keywords)]


def test_a_question_can_be_passed_between_processes(model):
    with pytest.raises(AmbiguousFile) as asked:
        model.score_file(FILES / "two-versions.csv")
    assert pickle.loads(pickle.dumps(asked.value)).candidates == asked.value.candidates


def test_versions_are_grouped_by_their_column_and_stand_side_by_side(model, tmp_path):
    path, columns = FILES / "two-versions.csv", ["plain", "tricky"]
    found = list(model.score_file(path, column=columns, group=""))
    assert [each.row["column"] for each in found] == columns * 4
    means = token_surprise.conditions(found).means
    assert [(each.group, each.items) for each in means] == [("plain", 4), ("tricky", 4)]
    grouped = list(model.score_file(path, column=columns))
    by_condition = token_surprise.conditions(grouped).means
    assert [each.group for each in by_condition][:2] == ["a · plain", "a · tricky"]
    for scores in (found, grouped):
        assert [each.group for each in token_surprise.conditions(scores, group="").means] == columns

    flags = ["--column", "plain", "--column", "tricky", "--measures", "bits", "--model", model.name]
    main(["score", str(path), *flags, "--output", str(tmp_path / "out.csv")])
    for table in (
        pandas.read_csv(tmp_path / "out.csv"),
        token_surprise.to_own_table(found, "bits"),
    ):
        assert list(table) == [*pandas.read_csv(path), "bits_plain", "bits_tricky"]
        assert list(table.bits_tricky) == pytest.approx(bits(found[1::2]), abs=1e-3)


def test_a_template_makes_the_context_of_pairs_and_of_comparisons(model, capsys):
    path, template = FILES / "two-contexts.tsv", "{context_s1} {context_s2}"
    context = "The kettle began to whistle. She got up to make some"
    pair = next(model.score_pairs(path, good="expected", bad="unexpected", template=template))
    assert [side.context for side in pair.text_results] == [context] * 2
    models = ["--model", model.name, "--model", f"{model.name},engine=plain"]
    flags = ["--column", "expected", "--template", template, "--format", "json"]
    main(["compare", str(path), *models, *flags])
    assert json.loads(capsys.readouterr().out.splitlines()[0])["b"]["context"] == context


def test_an_interval_takes_its_items_from_the_column_that_was_named(model):
    frame = pandas.DataFrame(
        {"set": "x", "story": [1, 1, 2, 2], "cond": "a", "word": ["Owls", "hunt.", "Rain", "fell."]}
    )
    means = token_surprise.conditions(model.score_file(frame, item_column="story")).means
    assert [each.items for each in means] == [2, 2]


def test_a_dataframe_keeps_its_index_and_its_types(model):
    frame = pandas.DataFrame(
        {
            "item": np.array([1, 1, 2, 2], dtype="int8"),
            "word": ["Owls", "hunt.", "Rain", "fell."],
            "kind": pandas.Categorical(["a", "a", None, None]),
            "day": pandas.to_datetime(["2020-01-02"] * 4),
            "rt": pandas.array([310, None, 280, 300], dtype="Int64"),
        },
        index=pandas.Index(["w", "x", "x", "z"], name="key"),
    )
    found = list(model.score_file(frame))
    table = token_surprise.to_own_table(found, "bits")
    pandas.testing.assert_frame_equal(table.drop(columns="bits"), frame)
    assert table.bits[:2].sum() == pytest.approx(model.score("Owls hunt.").summary.bits, abs=1e-3)
    assert json.loads(json.dumps(found[1].to_dict()))["row"]["rt"] is None
    assert list(token_surprise.to_own_table(found[:0:-1], "bits").index) == ["z", "x", "x"]


@pytest.mark.parametrize("convert", [lambda data: data, datasets.Dataset.to_pandas])
def test_a_dataset_is_read_as_its_file_is(model, convert):
    path = FILES / "nested-stem.jsonl"
    data = datasets.Dataset.from_list([*map(json.loads, path.read_text().splitlines())])
    ours, theirs = (list(model.score_choices_in_file(each)) for each in (path, convert(data)))
    assert [(each.prompt, each.answer) for each in theirs] == [(e.prompt, e.answer) for e in ours]


def test_what_is_no_table_in_memory_is_refused(model):
    data = datasets.Dataset.from_dict({"text": ["Owls hunt."]})
    for given, cause in [
        (datasets.DatasetDict(train=data), "one split"),
        (data.to_iterable_dataset(), "without streaming"),
        (pandas.DataFrame(), "no rows"),
        (5, "a DataFrame or a Dataset"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.score_file(given)


@pytest.mark.parametrize(
    "flags", [["--measures", "bits,row_number,error"], [], ["--unit", "token"]]
)
@pytest.mark.parametrize("has_positions", [True, False])
def test_repeated_words_are_written_as_if_each_row_had_been_scored(
    model, loaded_once, capsys, tmp_path, flags, has_positions
):
    rows = [
        [person, item, "ab"[item], zone, word, f"-{person}+{zone}"]
        for person in range(3)
        for item, text in enumerate(["Owls hunt =mice .", "Rain NA fell ."])
        for zone, word in enumerate(text.split(), 1)
    ]
    frame = pandas.DataFrame(rows, columns=["subject", "item", "cond", "zone", "word", "note"])
    path, quick, plain = (tmp_path / name for name in ("in.csv", "quick.csv", "plain.csv"))
    frame.drop(columns=[] if has_positions else "zone").to_csv(path, index=False)
    main(["score", str(path), "--model", model.name, "--output", str(quick), *flags])
    assert "9 of 24 rows could not be scored" in capsys.readouterr().err

    found = list(model.score_file(path))
    keywords = {flags[0].lstrip("-"): flags[1]} if flags else {}
    token_surprise.export(found, plain, **keywords)
    ours, theirs = (
        pandas.read_csv(each, keep_default_na=False, na_values=[""]) for each in (quick, plain)
    )
    pandas.testing.assert_frame_equal(ours, theirs, atol=1e-3, rtol=1e-3)
    main(["score", str(path), "--model", model.name, "--summary", "--format", "json"])
    summary = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    means = token_surprise.conditions(found).means
    assert [(e["items"], e["rows"]) for e in summary] == [(e.items, e.rows) for e in means]


def test_results_record_the_options_that_read_their_file_again(model):
    for path in sorted(Path(FILES).glob("*.[ct]sv")):
        try:
            found = list(model.score_file(path))
        except AmbiguousFile as question:
            found = list(model.score_file(path, **question.candidates[0]))
        again = model.score_file(path, **found[0].to_dict()["file_spec"])
        assert [(e.text, e.context, e.item_text, e.row) for e in again] == [
            (e.text, e.context, e.item_text, e.row) for e in found
        ], path.name
