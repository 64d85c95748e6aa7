"""Real servers on loopback: a site that records and echoes, and an operator's proxy."""

import contextlib
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

PATIENCE = 30  # for what should happen at once, on a loaded machine


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    connection: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        self.seen = Seen(self.command, self.path, headers, self.body, self.client_address[1])
        self.server.seen.append(self.seen)
        with contextlib.suppress(OSError):
            self.server.routes.get(urlsplit(self.path).path, self.server.default)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_PURGE = do_CONNECT = serve

    def reply(self, body=b"", status=200, headers=(), reason=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status, reason)
        for name, value in [
            *(headers.items() if isinstance(headers, dict) else headers),
            ("Content-Length", len(body)),
        ]:
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def drip(self, start):
        """Send a byte now and then, until the client hangs up."""
        self.close_connection = True
        self.server.dripping.set()
        try:
            self.wfile.write(start)
            while not self.server.ended.wait(0.02):
                self.wfile.write(b"x")
        except OSError:
            self.server.hung_up.set()

    def log_message(self, *_):
        pass


def echo(request):
    method, path, headers, body, _ = request.seen
    request.reply({"method": method, "path": path, "headers": headers, "body": body.decode(errors="replace")})


def redirect(request):
    request.reply(status=int(request.query.get("status", 302)), headers={"Location": request.query["to"]})


class Site(ThreadingHTTPServer):
    """Echoes each request as JSON, but for the paths in `routes`."""

    def __init__(self, certificate=None, default=echo):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.seen, self.default = self.server_address[1], [], default
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self.ended, self.dripping, self.hung_up = threading.Event(), threading.Event(), threading.Event()
        self.routes = {
            "/redirect": redirect,
            "/missing": lambda request: request.reply(b"nothing here", 404),
            "/drip": lambda request: request.drip(b"HTTP/1.1 200 OK\r\n\r\n"),
        }
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the reverse lookup that HTTPServer makes
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):
        pass  # a client that refuses the certificate

    def close(self):
        self.ended.set()
        self.shutdown()
        self.server_close()


def tunnel_to(site):
    """A proxy's behaviour: whatever CONNECT asks for, join it to `site`. Other requests are echoed."""

    def serve(request):
        if request.command != "CONNECT":
            return echo(request)
        request.close_connection = True
        with socket.create_connection(("127.0.0.1", site.port)) as far:
            request.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            threading.Thread(target=_pump, args=(far, request.connection), daemon=True).start()
            return _pump(request.connection, far)

    return serve


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
