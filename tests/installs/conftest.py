import os

import pytest

from tests.installs.environments import Environment


@pytest.fixture(scope="session")
def host_environment(tmp_path_factory):
    """Makes an environment that has torch and a host's other packages, and nothing else."""

    def make(name, *packages):
        environment = Environment(tmp_path_factory.mktemp(name))
        environment.install("torch", *packages)
        return environment

    return make


@pytest.fixture(scope="session")
def host_variables():
    """Without bytecode, each process would compile a newly installed transformers again."""
    left_out = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in left_out}
