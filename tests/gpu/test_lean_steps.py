"""A GPU spends its time launching small kernels and waiting for the host. A CPU can count both."""

import subprocess
import sys

import pytest
import torch

from inference.backends.local import budget, memory
from inference.backends.local.engines.batched.engine import decode_inputs
from inference.backends.local.engines.engine import Chunk
from tests.gpu.support import DEVICE, Operations, decoding, load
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
    return load().backend.scheduler.engine


def one_step(engine, replies, sampling):
    _, step = decoding(engine, [sampling] * replies)
    step()  # on CUDA this records the graph
    with Operations() as operations:
        step()
    return operations


@pytest.mark.parametrize("name", SAMPLINGS)
def test_sixteen_replies_take_hardly_more_operations_than_one(engine, name):
    one, sixteen = (len(one_step(engine, count, SAMPLINGS[name]).calls) for count in (1, 16))
    assert 20 < sixteen <= 1.2 * one


def test_each_layer_attends_once_for_all_replies(engine, monkeypatch):
    monkeypatch.setattr(engine, "_can_record", False)
    calls = one_step(engine, 16, {}).named("scaled_dot_product")
    assert len(calls) == engine.module.config.num_hidden_layers


@pytest.mark.parametrize("replies", [1, 16])
@pytest.mark.parametrize("name", SAMPLINGS)
def test_the_host_reads_once_a_step(engine, name, replies, monkeypatch):
    _, step = decoding(engine, [SAMPLINGS[name]] * replies)
    step()
    reads = []
    for method in HOST_READS:
        own = getattr(torch.Tensor, method)
        monkeypatch.setattr(torch.Tensor, method, lambda t, own=own: reads.append(own) or own(t))
    with Operations() as operations:
        step()
    assert [read.__name__ for read in reads] == ["cpu"]
    assert not any(map(operations.named, HIDDEN_HOST_READS))


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text", "gpt2"])
def test_a_decode_step_traces_without_a_graph_break(architecture):
    engine = load(architecture).backend.scheduler.engine
    sequences, _ = decoding(engine, [{}] * 3)
    inputs = decode_inputs([each.next_chunk(engine, 1) for each in sequences])
    inputs = torch.from_numpy(inputs).to(DEVICE)
    traced = torch.compile(engine.decode, fullgraph=True, backend="eager")
    with torch.inference_mode(), engine.our_attention():
        torch.testing.assert_close(traced(inputs), engine.decode(inputs))


def test_decode_steps_come_in_few_shapes(engine):
    page = engine.pool.take()
    shapes = {
        decode_inputs([Chunk([page] * pages, [5], 0, 1, 1)] * replies).shape
        for replies in range(1, 65)
        for pages in range(1, 33)
    }
    assert len(shapes) == 12 * 10


@pytest.mark.parametrize(("free", "tokens"), [(5e8, 256), (8e9, 1562), (7e10, 4096)])
def test_a_gpus_step_follows_its_free_memory(engine, free, tokens, monkeypatch):
    gpu = torch.device("cuda:1")
    monkeypatch.setattr(engine, "device", gpu)
    monkeypatch.setattr(engine, "spare_bytes", lambda: 0)
    monkeypatch.setattr(memory, "free_memory", lambda device: {gpu: free}[device])
    assert budget.Budget(engine, 128_000).prefill_tokens == tokens


def test_none_of_this_needs_the_pages_libraries():
    absent = ["gradio", "fastapi", "bitsandbytes", "json_stream", "openpyxl", "wcwidth"]
    absent += ["numba", "threadpoolctl"]  # only the tuned engine needs these
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "import benchmarks.gpu, tests.gpu.test_answers as tests\n"
        "print(tests.load().info.engine)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split() == [b"batched"]
