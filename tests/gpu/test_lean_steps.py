"""A GPU spends its time launching small kernels and waiting for the host. A CPU can count both."""

import subprocess
import sys

import pytest
import torch

from benchmarks.steps import decoding
from inference.backends.local import device_memory
from inference.backends.local.engines.base import Chunk
from inference.backends.local.engines.batched import decode_kernel
from inference.backends.local.engines.batched.batched_engine import MIN_PAGES_PER_ROW, decode_inputs
from inference.backends.local.scheduling import kv_budget
from tests.gpu.support import DEVICE, IDS, load, prompts, with_stand_ins
from tests.helpers import ROOT

SAMPLINGS = {
    "greedy": {"temperature": 0},
    "usual": {},
    "all of it": {"top_k": 0, "min_p": 0.1, "repetition_penalty": 1.2, "show_sampling": True},
}
HOST_READS = ("cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__index__")
HIDDEN_HOST_READS = ("_local_scalar_dense", "aten::item", "nonzero", "masked_select", "unique")


@pytest.fixture(scope="module")
def engine():
    with with_stand_ins():
        yield load().backend.scheduler.engine


def one_step(engine, replies, sampling):
    step = decoding(engine, prompts(replies), **sampling)
    step()  # on CUDA this records the graph
    return step()


@pytest.mark.parametrize("name", SAMPLINGS)
def test_sixteen_replies_take_hardly_more_operations_than_one(engine, name):
    one, sixteen = (len(one_step(engine, count, SAMPLINGS[name]).calls) for count in (1, 16))
    assert 20 < sixteen <= 1.2 * one


@pytest.mark.skipif(DEVICE.type == "mps", reason="Apple's GPU gathers keys and values")
def test_a_step_allocates_the_same_after_a_long_text_as_after_a_short_one(engine, monkeypatch):
    monkeypatch.setattr(engine, "_can_record", False)

    def allocated(length):
        return decoding(engine, [IDS[:length]] * 4)().allocated_bytes()

    assert allocated(600) == allocated(10) > 0
    monkeypatch.setattr(decode_kernel, "kernel_for", lambda *_: None)
    monkeypatch.setattr(engine, "_has_decode_kernel", False)
    assert allocated(600) > 3 * allocated(10)


@pytest.mark.skipif(DEVICE.type == "mps", reason="Apple's GPU widens the weights")
def test_a_step_widens_no_weight_and_splits_shared_rows_once(engine, monkeypatch):
    monkeypatch.setattr(engine, "_can_record", False)
    step, layers = one_step(engine, 1, {}), engine.layer_count
    assert len(step.named("mm.dtype")) == 7 * layers + 1
    assert len(step.named("diff")) == 4 * layers + 1
    assert step.allocated_bytes() < sum(each.nbytes for each in engine.module.parameters()) / 4


@pytest.mark.parametrize("replies", [1, 16])
@pytest.mark.parametrize("name", SAMPLINGS)
def test_the_host_reads_once_a_step(engine, name, replies, monkeypatch):
    step = decoding(engine, prompts(replies), **SAMPLINGS[name])
    step()
    reads = []
    for method in HOST_READS:
        own = getattr(torch.Tensor, method)
        monkeypatch.setattr(torch.Tensor, method, lambda t, own=own: reads.append(own) or own(t))
    operations = step()
    assert [read.__name__ for read in reads] == ["cpu"]
    assert not any(map(operations.named, HIDDEN_HOST_READS))


def test_decode_steps_come_in_few_shapes(engine):
    page = engine.pool.take()
    shapes = {
        decode_inputs([Chunk([page] * pages, [5], 0, 1, 1)] * replies, MIN_PAGES_PER_ROW).shape
        for replies in range(1, 65)
        for pages in range(1, 129)
    }
    assert len(shapes) == 12


@pytest.mark.parametrize(("free", "tokens"), [(5e8, 97), (8e9, 1562), (7e10, 4096)])
def test_a_gpus_step_follows_its_free_memory(engine, free, tokens, monkeypatch):
    gpu = torch.device("cuda:1")
    monkeypatch.setattr(engine, "device", gpu)
    monkeypatch.setattr(engine, "spare_bytes", lambda: 0)
    monkeypatch.setattr(device_memory, "free_memory", lambda device: {gpu: free}[device])
    assert kv_budget.KVBudget(engine, 128_000).prefill_tokens == tokens


@pytest.mark.own_environment
def test_none_of_this_needs_the_pages_libraries():
    absent = ["gradio", "fastapi", "bitsandbytes", "json_stream", "openpyxl", "wcwidth"]
    absent += ["numba", "threadpoolctl"]  # only the tuned engine needs these
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "import benchmarks.gpu, tests.gpu.test_answers as tests\n"
        "print(tests.load().info.engine)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split() == [b"batched"]
