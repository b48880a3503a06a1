"""These tests run on the best device here. They need no download, no Gradio and no conftest."""

import tempfile
from contextlib import nullcontext
from functools import cache

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from benchmarks.steps import Operations, as_on_cuda
from inference.backends.local.hardware import choose_device
from inference.load import load_model
from inference.settings import LoadOptions
from tests import tiny

DEVICE = choose_device("cuda:0" if torch.cuda.is_available() else "auto")
IDS = np.random.default_rng(0).integers(3, 300, 600).tolist()
_folders = tempfile.TemporaryDirectory()


@cache
def folder_of(architecture, dtype):
    folder = f"{_folders.name}/{architecture}-{dtype}"
    tiny.save(folder, architecture, dtype=dtype)
    return folder


def load(architecture="llama", engine="batched", dtype=torch.bfloat16, **options):
    where = {"model": folder_of(architecture, dtype), "device": str(DEVICE)}
    return load_model(LoadOptions(**where, engine=engine, **options))


def prompts(count):
    return [IDS[n : 2 * n + 9] for n in range(count)]


def with_stand_ins():
    """A GPU needs none."""
    return as_on_cuda() if DEVICE.type == "cpu" else nullcontext()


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
