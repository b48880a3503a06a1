import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from inference.analysis import finish
from inference.backends.local.scheduling import priority
from tests.helpers import (
    Passes,
    ids_of,
    limit_running_tokens,
    start_scoring,
    wait_until,
    wait_until_idle,
)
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
            row += piece.logits_to_keep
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


def during_the_second_pass(passes, ask):
    """By then the scheduler has started as many of the earlier requests as it will."""
    asked = []

    def change(_, logits):
        if len(passes) == 2:
            asked.append(ask())
        return logits

    passes.change = change
    passes.release()
    return wait_until(lambda: asked)[0]


def first_tokens(pieces):
    return [piece.ids[0] for piece in pieces]


def test_a_newcomer_does_not_wait_for_another_callers_texts(model, passes, monkeypatch):
    limit_running_tokens(model, 2000, monkeypatch)
    passes.hold_at(1)
    cancel = Cancel()
    texts = [start_scoring(model, [200 + n] * 40, cancel=cancel) for n in range(90)]
    reply = during_the_second_pass(passes, lambda: model.generate([299] * 600, max_new_tokens=1))
    assert len(list(reply)) == 1
    assert all(finish(scoring) for scoring in texts)
    # It gets most of each step from its arrival on, though the others are shorter and came first.
    assert [n for n, each in enumerate(passes.pieces) if 299 in first_tokens(each)] == [2, 3, 4]
    assert len(passes) > 10


def test_one_visitors_long_replies_leave_room_for_another_visitor(model, passes, monkeypatch):
    def ask(visitor, token):
        (cancel := Cancel()).visitor = visitor
        return model.generate([token], cancel=cancel, max_new_tokens=49, ignore_eos=True)

    limit_running_tokens(model, 210, monkeypatch)  # for four replies
    passes.hold_at(1)
    replies = [ask("ann", 270) for _ in range(5)]
    replies.append(during_the_second_pass(passes, lambda: ask("bob", 299)))
    assert [len(list(reply)) for reply in replies] == [49] * 6
    assert list(map(first_tokens, passes.pieces[1:3])) == [[270] * 3, [270, 270, 270, 299]]


def test_jobs_wait_when_their_caches_would_not_fit(model, passes, monkeypatch):
    limit_running_tokens(model, 50, monkeypatch)
    passes.hold_at(1)
    replies = [model.generate([270 + n], **SHORT) for n in range(5)]
    passes.release()
    assert [len(list(reply)) for reply in replies] == [20] * 5
    assert max(map(len, passes.pieces)) == 2


def test_a_fault_between_passes_leaves_nobody_waiting(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model.backend.scheduler.prefix_cache, "resume", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.score("Owls")
    assert model.score("Owls").summary.bits > 0


@pytest.mark.parametrize(
    "texts", [[[270 + n] * 600 for n in range(5)], [[200 + n] * 30 for n in range(100)]]
)
def test_a_chat_goes_ahead_of_long_work_which_still_gets_its_share(
    model, passes, texts, monkeypatch
):
    """On this clock, a step takes a second for each of its tokens."""
    clock = SimpleNamespace(perf_counter=lambda: sum(p.count for ps in passes.pieces for p in ps))
    monkeypatch.setattr(priority, "time", clock)
    monkeypatch.setattr(model.backend.scheduler.engine, "cheap_rows", 1)
    cancel = Cancel()
    passes.hold_at(1)
    scorings = [start_scoring(model, text, cancel) for text in texts]
    passes.hold_at(4)
    passes.wait_until_held()
    reply = model.generate([299] * 9, **LONG)
    passes.release()
    assert len(list(reply)) == 500
    assert all(map(finish, scorings))
    assert all(first_tokens(pieces) == [299] for pieces in passes.pieces[4:104])
    beside = [p for pieces in passes.pieces if 299 in first_tokens(pieces) for p in pieces]
    assert 200 < sum(piece.count for piece in beside if piece.ids[0] != 299) < 400


@pytest.mark.own_environment
def test_a_process_waits_for_the_thread_that_frees_a_dropped_model(tiny_folder):
    """Python would end that thread inside torch, which aborts the process."""
    script = """
import gc, sys, threading, time, token_surprise

is_dropped, is_freeing = threading.Event(), threading.Event()

class SlowToFree:
    def __del__(self):
        is_freeing.set()
        time.sleep(2)
        print("freed in", threading.current_thread().name, flush=True)

model = token_surprise.load(sys.argv[1], device="cpu", engine="plain")
model.backend.scheduler.weights = SlowToFree()
model.backend.scheduler.engine.on_idle = is_dropped.wait
next(model.generate("Owls", max_new_tokens=1))
del model
gc.collect()
is_dropped.set()
is_freeing.wait(60)
"""
    command = [sys.executable, "-c", script, tiny_folder()]
    assert subprocess.check_output(command, text=True) == "freed in model\n"
