"""What holds for any table: what a row is read as is steady, and a question keeps its promises."""

import json
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.errors import InputError
from inference.files.ambiguity import AmbiguousFile
from inference.files.choice_rows import listed_options
from inference.files.options import ChoiceOptions, PairOptions, TextOptions
from tests.tables import delimited, entries, json_lines, opened, question, texts

SENTENCES = ["Owls hunt at night.", "Rain fell all day.", "Boats sail home.", "Bees make honey."]
WORDS = ["tea", "bone", "door", "river", "ladder"]
KINDS = {  # each with the names that such a column may have
    "sentence": (st.sampled_from(SENTENCES), ["text", "sentence", "plain", "question", "answer"]),
    "opening": (st.sampled_from(["She poured the", "He dug up a"]), ["context", "prompt", "frame"]),
    "word": (st.sampled_from(WORDS), ["word", "target", "good", "bad", "A", "B", "form"]),
    "starred": (st.sampled_from(["Owls *hunt* mice.", "Rain fell."]), ["passage", "stimulus"]),
    "key": (st.sampled_from("012"), ["label", "output", "item", "cond"]),
}


@st.composite
def tables_of_texts(draw):
    kinds = draw(st.lists(st.sampled_from(sorted(KINDS)), min_size=1, max_size=4))
    columns = {draw(st.sampled_from(KINDS[kind][1])): KINDS[kind][0] for kind in kinds}
    return draw(st.lists(st.fixed_dictionaries(columns), min_size=2, max_size=10))


@st.composite
def tables_of_words(draw):
    """Stories of two sentences each, with only some of the columns that describe them."""
    described = ["subject", "story", "sent_id", "zone", "word_id", "block", "k"]
    kept = draw(st.lists(st.sampled_from(described), unique=True))
    rows = []
    for subject in "pq"[: draw(st.integers(1, 2))]:
        for story in range(draw(st.integers(1, 3))):
            zone = 0
            for sentence in range(2):
                for place, word in enumerate(SENTENCES[(story + sentence) % 4].split(), 1):
                    zone += 1
                    cells = [subject, story, sentence, zone, place, story, zone]
                    row = dict(zip(described, map(str, cells), strict=True))
                    rows.append({**{name: row[name] for name in kept}, "word": word})
    return rows


TABLES = tables_of_texts() | tables_of_words()
OPTIONS = st.sampled_from([TextOptions, TextOptions, PairOptions, ChoiceOptions])


def as_read(entry):
    """Give all that decides an entry's number: what the model reads before it, and its text."""
    before = "".join(entry.item.regions[: entry.region]) if entry.item else ""
    return entry.context, before, entry.text, tuple(entry.choices), entry.answer


def read(rows, kind):
    """Give what each row that gets a number is read as. A file that is refused has none."""
    try:
        found = entries("a.jsonl", json_lines(*rows), kind=kind)
    except InputError:
        return {}
    return {number: as_read(each) for number, each in enumerate(found) if not each.error}


def assert_agree(first, second):
    shared = first.keys() & second.keys()
    assert {n: first[n] for n in shared} == {n: second[n] for n in shared}


@settings(max_examples=300)
@given(TABLES, OPTIONS, st.data())
def test_a_row_is_read_alike_whatever_rows_follow_it(rows, kind, data):
    assert_agree(read(rows[: data.draw(st.integers(1, len(rows)))], kind), read(rows, kind))


@settings(max_examples=200)
@given(TABLES, OPTIONS, st.data())
def test_a_row_is_read_alike_in_any_order_of_the_columns(rows, kind, data):
    order = data.draw(st.permutations(list(rows[0])))
    assert_agree(
        read([{name: row[name] for name in order} for row in rows], kind), read(rows, kind)
    )


