"""The HTTP service on a thread of the test's own process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvicorn

from failsoft.http.app import App
from failsoft.http.server import load_and_listen, url_of
from failsoft.http.uvicorn.server import uvicorn_config


@contextmanager
def embedded(workspace, **flags):
    """Serve on a free port until the block ends. Yields the service and its URL."""
    flags = {"host": "127.0.0.1", "http_port": 0} | flags
    with load_and_listen(workspace, flags) as (service, _, listener):
        with ThreadPoolExecutor(1) as pool:  # The caller's thread may be running an event loop.
            config = pool.submit(uvicorn_config, App(service), timeout_lame_duck=0).result()
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            yield service, url_of(listener)
        finally:
            server.should_exit = True
            thread.join()
