from contextlib import ExitStack, contextmanager

from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import free_port

SERVERS = {}  # by address
# Gradio looks at its queue every millisecond. Each idle server would take 5% of a core for that,
# and keep taking the GIL from whatever test is running.
QUEUE_PAUSES = {"sleep_when_free": 0.02, "progress_update_sleep_when_free": 0.5}


def launch(server):
    for name, seconds in QUEUE_PAUSES.items():
        setattr(server._queue, name, seconds)
    _, address, _ = server.launch(server_port=free_port(), prevent_thread_lock=True, quiet=True)
    server.server.force_exit = True  # or it would wait for the browser's open connections
    return address


@contextmanager
def serving():
    """Gives a function that serves models from this process, so that a test can watch them."""
    from token_surprise.server import Server  # Gradio is slow to import

    def address_of(*models, name=None, pool=None, **options):
        if name:
            pool = ModelPool({name: LoadOptions(model=name)})
        server = Server(pool or ModelPool.holding(*models), **options)
        address = launch(server)
        SERVERS[address] = server
        stack.callback(lambda: SERVERS.pop(address).close(verbose=False))
        return address

    address_of.at = lambda address: SERVERS[str(address)]
    with ExitStack() as stack:
        yield address_of
