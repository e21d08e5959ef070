"""A request gets the same answer in every HTTP framing, on the fast path and through ASGI."""

import json
import logging
import random
import socket
import time
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPResponse
from itertools import pairwise

import pytest

from failsoft.http.uvicorn import server
from tests.service.site import ROWS, expected_scores

SCORES = dict(zip(ROWS.index, expected_scores(ROWS), strict=True))


def message(user_id, *headers, target="/v1/score HTTP/1.1", padding=0):
    body = json.dumps({"user_id": user_id}) + " " * padding
    if "Transfer-Encoding: chunked" in headers:
        body = f"{len(body):x}\r\n{body}\r\n0\r\n\r\n"
    else:
        headers = (*headers, f"Content-Length: {len(body)}")
    return "\r\n".join([f"POST {target}", "Host: localhost", *headers, "", body]).encode()


class Connection:
    def __init__(self, client):
        self.socket = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.incoming = self.socket.makefile("rb")

    def answer(self):
        response = HTTPResponse(self.socket)
        response.fp = self.incoming  # One buffer for all, since answers may arrive together.
        response.begin()
        body = self.incoming.read(response.length)
        response.fp = None
        return response.status, dict(response.getheaders()), json.loads(body)

    def close(self):
        self.incoming.close()
        self.socket.close()


@pytest.fixture
def connection(client):
    connection = Connection(client)
    yield connection
    connection.close()


HTTP2_OFFER = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA")
FRAMINGS = [
    message,
    lambda user_id: message(user_id, *HTTP2_OFFER),
    lambda user_id: message(user_id, *HTTP2_OFFER, "Transfer-Encoding: chunked"),
    lambda user_id: message(user_id, "Transfer-Encoding: chunked"),
    lambda user_id: message(user_id, "Expect: 100-continue"),
    lambda user_id: message(user_id, target="/v1/score?trace=1 HTTP/1.1"),
    lambda user_id: message(user_id, padding=100_000),
]


@pytest.mark.parametrize("user_id", ["7", None])
def test_every_framing_gets_the_same_response(connection, user_id):
    answers = []
    for frame in FRAMINGS:
        connection.socket.sendall(frame(user_id))
        answers.append(connection.answer())
        sent = parsedate_to_datetime(answers[-1][1].pop("date"))
        assert abs(sent.timestamp() - time.time()) < 60
    assert answers[0][0] == (200 if user_id else 422)
    assert answers == [answers[0]] * len(FRAMINGS)


@pytest.mark.parametrize("seed", range(10))
def test_repeated_headers_change_no_answer_however_they_arrive(connection, seed):
    draw = random.Random(seed)
    for _ in range(60):
        asked = draw.choices([None, "7", "8", "17", "18", "170"], k=draw.choice([1, 1, 1, 2, 3]))
        pieces = [message(user_id) for user_id in asked]
        if draw.random() < 0.3:
            cut = draw.randrange(len(pieces[0]))
            pieces[:2] = [pieces[0][:cut], b"".join([pieces[0][cut:], *pieces[1:2]])]
        for piece in pieces:
            connection.socket.sendall(piece)
            time.sleep(draw.choice([0, 0, 0.001]))
        for user_id in asked:
            assert connection.answer()[2].get("score") == pytest.approx(SCORES.get(user_id))


def test_a_body_that_looks_like_a_known_request_is_only_a_body(connection):
    known = message("7")
    connection.socket.sendall(known)
    assert connection.answer()[0] == 200
    connection.socket.sendall(
        b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(known)
    )
    time.sleep(0.05)
    connection.socket.sendall(known)
    assert connection.answer()[0] == 422


@pytest.mark.parametrize(
    "last", [b"", b"\r\n", message("7")[:20], message("7")[:-2], (message("7") * 2)[:-2]]
)
def test_a_connection_stays_while_it_is_used_and_closes_when_idle(shared_site, monkeypatch, last):
    monkeypatch.setitem(server._OPTIONS, "timeout_keep_alive", 0.5)
    with shared_site.serving_chaos() as client, closing(Connection(client)) as connection:
        for _ in range(30):
            connection.socket.sendall(message("7"))
            assert connection.answer()[0] == 200
            time.sleep(0.05)
        client.fault(kind="latency", delay_ms=1200)
        connection.socket.sendall(message("7"))
        assert connection.answer()[0] == 200
        connection.socket.sendall(last)
        assert connection.incoming.read().count(b"200 OK") == last.count(b"}")


