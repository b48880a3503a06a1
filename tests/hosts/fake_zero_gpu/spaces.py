"""Stands in for the `spaces` package, with the rules that ZeroGPU enforces.

A decorated call runs in a forked process; what goes in and out is pickled; only a `gr.Error`
keeps its message; and the model may run nowhere else.
"""

import inspect
import multiprocessing
import os
import pickle
import sys
import threading
from pathlib import Path

assert "torch" not in sys.modules, "`spaces` must be imported before torch"

import gradio as gr  # noqa: E402
import torch  # noqa: E402

LOG = Path(os.environ["FAKE_ZERO_GPU_LOG"])
MAIN_PROCESS = os.getpid()


def log(event):
    with LOG.open("a") as file:
        print(event, file=file)


def watch(frame, event, _):
    """Every pass, on any path, goes through the scheduler's `_compute`."""
    if event == "call" and frame.f_code.co_name == "_compute":
        log("pass outside" if os.getpid() == MAIN_PROCESS else "pass")


def watch_module(*_):
    if os.getpid() == MAIN_PROCESS:
        log("pass outside")


threading.setprofile(watch)
torch.nn.modules.module.register_module_forward_pre_hook(watch_module)


def GPU(function):
    assert inspect.isgeneratorfunction(function)
    context = multiprocessing.get_context("fork")

    def work(arguments, results, stop):
        try:
            items = function(*pickle.loads(arguments))
            for item in items:
                if stop.is_set():
                    items.close()
                    break
                results.put(pickle.dumps(item))
        except Exception as error:
            results.put(pickle.dumps(type(error).__name__))
        results.put(None)
        log("stopped" if stop.is_set() else "finished")

    def decorated(*arguments):
        if "over quota" in repr(arguments):
            raise gr.Error('You have exceeded your <a href="/quota">GPU quota</a>.')
        results, stop = context.Queue(), context.Event()
        context.Process(
            target=work, args=(pickle.dumps(arguments), results, stop), daemon=True
        ).start()
        try:
            while (result := results.get()) is not None:
                if isinstance(item := pickle.loads(result), str):
                    raise gr.Error(item)
                yield item
        finally:
            stop.set()

    return decorated
