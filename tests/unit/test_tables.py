import datetime
import json
import tracemalloc

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.errors import InputError
from inference.files.input_file import File
from inference.files.inputs import open_inputs
from inference.files.options import TextOptions
from inference.files.table import value_at
from inference.files.templates import fill
from inference.limits import NO_LIMITS
from tests.tables import delimited, entries, question, texts, workbook

HEADER = ["id", "sentence", "note"]
ROWS = [
    ["007", "Zoë’s café, at dusk; “quiet”.", "NA"],
    ["2", 'She said "hello"\nand left.', ""],
    ["3", "NA", "-1.50"],
]
TABLE = [HEADER, *ROWS]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CLEAN = delimited(TABLE)
LINES = "".join(json.dumps(each) + "\n" for each in OBJECTS)
FORMS = {
    "clean.csv": CLEAN,
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "unicode.tsv": delimited(TABLE, delimiter="\t").encode("utf-16"),
    "semicolons.CSV": delimited(TABLE, delimiter=";"),
    "tabs.csv": delimited(TABLE, delimiter="\t"),
    "declared.csv": "sep=|\n" + delimited(TABLE, delimiter="|"),
    "quoted.csv": delimited(TABLE, quoting=1),
    "padded.csv": "id, sentence, note\n"
    + "".join(f'{a}, "{b.replace(chr(34), chr(34) * 2)}", {c}\n' for a, b, c in ROWS),
    "titled.csv": "Study 1, pilot\n\n" + CLEAN,
    "padded-title.csv": delimited([["Sentences", "", ""], ["", "", ""], *TABLE], delimiter=";"),
    "gaps.csv": delimited([HEADER, [], ROWS[0], [" ", "", ""], *ROWS[1:], [], []]),
    "trailing.csv": delimited([[*row, ""] for row in TABLE]),
    "capitals.csv": delimited([["id", " SENTENCE ", "note"], *ROWS]),
    "sheet.xlsx": workbook(Data=TABLE),
    "titled.xlsx": workbook(About=[["Read me"]], Data=[["Study 1"], [], *TABLE], Empty=[]),
    "rows.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": OBJECTS}),
    "pandas.json": pandas.DataFrame(OBJECTS).to_json(),
    "columns.json": json.dumps(pandas.DataFrame(OBJECTS).to_dict("list")),
    "rows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "lines.json": LINES,
    "mark.json": json.dumps(OBJECTS, ensure_ascii=False).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("column", [None, "Sentence"])
def test_a_table_reads_the_same_however_it_was_saved(name, column):
    found = entries(name, FORMS[name], column=column)
    assert [(each.text, each.origin.row, each.error) for each in found] == [
        (text, {"id": key, "note": note}, None) for key, text, note in ROWS
    ]


@pytest.mark.parametrize("name", ["tabs.csv", "sheet.xlsx", "rows.json", "rows.jsonl"])
def test_naming_a_column_makes_any_file_a_table(name):
    assert texts("data.txt", FORMS[name], column="sentence") == [row[1] for row in ROWS]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("gaps.csv", [3, 5, 6]), ("titled.xlsx", [4, 5, 6]), ("rows.jsonl", [1, 3, 5])],
)
def test_rows_have_the_numbers_that_their_author_sees(name, numbers):
    assert [each.origin.row_number for each in entries(name, FORMS[name])] == numbers


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("text\nWell, yes\nNo, no\nAh, so\n", {}, ["Well, yes", "No, no", "Ah, so"]),
        ('text\n"Well, yes"\nNo\n', {}, ["Well, yes", "No"]),
        ("line\nWell, yes we do\nNo, no we do not\n", {"column": "line"}, None),
        ("key,utterance\nk1,Owls hunt\nk2,Rain fell\n", {}, ["Owls hunt", "Rain fell"]),
        ("key,line\nk1,text\nk2,Rain fell\nk3,Owls hunt\n", {}, ["text", "Rain fell", "Owls hunt"]),
        ("1,Owls hunt.\n2,Rain fell.\n", {"header_row": 0}, ["Owls hunt.", "Rain fell."]),
        ("text,text\na,b\n", {"column": "2"}, ["b"]),
        ("text,text\na,b\n", {"column": "0000000002"}, ["b"]),
        ('id\ttext\n1\t"Hi," she said\n2\t"Open\n3\tend\n', {}, ['"Hi," she said', '"Open', "end"]),
        ('id\tword\n1\t"Go\n2\thome"\n', {"quotes": False}, ['"Go', 'home"']),
        ("text,text (2)\na,b\n", {"column": "text"}, ["a"]),
        ("id:text\n1:a\n", {"delimiter": ":"}, ["a"]),
    ],
)
def test_awkward_tables(data, options, expected):
    assert texts("a.csv", data, **options) == (expected or data.splitlines()[1:])


