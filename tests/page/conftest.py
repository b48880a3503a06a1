import pytest

from components.page import Page
from inference.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import free_port


@pytest.fixture(scope="module")
def serve():
    """Serves a model's page from this process, so that a test can watch the model."""
    pages = []

    def address_of(*models, name=None):
        pool = ModelPool({name: LoadOptions(model=name)}) if name else ModelPool.holding(*models)
        pages.append(Page(pool))
        return pages[-1].launch(server_port=free_port(), prevent_thread_lock=True, quiet=True)[1]

    address_of.pages = pages
    yield address_of
    for page in pages:
        page.close(verbose=False)


@pytest.fixture(scope="module")
def smol_address(serve, smol):
    return serve(smol)


@pytest.fixture
def page(visit, smol_address):
    return visit(smol_address)
