"""Texts that are read together share their beginnings, and keep the numbers that each has alone."""

import gc
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import token_surprise
from inference.analysis import start_now
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.scheduling.prefix_sharing import in_prefill_order
from inference.scoring.scorer import score
from inference.settings import ScoreOptions
from tests.helpers import Passes, ids_of, wait_until_idle

SHARING = [("tuned", "llama"), ("tuned", "gpt_neox"), ("batched", "mistral")]
OTHERS = [("padded", "bloom"), ("plain", "mamba")]
TOKENS = st.sampled_from([270, 271, 272])
# Short beginnings are shared within a pass, and long ones are copied, some across a block's edge.
STEMS = st.lists(st.sampled_from([1, 3, 20, 70]), min_size=1, max_size=3)


@st.composite
def text_sets(draw):
    """Texts grow out of earlier ones, so that there are duplicates and prefixes of one another."""
    texts = [[280 + n, *(290 + k % 7 for k in range(size))] for n, size in enumerate(draw(STEMS))]
    for _ in range(draw(st.integers(1, 10))):
        earlier = draw(st.sampled_from(texts))
        kept = draw(st.one_of(st.just(len(earlier)), st.integers(1, len(earlier))))
        texts.append(
            earlier[:kept] + draw(st.lists(TOKENS, max_size=3)) * draw(st.sampled_from([1, 9]))
        )
    return draw(st.permutations(texts))


@pytest.fixture(scope="module")
def loaded(tiny_folder):
    @cache
    def load(engine, architecture):
        model = token_surprise.load(
            tiny_folder(architecture), engine=engine, device="cpu", cache_mb=0
        )
        assert model.info.engine == engine
        return model

    return load


def numbers_of(scores):
    return np.array([scores.logprobs, scores.entropies])


@pytest.mark.parametrize(("engine", "architecture"), SHARING + OTHERS)
def test_each_text_gets_the_numbers_that_it_has_alone(loaded, engine, architecture):
    model = loaded(engine, architecture)

    @settings(max_examples=25 if (engine, architecture) in SHARING else 8)
    @given(text_sets(), st.sampled_from(["", "Rain fell.", "The owls hunt by the river. " * 4]))
    def check(texts, context):
        for ids, together in zip(texts, model.score_many(texts, context), strict=True):
            assert ids_of(together.tokens) == ids
            assert numbers_of(together) == pytest.approx(
                numbers_of(model.score(ids, context)), abs=1e-3
            )

    check()


def rows_computed(model, monkeypatch, work):
    """Count the rows that went through the layers, and through the head."""
    passes = Passes(model, monkeypatch)
    with model.backend.scheduler.model_lock:  # so that all are submitted before the first step
        started = work()
    for analysis in started:
        list(analysis)
    layouts = [PassRows(chunks) for chunks in passes.pieces]
    return sum(len(each.ids) for each in layouts), sum(len(each.lm_head_rows) for each in layouts)


@pytest.mark.parametrize(("engine", "architecture"), SHARING)
def test_short_beginnings_go_through_the_model_and_its_head_once(
    loaded, engine, architecture, monkeypatch
):
    model = loaded(engine, architecture)
    texts = [[270 + a, 280 + b, 290 + c] for c in range(3) for b in range(4) for a in range(2)]
    distinct = 1 + 2 + 2 * 4 + 2 * 4 * 3  # the start token is the first
    assert rows_computed(model, monkeypatch, lambda: submitted(model, texts)) == (
        distinct,
        distinct,
    )


@pytest.mark.parametrize(("engine", "architecture"), [*SHARING, OTHERS[0]])
def test_a_long_beginning_is_read_once_without_the_prefix_cache(
    loaded, engine, architecture, monkeypatch
):
    model, stem = loaded(engine, architecture), [270 + n % 9 for n in range(400)]
    texts = [[*stem, 280 + n] for n in range(20)]
    rows, _ = rows_computed(model, monkeypatch, lambda: submitted(model, texts))
    assert rows <= len(stem) + 1 + 2 * len(texts)


def test_texts_share_a_pass_even_if_there_is_no_room_for_more_logits(loaded, monkeypatch):
    model = loaded(*SHARING[0])
    monkeypatch.setattr(model.backend.scheduler.budget, "max_shared_tokens", lambda _: 0)
    texts = [[270, 280 + n] for n in range(10)]
    assert rows_computed(model, monkeypatch, lambda: submitted(model, texts)) == (12, 12)


def test_a_partly_computed_text_goes_before_its_jobs_oldest():
    oldest = SimpleNamespace(job=1, ids=[270] * 50, computed=0)
    begun = SimpleNamespace(job=1, ids=[270] * 12, computed=4)
    engine = SimpleNamespace(shares_prefixes_in_pass=False)
    assert in_prefill_order([oldest, begun], engine) == [begun, oldest]


def test_other_requests_share_nothing(loaded, monkeypatch):
    model, text = loaded(*SHARING[0]), [270 + n % 9 for n in range(40)]
    rows, _ = rows_computed(
        model, monkeypatch, lambda: submitted(model, [text]) + submitted(model, [text])
    )
    assert rows == 2 * (1 + len(text))


def test_what_a_request_has_read_is_freed_with_it(loaded):
    model = loaded(*SHARING[0])
    model.score_choices("The owls hunt by the river. " * 4, ["Rain", "fell"])
    wait_until_idle(model)
    gc.collect()
    assert not model.backend.scheduler.prefix_cache._entries_by_group


def submitted(model, texts):
    job = model.job()
    return [start_now(score(job, ids, "", ScoreOptions())) for ids in texts]
