"""The one shape of analysis, and what is written once around it."""

from functools import partial

import pytest

from inference import analysis as shape
from inference.analyses.choices import choose_in_place
from inference.analyses.divergence import diverge
from inference.analyses.explanation import explain
from inference.analyses.lens import lens
from inference.analyses.suggestions import suggest
from inference.analysis import Progress, finish, parts_of, start_now, throttled
from inference.errors import InputError, Stopped
from inference.files.entry import Entry
from inference.records import Origin
from inference.scoring.scorer import score
from inference.serving.zero_gpu import seconds_for
from inference.settings import Sampling, ScoreOptions

TEXT = "the owls hunt. They hunt hunt by a river"
ANALYSES = {
    "score": score,
    "lens": lens,
    "suggest": suggest,
    "explain": partial(explain, token_index=-1),
    "choices": partial(choose_in_place, index=2, choices=["a", "b"]),
    "divergence": lambda job, *rest: diverge(job, job, *rest),
}


def counting(last, error=None):
    yield Progress(0, last)
    for number in range(1, last + 1):
        yield Progress(number, last, [number])
    if error:
        raise error
    return "result"


def test_steps_within_the_interval_are_told_as_one(monkeypatch):
    now = [0]
    monkeypatch.setattr(shape.time, "monotonic", lambda: now[0])

    def ticking():
        for step in counting(6):
            now[0] += 1
            yield step

    assert [*throttled(ticking(), lambda step: step.found, 2.5)] == [[], [1], [2, 3, 4], [5, 6]]
    assert finish(throttled(counting(3), lambda step: step, 60)) == "result"


def test_what_came_before_a_failure_is_not_lost():
    found = []
    with pytest.raises(InputError, match="late"):
        found += parts_of(throttled(counting(3, InputError("late")), lambda step: step, 60))
    assert found == [1, 2, 3]


@pytest.mark.parametrize("name", ANALYSES)
def test_each_analysis_shows_progress_and_can_be_stopped(model, name):
    steps, job = [], model.job()
    result = finish(ANALYSES[name](job, TEXT, "", ScoreOptions()), lambda *step: steps.append(step))
    assert steps == sorted(steps) and steps[0][0] == 0 < steps[-1][0] == steps[-1][1]
    assert next(result.rows())

    started = start_now(ANALYSES[name](job, TEXT, "", ScoreOptions()))
    job.cancel.set()
    with pytest.raises(Stopped):
        finish(started)


def test_zero_gpu_reserves_by_what_an_analysis_is_given():
    def beyond_the_start(analysis, *arguments):
        return seconds_for(analysis, arguments, 0) - 5

    text = "a" * 99_000  # about ten seconds
    assert beyond_the_start(score, text, "", ScoreOptions()) == 10
    assert beyond_the_start(lens, text, "", ScoreOptions()) == 20
    assert beyond_the_start(explain, text, "", ScoreOptions(), 3) == 40  # a window, 64 times
    assert beyond_the_start(score, [Entry(text, origin=Origin(item_text=text))] * 3) == 30
    assert beyond_the_start(score, "Hi", Sampling(max_new_tokens=990)) == 30
