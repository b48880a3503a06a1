from contextlib import ExitStack, contextmanager

from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware

from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.helpers import free_port

SERVERS = {}  # by address
# Gradio looks at its queue every millisecond. Each idle server would take 5% of a core for that,
# and keep taking the GIL from whatever test is running.
QUEUE_PAUSES = {"sleep_when_free": 0.02, "progress_update_sleep_when_free": 0.5}


def with_cached_scripts(app):
    """Middleware that lets a browser keep our scripts. Fetching them is a third of a page load."""

    async def cached_app(scope, receive, send):
        async def send_cached(message):
            if message.get("status") == 200:
                MutableHeaders(scope=message)["Cache-Control"] = "max-age=3600"
            await send(message)

        is_script = scope.get("path", "").startswith("/gradio_api/scripts/")
        await app(scope, receive, send_cached if is_script else send)

    return cached_app


def launch(server):
    for name, seconds in QUEUE_PAUSES.items():
        setattr(server._queue, name, seconds)
    app = server.launch_options()["app_kwargs"]
    app["middleware"].append(Middleware(with_cached_scripts))
    _, address, _ = server.launch(
        server_port=free_port(), prevent_thread_lock=True, quiet=True, app_kwargs=app
    )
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
