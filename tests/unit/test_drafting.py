"""A draft may save passes, and may change nothing else."""

import pytest
import torch

from inference.backends.local.scheduling.drafting import GUESS_COST, Drafter
from tests.helpers import Passes, ids_of, wait_until_idle
from tests.marks import CAN_RUN_TUNED

LOOP = [*range(10, 30)]


@pytest.fixture
def looping(model, monkeypatch):
    """The model leans towards going round `LOOP`, so that drafts are partly right."""
    if not CAN_RUN_TUNED:
        pytest.skip("only the tuned engine checks drafts")

    def lean(chunks, logits):
        read = [
            index
            for each in chunks
            for index in each.ids[each.stop - each.logits_to_keep : each.stop]
        ]
        following = [LOOP[(index - LOOP[0] + 1) % len(LOOP)] for index in read]
        return logits + 7 * torch.eye(logits.shape[1])[following]

    passes = Passes(model, monkeypatch)
    passes.change = lean
    return passes


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0},
        {"temperature": 1, "top_k": 0, "top_p": 1},
        {"temperature": 0.9, "show_sampling": True, "repetition_penalty": 1.1},
    ],
)
def test_a_seed_gives_the_same_records_in_fewer_passes(model, looping, monkeypatch, settings):
    def replies():
        asked = {"max_new_tokens": 70, "ignore_eos": True, **settings}
        return [list(model.generate(LOOP * 2, seed=seed, **asked)) for seed in range(4)]

    drafted, count = replies(), len(looping)
    wait_until_idle(model)
    assert model.backend.activity().tokens_written == 4 * 70
    monkeypatch.setattr(model.backend.scheduler.engine, "cheap_rows", 1)
    assert replies() == drafted
    assert count < 0.9 * (len(looping) - count)


def test_a_reply_ends_at_an_end_token_inside_its_draft(model, looping):
    script = [*LOOP, 2, *LOOP]  # 2 ends a text

    def recite(chunks, logits):
        (chunk,) = chunks
        places = range(chunk.stop - chunk.logits_to_keep + 1, chunk.stop + 1)
        return 50 * torch.eye(logits.shape[1])[[script[n % 21] for n in places]]

    looping.change = recite
    assert ids_of(model.generate(script[:-6], temperature=0)) == [*LOOP[-6:], 2]
    model.backend.scheduler.stop()
    assert (len(looping), model.backend.activity().tokens_written) == (2, 7)


def test_a_crowd_gets_no_drafts(model, looping):
    looping.hold_at(len(looping) + 1)
    replies = [model.generate(LOOP * 2, temperature=0, max_new_tokens=40) for _ in range(3)]
    looping.release()
    assert [len(list(reply)) for reply in replies] == [40] * 3
    shared = [piece for pieces in looping.pieces if len(pieces) == 3 for piece in pieces]
    assert {piece.logits_to_keep for piece in shared if piece.start >= 2 * len(LOOP)} == {1}


def test_a_pass_that_fails_with_drafts_in_it_loses_nothing(model, looping):
    def start():
        return [model.generate(LOOP * 2, temperature=0, max_new_tokens=n) for n in (30, 40)]

    expected, lean = [*map(list, start())], looping.change
    faults = []

    def fail_once(chunks, logits):
        if len(chunks) == 2 and chunks[0].logits_to_keep > 1 and not faults:
            faults.append(chunks)
            raise RuntimeError("a fault")
        return lean(chunks, logits)

    looping.change = fail_once
    looping.hold_at(len(looping) + 1)
    replies = start()
    looping.release()
    assert [*map(list, replies)] == expected
    assert faults


@pytest.mark.parametrize(
    ("ids", "draft"),
    [
        ([1, 2, 3], []),
        ([1, 5, 6, 1, 7, 8, 1], [7, 8]),
        ([2, 1, 5, 6, 1, 7, 2, 1], [5, 6]),
        ([4, 5] * 6, [4, 5, 4, 5, 4]),
    ],
)
def test_a_draft_follows_the_last_of_the_longest_matches(ids, draft):
    assert Drafter().draft(ids, max_tokens=5) == draft


@pytest.mark.parametrize("ids", [LOOP * 2, [*LOOP, LOOP[0]]])
def test_drafts_that_are_of_no_use_become_rare_however_well_they_began(ids):
    drafter, guessed = Drafter(), 0
    drafter.learn(1000, 1000)
    for _ in range(1000):
        count = len(drafter.draft(ids, max_tokens=11))
        drafter.learn(count, 0)
        guessed += count
    assert 0.01 < GUESS_COST * guessed / 1000 < 0.02
