"""The stand-in's HTTP server."""

import json
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from .endpoints import Endpoints, Reply
from .world import Repository


@dataclass(frozen=True)
class Received:
    method: str
    target: str  # as it was sent
    path: str  # below the API's root, still quoted
    query: dict[str, str]
    headers: dict[str, str]
    body: dict | None


class StandIn:
    """Serves while in a `with` block, and fails at its end if a request or a reply broke GitHub's schemas."""

    token = "ghp_standInTokenThatOpensNothing"

    def __init__(self, root=""):
        self.root = root  # "/api/v3" on Enterprise Server
        self.user = "me"
        self.organizations = ["acme"]
        self.largest_page = 100
        self.largest_tree = 100_000
        self.repositories: list[Repository] = []
        self.requests: list[Received] = []
        self.intercept = lambda request: None  # may return a Reply to send in place of the usual one
        self.trees = {}
        self._faults = []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.root}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._faults:
            raise AssertionError("\n".join(self._faults))

    def settings(self, **more):
        """The value for `libraryConfig.github`."""
        return {"token": self.token, "baseUrl": self.url, **more}

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def add(self, full_name, visibility="public", files=None, **details):
        repository = Repository(len(self.repositories) + 1, full_name, visibility, **details)
        if files:
            repository.commit(files, "Start")
        self.repositories.append(repository)
        return repository

    def fork(self, parent, full_name, visibility="public"):
        return self.add(full_name, visibility, commits=parent.commits, branches=dict(parent.branches), parent=parent)

    def __getitem__(self, full_name):
        return next(each for each in self.repositories if each.full_name == full_name)

    def answer(self, request):
        self.requests.append(request)
        try:
            return self.intercept(request) or Endpoints(self, request).answer()
        except Exception:
            self._faults.append(traceback.format_exc())
            return Reply.error(500, "The stand-in failed")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        stand_in = self.server.stand_in
        path, _, query = self.path.partition("?")
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        below = path.removeprefix(stand_in.root + "/")
        body = json.loads(sent) if sent else None
        reply = stand_in.answer(Received(self.command, self.path, below, dict(parse_qsl(query)), headers, body))
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):  # the client gave up
            super().handle()

    do_GET = do_POST = do_PUT = do_PATCH = serve

    def log_message(self, *_):
        pass
