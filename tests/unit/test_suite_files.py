import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.errors import InputError
from inference.files.input_file import File
from inference.files.syntaxgym.formulas import Formula
from inference.files.syntaxgym.suite import read_suite
from inference.limits import NO_LIMITS
from tests.tables import suite

BITS = {("a", 1): 1.0, ("a", 2): 2.0, ("no-gap_b", 1): 4.0, ("a", None): 3.0}
ITEM = {"a": ["x", "y"], "b": ["x", "z"]}


def read(content):
    return read_suite(File.holding("s.json", json.dumps(content).encode()), NO_LIMITS)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("(1;%a%) < (2;%a%)", True),
        ("[(1;%a%)+(2;%a%)] > ( 1 ; %no-gap_b% )", False),
        ("(1;%no-gap_b%) - (1;%a%) - (2;%a%) = 1", True),
        ("(1;%no-gap_b%) - ((1;%a%) - (2;%a%)) = 5.0005", True),
        ("(*;%a%) = 3.002", False),
        ("[1 < 2] & [2 < 3] & [4 < 3]", False),
        ("1 < 2 | 2 < 1 & 2 < 1", True),
        ("[[(1;%a%) - (2;%a%)] > -1.5]& [1 = 1] ", True),
    ],
)
def test_formulas(text, holds):
    assert Formula(text).holds(BITS) is holds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').getcwd() > 1", "'_' is out of place"),
        ("(1;%a%)", "compares nothing"),
        ("[1 < 2)", "not closed"),
        ("1 < 2 < 3", "needs numbers"),
        ("1 & 2", "needs comparisons"),
        ("1 <", "ends too early"),
        ("(" * 900, "nested too deeply"),
        ("1+" * 600, "more than 1,000"),
    ],
)
def test_a_faulty_formula_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        Formula(text)


@given(st.lists(st.sampled_from([*"()[]<>=+-&|", "1", "(1;%a%)", " "])).map("".join))
def test_any_formula_is_judged_or_refused(text):
    try:
        formula = Formula(text)
    except InputError as error:
        assert "cannot be read" in str(error)
    else:
        assert formula.holds(BITS) in (True, False)


def test_the_older_forms_of_a_prediction():
    older = {"region_number": 2, "l_operand": "a", "relation": "lessthan", "r_operand": "b"}
    text, base = "(2;%a%) < (2;%b%)", suite(ITEM)
    in_meta = {"meta": {"string_predictions": [text]}, "predictions": []}
    for change in ({"predictions": [older]}, {"predictions": [text]}, in_meta):
        assert [each.text for each in read(base | change).predictions] == [text]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"items": []}, "no valid item"),
        ({"items": 3}, "a value is wrong"),
        ({"meta": {"metric": "mean"}}, "its metric is 'mean'"),
        ({"predictions": ["(3;%a%) < 1"]}, "lacks region 3"),
        ({"predictions": [{}]}, "lacks 'formula'"),
    ],
)
def test_a_faulty_suite_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        read(suite(ITEM) | change)
