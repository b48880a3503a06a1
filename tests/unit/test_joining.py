import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.text.joining import context_and_joiner


@pytest.mark.parametrize(
    "written",
    [
        "with| butter.",
        "Answer:| a",
        "It was| 42",
        'He said "no"| and left',
        'He said| "no"',
        'He said "|no',
        'He said "no|" and left',
        "He said “|no",
        "He said (|no",
        "He said| (no)",
        "sat down|.",
        "sat down|, and",
        "It|'s",
        "I do|n't",
        "the dogs'| bone",
        "L'|homme",
        "weighs| .5",
        "written in| .NET",
        "a well-|known",
        "pre-| and post-war",
        "US$|5",
        "so -| and",
        "costs $|5",
        "Dear Ann,\n|Thanks",
        "Dear Ann,|\nThanks",
        "这是|猫",
        "答案：|B",
        "我喜欢Python|语言",
        "我喜欢New| York",
        "ภาษา|ไทย",
        "The word is| 世界",
        "The word 世界| means",
        "|Owls",
    ],
)
def test_two_pieces_are_joined_as_they_were_written(written):
    context, text = written.split("|")
    bare = text.removeprefix(" ")
    assert "".join([*context_and_joiner(context, bare, None), bare]) == context + text


def test_a_space_that_ends_the_context_moves_and_is_not_doubled():
    assert context_and_joiner("with ", "butter", None) == ("with", " ")
    assert context_and_joiner("with ", " butter", None) == ("with", "")
    assert context_and_joiner("if a:\n    ", "return", None) == ("if a:\n   ", " ")
    assert context_and_joiner("if a:\n  ", "  return", None) == ("if a:\n ", " ")


@given(st.text(min_size=1), st.text(min_size=1), st.text(max_size=2))
def test_only_one_space_ever_changes_and_a_joiner_is_exact(context, text, joiner):
    assert context_and_joiner(context, text, joiner) == (context, joiner)
    assert "".join(context_and_joiner(context, text, None)) in (
        context,
        f"{context} ",
        context.removesuffix(" "),
    )
