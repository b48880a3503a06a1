"""Which sentence each row of a table of words is read in. `models/test_items.py` scores them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.errors import InputError
from tests.tables import delimited, entries, opened, question

HORSE = ["The", "horse", "raced", "past", "the", "barn", "fell."]
UNAMBIGUOUS = ["The", "horse", "that", "was", "raced", "past", "the", "barn", "fell."]
RAIN = ["Rain", "fell", "all", "day."]


def sentences(rows, **options):
    """Give the text that each row is read in, or its error."""
    found = entries("a.csv", rows if isinstance(rows, str) else delimited(rows), **options)
    return [each.error or (each.item.text if each.item else each.text) for each in found]


def answered(rows, **options):
    """Give what `sentences` gives after the first answer to the table's question."""
    data = rows if isinstance(rows, str) else delimited(rows)
    return sentences(data, **question("a.csv", data, **options).candidates[0])


def item(words):
    return [["item", "word"], *([1, word] for word in words)]


def readings(header, *labelled):
    """Each reading is a label and its words."""
    rows = [[1, label, n, word] for label, words in labelled for n, word in enumerate(words, 1)]
    return [header, *rows]


def each_row(*texts):
    return [" ".join(words) for words in texts for _ in words]


READ = [
    [reader, number, zone, word, 300 + 7 * zone + number]
    for reader in ("p1", "p2")
    for number, words in enumerate([HORSE, RAIN], 1)
    for zone, word in enumerate(words, 1)
]


@given(st.permutations(READ))
def test_two_participants_in_any_order_read_each_sentence_once(rows):
    found = entries("a.csv", delimited([["subject", "item", "zone", "word", "rt"], *rows]))
    assert len({id(each.item) for each in found}) == 2
    for entry, (_, number, zone, word, _) in zip(found, rows, strict=True):
        assert entry.item.text == " ".join([HORSE, RAIN][number - 1])
        assert (entry.region, entry.item.regions[entry.region].strip()) == (zone - 1, word)


@pytest.mark.parametrize(
    "header",
    [
        ["Participant_ID", "Text_ID", "Word_Number", "Word", "IA_DWELL_TIME"],
        ["WorkerId", "sentence", "position", "word", "rt"],
        ["subj", "item", "region", "text", "rt"],
    ],
)
def test_the_columns_are_found_under_their_usual_names(header):
    assert sentences([header, *READ[::-1]]) == each_row(HORSE, RAIN)[::-1] * 2


@pytest.mark.parametrize("header", ["who,stimulus.id,k,token,rt", "who,what,k,form,rt"])
def test_columns_of_other_names_are_the_first_answer(header):
    assert answered([header.split(","), *READ[::-1]]) == each_row(HORSE, RAIN)[::-1] * 2


def test_a_sentence_may_be_its_own_name_and_a_table_may_hold_just_one():
    rows = [[" ".join(words), word] for words in (HORSE, RAIN) for word in words]
    assert sentences([["sentence", "word"], *rows]) == each_row(HORSE, RAIN)
    assert sentences([["zone", "word"], *enumerate(RAIN, 1)]) == each_row(RAIN)


def test_regions_are_joined_and_whole_sentences_are_not():
    assert sentences("item,region,text\n1,1,The old man\n1,2,the boats.\n")[0].count(" ") == 4
    assert sentences("item,position,text\n1,1,Owls hunt.\n1,2,Rain fell.\n")[0] == "Owls hunt."


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        (["Well", ",", "I", "do", "n't"], "Well, I don't"),
        (["L'", "homme", "(", "Jean", ")"], "L'homme (Jean)"),
        (["She", "said", '"', "go", '"', "twice"], 'She said "go" twice'),
        (["The cat", "'s toy", ", I think"], "The cat's toy, I think"),
        (["世界", "和平", "。"], "世界和平。"),
        (["the", "dogs'", "bone", "weighs", ".5", "kg"], "the dogs' bone weighs .5 kg"),
    ],
)
def test_rows_are_joined_as_in_ordinary_writing(words, sentence):
    assert set(sentences(item(words))) == {sentence}
    assert set(sentences(item(words), attach_punctuation=False)) == {" ".join(words)}


