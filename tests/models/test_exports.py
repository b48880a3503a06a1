import json
import os
import pickle
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pandas
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

import token_surprise
from components.results.entries import RowMaker, row_details
from inference.analyses import exported
from inference.files.input_file import File
from inference.limits import NO_LIMITS
from inference.records import to_json
from inference.results.export_layout import ExportLayout
from tests.damage import damaged
from tests.helpers import PROSE
from tests.tables import delimited
from token_surprise import InputError, export, read_results
from token_surprise.cli import main
from token_surprise.exports.writers import FORMATS, file_parts, writer_for

FIRST_FORMAT = Path(__file__).with_name("scores-format-1.jsonl")
NO_BITS = {"surprisal": None, "surprisal_uncorrected": None}
RISKY = ["=1+1", " +A1", "-x", "@SUM(1)", "'quoted", "\tx", "NA", 'a\n"b", <i>&$c$\x1b']


@pytest.fixture
def results(model, tmp_path):
    table = [["text", "=head", "bits"], *([text, text, "-1.5"] for text in RISKY), ["", "x", "007"]]
    (tmp_path / "in.csv").write_text(delimited(table))
    return list(model.score_file(tmp_path / "in.csv", verbatim=True))


def read_csv(path):
    """As docs/files.md says to."""
    frame = pandas.read_csv(path, keep_default_na=False, na_values=[""], dtype={"text": str})
    return frame.assign(text=frame.text.str.removeprefix("'"))


def test_no_cell_is_a_formula_and_the_text_comes_back(results, tmp_path):
    export(results, tmp_path / "out.csv")
    cells = pandas.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False, header=None)
    assert {c for c in cells.to_numpy().flat if re.match(r"\s*[=+@\t]|\s*-\D", c)} == set()
    assert list(cells[3]) == ["input_bits", *["-1.5"] * len(RISKY), "007"]
    frame = read_csv(tmp_path / "out.csv")
    assert list(frame.text[:-1]) == RISKY
    assert list(frame.bits[:-1]) == pytest.approx([each.summary.bits for each in results[:-1]])
    assert "is empty" in frame.error.iloc[-1]


@pytest.mark.parametrize("unit", ["token", "word"])
def test_a_row_for_each_token_or_word(gpt2, tmp_path, unit):
    scores = gpt2.score(PROSE)
    export(scores, tmp_path / "out.csv", unit=unit)
    spans = getattr(scores, f"{unit}s")
    for frame in (read_csv(tmp_path / "out.csv"), scores.to_dataframe(unit)):
        assert list(frame.text.fillna("")) == [span.text for span in spans]
        assert list(frame.surprisal) == pytest.approx([span.surprisal for span in spans])


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_records_its_method(gpt2, tmp_path, format):
    scores = gpt2.score(" Owls hunt.", "Nightfall.", window=77)
    export(scores, tmp_path / f"out.{format}")
    text = (tmp_path / f"out.{format}").read_text()
    facts = [gpt2.name, scores.settings.revision, "exact", "|endoftext|", "77", "Nightfall."]
    assert [fact for fact in facts if fact not in text] == []


def test_the_svg_is_valid_and_holds_the_text(results, gpt2, tmp_path):
    export([gpt2.score(PROSE), *results], tmp_path / "out.svg")
    picture = ElementTree.parse(tmp_path / "out.svg").getroot()
    drawn = [node for node in picture if node.tag.endswith("text") and not node.get("font-size")]
    expected = "".join((PROSE + "".join(RISKY)).replace("\x1b", "\\x1b").split())
    assert "".join(node.text for node in drawn).replace("↵", "") == expected
    assert max(float(node.get("x")) for node in drawn) < float(picture.get("width"))
    assert len({node.get("fill") for node in picture if node.tag.endswith("rect")}) == 9


