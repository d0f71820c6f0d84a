"""A CalDAV server, and a site that publishes calendars. Both are on loopback."""

from http.server import ThreadingHTTPServer
from wsgiref.simple_server import WSGIRequestHandler, make_server

import httpx2
import pytest

from tests.loopback import QuietHandler, answering
from tests.tools.outward import talk

__all__ = ["talk"]

PASSWORD = "k7Qp-x2Lm-9Zr4"


class Quiet(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


class Radicale:
    """The real server. `tamper(environ, answer)` may stand between it and the client."""

    def __init__(self, folder):
        import radicale.config

        (folder / "users").write_text(f"maren:{PASSWORD}\n")
        settings = radicale.config.load()
        auth = {"type": "htpasswd", "htpasswd_filename": str(folder / "users"), "delay": "0"}
        storage = {"filesystem_folder": str(folder / "dav")}
        auth["htpasswd_encryption"] = "plain"
        settings.update({"auth": auth, "storage": storage}, "test")
        self.application, self.tamper, self.url = radicale.Application(settings), None, ""

    def __call__(self, environ, answer):
        replaced = self.tamper and self.tamper(environ, answer)
        return replaced or self.application(environ, answer)

    def request(self, method, path, content=b""):
        url, auth = f"{self.url}/maren/{path}", ("maren", PASSWORD)
        reply = httpx2.request(method, url, content=content, auth=auth, trust_env=False)
        return reply.raise_for_status().text

    def table(self, name, extra=""):
        login = 'user = "maren"\npassword_env = "DAV_PASSWORD"'
        return f'[calendars.{name}]\ncaldav = "{self.url}"\n{login}\n{extra}\n'


@pytest.fixture
def dav(tmp_path, monkeypatch):
    monkeypatch.setenv("DAV_PASSWORD", PASSWORD)
    radicale = Radicale(tmp_path)
    with make_server("127.0.0.1", 0, radicale, handler_class=Quiet) as server, answering(server):
        radicale.url = f"http://127.0.0.1:{server.server_port}"
        yield radicale


class Feed(QuietHandler):
    def do_GET(self):
        status, body = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def feed(monkeypatch, tmp_path):
    """Its webcal address is in FEED_URL. Set its `answer` to a status and a body."""
    import ssl

    import trustme

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Feed) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        address = f"webcal://127.0.0.1:{server.server_port}/private-8f3a9c1d77/basic.ics"
        monkeypatch.setenv("FEED_URL", address)
        with answering(server):
            yield server
