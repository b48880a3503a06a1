import pytest


@pytest.fixture
def page(visit, smol_address):
    return visit(smol_address)
