"""A host, a trusted model and an MCP server for `timing_channel`. Each takes as long as what it is sent says."""

import json
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANDSHAKE = 0.1  # so that a connection which was left open would show


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        time.sleep(HANDSHAKE)
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        is_chat = self.path.endswith("/completions")
        time.sleep(float(json.loads(body)["messages"][0]["content"] if is_chat else body))
        reply = json.dumps({"choices": [{"message": {"content": "done"}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextmanager
def host():
    """Gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def serve_mcp():
    """One call at a time, so that a shared process would show."""
    tools = [
        {"name": name, "inputSchema": {"type": "object", "properties": {"index": {"type": "integer"}}}}
        for name in ("secret", "plain")
    ]
    for line in sys.stdin:
        message = json.loads(line)
        method, given = message.get("method"), message.get("params") or {}
        answer = {"error": {"code": -32601, "message": "no such method"}}
        if method == "initialize":
            about = {"name": "slow", "version": "1"}
            answer = {
                "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
            }
        elif method == "tools/list":
            answer = {"result": {"tools": tools}}
        elif method == "tools/call":
            if given["name"] == "secret":
                time.sleep(1.3 * int(sys.argv[1][given["arguments"]["index"]]))
            answer = {"result": {"content": [{"type": "text", "text": "done"}]}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


if __name__ == "__main__":
    serve_mcp()
