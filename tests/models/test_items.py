"""A word is scored in its own sentence. The figures are GPT-2's, in bits."""

import math
from itertools import islice

import pytest

import token_surprise
from tests.tables import delimited


@pytest.fixture
def scored(gpt2, tmp_path):
    def score(words, **options):
        (tmp_path / "a.csv").write_text(delimited([["item", "word"], *([1, w] for w in words)]))
        return list(gpt2.score_file(tmp_path / "a.csv", **options))

    return score


def test_a_full_stop_in_a_row_of_its_own(scored, gpt2):
    words = ["The", "cat", "sat", "down", "."]
    spaced, attached = scored(words, attach_punctuation=False), scored(words)
    stops = [rows[-1].summary.bits for rows in (spaced, attached)]
    assert stops == pytest.approx([16.032, 7.007], abs=1e-3)
    frame = token_surprise.to_dataframe(attached, "word")
    assert (list(frame.text), set(frame.item_text)) == (words, {"The cat sat down."})
    whole = gpt2.score("The cat sat down.").words[-1]
    assert frame.surprisal[3:].sum() == pytest.approx(whole.surprisal, abs=1e-3)


@pytest.mark.parametrize("words", [["The ", "cat ", "sat", "."], ["The", " cat", " sat", "."]])
def test_an_empty_joiner_keeps_the_cells_own_spaces(scored, words):
    found = scored(words, joiner="")
    assert [(each.text, each.notes) for each in found] == [
        (text, ()) for text in ["The", " cat", " sat", "."]
    ]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_empty_region_costs_nothing_and_makes_no_noise(scored, place):
    words = ["The cat", "sat."]
    found, without = scored([*words[:place], "", *words[place:]]), scored(words)
    assert [(each.error, each.notes) for each in found] == [(None, ())] * 3
    frame = token_surprise.to_dataframe(found, "text")
    assert (frame.bits[place], frame.surprisal[place]) == (0, 0)
    assert list(frame.bits.drop(place)) == pytest.approx([each.summary.bits for each in without])


def test_provos_table_gives_the_published_values_with_no_option(gpt2, data):
    rows = list(islice(gpt2.score_file(data("provo-gpt2-words.tsv")), 150))
    nats = token_surprise.to_own_table(rows, "surprisal").scored_surprisal * math.log(2)
    assert list(nats) == pytest.approx([float(each.row["surprisal"]) for each in rows], abs=0.005)


def test_a_masked_model_scores_no_part_of_a_sentence(bert, tmp_path):
    (path := tmp_path / "a.csv").write_text("item,zone,word\n1,1,Owls\n1,2,hunt\n1,4,night.\n")
    assert all("missing" in each.error for each in bert.score_file(path, gaps="trimmed"))
