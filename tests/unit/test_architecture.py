"""What docs/architecture.md says of the code is true, and the manual's names exist."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace

import pytest

import token_surprise
from components.surprise import tab
from inference.limits import Limits
from inference.serving.pool import ModelPool
from inference.serving.run import Service
from tests.helpers import ROOT
from token_surprise.cli import build_parser

PACKAGES = ("inference", "components", "token_surprise")
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
MANUAL = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
# Those of other programs that the manual names, and of the tests and benchmarks.
OTHERS_FLAGS = {
    *(
        "--private",
        "--repo-type",
        "--kl-divergence",
        "--tensor-parallel-size",
        "--pipeline-parallel-size",
    ),
    *(
        "--dtype",
        "--max-model-len",
        "--model_args",
        "--all-pairs",
        "--swap-installs",
        "--record-vllm",
    ),
    *("--llama-cpp", "--vllm", "--limit-", "--minutes", "--lengths"),
}


def nodes_of(module):
    return ast.walk(ast.parse(SOURCES[module].read_text()))


def imports_of(module):
    """Wherever they stand: at the top, in a function, or under TYPE_CHECKING."""
    for node in nodes_of(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, module
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in inner)


def our_flags():
    (commands,) = build_parser()._subparsers._group_actions
    actions = [action for parser in commands.choices.values() for action in parser._actions]
    return {flag for action in actions for flag in action.option_strings if flag[:2] == "--"}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def test_there_is_no_import_circle_and_no_import_by_a_computed_name():
    graph = {module: {*imports_of(module)} & SOURCES.keys() for module in SOURCES}
    assert "inference.job" in graph["inference.model"]
    TopologicalSorter(graph).prepare()  # it raises, and names the circle
    hidden = re.compile(r"import_module|__import__|sys\.modules")
    assert [module for module, path in SOURCES.items() if hidden.search(path.read_text())] == []


def test_what_the_manual_names_exists(model):
    assert flags_in(MANUAL) - our_flags() - OTHERS_FLAGS == set()
    for owner, thing in {"token_surprise": token_surprise, "model": model}.items():
        names = set(re.findall(rf"(?<![\w/.-]){owner}\.(\w+)", MANUAL)) - {"py"}
        assert len(names) > 9
        assert [name for name in names if not hasattr(thing, name)] == []


def test_a_tokens_way_from_the_page_to_the_logits_is_as_listed(model, monkeypatch):
    import gradio  # slow to import

    hops = []

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments):
            codes = [each.frame.f_code for each in inspect.stack(0)][::-1]
            ours = [code for code in [*codes, original.__code__] if is_a_hop(code)]
            hops.append([code.co_qualname.replace(".<locals>", "") for code in ours])
            return original(*arguments)

        monkeypatch.setattr(owner, name, watched)

    def is_a_hop(code):
        return Path(code.co_filename) in SOURCES.values() and not code.co_name.startswith("<")

    watch(model.backend, "submit")
    watch(model.backend.scheduler.engine, "forward")
    with gradio.Blocks():
        runs = tab.build(Service(ModelPool.holding(model), Limits()))
    asked = {"model": model.name, "text": "Owls", "context": "", "settings": {}}
    visitor = SimpleNamespace(session_hash="a", username=None, client=SimpleNamespace(host="b"))
    *_, last = runs._stream(SimpleNamespace(run=1, asked=asked), visitor)
    assert last["state"] == "done"

    listed = re.findall(r"^\| \d+ \| `([\w.]+)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert [re.sub(r"^\w+Engine", "Engine", hop) for hop in (*hops[0], *hops[1])] == listed
    assert len(listed) <= 12


@pytest.mark.parametrize("page", ["architecture", "engines", "development"])
def test_the_files_that_the_developers_pages_name_exist(page):
    folders = ("benchmarks", "components", "docs", "inference", "tests", "token_surprise")
    paths = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.*")]
    named = re.findall(r"`\s*([\w/]+\.(?:py|js))`", (ROOT / f"docs/{page}.md").read_text())
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
