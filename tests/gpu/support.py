"""These tests run on the best device here. They need no download, no Gradio and no conftest."""

import tempfile
from functools import cache

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from inference.backends.local.hardware import choose_device
from inference.backends.local.sequence import Sequence
from inference.backends.local.step import take_step
from inference.backends.protocol import Cancel, Request
from inference.load import load_model
from inference.settings import LoadOptions, Sampling
from tests import tiny

DEVICE = choose_device("cuda:0" if torch.cuda.is_available() else "auto")
IDS = np.random.default_rng(0).integers(3, 300, 600).tolist()
_folders = tempfile.TemporaryDirectory()


@cache
def folder_of(architecture):
    tiny.save(f"{_folders.name}/{architecture}", architecture)
    return f"{_folders.name}/{architecture}"


def load(architecture="llama", engine="batched", precision="exact", **options):
    where = {"model": folder_of(architecture), "device": str(DEVICE)}
    return load_model(LoadOptions(**where, engine=engine, precision=precision, **options))


def decoding(engine, samplings):
    """Replies that have read their prompts, and a function that takes their next step."""
    sequences = [
        Sequence(Request(tuple(IDS[n : 2 * n + 9]), n + 9, Sampling(**each)), Cancel())
        for n, each in enumerate(samplings)
    ]

    @torch.inference_mode()
    def step():
        chunks = {each: each.next_chunk(engine, 100) for each in sequences}
        for (each, chunk), readings in zip(chunks.items(), take_step(engine, chunks), strict=True):
            each.advance(chunk.stop, readings)

    step()
    return sequences, step


class Operations(TorchDispatchMode):
    """Lists what torch is asked to do, each with its arguments and its result."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.calls.append((function, args, kwargs or {}, result))
        return result

    def named(self, part):
        return [call for call in self.calls if part in call[0].name()]


def record_without_cuda(_, work):
    """Acts as a CUDA graph does: a replay runs no Python of ours, and reuses the same memory."""
    with Operations() as recorded:
        work()
    assert not recorded.named("_local_scalar_dense") + recorded.named("aten::item")

    def replay():
        for function, args, kwargs, result in recorded.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    return replay
