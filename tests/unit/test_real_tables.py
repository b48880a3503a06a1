"""Tables as researchers keep them: the clean twin's texts, or a message that names the cause."""

import datetime
import io
import subprocess
import sys

import pytest

from inference.errors import InputError
from inference.files.input_file import File
from inference.files.options import ChoiceOptions, PairOptions
from tests.helpers import ROOT
from tests.tables import (
    after_one_answer,
    delimited,
    entries,
    json_lines,
    opened,
    parquet,
    question,
    texts,
    workbook,
)

OWLS, RAIN = "Owls hunt at night.", "Rain fell all day."
BOTH = [OWLS, RAIN]


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (f"Sentences\nNr;Satz\n1;{OWLS}\n2;{RAIN}\n", {}, BOTH),
        (f"Sentences;\nNr;Satz\n1;{OWLS}\n2;{RAIN}\n", {}, BOTH),
        (f"Sentences\nArt;Satz\na;{OWLS}\nb;{RAIN}\n", {}, BOTH),
        (f"Words\n\nNr\tSatz\n1\t{OWLS}\n", {}, [OWLS]),
        (f"Study 1, pilot\nid,text\n1,{OWLS}\n2,{RAIN}\n", {}, BOTH),
        (f"Study 1\ntext\n{OWLS}\n{RAIN}\n", {}, BOTH),
        (f"These are the sentences.\ntext,kind\n{OWLS},a\n{RAIN},b\n", {}, BOTH),
        (
            "id,stimulus,type,\n1,The cat sat.,filler,\n"
            "2,Owls hunt.,sentence,check\n3,Dogs bark.,word,",
            {},
            ["The cat sat.", "Owls hunt.", "Dogs bark."],
        ),
        (f"# made today\n# two items, one list\nid,text\n1,{OWLS}\n", {}, [OWLS]),
        (f"# id, text\nid,text\n1,{OWLS}\n", {"column": "text"}, [OWLS]),
        (f"# made today\n#id,text\n1,{OWLS}\n", {}, [OWLS]),
        (f"#,text\n1,{OWLS}\n", {}, [OWLS]),
        (f"text\n#owls hunt at night\n{RAIN}\n", {}, ["#owls hunt at night", RAIN]),
        (f",text\n0,{OWLS}\n1,{RAIN}\n", {}, BOTH),
        (f"text,2020\n{OWLS},5\n{RAIN},7\n", {}, BOTH),
        (f"Item number,Sentence to be read\n1,{OWLS}\n2,{RAIN}\n", {}, BOTH),
        (
            "Satz\nWell, yes we do.\nNo, no we do not.\n",
            {},
            ["Well, yes we do.", "No, no we do not."],
        ),
        (f"text\nHello\n{OWLS}\n{RAIN}\n", {}, ["Hello", *BOTH]),
        ("word\ntext\nis\nnice\n", {}, ["text", "is", "nice"]),
        (f"id,,text,note\n1,,{OWLS},first\n", {"column": "3"}, [OWLS]),
        (f'"item"\t"cond"\t"sentence"\t"comment"\n"1"\t7\t"high"\t"{OWLS}"\t""\n', {}, [OWLS]),
        (f'"item" "sentence"\n"1" 7 "{OWLS}"\n"2" 8 "{RAIN}"\n', {}, BOTH),
        (f'"sentence"\n"1"\t"{OWLS}"\n"2"\t"{RAIN}"\n', {}, BOTH),
        (f"item\tcond\tsentence\tcomment\n1\t7\thigh\t{OWLS}\t\n", {}, [OWLS]),
        (f"id,text\n1,{OWLS},\n2,{RAIN},\n", {}, BOTH),
        (f'"id","text"\n"1","{OWLS}",\n"2","{RAIN}",\n', {}, BOTH),
        (
            "Yes, we do.\nNo, we do not.\n",
            {"header_row": 0, "delimiter": "none"},
            ["Yes, we do.", "No, we do not."],
        ),
        (f'text\n"{"x, " * 60_000}"\n', {}, [("x, " * 60_000).strip()]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_right_column_of_the_right_rows(data, options, expected):
    assert texts("a.csv", data, **options) == expected


@pytest.mark.parametrize(
    ("data", "options", "first_text"),
    [
        ("Is the shop open?\nWhere is the cat?\nWho ran home?\n", {}, "Is the shop open?"),
        ("s1\tthe old man the boats\ns2\tthe horse raced past\n", {}, "the old man the boats"),
        ("Owls hunt at night\nRain fell all day\nBoats sail home\n", {}, "Owls hunt at night"),
        ("Stop!\nWhere is the cat?\nWho ran home?\n", {}, "Stop!"),
        ("1,text\n2,is\n3,nice\n", {}, "text"),
        ("你好，今天天气很好\n猫坐在垫子上面\n", {}, "你好，今天天气很好"),
        (f"Sentences,pilot\nNr,Satz\n1,{OWLS}\n2,{RAIN}\n", {}, OWLS),
        (f"Sentences\n\nSatz\n{OWLS}\n{RAIN}\n", {}, OWLS),
        (f"Sentences\n1;{OWLS}\n2;{RAIN}\n", {}, OWLS),
        ("Yes, we do.\nNo, we do not.\n", {"header_row": 0}, "Yes, we do."),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_header_or_delimiter_is_a_question(data, options, first_text):
    found = after_one_answer("a.csv", data, **options)
    assert next(each.text for each in found if not each.error) == first_text


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("a,The\na,cat\na,sat\n", {"column": "2"}),
        ("item01,Thanks\nitem02,The cat sat down.\n", {}),
        (f",0\n0,{OWLS}\n1,{RAIN}\n", {}),
    ],
)
def test_a_first_row_that_could_be_either_is_offered_as_both(data, options):
    assert {each["header_row"] for each in question("a.csv", data, **options).candidates} == {0, 1}


def test_a_column_of_numbers_is_no_text_whatever_its_name():
    assert texts("a.csv", f"sentence,stimulus\n1,{OWLS}\n2,{RAIN}\n") == BOTH
    with pytest.raises(InputError, match="nothing in column '2'"):
        opened("a.csv", f"id,,text\n1,,{OWLS}\n", column="2")


@pytest.mark.parametrize(
    ("data", "options", "first_text"),
    [
        ("prompt,good,bad\nThe keys,are here.,is here.\n", {}, "The keys [are here.]"),
        ("sentence,bad,correct\nOwls hunt.,Owls hunts.,1\n", {}, "[Owls hunt.]"),
        ("sentence,bad,correct\nOwls hunt.,Owls hunts.,yes\n", {}, "[Owls hunt.]"),
        (
            "a dog barks,a dog bark\nowls hunt,owls hunts\n",
            {"good": "1", "bad": "2"},
            "[a dog barks]",
        ),
    ],
)
def test_doubtful_pairs_are_a_question(data, options, first_text):
    asked = question("a.csv", data, kind=PairOptions, **options)
    assert asked.readings[0].first_text.startswith(first_text)


def test_pairs_are_found_beside_a_read_me_and_keep_a_merged_group():
    rows = [["kind", "good", "bad"], *([kind, OWLS, RAIN] for kind in ("verb", None, "noun"))]
    data = workbook(
        lambda book: book["Data"].merge_cells("A2:A3"), **{"Read me": [["Made in May."]]}, Data=rows
    )
    found = opened("a.xlsx", data, kind=PairOptions, group="kind")
    assert [each.origin.row["kind"] for each in found.entries()][::2] == ["verb", "verb", "noun"]
    assert "only the sheet 'Data' is read" in found.readings[0]


def test_a_sheet_that_starts_in_column_b_and_has_a_merged_header():
    rows = [[None, "id", "text", "note"], [None, None, None, "unit"], [None, 1, OWLS, "x"]]
    data = workbook(lambda book: book["Data"].merge_cells("C1:C2"), Data=rows)
    assert texts("a.xlsx", data, column="3", header_row=1) == ["Its 'text' is empty.", OWLS]


def test_a_sheets_errors_spoil_only_the_rows_that_need_them():
    rows = [["text", "rt"], ["#N/A", 1], ["#NAME?", 2], ["=UPPER(B2)", 3], [OWLS, "#DIV/0!"]]
    causes = ["error #N/A", "error #NAME?", "saved without its value", OWLS]
    found = texts("a.xlsx", workbook(Data=rows))
    assert all(cause in text for cause, text in zip(causes, found, strict=True))
    assert "error #N/A" in texts("a.csv", "id,text\n1,#N/A\n")[0]


def test_an_option_keeps_the_label_0():
    options = {"text": ["owl", "bat", "cow"], "label": [2, 0, 1]}
    data = json_lines({"question": "Who squeaks at night?", "choices": options, "answer": 0})
    (found,) = entries("a.jsonl", data, kind=ChoiceOptions, answer_format="letter")
    assert (found.choices, found.answer) == ({"owl": "2", "bat": "0", "cow": "1"}, "bat")


def test_a_sheets_error_or_date_among_the_options_spoils_its_row():
    firsts = ["#NAME?", "=UPPER(C2)", datetime.date(2024, 1, 2), "owl"]
    rows = [["question", "A", "B", "answer"], *([OWLS, first, "bat", "B"] for first in firsts)]
    causes = ["'A' holds the spreadsheet error", "without its value", "number or a date", OWLS]
    found = texts("a.xlsx", workbook(Data=rows), kind=ChoiceOptions)
    assert all(cause in text for cause, text in zip(causes, found, strict=True))


def test_verbatim_keeps_the_spaces_of_an_option():
    data = delimited([["question", "A", "B", "answer"], [OWLS, "barn\xa0owl ", "bat", "A"]])
    for verbatim, expected in [(False, "barn owl"), (True, "barn\xa0owl ")]:
        (found,) = entries("a.csv", data, kind=ChoiceOptions, verbatim=verbatim)
        assert (list(found.choices), found.answer) == ([expected, "bat"], expected)


def test_a_word_is_scored_as_the_sheet_shows_it_and_other_cells_keep_their_digits():
    cells = [(0.5, "0%"), (3.5, "0.00"), (10000, "#,##0"), (2.5, '"$"0'), (0.5, "# ?/?")]

    def set_formats(book):
        for row, (_, style) in zip(book["Data"].iter_rows(min_row=2), cells, strict=False):
            row[0].number_format, row[1].number_format = style, "0.0"

    words = [*(value for value, _ in cells), datetime.date(2024, 1, 2)]
    data = workbook(set_formats, Data=[["word", "rt"], *([word, 312.456] for word in words)])
    found = entries("a.xlsx", data)
    assert [each.text for each in found] == ["50%", "3.50", "10,000", "$3", "0.5", "2024-01-02"]
    assert ["as text" in (each.error or "") for each in found] == [False] * 4 + [True] * 2
    assert {(each.origin.row["rt"], type(each.origin.row["rt"])) for each in found} == {
        ("312.456", str)
    }


@pytest.mark.parametrize(
    "data", ['item,word\n1,said\n1,"Stop\n1,it"\n1,loudly\n', 'word\nsaid\n"Stop\nit"\nloudly\n']
)
def test_a_quotation_mark_that_joins_words_is_a_question(data):
    with pytest.raises(InputError, match="quotation mark in row 3"):
        opened("a.csv", data)
    assert texts("a.csv", data, quotes=False) == ["said", '"Stop', 'it"', "loudly"]


def test_a_row_that_is_unlike_the_others_is_still_scored():
    data = f"condition,text\nbaseline,Boats sail.\n1,{OWLS}\n2,{RAIN}\n"
    assert texts("a.csv", data) == ["Boats sail.", *BOTH]


@pytest.mark.parametrize(
    ("top", "names", "merged"),
    [
        (
            ["Stimulus", None, "Measures", None],
            ["item", "sentence", "rt", "acc"],
            ["A1:B1", "C1:D1"],
        ),
        (["Text", None, "Measures", None], ["item", "Satz", "rt", "acc"], ["A1:B1", "C1:D1"]),
        (
            ["item", "sentence", "Measures", None],
            [None, None, "rt", "acc"],
            ["A1:A2", "B1:B2", "C1:D1"],
        ),
    ],
)
def test_a_header_of_two_rows_is_read_by_the_lower_one(top, names, merged):
    rows = [top, names, [1, OWLS, 310, 1], [2, RAIN, 295, 0]]
    data = workbook(lambda book: [*map(book["Data"].merge_cells, merged)], Data=rows)
    found = entries("a.xlsx", data)
    assert [each.text for each in found] == BOTH
    assert found[0].origin.row == {"item": "1", "rt": "310", "acc": "1"}


@pytest.mark.parametrize(
    "data",
    [
        "id,text\n1,Well, owls hunt at night.\n",
        "text,id\nWell, owls hunt at night.,1\n",
        "id,text,note\n1,Well, owls hunt at night.\n",
        "id,text,note\n1,Well, owls hunt at night.,\n",
        "id,text,\n1,Well, owls hunt at night.\n",
    ],
)
@pytest.mark.parametrize("column", [None, "text"])
def test_a_text_that_is_cut_at_its_comma_is_never_scored(data, column):
    whole = f"{RAIN},2\n" if data.startswith("text") else f"2,{RAIN}\n"
    first, second = entries("a.csv", data + whole, column=column)
    assert ("quotation marks" in first.error, second.error or second.text) == (True, RAIN)


@pytest.mark.parametrize(
    "cell", [f"{OWLS} ", f" {OWLS}", "Owls hunt\xa0at night.", "Owls hunt at\u200b night.\n"]
)
def test_a_cell_is_scored_as_it_looks_but_data_stays_as_it_is(cell):
    rows = [["id", "text"], [1, cell], [2, "Zoe\u0308 ate at the cafe\u0301."]]
    for name, data in {"a.csv": delimited(rows), "a.xlsx": workbook(Data=rows)}.items():
        found = entries(name, data)
        assert [each.text for each in found] == [OWLS, "Zoë ate at the café."]
        assert (found[0].origin.cells_read[0].value, len(found[0].notes)) == (cell, 1)
        assert texts(name, data, verbatim=True) == [row[1] for row in rows[1:]]
    assert texts("a.jsonl", json_lines({"text": cell})) == [cell]
    assert texts("a.parquet", parquet([{"text": cell}])) == [cell]


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("context,text\nShe ate the,cake.\n", {}, ("She ate the", "cake.")),
        ("Text,PREFIX\ncake.,She ate the \n", {}, ("She ate the", "cake.")),
        ("context,text\nShe ate the, cake and left.\n", {}, ("She ate the", "cake and left.")),
        ("id,prefix,target\n1,She ate the,cake\n", {}, ("She ate the", "cake")),
        (
            "item,context,word\n1,She ate the,cake\n1,She ate the,sock\n",
            {},
            ("She ate the", "cake"),
        ),
        ('context,text\n"Dear Ann,\n",Thank you.\n', {}, ("Dear Ann,\n", "Thank you.")),
        ("context,text\nShe ate the,cake.\n", {"context_column": ""}, ("", "cake.")),
        ("context,text\nShe ate, cake\n", {"joiner": ""}, ("She ate", " cake")),
        (f"context,text\n1,{OWLS}\n", {}, ("", OWLS)),
        (f"id,context\n1,{OWLS}\n", {}, ("", OWLS)),
    ],
)
def test_a_column_named_like_a_context_is_one(data, options, expected):
    first, *_ = found = entries("a.csv", data, **options)
    assert (first.context, first.text) == expected
    assert not any(each.item or each.error for each in found)


