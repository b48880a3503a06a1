"""Devices that no test machine has. What torch does on each is played by a stand-in on the CPU."""

import gc
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
import transformers

import token_surprise
from inference.backends.local import device_memory, hardware, loading
from inference.backends.local.engines.batched import cuda_graphs
from inference.backends.local.engines.batched.batched_engine import BatchedEngine
from inference.backends.local.kernels import half_matmul
from inference.hub import weights
from inference.hub.source import find_source
from inference.hub.weight_formats import WeightFormat
from inference.settings import LoadOptions
from tests import tiny
from tests.reference import assert_matches_plain, plain_model
from token_surprise import InputError

IDS = list(range(260, 300))
PYPI = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
P100, V100, T4, RTX_4090, LATER = (6, 0), (7, 0), (7, 5), (8, 9), (13, 0)


@pytest.fixture(scope="module")
def half_folder(tmp_path_factory):
    tiny.save(path := tmp_path_factory.mktemp("bfloat16"), "llama", dtype=torch.bfloat16)
    return str(path)


@pytest.fixture
def gpus(monkeypatch):
    def install(*capabilities):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: PYPI)

    return install


def test_a_mac_takes_the_cpu_unless_its_gpu_is_asked_for(gpus, monkeypatch):
    gpus()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [str(hardware.choose_device(name)) for name in ("auto", "mps")] == ["cpu", "mps"]


@pytest.mark.parametrize(
    ("present", "chosen"),
    [
        ([T4], "cuda"),
        ([RTX_4090, LATER], "cuda"),
        ([P100], "cpu"),
        ([V100, V100], "cpu"),
        ([P100, RTX_4090], "cuda:1"),
    ],
)
def test_auto_takes_only_gpus_that_torch_has_kernels_for(present, chosen, gpus):
    gpus(*present)
    assert str(hardware.choose_device("auto")) == chosen


def test_an_old_gpu_is_passed_over_with_the_reason(gpus, half_folder):
    gpus(P100)
    why = "has no kernels for the Tesla (sm_60)"
    model = token_surprise.load(half_folder)
    assert (model.info.device, why in model.info.notice) == ("cpu", True)
    assert token_surprise.load(half_folder, device="cpu").info.notice is None
    for name in ("cuda", "cuda:0"):
        with pytest.raises(InputError, match="no kernels for the Tesla"):
            token_surprise.load(half_folder, device=name)


@pytest.mark.parametrize(("count", "why"), [(0, "built without CUDA"), (1, "driver")])
def test_a_gpu_that_torch_cannot_reach_is_explained(count, why, gpus, half_folder, monkeypatch):
    gpus()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: bool(count))
    monkeypatch.setattr("shutil.which", lambda name: name == "nvidia-smi")
    assert why in token_surprise.load(half_folder).info.notice


def test_no_product_is_written_straight_into_a_slice(half_folder, monkeypatch):
    """Before macOS 26, Apple's GPU leaves such a slice as it was."""
    mm = torch.mm

    def as_on_a_mac(left, right, out=None):
        return mm(left, right, out=out) if out is None or out.is_contiguous() else out.zero_()

    monkeypatch.setattr(torch, "mm", as_on_a_mac)
    monkeypatch.setattr(half_matmul, "cpu_kernels", lambda: None)
    monkeypatch.setattr(half_matmul, "CPU_SLICE_VALUES", 128 * 200)  # only the head is larger
    model = token_surprise.load(half_folder, device="cpu", engine="batched")
    assert_matches_plain(model.score(IDS).tokens, plain_model(half_folder), [1])


def test_weights_reach_apples_gpu_by_way_of_the_cpu(half_folder, monkeypatch):
    moves = []
    monkeypatch.setattr(transformers.PreTrainedModel, "to", lambda m, to: moves.append(to) or m)
    options, mps = LoadOptions(model=half_folder), torch.device("mps")
    module = weights.load_weights(options, find_source(options), mps, WeightFormat())
    assert (module.device.type, moves) == ("cpu", [mps])


def test_one_thread_at_a_time_uses_a_device_that_is_not_thread_safe(half_folder, monkeypatch):
    inside, overlaps = set(), []

    def watched(function):
        def run(*given, **options):
            inside.add(own := threading.get_ident())
            time.sleep(0.002)
            overlaps.append(len(inside) > 1)
            try:
                return function(*given, **options)
            finally:
                inside.discard(own)

        return run

    monkeypatch.setattr("inference.backends.local.model_lock.NOT_THREAD_SAFE", ("cpu",))
    for name in ("forward", "reduce", "copy_cache", "on_idle"):
        monkeypatch.setattr(BatchedEngine, name, watched(getattr(BatchedEngine, name)))
    monkeypatch.setattr(loading, "load_weights", watched(loading.load_weights))

    def load_and_write(_):
        model = token_surprise.load(half_folder, device="cpu", engine="batched")
        return [len(list(model.generate(IDS, max_new_tokens=20, ignore_eos=True))) for _ in "ab"]

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(load_and_write, range(3))) == [[20, 20]] * 3
    assert overlaps.count(True) == 0 < len(overlaps)