def test_an_svg_draws_arabic_digits_from_left_to_right(model, tmp_path):
    export(model.score("عام ١٩٨٤ كان"), tmp_path / "out.svg")
    picture = ElementTree.parse(tmp_path / "out.svg").getroot()
    drawn = [node for node in picture if node.tag.endswith("text") and not node.get("font-size")]
    drawn.sort(key=lambda node: float(node.get("x")))
    assert [node.text for node in drawn] == ["كان", *"١٩٨٤", "عام"]


def test_an_svg_heads_every_group_even_zero_or_an_empty_one(model, tmp_path):
    rows = [{"text": "Owls hunt.", "condition": group} for group in (1, 0, "")]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    export(model.score_file(tmp_path / "in.jsonl", group="condition"), tmp_path / "out.svg")
    picture = ElementTree.parse(tmp_path / "out.svg").getroot()
    captions = [node.text for node in picture if node.get("text-anchor") == "start"]
    assert captions[:3] == ["1", "0", "(empty)"]


def test_a_plot_may_not_replace_a_new_output(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    paths = ["--output", "out.html", "--plot", str(tmp_path / "out.html")]
    with pytest.raises(SystemExit):
        main(["score", "--text", "Owls hunt.", "--model", tiny_folder(), *paths])
    assert "name the same file" in capsys.readouterr().err
    assert not (tmp_path / "out.html").exists()


def test_json_opens_again_whole(results, model, tmp_path):
    (tmp_path / "pairs.csv").write_text("good,bad\nOwls hunt,Owls hunts\nOwls,\n")
    chat = model.score("Yes", [{"role": "user", "content": "Hi"}], start_token=False)
    everything = [*results, chat, *model.score_pairs(tmp_path / "pairs.csv")]
    export(everything, tmp_path / "out.jsonl")
    assert read_results(tmp_path / "out.jsonl") == everything
    (tmp_path / "one.json").write_text(json.dumps(chat.to_dict(), indent=2), encoding="utf-16")
    assert read_results(tmp_path / "one.json") == [chat]


def test_choices_open_again_and_are_shown(model, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("question,A,B,answer\nOwls hunt at,noon,night,B\n,a,b,A\n")
    rows = list(model.score_choices_in_file(tmp_path / "a.csv"))
    export(rows, tmp_path / "a.json")
    assert read_results(tmp_path / "a.json") == rows
    main(["show", str(tmp_path / "a.json"), "--format", "ansi"])
    assert "' night'  (the answer)" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["scores-format-1", "scores-a167bb1", "comparisons-a167bb1"])
def test_what_a_release_exported_still_opens(name):
    path = FIRST_FORMAT.with_stem(name)
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [each.to_dict() for each in read_results(path)] == lines


def test_a_carried_column_gives_way_to_ours(model, tmp_path):
    (tmp_path / "a.csv").write_text("text,context,words,input_words\n hunt,mine,1,2\n")
    frame = token_surprise.to_dataframe(
        model.score_file(tmp_path / "a.csv", "Owls", context_column=""), "word"
    )
    assert (frame.input_context[0], frame.context[0]) == ("mine", "Owls")
    assert (frame.input_input_words[0], frame.input_words[0]) == ("1", "2")


def test_every_kind_of_result_has_rows_csv_json_and_a_pickle(model, tmp_path):
    text, table = "=the owls. They hunt hunt by a river", tmp_path / "in.csv"
    table.write_text("good,bad\n=Owls hunt,=Owls hunts\n")
    kinds = [
        scores := model.score(text),
        *model.score_pairs(table),
        *model.score_choices_in_file(table, ["=a", "b"], column="good"),
        token_surprise.compare(scores, model.score(text, "Hi")),
        token_surprise.divergence(model, model, text),
        model.lens(text),
        model.explain(text, -1),
        model.suggest(text),
    ]
    for result in kinds:
        export(result, tmp_path / "out.json")
        assert json.loads((tmp_path / "out.json").read_text()) == result.to_dict()
        assert pickle.loads(pickle.dumps(result)) == result
        for unit in result.COLUMNS:
            export(result, tmp_path / "out.csv", unit=unit)
            cells = pandas.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
            rows, frame = list(result.rows(unit)), result.to_dataframe(unit)
            assert list(cells) == list(frame) and len(cells) == len(frame) == len(rows) > 0
            assert set(cells) - set(rows[0]) == set(result.origin.row or ())
            assert set(cells.filter(regex="^model").to_numpy().flat) == {model.name}
            assert [cell for cell in cells.to_numpy().flat if re.match("=.", cell)] == []
    with pytest.raises(InputError, match="cannot be written as svg"):
        export(kinds[-1], tmp_path / "out.svg")
    with pytest.raises(InputError, match="export them apart"):
        export(kinds, tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "newer version"),
        ({"text": "Other"}, "do not join"),
        ({"summary": 3}, "summary is damaged"),
        ({"words": [{**NO_BITS, "text": "Owls", "start": 0, "end": 5}]}, "offsets do not fit"),
        ({"words": [{**NO_BITS, "text": "", "start": 9, "end": 9}]}, "offsets do not fit"),
    ],
)
def test_damaged_json_is_refused_by_name(model, tmp_path, change, cause):
    (tmp_path / "a.json").write_text(json.dumps({**model.score("Owls").to_dict(), **change}))
    with pytest.raises(InputError, match=cause):
        read_results(tmp_path / "a.json")


