"""Clients that send too much or read too little. `loadtest.flood` measures the memory."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from tests.running import eventually
from tests.service.test_fast_path import SCORES, Connection, message

MB = 2**20


def batch(rows, size=0, path="/v1/score/batch"):
    body = json.dumps({"user_id": ["7"] * rows, "explain": True}).ljust(size)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


@pytest.fixture
def connect(shared_site):
    """Opens connections to a service of the test's own."""
    with shared_site.serving_chaos() as client, ExitStack() as stack:

        def connect():
            connection = stack.enter_context(closing(Connection(client)))
            connection.socket.settimeout(60)
            return connection

        connect.client = client
        yield connect


def bytes_taken(connection, data):
    """How much of `data` can be sent before the service stops reading for a second."""
    sent, view = 0, memoryview(data)
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
    while sent < len(data) and select.select([], [connection.socket], [], 1)[1]:
        sent += connection.socket.send(view[sent : sent + 2**16])
    return sent


def was_dropped(connection):
    try:
        connection.socket.send(b"\r\n")
    except ConnectionError:
        return True
    return False


def test_pipelined_requests_are_read_no_faster_than_they_are_answered(connect):
    connect.client.fault(kind="latency", delay_ms=20)
    assert bytes_taken(connect(), message("7") * 100_000) < 4 * MB
    assert connect.client.score("8")["score"] == pytest.approx(SCORES["8"])


def test_a_long_pipeline_is_answered_in_order(connect):
    connection, asked = connect(), [str(each % 300) for each in range(1500)]
    with ThreadPoolExecutor() as threads:
        threads.submit(connection.socket.sendall, b"".join(map(message, asked)))
        assert [connection.answer()[2]["user_id"] for _ in asked] == asked


@pytest.mark.parametrize(("clients", "rows", "size"), [(12, 1, 8 * MB), (10, 5000, 0)])
def test_large_requests_at_once_wait_and_all_are_answered(connect, clients, rows, size):
    def ask(connection):
        connection.socket.sendall(request)
        status, _, body = connection.answer()
        return status, len(body.get("results", []))

    request = batch(rows, size)
    connect.client.fault(kind="latency", delay_ms=50)
    with ThreadPoolExecutor(clients) as threads:
        answers = list(threads.map(ask, [connect() for _ in range(clients)]))
    assert answers == [(200, rows)] * clients


@pytest.mark.parametrize("path", ["/v1/score/batch", "/v1/try"])
def test_stalled_uploads_lose_their_memory_only_when_others_need_it(connect, path):
    stalled, request = [connect() for _ in range(3)], batch(1, 8 * MB, path)
    for connection in stalled:
        connection.socket.sendall(request[:-1])
    smaller, as_large = connect(), connect()
    smaller.socket.sendall(batch(1, MB))
    assert smaller.answer()[0] == 200
    assert select.select([each.socket for each in stalled], [], [], 1.5)[0] == []

    as_large.socket.sendall(batch(1, 8 * MB))
    assert as_large.answer()[0] == 200
    refused = select.select([each.socket for each in stalled], [], [], 5)[0]
    assert {each.answer()[0] for each in stalled if each.socket in refused} == {408}


def test_far_too_many_ids_are_refused_unparsed_and_commas_in_ids_do_not_count(connect):
    refused = connect.client.post("/v1/score/batch", json={"user_id": ["12"] * 10**6})
    assert (refused.status_code, "too many values" in refused.text) == (422, True)
    assert len(connect.client.batch(['\\"' + "," * 100] * 5000)) == 5000


def test_too_many_waiting_uploads_are_told_to_retry(connect):
    uploads, start = [connect() for _ in range(210)], batch(1, 8 * MB)[:20_000]
    for connection in uploads:
        connection.socket.sendall(start)
    assert select.select([uploads[-1].socket], [], [], 20)[0]
    status, headers, _ = uploads[-1].answer()
    assert (status, headers["retry-after"]) == (503, "1")
    assert connect.client.score("8")["score"] == pytest.approx(SCORES["8"])


def test_clients_that_never_read_are_dropped_when_their_answers_fill_the_memory(connect):
    never_reading = [connect() for _ in range(16)]
    for connection in never_reading:
        connection.socket.sendall(batch(10_000))
    eventually(lambda: any(map(was_dropped, never_reading)))
    assert len(connect.client.batch(["7"] * 10_000)) == 10_000


@pytest.mark.parametrize("sent", [batch(10_000), batch(1000) * 20], ids=["one", "pipelined"])
def test_a_lone_client_that_never_reads_is_dropped_in_the_end(connect, monkeypatch, sent):
    monkeypatch.setattr("failsoft.http.buffers._STALL_SECONDS", 0.5)
    connection = connect()
    with suppress(ConnectionError):
        connection.socket.sendall(sent)
    assert eventually(lambda: was_dropped(connection))
