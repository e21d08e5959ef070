"""A feature server that Feast's client can reach is one that failsoft can reach."""

import ssl
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from feast.infra.online_stores.remote import get_remote_online_features
from feast.repo_config import RepoConfig

from failsoft.store.remote import _Client

ANSWER = b"""{
    "metadata": {"feature_names": ["a"]}, "results": [{"values": [1], "statuses": ["PRESENT"]}]
}"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(307 if self.path.startswith("/moved") else 200)
        self.send_header("Location", "/get-online-features")
        self.send_header("Content-Length", str(len(ANSWER)))
        self.end_headers()
        self.wfile.write(ANSWER)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its address and its certificate."""
    key, certificate = map(tmp_path_factory.mktemp("tls").joinpath, ["key", "certificate"])
    new = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    new += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    new += ["-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *new], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.socket = context.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{http.server_port}", str(certificate)
        http.shutdown()


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)


def config_for(path, cert=""):
    store = {"type": "remote", "path": path, "cert": cert}
    return RepoConfig(project="theirs", registry="unused", provider="local", online_store=store)


def values_from(config):
    with closing(_Client(config)) as client:
        return client.get_features([], {})["a"].values


def assert_both_read(config):
    assert get_remote_online_features(config=config, req_body={}).status_code == 200
    assert values_from(config) == [1]


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_certificate_may_be_named_in_the_environment(server, monkeypatch, variable):
    address, certificate = server
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        values_from(config_for(address))
    monkeypatch.setenv(variable, certificate)
    assert_both_read(config_for(address))


def test_a_redirect_is_followed(server):
    address, certificate = server
    assert_both_read(config_for(f"{address}/moved", certificate))