@pytest.fixture
def fake_cuda(monkeypatch):
    """torch has 32 streams. Dropping a graph frees the workspace of every graph of its stream."""
    workspaces, handles = {}, itertools.cycle(range(32))

    class Graph:
        def replay(self):
            assert workspaces.get(self.handle) is self.workspace, "it replays into freed memory"

        def pool(self):
            return None

        def __del__(self):
            workspaces.pop(self.handle, None)

    @contextmanager
    def record(graph, pool, stream, **_):
        graph.handle = stream.cuda_stream
        graph.workspace = workspaces.setdefault(graph.handle, object())
        yield
        if record.fails:
            raise RuntimeError("this step cannot be recorded")

    def stream(handle):
        return SimpleNamespace(cuda_stream=handle, wait_stream=lambda _: None)

    record.fails = False
    stand_ins = {"CUDAGraph": Graph, "graph": record, "Stream": lambda _: stream(next(handles))}
    stand_ins |= {
        "device": nullcontext,
        "stream": nullcontext,
        "current_stream": lambda: stream(-1),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return record


def test_dropping_one_models_graphs_spoils_no_others(fake_cuda):
    def step_of(model, rows=1):
        return model.run(torch.neg, torch.ones(rows))

    step_of(steady := cuda_graphs.Graphs(torch.device("cpu")))
    for _ in range(70):  # the other model's pool is resized again and again
        step_of(cuda_graphs.Graphs(torch.device("cpu")))
        assert step_of(steady) == -1
    fake_cuda.fails = True
    step_of(steady, rows=2)
    gc.collect()
    assert step_of(steady) == -1


@pytest.mark.parametrize(
    ("gpu", "free", "held"),
    [(T4, 9, torch.float32), (T4, 7, torch.bfloat16), (RTX_4090, 9, torch.bfloat16)],
)
def test_a_t4_holds_float32_if_it_has_room(gpu, free, held, gpus, half_folder, monkeypatch):
    """`free` is in bytes for each weight."""
    count, formats = plain_model(half_folder).num_parameters(), []

    def load_weights(options, source, device, wanted):
        formats.append(wanted.matrix_dtype)
        raise InputError("There is no GPU to load them onto.")

    gpus(gpu)
    monkeypatch.setattr(device_memory, "free_memory", lambda _: free * count)
    monkeypatch.setattr(loading, "load_weights", load_weights)
    reserved = []
    with pytest.raises(InputError, match="no GPU to load"):
        loading.load_local(LoadOptions(model=half_folder, cache_mb=0), reserved.append, 0)
    assert formats == [held]
    assert reserved == [pytest.approx(held.itemsize * count, rel=0.02)]


def on_tensor_cores(left, right, out_dtype):
    """Add 16 exact products at a time to a float32 sum, which is rounded towards zero."""
    total = torch.zeros(len(left), right.shape[1])
    for a, b in zip(left.double().split(16, 1), right.double().split(16), strict=True):
        exact = total + a @ b
        total = exact.float()
        total = torch.where(total.abs() > exact.abs(), total.nextafter(total * 0), total)
    return total


@pytest.mark.parametrize("depth", [512, 4096, 14_336, 28_672])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_split_products_error_does_not_grow_with_its_depth(depth, dtype, monkeypatch):
    monkeypatch.setattr(torch, "mm", on_tensor_cores)
    torch.manual_seed(0)
    rows, weight = torch.randn(3, depth), torch.randn(depth, 64).to(dtype)
    expected = rows.double() @ weight.double()
    error = (half_matmul.SplitMatmul()(rows, weight) - expected).abs().max() / expected.abs().max()
    assert error < 3e-6


def test_the_split_product_is_tried_at_the_models_own_depth(tmp_path, monkeypatch, caplog):
    def wrong_when_deep(left, right, out_dtype):
        return left.float() @ right.float() * (1.00002 if len(right) > 512 else 1)

    tiny.save(tmp_path, "llama", dtype=torch.bfloat16, intermediate_size=768)
    monkeypatch.setattr(half_matmul, "has_tensor_cores", lambda _: True)
    monkeypatch.setattr(torch, "mm", wrong_when_deep)
    assert token_surprise.load(tmp_path, device="cpu", engine="batched").info.engine == "batched"
    assert "The split matmul is not used" in caplog.text
