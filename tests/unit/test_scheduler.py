import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from inference.analysis import finish
from tests.helpers import Passes, ids_of, limit_running_tokens, start_scoring, wait_until_idle
from token_surprise import Cancel, InputError

LONG = {"max_new_tokens": 500, "ignore_eos": True}
SHORT = {"max_new_tokens": 20, "ignore_eos": True}


@pytest.fixture
def passes(model, monkeypatch):
    return Passes(model, monkeypatch)


@pytest.mark.parametrize("way", ["cancel", "close", "drop"])
def test_stopping_ends_the_forward_passes(model, passes, way):
    cancel = Cancel()
    passes.hold_at(6)
    reply = model.generate("Owls", cancel=cancel, **LONG)
    assert len([next(reply) for _ in range(5)]) == 5
    passes.wait_until_held()
    if way == "cancel":
        cancel.set()
    elif way == "close":
        reply.close()
    else:
        del reply
    passes.release()
    wait_until_idle(model)
    assert len(passes) == 6
    assert len(list(model.generate("Owls", **SHORT))) == 20


def test_stopped_scoring_gives_no_partial_result(model, passes):
    cancel = Cancel()
    passes.hold_at(2)
    scoring = start_scoring(model, [270] * 3000, cancel=cancel)
    passes.wait_until_held()
    cancel.set()
    passes.release()
    with pytest.raises(InputError, match="stopped"):
        finish(scoring)
    wait_until_idle(model)
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("fault", "raised", "cause"),
    [
        (RuntimeError("broken on step 3"), RuntimeError, "broken on step 3"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), InputError, "out of memory"),
        (MemoryError(), InputError, "out of memory"),
        (None, InputError, "not finite"),
    ],
)
def test_a_fault_reaches_its_own_caller_alone(model, passes, fault, raised, cause):
    alone = ids_of(model.generate([270, 271], seed=1, **SHORT))

    def spoil(pieces, logits):
        row = 0
        for piece in pieces:
            if piece.ids[0] == 299 and piece.stop >= 3:
                if fault:
                    raise fault
                logits[row] = math.nan
            row += piece.rows
        return logits

    passes.change = spoil
    passes.hold_at(len(passes) + 1)
    good, bad = model.generate([270, 271], seed=1, **SHORT), model.generate([299], **SHORT)
    passes.release()
    with pytest.raises(raised, match=cause):
        list(bad)
    assert ids_of(good) == alone
    assert ids_of(model.generate([270, 271], seed=1, **SHORT)) == alone


def test_threads_get_the_replies_that_they_would_get_alone(model):
    def reply(seed):
        return ids_of(model.generate(f"Owls {seed}", seed=seed, **SHORT))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(reply, range(16))) == [reply(seed) for seed in range(16)]


def test_a_reply_goes_on_while_a_long_text_is_scored(model, passes):
    passes.hold_at(2)
    reply, scoring = model.generate([299], **LONG), start_scoring(model, [270] * 600)
    passes.release()
    finish(scoring)
    reply.close()
    beside = [
        pieces
        for pieces in passes.pieces[2:]
        if any(p.ids[1] == 270 for p in pieces if p.ids[0] == 1)
    ]
    assert len(beside) >= 5
    for pieces in beside:
        assert pieces[0].ids[0] == 299
        assert pieces[1].stop - pieces[1].start <= 64


def test_a_newcomer_does_not_wait_for_all_of_another_callers_texts(model, passes, monkeypatch):
    limit_running_tokens(model, 2000, monkeypatch)
    passes.hold_at(1)
    cancel = Cancel()
    texts = [start_scoring(model, [200 + n] * 100, cancel=cancel) for n in range(60)]
    reply = model.generate([299] * 150, max_new_tokens=1)
    passes.release()
    assert all(finish(scoring) for scoring in texts) and list(reply)
    turn = max(n for n, pieces in enumerate(passes.pieces) if any(p.ids[0] == 299 for p in pieces))
    assert turn <= 2 < 20 < len(passes)


def test_one_visitors_long_replies_leave_room_for_another_visitor(model, passes, monkeypatch):
    def ask(visitor, token, count):
        (cancel := Cancel()).visitor = visitor
        return model.generate([token], cancel=cancel, max_new_tokens=count, ignore_eos=True)

    limit_running_tokens(model, 2005, monkeypatch)
    passes.hold_at(5)
    replies = [ask("ann", 270, 500) for _ in range(8)]
    passes.wait_until_held()
    other = ask("bob", 299, 1)
    passes.release()
    assert list(other) and replies
    assert 299 in [piece.ids[0] for piece in passes.pieces[5]]


def test_jobs_wait_when_their_caches_would_not_fit(model, passes, monkeypatch):
    limit_running_tokens(model, 50, monkeypatch)
    passes.hold_at(1)
    replies = [model.generate([270 + n], **SHORT) for n in range(5)]
    passes.release()
    assert [len(list(reply)) for reply in replies] == [20] * 5
    assert max(map(len, passes.pieces)) == 2


def test_a_fault_between_passes_leaves_nobody_waiting(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model.backend.scheduler.prefix_cache, "resume", lambda job: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.score("Owls")
    assert model.score("Owls").summary.bits > 0
