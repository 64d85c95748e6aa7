"""A scripted model behind a real, streaming Chat Completions endpoint on loopback."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_IDS = itertools.count(1)


@dataclass
class Says:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments as text)
    ending: str = "finish"  # or "hang", "drop", "length"


@dataclass
class Fails:
    status: int
    message: str
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    body: str
    content_type: str = "text/event-stream"


def runs(*snippets, text="", tool="execute_python"):
    return Says(text, [(tool, json.dumps({"code": code})) for code in snippets])


def stream(*events):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events))


def responds(*items, ending="completed", **fields):
    """These output items, as the Responses API streams them. A text stands for a message."""
    events = [{"type": "response.created", "response": {"id": "scripted"}}]
    for item in items:
        if isinstance(item, str):
            events += [{"type": "response.output_text.delta", "delta": piece} for piece in _pieces(item)]
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": item}]}
        events.append({"type": "response.output_item.done", "item": item})
    return stream(
        *events, *([{"type": f"response.{ending}", "response": {"id": "scripted", **fields}}] if ending else [])
    )


class ScriptedModel(ThreadingHTTPServer):
    """Each step is a Says, a Fails, a Raw, a text, or a function from the request to one of those.

    Like a real endpoint, it refuses a history in which calls and results do not pair up.
    """

    daemon_threads = True

    def __init__(self, *steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.requests, self.headers, self.refused = list(steps), [], [], []
        self.paths, self.pages = [], {}  # of each request; and what a GET finds, by its path
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def next_step(self, request):
        if fault := invalid(request.get("messages", [])):
            self.refused.append(fault)
            return Fails(400, fault)
        step = self.steps.pop(0) if self.steps else Fails(400, "the script is over")
        return step(request) if callable(step) else step

    def results(self):
        """The tool results in the latest request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def everything_sent(self):
        return json.dumps(self.requests, ensure_ascii=False)


def invalid(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result answers no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a call has no result"
        for call in message.get("tool_calls") or []:
            waiting.append(call["id"])
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                return "the arguments of an earlier call are not JSON"
    return "a call has no result" if waiting else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._whole(404 if page is None else 200, json.dumps(page), {"Content-Type": "application/json"})

    def do_POST(self):
        self.server.paths.append(self.path)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        step = self.server.next_step(request)
        if isinstance(step, Fails):
            body = json.dumps({"error": {"message": step.message, "code": step.code}})
            self._whole(step.status, body, {"Content-Type": "application/json", **step.headers})
        elif isinstance(step, Raw):
            self._whole(200, step.body, {"Content-Type": step.content_type})
        else:
            self._stream(Says(step) if isinstance(step, str) else step)

    def _whole(self, status, body, headers):
        self._start(status, {"Content-Length": str(len(body.encode())), **headers})
        self.wfile.write(body.encode())

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {"Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, step):
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self._delta({"role": "assistant", "content": ""})
        for piece in _pieces(step.text):
            self._delta({"content": piece})
        for index, (name, arguments) in enumerate(step.calls):
            call = {"index": index, "id": f"call_{next(_IDS)}", "type": "function"}
            self._delta({"tool_calls": [call | {"function": {"name": name, "arguments": ""}}]})
            for piece in _pieces(arguments):
                self._delta({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        if step.ending == "hang":
            self.server.closing.wait()
        elif step.ending != "drop":
            self._delta({}, "length" if step.ending == "length" else "tool_calls" if step.calls else "stop")
            self._chunk(b"data: [DONE]\n\n", last=True)

    def _delta(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        chunk = {"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}
        self._chunk(f"data: {json.dumps(chunk)}\n\n".encode())

    def _chunk(self, data, last=False):
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(data), data, b"0\r\n\r\n" if last else b""))


def _pieces(text):
    return [text[start : start + 11] for start in range(0, len(text), 11)]
