from contextlib import ExitStack, contextmanager

from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import free_port

SERVERS = {}  # by address


@contextmanager
def serving():
    """Gives a function that serves models from this process, so that a test can watch them."""
    from token_surprise.server import Server  # Gradio is slow to import

    def address_of(*models, name=None, pool=None, **options):
        if name:
            pool = ModelPool({name: LoadOptions(model=name)})
        server = Server(pool or ModelPool.holding(*models), **options)
        address = server.launch(server_port=free_port(), prevent_thread_lock=True, quiet=True)[1]
        SERVERS[address] = server
        server.server.force_exit = True  # or it would wait for the browser's open connections
        stack.callback(lambda: SERVERS.pop(address).close(verbose=False))
        return address

    address_of.at = lambda address: SERVERS[str(address)]
    with ExitStack() as stack:
        yield address_of
