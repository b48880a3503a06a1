import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from inference.backends.protocol import Cancel
from inference.errors import InputError
from inference.load import load_model
from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import wait_until, wait_until_idle


@pytest.fixture
def pool_for(tiny_folder):
    options = LoadOptions(model=tiny_folder(), device="cpu")
    sizes = []
    load_model(options, sizes.append)
    return lambda count: ModelPool(dict.fromkeys("abc", options), (count + 0.5) * sizes[0])


def use(pool, name, cancel=None):
    with pool.use(name, cancel) as model:
        model.score("Owls hunt by the river at night, and sail home.")
        wait_until_idle(model)
        return weakref.ref(model.backend.scheduler.engine)


def start_waiting(threads, pool, name, cancel=None):
    """Ask for a model, and return only once its loading waits for another one's memory."""
    is_waiting, wait = threading.Event(), pool._changed.wait

    def watched(timeout=None):
        if timeout is None:  # every other wait is for a moment
            is_waiting.set()
        return wait(timeout)

    pool._changed.wait = watched
    asked = threads.submit(use, pool, name, cancel)
    wait_until(lambda: is_waiting.is_set() or asked.done())
    assert not asked.done()
    return asked


def test_models_load_on_first_use_and_the_least_recently_used_is_freed(pool_for):
    pool = pool_for(2)
    assert not pool.is_loaded("a")
    a, b = use(pool, "a"), use(pool, "b")
    assert use(pool, "a")() is a()
    use(pool, "c")
    gc.collect()
    assert [pool.is_loaded(name) for name in "abc"] == [True, False, True]
    assert b() is None


def test_a_model_in_use_is_never_dropped(pool_for):
    pool = pool_for(1)
    with ThreadPoolExecutor() as threads:
        with pool.use("a"):
            other = start_waiting(threads, pool, "b")
            assert pool.is_loaded("a")
        other.result(60)
    assert [pool.is_loaded(name) for name in "ab"] == [False, True]


def test_only_the_operators_models_load(pool_for, tiny_folder):
    with pytest.raises(InputError, match="does not offer"):
        use(pool_for(1), tiny_folder())


def test_load_all_ignores_the_budget(pool_for):
    pool = pool_for(1)
    pool.load_all()
    assert all(map(pool.is_loaded, "abc"))


def test_a_model_answers_while_another_waits_for_it_but_not_for_ever(pool_for):
    pool = pool_for(1)
    with ThreadPoolExecutor() as threads, ExitStack() as first:
        first.enter_context(pool.use("a"))
        other = start_waiting(threads, pool, "b")
        assert threads.submit(use, pool, "a").result(60)()
        with pool.use("a"):
            first.close()
            wait_until(lambda: pool._is_leaving("a"))
            with closing(pool.lease_together(["a"])) as attempts:
                assert next(attempts) is None
            later = threads.submit(use, pool, "a")
            assert not other.done()
        other.result(60), later.result(60)


def test_a_swap_that_nobody_waits_for_is_called_off(pool_for):
    pool, cancel = pool_for(1), Cancel()
    with ThreadPoolExecutor() as threads, pool.use("a") as model:
        other = start_waiting(threads, pool, "b", cancel)
        cancel.set()
        with pytest.raises(InputError, match="stopped"):
            other.result(60)
        wait_until(lambda: "b" not in pool._slots)
    assert pool.loaded() == {"a": model}


def test_a_model_that_fits_does_not_wait_behind_a_swap(tiny_folder):
    sizes = {"a": 400, "b": 400, "small": 1}
    offered = {n: LoadOptions(model=tiny_folder(), cache_mb=mb) for n, mb in sizes.items()}
    pool = ModelPool(offered, 500e6)
    with ThreadPoolExecutor() as threads, pool.use("a"):
        other = start_waiting(threads, pool, "b")
        threads.submit(use, pool, "small").result(60)
        assert not other.done()


def test_no_model_is_dropped_for_one_that_cannot_load(tiny_folder):
    options = LoadOptions(model=tiny_folder(), device="cpu")
    pool = ModelPool({"a": options, "b": replace(options, adapter="./nowhere")}, 1)
    use(pool, "a")
    with pytest.raises(InputError, match="no folder"):
        use(pool, "b")
    assert pool.is_loaded("a")
