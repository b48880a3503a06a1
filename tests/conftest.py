import gc
import os
import shutil
import ssl
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

import token_surprise
from inference.backends.factory import load_backend
from inference.settings import LoadOptions
from tests import tiny
from tests.browser import visitors
from tests.browser.controls import Controls
from tests.helpers import BERT, GPT2, PYTHIA, ROOT, SMOL
from tests.servers import serving

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")

for variable in [name for name in os.environ if name.startswith("TOKEN_SURPRISE_")]:
    if variable != "TOKEN_SURPRISE_TEST_DATA":
        del os.environ[variable]
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
gc.set_threshold(200_000)  # the libraries make millions of objects, which are slow to search
ssl.create_default_context = cache(ssl.create_default_context)  # each HTTP client would take 20 ms

SHARED_MODELS = {"gpt2": GPT2, "smol": SMOL, "bert": BERT, "pythia": PYTHIA}


def pytest_configure(config):
    config.pluginmanager.register(Controls(), "controls")


def pytest_addoption(parser):
    parser.addoption("--all-pairs", action="store_true", help="All of BLiMP's, not every tenth.")
    parser.addoption("--swap-installs", action="store_true", help="Swap the wheel and the git URL.")
    parser.addoption("--vllm-python", help="A Python that has vLLM, to test against a real server.")
    parser.addoption("--record-vllm", action="store_true", help="Record that server's answers.")


@pytest.fixture(scope="session")
def gpt2():
    return token_surprise.load(GPT2, device="cpu")


@pytest.fixture(scope="session")
def smol():
    return token_surprise.load(SMOL, device="cpu")


@pytest.fixture(scope="session")
def bert():
    return token_surprise.load(BERT, device="cpu")


@pytest.fixture(scope="session")
def pythia():
    return token_surprise.load(PYTHIA, device="cpu")


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """Gives the folder of a small random model of an architecture in `tiny.ARCHITECTURES`."""

    @cache
    def folder(architecture="llama", chat_template=None):
        path = tmp_path_factory.mktemp(architecture)
        tiny.save(path, architecture, chat_template)
        return str(path)

    return folder


@pytest.fixture(scope="session")
def model(tiny_folder):
    """A small model with a SentencePiece-style tokenizer. Change it only through `monkeypatch`."""
    return token_surprise.load(tiny_folder(), device="cpu")


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """Hides what is alive now from `gc.collect`, which commands call. It would take a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_earlier_work(request):
    """So that what a test sees of a shared model does not depend on the tests before it."""
    for name in {"gpt2", "smol", "pythia", "model"} & set(request.fixturenames):
        scheduler = request.getfixturevalue(name).backend.scheduler
        scheduler.stop()
        scheduler.prefix_cache.clear()
        scheduler._tokens_prefilled = scheduler._tokens_decoded = 0


@pytest.fixture
def loaded_once(request, monkeypatch):
    """A command or handler that asks for a real model, with no option, gets the shared one."""
    fixtures = {name: fixture for fixture, name in SHARED_MODELS.items()}

    def load(options, *rest):
        is_usual = replace(options, device="cpu") == LoadOptions(model=options.model, device="cpu")
        if not (is_usual and options.model in fixtures):
            return load_backend(options, *rest)
        with monkeypatch.context() as patch:
            patch.setattr("inference.load.load_backend", load_backend)
            shared = request.getfixturevalue(fixtures[options.model])
        return shared.tokenizer, shared.backend

    monkeypatch.setattr("inference.load.load_backend", load)


@pytest.fixture
def gguf_parsed_once(monkeypatch):
    """Loading a GGUF file parses it several times, and a real vocabulary takes seconds."""
    import gguf

    parse = cache(gguf.GGUFReader)
    monkeypatch.setattr(gguf, "GGUFReader", lambda path: parse(Path(path)))


@pytest.fixture(scope="session")
def data():
    """Gives the path of a public data file, which the repository does not hold."""

    def path(name):
        file = Path(os.environ.get("TOKEN_SURPRISE_TEST_DATA", ROOT.parent / "shared/data"), name)
        if not file.exists():
            pytest.skip(f"{name} is absent; docs/development.md says where it comes from")
        return file

    return path


@pytest.fixture(scope="module")
def serve():
    """Starts a new server, which takes a second. Most tests use one of the shared ones below."""
    with serving() as address_of:
        yield address_of


@pytest.fixture(scope="session")
def smol_address(smol):
    with serving() as address_of:
        yield address_of(smol)


@pytest.fixture(scope="session")
def small_address(model):
    with serving() as address_of:
        yield address_of(model)


@pytest.fixture(scope="session")
def two_models(smol, gpt2):
    """The address of a server that offers both."""
    with serving() as address_of:
        yield address_of(smol, gpt2)


@pytest.fixture(scope="session")
def controls(pytestconfig):
    return pytestconfig.pluginmanager.get_plugin("controls")


@pytest.fixture(scope="session")
def profile(controls, tmp_path_factory):
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        if path is None and not Path(playwright.chromium.executable_path).exists():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("no browser: install Chromium, or run `playwright install chromium`")
        expect.set_options(timeout=30_000)
        context = playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"), executable_path=path, args=visitors.ARGUMENTS
        )
        visitors.prepare(context, controls)
        yield context
        context.close()


@pytest.fixture
def visit(profile, controls):
    """Opens an address as a new visitor. No script may fail, and no other host be asked."""
    with visitors.Visitors(profile, controls) as opened:
        yield opened.visit
        before_closing = list(opened.faults)  # closing cuts off whatever a page is still loading
    assert before_closing == []