@pytest.mark.parametrize("has_positions", [True, False])
@pytest.mark.parametrize(
    ("column", "second", "read"),
    [
        ("participant", HORSE, sentences),
        ("cond", RAIN, sentences),
        ("list", RAIN, sentences),
        ("type", UNAMBIGUOUS, answered),
    ],
)
def test_a_column_that_tells_readings_apart_is_found(column, second, read, has_positions):
    rows = readings(["item", column, "zone", "word"], ("a", HORSE), ("b", second))
    rows = rows if has_positions else [[*row[:2], row[3]] for row in rows]
    assert read(rows) == each_row(HORSE, second)
    assert read(rows, item_column="item") == each_row(HORSE, second)


def test_sentences_that_are_numbered_within_their_stories():
    rows = [[1, s, n, w] for s, words in enumerate([HORSE, RAIN]) for n, w in enumerate(words)]
    assert sentences([["story", "sent_id", "word_id", "word"], *rows]) == each_row(HORSE, RAIN)


@pytest.mark.parametrize(
    "data",
    [
        "word\nowl\nriver\n",
        "item,word\n1,owl\n2,river\n",
        "word_id,word,frequency\n1,owl,5\n2,river,5\n",
        "item,condition,word\n1,related,owl\n1,unrelated,river\n",
        "subject,item,word\n1,1,owl\n1,2,river\n2,1,owl\n2,2,river\n",
        "item,zone,context,word\n1,1,An,owl\n1,2,An owl,river\n",
    ],
)
def test_a_list_of_words_is_scored_word_by_word(data):
    assert sentences(data)[:2] == ["owl", "river"]


def test_each_row_can_be_scored_alone_or_in_the_files_order():
    rows = [["item", "zone", "word"], [1, 2, "hunt"], [1, 1, "Owls"]]
    assert sentences(rows, each_alone=True) == ["hunt", "Owls"]
    assert sentences(rows, position_column="") == ["hunt Owls"] * 2


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (item(HORSE * 2), "repeat, and no column numbers them"),
        (item([word for word in HORSE for _ in range(2)]), "repeat"),
        ("item,word\n1,Owls\n2,Rain\n1,hunt\n2,fell\n", "comes back"),
        ("item,word\n1,The\n,old\n,man\n2,Owls\n,hunt\n", "most rows have no 'item'"),
        ("item,zone,word\n1,1,Owls\n1,2,hunt\n1,2,fly\n", "both 'fly' and 'hunt' at 'zone' 2"),
        ("item,zone,word,length\n1,1,Owls,4\n1,2,hunt,4\n1,2,fly,3\n", "both 'fly' and 'hunt'"),
    ],
)
def test_words_that_make_no_sentences_are_refused_with_the_cause(rows, cause):
    with pytest.raises(InputError, match=f"{cause}.*; mend that"):
        sentences(rows)


@pytest.mark.parametrize(
    ("rows", "first_texts"),
    [
        ("s,word\na,Owls\na,hunt\nb,Rain\nb,fell\n", ["[Owls hunt]", "[Owls]"]),
        ("item,frequency,word\n1,high,house\n1,low,hovel\n", ["[house hovel]", "[house]"]),
        ("k,region,word\n1,1,The\n2,1,Owls\n1,2,old\n2,2,hunt\n", ["[The old]", "[The]"]),
        ("item,context,zone,word\n1,calm,1,The\n1,calm,2,old\n", ["[The old]", "calm [The old]"]),
        (
            "subj,item,word\na,1,Owls\na,1,hunt\na,1,mice\nb,1,Owls\nb,1,mice\n",
            ["[Owls hunt mice]", "[Owls]"],
        ),
    ],
)
def test_two_likely_sentences_are_a_question(rows, first_texts):
    assert [each.first_text for each in question("a.csv", rows).readings] == first_texts


def test_a_slip_in_one_participants_word_spoils_only_that_row():
    words = HORSE * 50 + RAIN
    rows = readings(["item", "subject", "zone", "word"], *((name, words) for name in "abc"))
    rows[100][3] = "slip"
    found = answered(rows)
    assert "differs from the rest" in found.pop(99)
    assert set(found) == {" ".join(words)}


