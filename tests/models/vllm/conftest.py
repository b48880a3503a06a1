import os

import pytest

import token_surprise
from tests.helpers import SMOL, free_port, server_process
from tests.models.vllm.stand_in import StandIn

ON_A_CPU = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "2",
}


@pytest.fixture(scope="session")
def real_url(pytestconfig):
    """None unless the tests were given a Python that has vLLM."""
    if not (python := pytestconfig.getoption("--vllm-python")):
        yield None
        return
    port = free_port()
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", SMOL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", "2048"]
    command += ["--dtype", "float32", "--enforce-eager"]
    with server_process(command, port, "/health", env={**os.environ, **ON_A_CPU}) as address:
        yield address


@pytest.fixture(scope="session")
def stand_in(pytestconfig, real_url):
    server = StandIn(real_url if pytestconfig.getoption("--record-vllm") else None)
    yield server
    server.close()


@pytest.fixture(scope="session")
def url(real_url, stand_in):
    return stand_in.url if stand_in.source else real_url or stand_in.url


@pytest.fixture(scope="session")
def remote(url):
    return token_surprise.load(vllm_url=url)
