import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from failsoft_offline.jobs.private_redis import free_port
from loadtest.harness.open_loop import constant_rate_load
from loadtest.harness.scenarios import Request
from tests.running import eventually

REQUESTS = [Request([id_], f"GET /{id_} HTTP/1.1\r\n\r\n".encode()) for id_ in "abc"]


@contextmanager
def echo_server(released):
    class Echo(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            released.wait()
            self.send_response_only(503)
            self.send_header("Retry-After", "1")
            self.send_header("Content-Length", "1")
            self.end_headers()
            self.wfile.write(self.path[1:].encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_requests_stay_on_schedule_during_a_stall_and_their_latency_includes_it():
    released = threading.Event()
    with echo_server(released) as port, constant_rate_load(port, REQUESTS, rate=50) as exchanges:
        eventually(lambda: len(exchanges) >= 5)
        release = time.monotonic()
        released.set()
        eventually(lambda: len(exchanges) >= 10)

    for number, exchange in enumerate(exchanges):
        assert abs(exchange.due - exchanges[0].due - number / 50) < 1e-6
        assert exchange.due + exchange.seconds >= release
        assert (exchange.status, exchange.retry_after) == (503, True)
        assert exchange.body.decode() == exchange.request.ids[0]


def test_a_refused_connection_is_a_request_without_an_answer():
    with constant_rate_load(free_port(), REQUESTS, rate=100) as exchanges:
        eventually(lambda: exchanges)
    assert {exchange.status for exchange in exchanges} == {None}
