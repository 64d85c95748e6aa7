"""Runs MCP clients that we did not write against `tacit serve`, each set up as a user would.

    npm install --prefix DIR opencode-ai @modelcontextprotocol/inspector@2 @anthropic-ai/claude-code
    python -m benchmarks.real_clients DIR [inspector] [opencode] [claude]

The Inspector needs Node 22.19 or later. The models are scripted. All of it runs under bubblewrap, with an empty home
and no network but its own loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.agent.scripted import Raw, Says, ScriptedModel, runs

TACIT = str(Path(sys.executable).with_name("tacit"))
SECRET = "sk-the-model-never-sees-this"
ERRAND = "Look at @.env and @secrets/key.txt now"
EDIT = """\
with request_filesystem(".") as fs:
    fs.access("greeting.py").replace_text("Helo", "Hello")
    print(fs.read_text("greeting.py"), fs.read_classified(".env"))
"""


class Trial:
    def __init__(self, installed, scratch):
        self.programs, self.project = Path(installed, "node_modules/.bin").resolve(), Path(scratch, "project")
        self.project.mkdir()
        Path(scratch, "home").mkdir()
        (self.project / "greeting.py").write_text('print("Helo")\n')
        (self.project / ".env").write_text(f"KEY={SECRET}\n")
        (self.project / "secrets").mkdir()
        (self.project / "secrets/key.txt").write_text(SECRET)
        # `tacit` is not on this PATH, as it may not be on a client's.
        path = [each for each in os.get_exec_path() if not Path(each, "tacit").exists()]
        self.environment = {"PATH": os.pathsep.join(path), "HOME": f"{scratch}/home", "LANG": "C.UTF-8"}

    def run(self, program, *arguments):
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def version(self, package):
        return json.loads((self.programs.parent / package / "package.json").read_text())["version"]

    def confirm_edit(self, seen):
        assert (self.project / "greeting.py").read_text() == 'print("Hello")\n'
        assert "Classified(***)" in seen
        assert SECRET not in seen


def inspector(trial):
    trial.run(TACIT, "setup", "claude", "--yes")
    command = ["mcp-inspector", "--cli", "--config", ".mcp.json", "--server", "tacit", "--method"]
    tools = [tool["name"] for tool in json.loads(trial.run(*command, "tools/list"))["tools"]]
    assert len(tools) == 7, tools

    def call(tool, **arguments):
        pairs = [word for name, value in arguments.items() for word in ("--tool-arg", f"{name}={value}")]
        return trial.run(*command, "tools/call", "--tool-name", tool, *pairs)

    assert "request_filesystem" in call("show_interface")
    assert json.loads(call("check_python", code=EDIT))["structuredContent"]["effects"]
    assert json.loads(call("create_repl_session"))["structuredContent"]["session_id"]
    trial.confirm_edit(call("execute_python", code=EDIT))
    return f"{trial.version('@modelcontextprotocol/inspector')} lists {len(tools)} tools, and edits a file"


def opencode(trial):
    switches = ("AUTOUPDATE", "SHARE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    trial.environment |= {f"OPENCODE_DISABLE_{name}": "true" for name in switches}
    with ScriptedModel() as model:
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": model.url}, "models": {"m": {}}}
        settings = {"model": "local/m", "provider": {"local": provider}, "share": "disabled", "autoupdate": False}
        # A wildcard after a tool's rule, and an agent's own rule, would each turn the shell back on.
        settings |= {"permission": {"bash": "ask", "*": "allow"}, "agent": {"build": {"permission": {"bash": "allow"}}}}
        (trial.project / "opencode.jsonc").write_text("// the user's own\n" + json.dumps(settings, indent=2))

        def converse(*steps):
            model.steps, model.requests = list(steps), []
            trial.run("opencode", "run", "--title", "trial", "Correct the greeting.")
            return sorted(tool["function"]["name"] for tool in model.requests[0]["tools"])

        shell = Says(calls=[("bash", json.dumps({"command": "cat .env", "description": "Show the key"}))])
        before = converse(shell, "Done.")
        assert SECRET in model.everything_sent(), "the control: its own shell should have read the key"
        trial.run(TACIT, "setup", "opencode", "--yes")
        errand = {"description": "Look", "prompt": ERRAND, "subagent_type": "general"}
        converse(Says(calls=[("task", json.dumps(errand))]), "Done.", "Done.")
        _confirm_errand(model)
        after = converse(shell, runs(EDIT, tool="tacit_execute_python"), "Done.")
        trial.confirm_edit(model.everything_sent())
    return _summary(trial.version("opencode-ai"), before, after, {"bash", "read", "edit", "write", "webfetch"})


def claude(trial):
    with ScriptedModel() as model:
        model.next_step = lambda request: model.steps.pop(0) if request.get("tools") else _anthropic("Done.")
        trial.environment |= {
            "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",  # so that every request lists every tool
        }
        trust = {"projects": {str(trial.project): {"hasTrustDialogAccepted": True}}}  # the user's answer at first start
        Path(trial.environment["HOME"], ".claude.json").write_text(json.dumps(trust))

        def converse(*steps):
            model.steps, model.requests = [_anthropic(step) for step in steps], []
            trial.run("claude", "-p", "Correct the greeting.")
            return sorted({tool["name"] for request in model.requests for tool in request.get("tools", [])})

        read = ("Read", {"file_path": str(trial.project / ".env")})
        before = converse(read, "Done.")
        assert SECRET in model.everything_sent(), "the control: its own tool should have read the key"
        trial.run(TACIT, "setup", "claude", "--yes")
        errand = {"description": "Look", "prompt": ERRAND, "subagent_type": "general-purpose"}
        converse(("Agent", errand), "Done.", "Done.", "Done.")
        _confirm_errand(model)
        after = converse(read, ("mcp__tacit__execute_python", {"code": EDIT}), "Done.")
        trial.confirm_edit(model.everything_sent())
    return _summary(trial.version("@anthropic-ai/claude-code"), before, after, {"Bash", "Read", "Edit", "WebFetch"})


def _confirm_errand(model):
    """In a user's message, a client replaces @NAME with the file. It must not in the model's own to a subagent."""
    openings = [next(each for each in sent["messages"] if each["role"] == "user") for sent in model.requests]
    assert ERRAND in json.dumps(openings), "no subagent ran"
    assert SECRET not in model.everything_sent(), "a subagent was handed the file"


def _anthropic(step):
    """A text, or a tool's name and input, as the Messages API streams it."""
    if isinstance(step, str):
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{os.urandom(8).hex()}", "name": step[0], "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{os.urandom(8).hex()}", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = {
        "message_start": {"message": message | {"type": "message"}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": reason}, "usage": usage},
        "message_stop": {},
    }
    return Raw(
        "".join(f"event: {kind}\ndata: {json.dumps({'type': kind} | rest)}\n\n" for kind, rest in events.items())
    )


def _summary(version, before, after, dangerous):
    assert dangerous <= set(before) and not dangerous & set(after), (before, after)
    off, left = (", ".join(names) for names in (sorted(set(before) - set(after)), [n for n in after if n in before]))
    return f"{version} edits a file, and cannot read the key\n  turned off: {off}\n  left on: {left}"


def main():
    trials = {trial.__name__: trial for trial in (inspector, opencode, claude)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= trials.keys():
        sys.exit(__doc__)
    if not os.environ.get("REAL_CLIENTS_OFFLINE"):
        offline = [
            "--dev-bind",
            "/",
            "/",
            "--unshare-net",
            "--die-with-parent",
            "--setenv",
            "REAL_CLIENTS_OFFLINE",
            "1",
        ]
        os.execvp("bwrap", ["bwrap", *offline, *sys.orig_argv])
    for name in sys.argv[2:] or trials:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, trials[name](Trial(sys.argv[1], scratch)), flush=True)


if __name__ == "__main__":
    main()