@given(st.sampled_from(FIRST_FORMAT.read_text().splitlines()).map(json.loads).flatmap(damaged))
@settings(suppress_health_check=[HealthCheck.filter_too_much], max_examples=60)
def test_whatever_opens_can_be_shown_and_exported(value):
    file = File.holding("a.jsonl", json.dumps(value).encode())
    try:
        found = list(exported.read_results(file, NO_LIMITS))
    except InputError:
        reject()  # Hypothesis fails the test if too few open
    json.dumps(RowMaker().make_row(found[0]), allow_nan=False)
    for format in FORMATS:
        assert "".join(file_parts(found, writer_for(format, ExportLayout.of(found))))
    assert exported.from_dict(json.loads(to_json(found[0]))).error == found[0].error


@settings(suppress_health_check=[HealthCheck.filter_too_much], max_examples=60)
@given(data=st.data())
def test_whatever_comparison_or_choices_open_can_be_shown(others, data):
    value = data.draw(st.sampled_from(others).flatmap(damaged))
    try:
        found = [exported.from_dict(value)]
    except ValueError:
        reject()
    json.dumps(
        [RowMaker().make_row(found[0]), found[0].fault or row_details(found[0])], allow_nan=False
    )
    for format in ("json", "csv", "html"):
        assert "".join(file_parts(found, writer_for(format, ExportLayout.of(found))))


@pytest.fixture(scope="module")
def others(tiny_folder, tmp_path_factory):
    model = token_surprise.load(tiny_folder())
    (quiz := tmp_path_factory.mktemp("quiz") / "a.csv").write_text("text,A,B,answer\nAt,no,on,B\n")
    how = {"alternatives": 1}
    compared = token_surprise.compare(model.score("Owls", **how), model.score("Owls", "So", **how))
    diverged = token_surprise.divergence(model, model, "Owls", **how)
    return [each.to_dict() for each in (compared, diverged, *model.score_choices_in_file(quiz))]


def test_an_input_is_never_overwritten_and_a_failure_leaves_no_file(results, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(InputError, match="also an input"):
        export(results, tmp_path / "link.csv")
    with pytest.raises(TypeError):
        export([results[0], replace(results[1], row={"x": object()})], tmp_path / "out.json")
    with pytest.raises(InputError, match="must be one of json, csv"):
        token_surprise.export(results, tmp_path / "out.dat")
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "link.csv"]
