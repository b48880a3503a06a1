"""Runs the unit tests of the page's scripts, and checks their imports."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from components import assets


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.test.js")), ids=os.path.basename
)
def test_a_script(path):
    if not shutil.which("node") and not os.environ.get("CI"):
        pytest.skip("Node is not installed")
    process = subprocess.run(["node", "--test", path], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_every_import_names_its_folder():
    """An exported file has no server, so it can resolve only the imports that are written so."""
    for script in assets.SCRIPTS:
        for imported in re.findall(r'\bfrom "(.*)";', assets.read(script)):
            assert imported.startswith("../"), script
            assert imported.removeprefix("../") in assets.SCRIPTS, script