@pytest.mark.parametrize(
    ("data", "first_text"),
    [
        (f"context,text\nneutral,{OWLS}\nbiased,{RAIN}\n", f"[{OWLS}]"),
        (f"context,text\nhigh constraint,{OWLS}\n", f"[{OWLS}]"),
        (f"prefix,text\nOwls hunt,{OWLS}\n", f"[{OWLS}]"),
        (f"item,target_sentence,question,answer\n1,{OWLS},Do they hunt?,yes\n", f"[{OWLS}]"),
        (f"Well, owls hunt at night.\n{OWLS}\n{RAIN}\n{OWLS}\n", "[Well, owls hunt at night.]"),
        ("item,word,word_with_punct\n1,Owls,Owls\n1,hunt,hunt.\n", "[Owls hunt.]"),
        (f"id,word,stimulus\n1,hunt,{OWLS}\n2,fell,{RAIN}\n", "Owls [hunt] at night."),
    ],
)
def test_a_column_that_may_be_meant_is_a_question(data, first_text):
    assert question("a.csv", data).readings[0].first_text == first_text


@pytest.mark.parametrize(
    "data",
    [
        "word\tzone\titem\nOwls\t1\t1\nhunt\t2\t1\n",
        "Study 1\n\nitem,word\n1,Owls\n1,hunt\n",
        json_lines({"item": 1, "word": "Owls"}, {"item": 1, "word": "hunt"}),
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.tok", "Standard input"])
def test_a_table_is_one_under_any_name(name, data):
    assert opened(name, data).preview == ["Owls hunt"]
    assert texts(name, data, verbatim=True) == [data]


@pytest.mark.parametrize(
    "text",
    [
        "Words, words, words.\nNo, no, no.",
        "def f():\n\treturn 1\n\tpass",
        "Roses are red, I said\nViolets are blue, she said\nAnd so, we left",
        '{"name": "owl"}',
        "Good, bad\nor ugly, we go on.",
        "# Title\n\n| word | rt |\n|---|---|\n| The | 3 |",
    ],
)
def test_prose_and_code_are_not_taken_for_a_table(text):
    assert texts("a.txt", text) == [text]


def test_a_table_with_spaces_between_its_cells_is_a_question():
    data = "WORD TEXT WNUM\nOwls 1 1\nhunt 1 2\nmice 1 3\n"
    assert question("a.txt", data).candidates == [{"delimiter": " "}, {"lines": False}]
    assert opened("a.txt", data, delimiter=" ").preview == ["Owls hunt mice"]


def test_the_results_of_a_self_paced_reading_on_pcibex():
    shared = "Time\nMD5 hash of participant's IP address\nOrder number of item\nPennElementType"
    names = [*shared.splitlines(), "Parameter", "Value", "Comments"]
    lines = ["# Results on Monday", "#", *(f"# {n}. {name}." for n, name in enumerate(names, 1))]
    for reader in ("a1", "b2"):
        lines += ["# 7. Comments.", f"17,{reader},3,PennController,_Trial_,Start,NULL"]
        lines += ["# 7. Reading time.", "# 8. Comments."]
        lines += [
            f"17,{reader},3,Controller-DashedSentence,{n},{word},310,NULL"
            for n, word in enumerate(["Well%2C", "owls", "hunt."], 1)
        ]
    for name in ("results.csv", "results"):
        found = entries(name, "\n".join(lines))
        assert [each.item.text for each in found] == ["Well, owls hunt."] * 6
        assert found[0].origin.row["Reading time"] == "310"


def test_names_in_comments_without_numbers_are_read_too():
    data = "# Exported today\n# item\n# zone\n# word\n1,1,Owls\n1,2,hunt\n"
    assert opened("a.csv", data).preview == ["Owls hunt"]


def test_a_repeated_header_is_not_scored():
    assert texts("a.csv", f"text\n{OWLS}\ntext\n{RAIN}\n")[1] == "It repeats the header."


def test_the_reading_is_stated():
    found = opened("a.csv", "Title\nitem;word\n1;Owls\n1;hunt.\n")
    assert found.readings == [
        "a.csv has 2 rows: cells are split at semicolons; the header is row 2, and nothing above "
        "it is read; the text is in 'word'; rows with the same 'item' are joined in the "
        "file's order."
    ]
    assert found.preview == ["Owls hunt."]


def test_two_readers_of_a_pipe_do_not_disturb_each_other():
    file = File.copy_of("pipe", io.BytesIO(b"Owls hunt.\n" * 10_000))
    assert len(list(zip(file.lines("utf-8"), file.lines("utf-8"), strict=True))) == 10_000


def test_importing_changes_nothing_for_other_readers_of_csv():
    script = "import csv; n = csv.field_size_limit(); import token_surprise; "
    script += "print(csv.field_size_limit() - n)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b"0"