@settings(max_examples=200)
@given(TABLES, OPTIONS, st.sampled_from([2, 5, 900]), st.data())
def test_a_row_is_read_alike_beside_another_column_of_numbers(rows, kind, largest, data):
    wider = [{**row, "rt": data.draw(st.integers(0, largest))} for row in rows]
    assert_agree(read(wider, kind), read(rows, kind))


def in_brackets(entry):
    if entry.choices:
        return list(entry.choices)
    if entry.conversation:
        return [entry.conversation.messages[-1]["content"]]
    return [entry.item.text if entry.item and not entry.item.has_target else entry.text]


@settings(max_examples=200)
@given(TABLES, OPTIONS, st.booleans())
def test_every_answer_to_a_question_scores_the_text_that_it_showed(rows, kind, is_json):
    name, data = "a.csv", delimited([rows[0], *(row.values() for row in rows)])
    if is_json:
        name, data = "a.jsonl", json_lines(*rows)
    try:
        entries(name, data, kind=kind)
        return
    except AmbiguousFile as asked:
        readings = asked.readings
    except InputError:
        return
    assert 0 < len(readings) <= 4
    for options, shown in readings:
        first = next(each for each in entries(name, data, kind=kind, **options) if not each.error)
        before, scored = shown.split("]")[0].split("[")
        offered = scored.replace(" ✓", "").split(" | ")
        assert offered == [text[:120] + "…" * (len(text) > 120) for text in in_brackets(first)]
        assert first.context in before


def test_targets_are_found_however_late_they_begin():
    found = texts("a.csv", "text\n" + "It is a filler.\n" * 100 + "Owls *hunt* mice.\n" * 200)
    assert ("no target" in found[0], found[-1]) == (True, "hunt")
    few = "text\n" + "It is a filler.\n" * 100 + "Owls *hunt* mice.\n"
    assert question("a.csv", few).candidates == [{"target_column": ""}, {"target_column": "*"}]


@pytest.mark.parametrize(
    ("header", "row", "options", "answer"),
    [
        ("i,question,A,B,C,answer", "7,Owls eat,mice,tin,air,A", ["mice", "tin", "air"], "mice"),
        (
            "question," + ",".join(f"option{n}" for n in range(1, 11)) + ",answer",
            "Owls eat," + ",".join(f"food {c}" for c in "abcdefghij") + ",10",
            [f"food {c}" for c in "abcdefghij"],
            "food j",
        ),
        ("question,A,B,answer", "Owls eat,tin,mice,2.0", ["tin", "mice"], "mice"),
        ("question,choices,answer", "Owls eat,\"['tin', 'mice']\",B", ["tin", "mice"], "mice"),
        (
            "question,choices,answer",
            """Owls say,"['""to"" ""who""', 'moo']",B""",
            ['"to" "who"', "moo"],
            "moo",
        ),
    ],
)
def test_a_tests_options_and_answer_are_found(header, row, options, answer):
    (entry,) = entries("a.csv", f"{header}\n{row}\n", kind=ChoiceOptions)
    assert (list(entry.choices), entry.answer) == (options, answer)


def test_a_list_without_commas_is_not_read_as_one_option():
    assert len(listed_options("['a', ' ', 'b']")) == 3
    assert listed_options("['a' 'b']") is None
    assert listed_options("""["it's"\n 'b']""") is None


def test_several_options_in_one_cell_are_refused_by_name():
    with pytest.raises(InputError, match="several options in one cell"):
        entries("a.csv", "question,options,answer\nOwls eat,a) tin b) mice,b\n", kind=ChoiceOptions)


def test_a_nested_field_is_named_wherever_a_column_is():
    row = {"meta": {"kind": "x"}, "q": {"parts": ["Owls", "hunt"], "ends": [{"end": "mice"}]}}
    options = {
        "column": "q.ends.0.end",
        "template": "{q.parts.0} {q.parts.1}",
        "group": "meta.kind",
    }
    (entry,) = entries("a.jsonl", json_lines(row), **options)
    assert (entry.context, entry.text, entry.origin.row["meta.kind"]) == ("Owls hunt", "mice", "x")
    with pytest.raises(InputError, match=r"no column 'q\.none'"):
        entries("a.jsonl", json_lines(row), column="q.none")


