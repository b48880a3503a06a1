"""Runs `app.py` under the real `spaces` package, on a machine without a GPU.

Its emulation of CUDA, its packing of the weights and its forked workers are all real. Only the
last step is replaced, in which a worker would move the weights to its GPU.
"""

import runpy
import sys

import torch

if not torch.version.cuda:  # `spaces` expects a build for CUDA
    torch.version.cuda, torch._C._cuda_init, torch.cuda._is_in_bad_fork = "12.8", None, bool

from spaces.zero import torch as host
from spaces.zero.torch import patching


def move_to_the_cpu(callback=None):
    for pack in patching.tensor_packs:
        with open(pack.path(), "rb") as file:
            small = [entry for batch in pack.batches for entry in batch]
            for shape, size, padded_size in [*small, *pack.big_tensors]:
                data = torch.frombuffer(bytearray(file.read(padded_size))[:size], dtype=shape.dtype)
                for fake in pack.fakes[shape]:
                    fake.data = data.as_strided(shape.shape, shape.stride())


host.init, host.move = lambda uuid: None, move_to_the_cpu
sys.argv = ["app.py"]
sys.path.insert(0, "")
runpy.run_path("app.py", run_name="__main__")