@pytest.mark.parametrize("thousand", ["1,{:03}", "1.{:03}", "1{:03}"])
def test_positions_may_group_their_thousands(thousand):
    places = [*range(1, 1000), *map(thousand.format, range(5))]
    rows = [[1, place, f"w{n}x"] for n, place in enumerate(places)]
    found = sentences([["item", "zone", "word"], *rows])
    assert set(found) == {" ".join(row[2] for row in rows)}


def numbered(positions):
    return [["item", "pos", "word"], *([1, n, w] for n, w in zip(positions, HORSE, strict=False))]


@pytest.mark.parametrize(("positions", "before"), [([1, 2, 4, 5], 2), ([2, 3, 4], 0)])
def test_a_gap_in_the_positions_is_a_question(positions, before):
    assert "gap before 'pos'" in question("a.csv", delimited(numbered(positions))).why
    assert answered(numbered(positions)) == each_row(HORSE[: len(positions)])
    missing = ["A word before it is missing from its item."] * (len(positions) - before)
    assert sentences(numbered(positions), gaps="trimmed") == each_row(HORSE[:before]) + missing


@pytest.mark.parametrize("positions", [[0, 1, 2], [10, 20, 30], [101, 102], [1, 1.5, 2]])
def test_other_ways_to_number_words_have_no_gap(positions):
    assert sentences(numbered(positions)) == each_row(HORSE[: len(positions)])


def test_positions_may_go_on_from_item_to_item():
    data = "item,pos,word\n1,1,Owls\n1,2,hunt\n2,3,Rain\n2,4,fell\n"
    assert opened("a.csv", data).preview == ["Owls hunt", "Rain fell"]


@pytest.mark.parametrize("step", [1, 10])
def test_an_item_of_one_word_counts_as_the_rest_of_its_table_does(step):
    items = ["Owls hunt" + " and hunt" * 8 + " mice", "Yes", "Rain fell"]  # "Yes" is word 20
    words = [(item, word) for item, text in enumerate(items) for word in text.split()]
    rows = [[item, n * step, word] for n, (item, word) in enumerate(words, 1)]
    assert set(sentences([["item", "pos", "word"], *rows])) == set(items)


def test_another_participant_fills_a_gap_but_another_condition_does_not():
    rows = readings(["item", "subject", "zone", "word"], ("a", RAIN), ("b", RAIN))
    del rows[2]
    assert set(sentences(rows)) == {" ".join(RAIN)}
    rows[0][1] = "condition"
    with pytest.raises(InputError, match="gap"):
        sentences(rows)
    assert set(sentences(rows, gaps="absent")) == {"Rain all day.", " ".join(RAIN)}


@pytest.mark.parametrize("lost", [",2,hunt", "1,2,#N/A", "1,2,NA", "1,,hunt", "1,2,hunt,extra"])
@pytest.mark.parametrize("position", [None, ""])
def test_the_words_after_a_lost_row_are_not_scored_without_it(lost, position):
    data = f"item,zone,word\n1,1,Owls\n{lost}\n1,3,mice\n2,1,Rain\n2,2,fell\n"
    found = entries("a.csv", data, position_column=position)
    is_lost = lost != "1,,hunt" or position is None
    assert [bool(each.error) for each in found] == [False, is_lost, is_lost, False, False]
    assert found[0].item.text == ("Owls" if is_lost else "Owls hunt mice")


def test_each_row_of_a_long_item_shows_the_part_around_it():
    found = entries("a.csv", delimited(item([f"w{n}x" for n in range(2000)])))
    for entry in (found[0], found[1000], found[-1]):
        excerpt = entry.origin.item_text
        assert entry.text in excerpt and "…" in excerpt and len(excerpt) <= 1002


def test_an_item_is_one_item_however_its_digits_are_typed():
    assert opened("a.csv", "item,word\n１,Owls\n1,hunt\n").preview == ["Owls hunt"]


@pytest.mark.parametrize("empty_row", ["", "1,amb,2,\n"])
def test_a_condition_of_any_name_is_not_filled_in_from_another(empty_row):
    data = f"item,ambiguity,region,text\n1,amb,1,The horse\n{empty_row}1,amb,3,raced fell.\n"
    data += "1,plain,1,The horse\n1,plain,2,that was\n1,plain,3,raced fell.\n"
    assert set(answered(data)) == {"The horse raced fell.", "The horse that was raced fell."}


