"""The user's own table with measures added, and words in scripts without spaces."""

import csv
import io

import pandas
import pytest

import token_surprise
from tests.tables import delimited
from token_surprise import InputError
from token_surprise.cli import main

ROWS = [
    ["item", "Word", "rank", "rt"],
    ["007", "The", "a", "NA"],
    ["007", "owl", "b", "1,5"],
    ["007", "'s", "c", ""],
    ["007", "-", "d", "-3"],
    ["", "lost", "e", "=1+1"],
]


def test_the_rows_come_back_as_they_were(model, tiny_folder, tmp_path, capsys):
    (path := tmp_path / "words.csv").write_text(delimited(ROWS, delimiter=";"))
    flags = ["--item-column", "item", "--measures", "surprisal,Entropy, rank"]
    main(["score", str(path), "--model", tiny_folder(), *flags])
    out, report = capsys.readouterr()
    header, *rows = csv.reader(io.StringIO(out.removeprefix("\ufeff")), delimiter=";")
    numbers = [[float(cell.replace(",", ".")) for cell in row[4:]] for row in rows[1:3]]
    assert header == [*ROWS[0], "surprisal", "entropy", "scored_rank"]
    assert [row[:4] for row in rows] == [*ROWS[1:5], ["", "lost", "e", "'=1+1"]]
    assert (rows[4][4:], "row 6: not scored" in report) == (["", "", ""], True)
    whole = model.score("The owl's -")
    first = next(token for token in whole.tokens if token.start == 3)
    expected = [whole.words[1].surprisal - numbers[1][0], first.entropy, first.rank]
    assert numbers[0] == pytest.approx(expected, abs=1e-3)


def test_by_word_and_after_a_trip_through_json(model, tmp_path):
    (path := tmp_path / "a.csv").write_text("before,id,sentence\nRain.,1, Owls hunt\n")
    token_surprise.export(model.score_file(path, context_column="before"), tmp_path / "a.json")
    (scores,) = token_surprise.read_results(tmp_path / "a.json")
    table = token_surprise.to_own_table(scores, ["bits", "tokens"], unit="word")
    assert list(table) == ["before", "id", "sentence", "word_number", "word", "bits", "tokens"]
    assert list(table.word) == ["Owls", "hunt"]
    assert table.bits.sum() == pytest.approx(scores.summary.bits, abs=1e-3)
    token_surprise.export(scores, tmp_path / "b.tsv", format="table")
    usual = pandas.read_csv(tmp_path / "b.tsv", sep="\t")
    assert list(usual)[3:] == ["surprisal", "entropy", "rank", "bits", "error", "method"]
    assert "after the context “Rain.”" in usual.method[0]
    with pytest.raises(InputError, match="no measure 'enthropy'; use surprisal"):
        token_surprise.to_own_table(scores, "enthropy")


def test_pairs_get_their_margin(model, tmp_path):
    (path := tmp_path / "a.csv").write_text("bad,id,good\nOwls hunts.,1,Owls hunt.\n")
    (pair,) = model.score_pairs(path)
    table = token_surprise.to_own_table(pair, "margin")
    assert table.values.tolist() == [["Owls hunts.", "1", "Owls hunt.", pair.margin]]


@pytest.mark.parametrize(
    "words", ["我们|喜欢|音乐|。", "今日|は|学校|に|本", "ฉัน|รัก|ภาษา|ไทย", "🦔|猫"]
)
def test_words_without_spaces_are_found_and_not_corrected(gpt2, words):
    scores = gpt2.score(words.replace("|", ""))
    assert "|".join(word.text for word in scores.words) == words
    assert sum(word.surprisal_uncorrected for word in scores.words) == pytest.approx(
        scores.summary.bits
    )
    assert all(word.surprisal == word.surprisal_uncorrected for word in scores.words[1:])


def test_a_result_names_the_rule_that_found_its_words(gpt2):
    assert gpt2.score("我们喜欢音乐。").settings.words == "unicode"
    scores = gpt2.score("Owls hunt.")
    assert "words" not in scores.to_dict()["settings"]


def test_spaced_words_keep_their_correction_and_a_shared_token_joins_two(gpt2):
    text = 'He said "no, never."'
    usual, found = gpt2.score(text).words, gpt2.score(text, words="unicode")
    assert [word.text for word in found.words] == ["He", "said", '"', "no", ",", "never", '."']
    assert found.words[:2] == usual[:2]
    assert sum(word.surprisal for word in found.words[2:5]) == pytest.approx(usual[2].surprisal)
    assert found.notes == ("Words that share a token are counted as one word.",)


def test_a_table_brings_its_own_words(gpt2, tmp_path):
    (path := tmp_path / "a.csv").write_text("item,word\n1,我\n1,们喜\n1,欢\n")
    rows = list(gpt2.score_file(path, item_column="item", joiner="", words="unicode"))
    table = token_surprise.to_own_table(rows, "surprisal bits")
    assert list(table.word) == ["我", "们喜", "欢"]
    assert list(table.surprisal) == pytest.approx(list(table.bits))
    assert table.bits.sum() == pytest.approx(gpt2.score("我们喜欢").summary.bits, abs=1e-3)


@pytest.mark.parametrize("measures", [(), "bits"])
def test_one_guard_keeps_formulas_out_of_every_table(model, tmp_path, measures):
    cells = {"+A1": "'+A1", "-2+3": "'-2+3", "@A1": "'@A1", "-2.5": "-2.5", "-": "-"}
    after_a_long_number = "-" + "1" * 500 + "+A1"
    cells[after_a_long_number] = f"'{after_a_long_number}"
    (tmp_path / "a.csv").write_text(
        delimited([["text", "own"], *(["Owls hunt.", c] for c in cells)])
    )
    token_surprise.export(
        model.score_file(tmp_path / "a.csv"), tmp_path / "b.csv", measures=measures
    )
    rows = csv.DictReader((tmp_path / "b.csv").read_text().splitlines())
    assert [row["own"] for row in rows] == list(cells.values())


@pytest.mark.parametrize("line_break", ["\r", "\n", "\r\n"])
def test_a_cell_with_a_line_break_stays_one_cell(model, tmp_path, line_break):
    cell = f"one{line_break}=1+1"
    table = pandas.DataFrame({"text": ["Owls hunt."], "own": [cell]})
    scores = model.score_file(table, column="text")
    token_surprise.export(scores, tmp_path / "b.csv", measures="bits")
    with (tmp_path / "b.csv").open(newline="") as file:
        assert [row["own"] for row in csv.DictReader(file)] == [cell]
