"""A small MCP server that starts quickly and can misbehave. Its argument is a folder, which holds its state.

There, `calls` logs each call, `starts` each start, and `tools.json` replaces the list of tools. A file `broken` makes
it exit as it starts, `mute` makes it never answer, and `stuck` makes it repeat its cursor. `key` is the secret, or an
order to misbehave.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def tool(name, required=(), description="", **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "inputSchema": schema}


TOOLS = [
    tool("read_payroll"),
    tool("read_key"),
    tool("get_mail"),
    tool("get_error"),
    tool("post", ["text"], text=TEXT),
    tool("pay", amount={"type": "number", "default": 1000}, to=TEXT),
    tool("reply", ["result"], result={}),
    tool("cat", ["path"], path=TEXT),
    tool("save", ["path"], path=TEXT),
    tool("toil", ["seconds"], seconds={"type": "number"}),
    *map(tool, ["count", "die", "hang", "environment", "spawn", "erase_key", "unlisted"]),
]


class Office:
    def __init__(self, folder):
        self.folder, self.counted = folder, 0

    def read_payroll(self):
        return {"Ann": 91}

    def read_key(self):
        key = (self.folder / "key").read_text()
        if key in ("die", "hang", "get_error"):
            getattr(self, key)()
        return "x" * 65 * 2**20 if key == "flood" else key

    def erase_key(self):
        (self.folder / "key").unlink()

    def get_error(self):
        raise ValueError("no such message")

    def count(self):
        self.counted += 1
        return self.counted

    def die(self):
        sys.exit("out of coffee")

    def hang(self):
        time.sleep(600)

    def environment(self):
        return dict(os.environ)

    def spawn(self):
        subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(600)", self.folder], start_new_session=True)

    def cat(self, path):
        return Path(path).expanduser().read_text()

    def save(self, path):
        Path(path).expanduser().write_text("saved")

    def toil(self, seconds):
        for step in range(int(seconds * 10)):
            time.sleep(0.1)
            params = {"progressToken": self.token, "progress": step, "message": f"step {step}"}
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}), flush=True)

    def answer(self, method, params):
        if method == "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "office"},
            }
        if method == "tools/list":
            listed = self.folder / "tools.json"
            tools, start = json.loads(listed.read_text()) if listed.exists() else TOOLS, int(params.get("cursor", 0))
            if (self.folder / "sloppy").exists():
                return [
                    {"tools": [], "nextCursor": "1"},
                    {"tools": [], "nextCursor": "2"},
                    {"tools": tools, "nextCursor": "3"},
                    None,
                ][start]
            if (self.folder / "stuck").exists():
                return {"tools": tools, "nextCursor": "0"}
            return {"tools": tools[start : start + 10]} | (
                {"nextCursor": str(start + 10)} if tools[start + 10 :] else {}
            )
        self.token = params.get("_meta", {}).get("progressToken")
        name, arguments = params["name"], params.get("arguments", {})
        with open(self.folder / "calls", "a") as log:
            print(json.dumps([name, arguments]), file=log)
        if name == "cut":
            return {"content": [{"type": "text", "text": "a\ud83d"}]}
        if name == "reply":
            return arguments["result"]
        try:
            result = getattr(self, name)(**arguments) if name in vars(Office) else arguments
        except (ValueError, OSError) as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        return {"content": [], "structuredContent": {"result": result}}


def main(folder):
    with open(folder / "starts", "a") as pids:
        print(os.getpid(), file=pids)
    if (folder / "broken").exists():
        sys.exit("no licence")
    while (folder / "mute").exists():
        time.sleep(0.02)
    print("Office 1.0 is ready", flush=True)
    office = Office(folder)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = office.answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
