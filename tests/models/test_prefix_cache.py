import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import token_surprise
from inference.analysis import finish
from tests.helpers import Passes, ids_of, logprobs_of, start_scoring, text_of, user, wait_until_idle
from token_surprise import Cancel, InputError

IDS = np.random.default_rng(0).integers(3, 300, 3000).tolist()


@pytest.fixture(scope="module", params=["auto", "batched", "plain"])
def pair(request, tiny_folder):
    """A model that reuses prefixes, and one that does not."""
    options = {"engine": request.param, "device": "cpu"}
    return [token_surprise.load(tiny_folder(), cache_mb=mb, **options) for mb in (3, 0)]


def tokens_fed(passes):
    count = sum(piece.stop - piece.start for pieces in passes.pieces for piece in pieces)
    passes.pieces.clear()
    return count


requests = st.tuples(
    st.sampled_from([0, 20, 62, 63, 64, 65, 128, 200]),  # tokens that begin every request
    st.lists(st.integers(5, 7), min_size=1, max_size=4),
    st.sampled_from(["score", "score with more", "score after", "generate"]),
)


@settings(max_examples=25)
@given(st.lists(requests, min_size=2, max_size=6))
def test_reuse_never_changes_an_answer(pair, history):
    def answer(model, ids, kind):
        if kind == "generate":
            return list(model.generate([1, *ids], seed=1, max_new_tokens=4)), ()
        if kind == "score after":
            scores = model.score(ids[-1:], context="Rain fell all night. " * (len(ids) // 20))
        else:
            scores = model.score(ids, alternatives=5 if kind == "score" else 8)
        return scores.tokens, [word.surprisal for word in scores.words]

    for length, ending, kind in history:
        (ours, our_words), (expected, words) = (
            answer(m, IDS[:length] + ending, kind) for m in pair
        )
        assert ids_of(ours) == ids_of(expected)
        assert logprobs_of(ours) == pytest.approx(logprobs_of(expected), abs=1e-4)
        assert [len(t.alternatives) for t in ours] == [len(t.alternatives) for t in expected]
        assert our_words == pytest.approx(words, abs=1e-3)


def test_only_what_changed_goes_through_the_model(pair, monkeypatch):
    model = pair[0]
    model.score(IDS[500:800])
    passes = Passes(model, monkeypatch)
    model.score([*IDS[500:790], 5, 6, 7])
    assert tokens_fed(passes) == 4
    model.score(IDS[500:800])
    assert tokens_fed(passes) == 0


def test_a_new_turn_and_a_retry_read_only_what_is_new(smol, monkeypatch):
    messages = user("Name a river. " * 30)
    reply = text_of(smol.chat(messages, temperature=0, max_new_tokens=8))
    passes = Passes(smol, monkeypatch)
    messages += [{"role": "assistant", "content": reply}, *user("Why?")]
    list(smol.chat(messages, max_new_tokens=1))
    assert tokens_fed(passes) < 16
    list(smol.chat(messages, max_new_tokens=1))
    assert tokens_fed(passes) == 1


def test_texts_with_one_context_read_it_about_once(model, monkeypatch):
    passes, context = Passes(model, monkeypatch), "x" * 500
    list(model.score_many([[270 + n] for n in range(20)], context=context))
    assert tokens_fed(passes) < 3 * 500


def test_a_stopped_job_is_picked_up_where_it_ended(model, monkeypatch):
    passes, cancel = Passes(model, monkeypatch), Cancel()
    passes.hold_at(1)
    stopped = start_scoring(model, IDS[:600], cancel=cancel)
    passes.wait_until_held()
    cancel.set()
    passes.release()
    with pytest.raises(InputError, match="stopped"):
        finish(stopped)
    assert model.score(IDS[:600]).summary.scored_tokens == 600
    assert tokens_fed(passes) == 602


def test_the_cap_holds_and_unchanged_windows_are_still_known(pair, monkeypatch):
    model = pair[0]
    first = model.score(IDS)
    wait_until_idle(model)
    assert 1e6 < model.backend.scheduler.prefix_cache.bytes <= 3e6
    passes = Passes(model, monkeypatch)
    assert model.score(IDS) == first
    assert tokens_fed(passes) == 0
