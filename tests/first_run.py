"""Does what a newcomer does first, with the installed command: starts the page, and scores a text.

It needs no browser and no pytest, so that it can run on any system.
"""

import subprocess
import sys

import httpx

from tests.helpers import SMOL, free_port, server_process


def first_run(command="token-surprise", model=SMOL):
    text = "The cat sat on the mat."
    printed = subprocess.check_output([command, "score", "--model", model, "--text", text])
    assert b"tokens scored" in printed
    port = free_port()
    with server_process([command, "serve", "--model", model, "--port", str(port)], port) as address:
        assert "Token Surprise" in httpx.get(address).text
        scores = httpx.post(f"{address}/v1/score", json={"text": text}, timeout=600).json()
        assert scores["summary"]["bits"] > 0


if __name__ == "__main__":
    first_run(*sys.argv[1:])