def test_the_report_names_the_prose_that_is_not_read():
    data = "sentence,comment\nOwls hunt.,Is this one too short?\n"
    assert "the prose in 'comment' is not read" in opened("a.csv", data).readings[0]


LISTED = "".join(f"Owls hunt *{word}* at night.\n" for word in WORDS * 2)
EXCHANGES = [{"input": "Hi?", "output": "Hello."}, {"input": "Who?", "output": "An owl."}]


@pytest.mark.parametrize(
    ("name", "data", "kind", "first_text"),
    [
        ("a.txt", LISTED, TextOptions, "Owls hunt [tea] at night."),
        ("a.txt", "\n".join(WORDS * 2), TextOptions, "[tea]"),
        (
            "a.csv",
            "context,sentence,target\nIt was late.,She poured the,tea\n",
            TextOptions,
            "It was late. She poured the [tea]",
        ),
        ("a.txt", "# kind, item\n" + "a;1;Owls hunt.\n" * 3, TextOptions, "[Owls hunt.]"),
        (
            "a.tsv",
            "frame\tending\nShe poured the ___.\ttea\t.8\nHe dug up a ___.\tbone\t.7\n",
            TextOptions,
            "She poured the [tea].",
        ),
        (
            "a.csv",
            "item,k,word\n" + "".join(f"1,{n},{WORDS[n % 5]}\n" for n in (0, 1, 2, 3, 5, 6)),
            TextOptions,
            "[tea bone door river tea bone]",
        ),
        (
            "a.jsonl",
            json_lines({"question": "Owls eat", "scores": {"tin": 0, "mice": 1}}),
            ChoiceOptions,
            "Owls eat [tin | mice ✓]",
        ),
        (
            "a.csv",
            "question,opa,opb,cop\nOwls eat,tin,mice,2\nBees make,honey,glass,1\n",
            ChoiceOptions,
            "Owls eat [tin | mice ✓]",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_layout_without_usual_names_is_the_first_answer(name, data, kind, first_text):
    assert question(name, data, kind=kind).readings[0].first_text == first_text


def test_prose_on_many_lines_is_one_text():
    wrapped = textwrap.fill(" ".join(SENTENCES * 12), 70)
    for text in (wrapped, "\n\n".join(SENTENCES * 3)):
        assert texts("a.txt", text) == [text]
    assert question("a.txt", "\n".join(WORDS * 2)).candidates == [{"lines": True}, {"lines": False}]
    assert texts("a.txt", LISTED, lines=False) == [LISTED.strip()]


def test_rows_that_are_filed_under_their_ids_are_rows():
    data = json.dumps({"a1": {"text": "Owls hunt."}, "b2": {"text": "Rain fell."}})
    assert [(e.text, e.origin.row) for e in entries("a.json", data)] == [
        ("Owls hunt.", {"key": "a1"}),
        ("Rain fell.", {"key": "b2"}),
    ]


def test_a_conversation_may_list_its_exchanges():
    (entry,) = entries("a.jsonl", json_lines({"conversation": EXCHANGES}))
    assert entry.text == "user: Hi?\nassistant: Hello.\nuser: Who?\nassistant: An owl."
    assert entry.conversation.scored == [1, 3]


def test_a_marker_on_each_last_word_is_never_scored_unasked():
    with pytest.raises(InputError, match="a marker such as <EOS>"):
        entries("a.csv", "item,word\n1,Owls\n1,hunt.<EOS>\n")


def test_a_target_may_follow_an_elided_article():
    data = "sentence,word\nPrende l'ombrello.,ombrello\n"
    assert texts("a.csv", data, column="sentence", target_column="word") == ["ombrello"]
