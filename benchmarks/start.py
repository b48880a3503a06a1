"""How long whole processes take to start, against a plain script and against importing Gradio."""

import compileall
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx

from benchmarks.common import parser, print_table
from inference.settings import DEFAULT_MODEL

ROUNDS = 3
TEXT = "The cat sat on the mat."
OURS = [sys.executable, "-m", "token_surprise"]


def seconds_to_run(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def seconds_to_first_screen(model: str) -> float:
    """Start a server, and return the seconds until it serves the page."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, start = [*OURS, "serve", "--model", model, "--port", str(port)], time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        httpx.Client() as client,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    client.get(f"http://127.0.0.1:{port}/").raise_for_status()
                    return time.perf_counter() - start
                time.sleep(0.02)
            raise RuntimeError("The server ended.")
        finally:
            server.terminate()


def compared(name: str, ours: Callable[[], float], peer: Callable[[], float]) -> list[str]:
    """Return a table row from two functions that each return their seconds."""
    ours(), peer()  # so that the files are in the system's cache
    times = [(ours(), peer()) for _ in range(ROUNDS)]
    own, theirs = (statistics.median(each) for each in zip(*times, strict=True))
    return [name, f"{own:.1f} s", f"{theirs:.1f} s", f"{own / theirs:.2f}"]


def main() -> None:
    model = parser(__doc__, DEFAULT_MODEL).parse_args().model
    # pip has compiled the peers, but Python may have been told to leave a checkout uncompiled.
    for package in ("components", "inference", "token_surprise"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    script = str(Path(__file__).parent / "peers/with_transformers.py")
    scoring = compared(
        "score --text, against a plain script",
        partial(seconds_to_run, *OURS, "score", "--model", model, "--text", TEXT),
        partial(seconds_to_run, sys.executable, script, model, TEXT),
    )
    serving = compared(
        "serve to the first screen, against importing Gradio",
        partial(seconds_to_first_screen, model),
        partial(seconds_to_run, sys.executable, "-c", "import gradio"),
    )
    print_table(["Work", "Ours", "Peer", "Times as long"], [scoring, serving])


if __name__ == "__main__":
    main()
