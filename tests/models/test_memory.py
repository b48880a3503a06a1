"""Memory is counted in bytes, against what the device or the container really has free."""

import pytest
import torch

import token_surprise
from inference.backends.local import device_memory
from inference.backends.local.scheduling import sequence
from tests.helpers import Passes, ids_of, limit_running_tokens, logprobs_of, wait_until_idle
from token_surprise import InputError

CPU = torch.device("cpu")
SHORT = {"max_new_tokens": 20, "ignore_eos": True}
CONTAINERS = {
    "version 2": (
        "0::/\n",
        {
            "memory.max": "9000",
            "memory.current": "7000",
            "memory.stat": "inactive_file 1000",
        },
    ),
    "a limit on the group above": (
        "0::/pod/app\n",
        {
            "pod/app/memory.max": "max",
            "pod/memory.max": "9000",
            "pod/memory.current": "6000",
            "pod/memory.stat": "anon 6000\ninactive_file 0",
        },
    ),
    "version 1, which sees its group as the root": (
        "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
        {
            "memory/memory.limit_in_bytes": "9000",
            "memory/memory.usage_in_bytes": "6500",
            "memory/memory.stat": "total_inactive_file 500",
        },
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_has_free_its_limit_less_what_it_uses(name, tmp_path, monkeypatch):
    own, files = CONTAINERS[name]
    for path, text in {"own": own, **files}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n" * (path != "own"))
    monkeypatch.setattr(device_memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(device_memory, "CGROUP_ROOT", tmp_path)
    assert device_memory.free_memory(CPU) == 3000


def test_one_gpu_is_not_credited_with_the_others_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: ([100, 5000][index], 80_000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda index: 30)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda index: 20)
    free = [device_memory.free_memory(torch.device(name)) for name in ("cuda:0", "cuda:1", "cuda")]
    assert free == [110, 5010, 5120]


@pytest.mark.parametrize("engine", ["auto", "batched", "plain"])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gpt2"])
def test_a_tokens_bytes_are_those_of_the_real_cache(tiny_folder, architecture, engine):
    model = token_surprise.load(tiny_folder(architecture), device="cpu", engine=engine)
    list(model.generate([270] * 512, max_new_tokens=1))
    wait_until_idle(model)
    scheduler = model.backend.scheduler
    assert scheduler.prefix_cache.bytes == pytest.approx(
        512 * scheduler.budget.token_bytes, rel=0.02
    )


def test_fewer_replies_run_together_where_a_token_takes_more_bytes(tiny_folder, monkeypatch):
    def most_together(architecture):
        model = token_surprise.load(tiny_folder(architecture), device="cpu")
        with monkeypatch.context() as patch:
            patch.setattr(device_memory, "free_memory", lambda device: 200_000)
            passes = Passes(model, patch)
            passes.hold_at(1)
            replies = [model.generate([270 + n], **SHORT) for n in range(9)]
            passes.release()
            assert [len(list(reply)) for reply in replies] == [20] * 9
        return max(map(len, passes.pieces))

    assert 1 < most_together("gpt2") < most_together("llama") < 9  # 2 kB and 1 kB a token


def test_a_text_that_cannot_fit_is_refused_with_the_sizes(model, monkeypatch):
    monkeypatch.setattr(device_memory, "free_memory", lambda device: 300_000)
    with pytest.raises(InputError, match=r"601 tokens need 0\.615 MB, and 0\.3 MB is free"):
        model.score([270] * 600)
    assert model.score("Owls").summary.bits > 0


def test_the_prefix_cache_gives_way_to_running_requests(model, monkeypatch):
    for token in (270, 271, 272):
        model.score([token] * 500)
    wait_until_idle(model)
    before = model.backend.scheduler.prefix_cache.bytes
    monkeypatch.setattr(device_memory, "free_memory", lambda device: 0)
    model.score("Owls")
    assert model.backend.scheduler.prefix_cache.bytes <= before / 2


@pytest.mark.parametrize("engine", ["auto", "batched", "plain"])
def test_a_long_reply_reads_each_token_once(tiny_folder, engine, monkeypatch):
    model = token_surprise.load(tiny_folder(), device="cpu", engine=engine, cache_mb=0)
    settings = {"max_new_tokens": 70, "seed": 1, "ignore_eos": True}
    whole = list(model.generate([270, 271], **settings))
    monkeypatch.setattr(sequence, "RESERVED_TOKENS", 20)
    monkeypatch.setattr(model.backend.scheduler.engine, "cheap_rows", 1)  # no drafts to read too
    passes = Passes(model, monkeypatch)
    in_parts = list(model.generate([270, 271], **settings))
    assert sum(piece.stop - piece.start for pieces in passes.pieces for piece in pieces) == 71
    assert ids_of(in_parts) == ids_of(whole)
    assert logprobs_of(in_parts) == pytest.approx(logprobs_of(whole), abs=1e-4)


@pytest.mark.parametrize("cache_mb", [0, 512])
def test_replies_that_outgrow_the_memory_take_turns(tiny_folder, cache_mb, monkeypatch):
    model = token_surprise.load(tiny_folder(), device="cpu", engine="batched", cache_mb=cache_mb)

    def start(seed):
        return model.generate([270 + seed], max_new_tokens=70, seed=seed, ignore_eos=True)

    alone = [ids_of(start(seed)) for seed in range(3)]
    monkeypatch.setattr(sequence, "RESERVED_TOKENS", 20)
    limit_running_tokens(model, 100, monkeypatch)
    passes = Passes(model, monkeypatch)
    passes.hold_at(1)
    replies = [start(seed) for seed in range(3)]
    passes.release()
    assert list(map(ids_of, replies)) == alone
    assert max(map(len, passes.pieces)) > 1
    assert max(sum(piece.stop for piece in pieces) for pieces in passes.pieces) <= 100


def test_only_a_replys_tokens_count_as_written(model):
    model.score([270] * 900)
    model.explain("Owls hunt. Rain fell. Boats sail", -1)
    list(model.generate("Owls", **SHORT))
    wait_until_idle(model)
    assert model.backend.activity().tokens_written == 20