@pytest.mark.parametrize(
    "data",
    [
        "item,region,text\n1,R2,fell.\n1,R1,Rain\n2,R1,Owls\n2,R2,hunt.\n",
        "item,region,text\n1,subject,Rain\n1,verb,fell.\n2,subject,Owls\n2,verb,hunt.\n",
        "item,sentence,position\n1,Rain fell.,1\n1,Rain fell.,3\n1,Owls hunt.,4\n1,Owls hunt.,7\n",
    ],
)
def test_named_regions_and_whole_sentences(data):
    assert sentences(data) == ["Rain fell."] * 2 + ["Owls hunt."] * 2


def test_fillers_that_share_an_items_number_are_the_first_answer():
    data = "expt,item,word\ngp,1,Rain\ngp,1,fell.\nfiller,1,Owls\nfiller,1,hunt.\n"
    assert answered(data) == ["Rain fell."] * 2 + ["Owls hunt."] * 2


@pytest.mark.parametrize("step", [1, 10])
@pytest.mark.parametrize("missing", ["", "NA", "NaN", "n/a", "NULL"])
def test_the_words_after_one_that_has_no_item_are_not_scored_without_it(missing, step):
    rows = readings(["item", "reader", "zone", "word"], ("p1", HORSE))
    for row in rows[1:]:
        row[2] *= step
    rows[3][0] = missing
    found = sentences(rows, item_column="item", position_column="zone")
    assert found[:3] == ["The horse", "The horse", "It has no item."]
    assert set(found[3:]) == {"A word before it is missing from its item."}


def test_a_condition_that_changes_within_a_trial_is_a_question():
    rows = [
        [1, "test", 1, "Rain"],
        [1, "test", 2, "fell."],
        [1, "filler", 3, "Owls"],
        [1, "filler", 4, "hunt."],
    ]
    found = answered([["trial", "condition", "token_id", "word"], *rows])
    assert found == ["Rain fell."] * 2 + ["Owls hunt."] * 2


RAGGED = {
    "word": ["The", "cat", "sat.", "a", "", "NA"],
    "item": ["1", "2", "", "NA"],
    "zone": ["1", "2", "3", "", "x"],
    "subject": ["a", "b"],
    "cond": ["a", "b", ""],
    "context": ["He ran.", ""],
}


@settings(max_examples=400)
@given(st.data())
def test_a_ragged_table_gets_a_result_for_each_row_or_else_a_message(data):
    header = ["word", *data.draw(st.lists(st.sampled_from([*RAGGED][1:]), unique=True))]
    row = st.tuples(*(st.sampled_from(RAGGED[name]) for name in header)).filter(any)
    rows = data.draw(st.lists(row, min_size=1, max_size=8))
    ways = [{}, {"each_alone": False}, {"position_column": ""}, {"position_column": header[-1]}]
    try:
        found = sentences([header, *rows], header_row=1, **data.draw(st.sampled_from(ways)))
    except InputError as error:
        assert "a.csv" in str(error) or "two uses" in str(error)
    else:
        assert len(found) == len(rows)


def test_underscores_in_regions_are_a_question():
    rows = item(["The_old_man", "sails."])
    assert set(answered(rows)) == {"The old man sails."}
    assert set(sentences(rows, space_mark="")) == {"The_old_man sails."}


@pytest.mark.parametrize("mark", ["/", " / ", "|"])
def test_marks_between_the_regions_of_sentences_are_a_question(mark):
    whole = [["The owl", "hunts."], ["Rain", "fell", "all day."], ["Boats", "sail home."]]
    rows = [["sentence"], *([mark.join(regions)] for regions in whole)]
    assert answered(rows, delimiter="none") == [" ".join(regions) for regions in whole]


def test_a_sentence_with_asterisks_for_its_spaces_is_prose():
    whole = ["The old owl hunts.", "Rain fell all day.", "Some boats sail home."]
    rows = [["kind", "sentence"], *(["filler", each.replace(" ", "*")] for each in whole)]
    assert answered(rows) == whole
