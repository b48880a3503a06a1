import gc
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from inference.errors import InputError
from inference.loading.load import load_model
from inference.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import wait_until, wait_until_idle


@pytest.fixture
def pool_for(tiny_folder):
    options = LoadOptions(model=tiny_folder(), device="cpu")
    sizes = []
    load_model(options, sizes.append)
    return lambda count: ModelPool(dict.fromkeys("abc", options), (count + 0.5) * sizes[0])


def use(pool, name):
    with pool.use(name) as model:
        model.score("Owls hunt by the river at night, and sail home.")
        wait_until_idle(model)
        return weakref.ref(model.backend.scheduler.runner)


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
            other = threads.submit(use, pool, "b")
            assert not wait([other], timeout=1).done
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


def test_steady_use_of_one_model_does_not_keep_another_out(pool_for):
    pool = pool_for(1)
    with ThreadPoolExecutor() as threads:
        with pool.use("a"):
            other = threads.submit(use, pool, "b")
            wait_until(lambda: pool._draining)
            later = threads.submit(use, pool, "a")
            assert not wait([other, later], timeout=0.5).done
        other.result(60), later.result(60)
