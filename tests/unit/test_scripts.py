"""Runs the unit tests of the page's scripts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.test.js")), ids=os.path.basename
)
def test_a_script(path):
    if not shutil.which("node") and not os.environ.get("CI"):
        pytest.skip("Node is not installed")
    ran = subprocess.run(["node", "--test", path], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
