import httpx
import pytest
from openai import OpenAI

import token_surprise
from tests.servers import serving


def openai_client(address, key="none"):
    # Strict, so that each reply is checked against the package's own types.
    return OpenAI(
        base_url=f"{address}v1", api_key=key, max_retries=0, _strict_response_validation=True
    )


@pytest.fixture
def client(smol_address):
    with openai_client(smol_address) as made:
        yield made


@pytest.fixture(scope="session")
def served(tiny_folder):
    model = token_surprise.load(tiny_folder(), device="cpu", cache_mb=0)
    with serving() as address_of:
        yield model, address_of(model)


@pytest.fixture
def tiny(served):
    """The small model that `http` reaches."""
    return served[0]


@pytest.fixture
def http(served):
    # There is no TLS here, and reading the certificates takes longer than most of these tests.
    with httpx.Client(base_url=served[1], timeout=60, verify=False) as made:
        yield made