@pytest.mark.parametrize("seed", range(10))
def test_pipelined_requests_cut_anywhere_are_answered_in_order(connection, seed):
    draw = random.Random(seed)
    asked = [draw.choice([None, *draw.sample(list(SCORES), 3)]) for _ in range(30)]
    framings = draw.choices(FRAMINGS[:-1], [8, 1, 1, 1, 1, 1], k=len(asked))
    stream = b"".join(frame(user_id) for frame, user_id in zip(framings, asked, strict=True))
    cuts = [0, *sorted(draw.sample(range(len(stream)), 40)), None]
    for start, end in pairwise(cuts):
        connection.socket.sendall(stream[start:end])
        time.sleep(draw.choice([0, 0.002]))
    for user_id in asked:
        status, _, body = connection.answer()
        assert status == (200 if user_id else 422)
        assert body.get("score") == pytest.approx(SCORES.get(user_id), abs=1e-9)


@pytest.mark.parametrize(
    "last",
    [
        message("7", "Connection: close"),
        message("7", "Connection: close, Upgrade", "Upgrade: h2c"),
        message("7", target="/v1/score HTTP/1.0"),
    ],
)
def test_a_last_request_is_answered_and_the_connection_closed(connection, last):
    connection.socket.sendall(last)
    status, headers, _ = connection.answer()
    assert (status, headers["connection"]) == (200, "close")
    assert connection.incoming.read() == b""


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"hello", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nCookie: " + b"a" * 10**6, 431),
        (message("7", "Transfer-Encoding: chunked")[:-2] + b"Trailer: " + b"a" * 10**6, 431),
    ],
    ids=["garbage", "tunnel", "endless header", "endless trailer"],
)
def test_invalid_http_gets_a_problem_document(connection, sent, status):
    with suppress(ConnectionError):  # The answer does not wait for the end.
        connection.socket.sendall(sent)
    answered, headers, body = connection.answer()
    assert (answered, body["status"], headers["connection"]) == (status, status, "close")


def test_the_limit_on_headers_is_for_each_request(connection):
    for _ in range(3):
        connection.socket.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\nCookie: " + b"a" * 60_000)
        time.sleep(0.01)
        connection.socket.sendall(b"\r\n\r\n")
        assert connection.answer()[0] == 200


@pytest.mark.parametrize("pipelined", [1, 2, 4])
def test_a_client_that_leaves_costs_the_others_nothing(client, caplog, pipelined):
    slow = client.fault(kind="latency", delay_ms=50)
    try:
        leaving = Connection(client)
        leaving.socket.sendall(message("7") * pipelined)
        leaving.close()
        for _ in range(pipelined):
            assert client.score("8")["score"] == pytest.approx(SCORES["8"], abs=1e-9)
    finally:
        client.delete(f"/v1/chaos/{slow['id']}")
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.parametrize("pipelined", [1, 50])
@pytest.mark.parametrize("frame", FRAMINGS)
@pytest.mark.parametrize("unfinished", [b"", b"POST /v1/sc"])
def test_a_client_that_half_closes_gets_its_answers(connection, frame, pipelined, unfinished):
    connection.socket.sendall(message("8") * (pipelined - 1) + frame("7") + unfinished)
    connection.socket.shutdown(socket.SHUT_WR)
    scores = [connection.answer()[2]["score"] for _ in range(pipelined)]
    assert scores == pytest.approx([SCORES["8"]] * (pipelined - 1) + [SCORES["7"]])
    assert connection.incoming.read() == b""


@pytest.mark.parametrize("frame", FRAMINGS)
def test_a_half_close_within_a_body_ends_the_connection(connection, frame):
    connection.socket.sendall(frame("7")[:-3])
    connection.socket.shutdown(socket.SHUT_WR)
    assert b"200 OK" not in connection.incoming.read()


@pytest.mark.parametrize("hosts", [b"", b"Host: localhost\r\n" * 2], ids=["missing", "doubled"])
@pytest.mark.parametrize("frame", FRAMINGS[:-1])
@pytest.mark.parametrize("before", [0, 1, 3])
def test_a_request_needs_one_host_and_is_refused_in_its_turn(connection, frame, hosts, before):
    bad = frame("7").replace(b"Host: localhost\r\n", hosts)
    connection.socket.sendall(message("7") * before + bad)
    assert [connection.answer()[0] for _ in range(before)] == [200] * before
    status, headers, body = connection.answer()
    assert (status, "Host header" in body["detail"], "date" in headers) == (400, True, True)
    assert connection.incoming.read() == b""


def test_a_broken_body_is_refused_after_the_answers_before_it(connection):
    broken = message("7", "Transfer-Encoding: chunked").replace(b"\r\n0\r\n", b"\r\nzz\r\n")
    connection.socket.sendall(message("7") * 2 + broken)
    assert [connection.answer()[0] for _ in range(3)] == [200, 200, 400]


def test_http_1_0_needs_no_host(connection):
    request = message("7", target="/v1/score HTTP/1.0").replace(b"Host: localhost\r\n", b"")
    connection.socket.sendall(request)
    assert connection.answer()[0] == 200
