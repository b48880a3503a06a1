"""Triton can interpret a kernel, and compile it for a GPU, on a machine that has none."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

pytestmark = [
    pytest.mark.own_environment,
    pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux alone"),
]


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    """It stays out of our own environment, where other libraries would start to use it."""
    folder = tmp_path_factory.mktemp("triton")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", folder, "triton==3.9.0"], check=True)
    return {"PYTHONPATH": str(folder), "TRITON_CACHE_DIR": str(folder / "cache")}


@pytest.mark.parametrize(("job", "cases"), [("interpret", 3), ("compile", 2)])
def test_the_kernel_for_attention_is_right_and_compiles(triton, job, cases):
    variables = os.environ | triton | {"TRITON_INTERPRET": str(int(job == "interpret"))}
    command = [sys.executable, "-m", "tests.installs.check_cuda_kernel", job]
    output = subprocess.check_output(command, cwd=ROOT, env=variables, text=True)
    assert output.split() == ["True"] * cases