@pytest.mark.parametrize(("name", "other"), [("a.json", "Data"), ("a.xlsx", "data ")])
def test_a_sheets_exact_name_wins_over_a_similar_one(name, other):
    sheets = {"data": "Owls hunt.", other: "Rain fell."}
    if name == "a.json":
        data = json.dumps({sheet: [{"text": text}] for sheet, text in sheets.items()})
    else:
        data = workbook(**{sheet: [["text"], [text]] for sheet, text in sheets.items()})
    for sheet, text in sheets.items():
        assert texts(name, data, sheet=sheet) == [text]


@pytest.mark.parametrize(
    ("name", "data", "options", "advice"),
    [
        ("a.json", " \n", {}, "is empty"),
        ("a.csv", "text,Text\na,b\n", {"column": "text"}, "give `column` a number"),
        ("a.csv", CLEAN, {"column": "body"}, "no column 'body' .*'id', 'sentence', 'note'"),
        ("a.csv", "id,text\n", {}, "no rows"),
        ("a.csv", "", {}, "no rows"),
        ("a.csv", CLEAN, {"column": "id", "context_column": "ID"}, "two uses"),
        ("a.csv", CLEAN.encode("ascii", "ignore").decode().encode("utf-16-le"), {}, "`encoding`"),
        ("a.xlsx", FORMS["sheet.xlsx"][:900], {}, "not an xlsx workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0", {}, "save it again as xlsx"),
        ("a.json", json.dumps(OBJECTS)[:-30], {}, "not valid JSON near element 3"),
        ("a.json", json.dumps(OBJECTS) * 2, {}, "more follows"),
        ("a.json", '["Owls",]', {}, "a comma too many"),
        ("a.json", "[" * 100_000, {}, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_broken_names_its_cause(name, data, options, advice):
    with pytest.raises(InputError, match=advice):
        entries(name, data, **options)


@pytest.mark.parametrize(
    ("name", "data", "setting", "values"),
    [
        ("a.csv", "left,right\nOwls hunt.,Rain fell.\n", "column", ["left", "right", "right"]),
        ("a.csv", "text,text\nowl,bat\n", "column", ["1", "text (2)"]),
        ("a.csv", "text,Text\nowl,bat\n", "column", ["1", "Text (2)"]),
        ("a.csv", "1,Owls hunt.\n2,Rain fell.\n", "header_row", [0, 1]),
        ("a.csv", "Owls hunt.\nRain fell.\n", "header_row", [0, 1]),
        ("a.tsv", 'id\tword\n1\t"Go\n2\thome"\n', "quotes", [False, True]),
        ("a.xlsx", workbook(One=TABLE, Two=TABLE), "sheet", ["One", "Two"]),
        ("a.json", json.dumps({"train": OBJECTS, "test": OBJECTS}), "sheet", ["train", "test"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_gets_a_reading_for_each_way(name, data, setting, values):
    assert [each[setting] for each in question(name, data).candidates] == values


@pytest.mark.parametrize(
    ("index", "expected"), [("0000000001", "b"), ("1" * 5000, None)], ids=["padded", "huge"]
)
def test_a_lists_index_may_have_any_number_of_digits(index, expected):
    assert value_at(["a", "b"], [index]) == expected


def test_a_bad_row_keeps_its_place():
    data = "id,text\n1,é\n2,\n3,a, b\nid,text\n5,\udcff\n6,fine\n".encode(errors="surrogateescape")
    first, *bad, last = texts("a.csv", data, encoding="utf-8")
    causes = ["is empty", "3 cells", "repeats the header", "not text"]
    assert (first, last) == ("é", "fine")
    assert all(cause in error for cause, error in zip(causes, bad, strict=True))
    lines = '{"text": "a"}\n{"text": 5}\n{"text": \n{"id": 1}\n[]\n{"TEXT": "b"}\n'
    first, *bad, last = texts("a.jsonl", lines)
    causes = ["not text", "not valid JSON", "is empty", "neither"]
    assert (first, last) == ("a", "b")
    assert all(cause in error for cause, error in zip(causes, bad, strict=True))


def test_a_sheets_cells_read_as_they_are_shown():
    def pad(book):
        book["Data"]["A2"].number_format = "000"

    rows = [[*"abcde", "text"], [7, 2.0, 0.25, True, datetime.date(2024, 2, 1), 1984]]
    (entry,) = entries("a.xlsx", workbook(pad, Data=rows), column="text")
    assert (*entry.origin.row.values(), entry.text) == (
        "007",
        "2",
        "0.25",
        "TRUE",
        "2024-02-01",
        "1984",
    )


def test_plain_text_is_one_text_or_one_for_each_line():
    assert texts("a.txt", "a,b\r\n\r\n c\u2028d\n") == ["a,b\n\n c\u2028d"]
    assert texts("a.txt", "a\n\n") == ["a\n"]
    assert texts("a.txt", "a\r\nb\rc\n", verbatim=True) == ["a\r\nb\rc\n"]
    assert texts("a.csv", 'id,text\r\n1,"a\r\nb"\r\n', verbatim=True) == ["a\r\nb"]
    found = entries("a.txt", "a,b\r\n\r\n c\u2028d\n", lines=True)
    assert [(each.origin.row_number, each.text) for each in found] == [(1, "a,b"), (3, " c\u2028d")]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json"])
def test_rows_are_streamed(suffix, tmp_path):
    path, text, count = tmp_path / f"a.{suffix}", "Owls hunt. " * 60, 3000
    frame = pandas.DataFrame({"text": [text] * count})
    if suffix == "csv":
        frame.to_csv(path)
    else:
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    tracemalloc.start()
    opened = open_inputs([File.at(path)], TextOptions(), "", NO_LIMITS)
    rows, (_, peak) = sum(1 for _ in opened.entries()), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == count
    assert peak < len(text) * count / 2


CELL = st.text(st.characters(codec="utf-8", min_codepoint=32) | st.sampled_from('",;|\t\n'))


@given(
    st.lists(st.tuples(CELL.filter(str.strip), CELL), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_wrote_comes_back(rows, delimiter, encoding):
    table = [("id", "text", "other"), *((n, *row) for n, row in enumerate(rows))]
    data = delimited(table, delimiter=delimiter).encode(encoding)
    found = entries("a.csv", data, column="text", quotes=True, verbatim=True, each_alone=True)
    assert [(each.text, each.origin.row["other"]) for each in found] == rows


@given(st.sampled_from(sorted(FORMS)), st.data())
def test_a_damaged_file_is_read_or_refused(name, data):
    whole = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    start = data.draw(st.integers(0, len(whole)))
    end = data.draw(st.integers(start, min(start + 40, len(whole))) | st.just(len(whole)))
    patch = data.draw(st.binary(max_size=4) | st.sampled_from([b'"', b"[", b"{}", b"\n", b"null"]))
    try:
        numbers = [
            each.origin.row_number for each in entries(name, whole[:start] + patch + whole[end:])
        ]
    except InputError as error:
        assert name in str(error)
    else:
        assert numbers == sorted(set(numbers)) != []


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{a} {empty} {b}", "A B"),
        ("{empty}\n{empty} {a}", "A"),
        ("{a}\n\n{empty}", "A"),
        ("{a} {empty}.", "A."),
        ("Answer: {empty}{b}", "Answer: B"),
        ("{a} {empty}kind", "A kind"),
        ("{a}\n\n{empty} {b}", "A\n\nB"),
        ("{a}  {empty}\n{b}", "A\nB"),
        (" {{{a}}} {{b}} {} \n", " {A} {b} {} \n"),
    ],
)
def test_a_template_leaves_out_an_empty_cell_and_keeps_its_neighbours_apart(template, expected):
    assert fill(template, {"a": "A", "b": "B", "empty": ""}.__getitem__) == expected
