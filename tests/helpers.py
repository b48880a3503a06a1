import shutil
import socket
import subprocess
import sysconfig
import threading
import time
import urllib.request
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from inference.analysis import start_now
from inference.scoring.scorer import score
from inference.settings import ScoreOptions

ROOT = Path(__file__).parent.parent
GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
PYTHIA = "EleutherAI/pythia-70m"
PROSE = (
    "The lighthouse keeper climbed the stairs at dusk, as she had for thirty years.\n\n"
    "Her café crème had gone cold;  the gulls 🦔 were quiet. 世界 was a long way off."
)


def user(content):
    return [{"role": "user", "content": content}]


def text_of(tokens):
    return "".join(token.text for token in tokens)


def ids_of(tokens):
    return [token.id for token in tokens]


def logprobs_of(tokens):
    return [token.logprob for token in tokens]


def start_scoring(model, text, cancel=None):
    """Submit a text, and give the analysis, for a test to `finish` later."""
    return start_now(score(model.job(cancel), text, "", ScoreOptions()))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def wait_until_idle(model):
    wait_until(lambda: model.backend.scheduler._thread is None)


def limit_running_tokens(model, count, monkeypatch):
    """As if the memory held the keys and values of only so many tokens."""
    budget = model.backend.scheduler.budget
    monkeypatch.setattr(type(budget), "capacity", lambda *_: count * budget.token_bytes)


class Passes:
    """Watches a model's forward passes. A test may hold them, or change their logits."""

    def __init__(self, model, monkeypatch):
        self.pieces = []
        self.change = lambda pieces, logits: logits
        self._hold_at = None
        self._changed = threading.Condition()
        self._scheduler, self._monkeypatch = model.backend.scheduler, monkeypatch
        self._engine = engine = self._scheduler.engine
        forward = engine.forward

        def watched(pieces):
            with self._changed:
                self.pieces.append(pieces)
                self._changed.wait_for(lambda: len(self) != self._hold_at, 60)
            return self.change(pieces, forward(pieces))

        monkeypatch.setattr(engine, "forward", watched)

    def __len__(self):
        return len(self.pieces)

    def hold_at(self, number):
        """Make the pass with this number wait for `release`. One that is waiting goes on."""
        with self._changed:
            self._hold_at = number
            self._changed.notify_all()

    def wait_until_held(self):
        wait_until(lambda: len(self) == self._hold_at)

    def release(self):
        self.hold_at(None)

    def release_once_stopped(self):
        """Let the waiting pass go on, but only when the request to stop has reached the model."""
        wait_until(lambda: all(job.cancelled for job in self._scheduler._running))
        self.release()

    def make_it_say(self, ids):
        """Each reply is `ids` in turn, whatever the prompt."""
        said = []
        self._monkeypatch.setattr(self._engine, "cheap_rows", 1)  # one token to a pass

        def change(pieces, logits):
            if not len(logits):
                return logits
            forced = torch.zeros_like(logits)
            forced[-1, ids[len(said) % len(ids)]] = 50
            said.append(None)
            return forced

        self.change = change


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server_process(command, port, path="/", **options):
    """Run a command that serves the page on `port`, and give its address once it answers."""
    address = f"http://127.0.0.1:{port}"
    process = subprocess.Popen(command, **options)

    def answers():
        assert process.poll() is None, "the server ended"
        try:
            return urllib.request.urlopen(address + path, timeout=10).status == 200
        except OSError:
            time.sleep(0.2)

    try:
        wait_until(answers, 240)
        yield address
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children():  # ZeroGPU's workers would stay
                child.kill()
        process.terminate()
        process.wait(30)


def copy_of_repository(folder):
    """The files that a clone would have, with the changes not yet committed."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def environment_with_our_libraries(folder):
    """A virtual environment that has our dependencies, but not Token Surprise. Gives its `bin`."""
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"
