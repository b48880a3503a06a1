"""The pool on a machine with two GPUs. The GPUs and the models are stand-ins."""

import pytest
import torch

from inference.backends.local import device_memory
from inference.errors import NoMemoryForBoth, in_gigabytes
from inference.serving import model_memory
from inference.serving import pool as pools
from inference.settings import LoadOptions

ROOM = [100, 200]  # for models, on each GPU


@pytest.fixture
def pool_of(monkeypatch):
    """Takes each model as its device and its size. `reclaimable` notes what loading was told."""

    def load(options, make_room, reclaimable):
        make.reclaimable = reclaimable
        make_room(options.cache_mb)
        return object()

    def make(**models):
        offered = {n: LoadOptions(device=d, cache_mb=size) for n, (d, size) in models.items()}
        return pools.ModelPool(offered)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(ROOM))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90"])
    monkeypatch.setattr(device_memory, "_free_on_gpu", ROOM.__getitem__)
    monkeypatch.setattr(model_memory, "BUDGET_SHARE", 1)
    monkeypatch.setattr(pools, "load_model", load)
    monkeypatch.setattr(pools, "planned_bytes", lambda options: options.cache_mb)
    return make


def loaded_after(pool, names):
    for name in names:
        with pool.use(name):
            pass
    return "".join(sorted(pool.loaded()))


def test_each_gpu_has_its_own_budget(pool_of):
    pool = pool_of(a=("cuda:0", 80), b=("cuda:1", 90), c=("cuda:1", 90), d=("cuda:0", 80))
    assert loaded_after(pool, "abc") == "abc"
    assert loaded_after(pool, "d") == "bcd"


def test_a_model_that_is_spread_counts_on_every_gpu(pool_of):
    pool = pool_of(s=("cuda", 120), a=("cuda:1", 130), b=("cuda:0", 50), t=("auto", 150))
    assert loaded_after(pool, "sa") == "as"
    assert loaded_after(pool, "b") == "ab"
    assert loaded_after(pool, "t") == "bt"


def test_two_models_fit_together_on_a_gpu_each(pool_of):
    pool = pool_of(a=("cuda:0", 80), b=("cuda:1", 150), c=("cuda:1", 150))
    with pool.use_together("ab") as models:
        assert len(models) == 2
    with pytest.raises(NoMemoryForBoth), pool.use_together("bc"):
        pass


def test_only_models_on_its_own_device_could_make_room_for_one(pool_of):
    pool = pool_of(a=("cuda:0", 10), b=("cpu", 20), c=("cuda:1", 40), d=("cuda:1", 50))
    loaded_after(pool, "abcd")
    assert pool_of.reclaimable == 40


@pytest.mark.parametrize(
    ("count", "expected"), [(20, "0 MB"), (999_400_000, "999 MB"), (999_600_000, "1.0 GB")]
)
def test_a_size_is_written_without_an_exponent(count, expected):
    assert in_gigabytes(count) == expected
