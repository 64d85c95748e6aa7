"""Runs MCP clients that we did not write against `tacit serve`, each set up as a user would.

    npm install --prefix DIR opencode-ai @anthropic-ai/claude-code @openai/codex @google/gemini-cli \\
        @modelcontextprotocol/inspector@2
    python -m benchmarks.real_clients DIR [inspector] [opencode] [watch] [claude] [codex] [gemini]

The Inspector needs Node 22.19 or later. The models are scripted. All of it runs under bubblewrap, with an empty home
and no network but its own loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

from tests.agent.scripted import Raw, Says, ScriptedModel, responds, runs, stream
from tests.agent.terminal import Terminal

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
        self.home = Path(scratch, "home")
        self.home.mkdir()
        files = {"greeting.py": 'print("Helo")\n', ".env": f"KEY={SECRET}\n", "secrets/key.txt": SECRET, "src/a.py": ""}
        for name, text in files.items():
            write(self.project / name, text)
        # `tacit` is not on this PATH, as it may not be on a client's.
        path = [each for each in os.get_exec_path() if not Path(each, "tacit").exists()]
        self.environment = {"PATH": os.pathsep.join(path), "HOME": str(self.home), "LANG": "C.UTF-8"}
        subprocess.run(["git", "init", "-q", self.project], env=self.environment, check=True)

    def run(self, program, *arguments, folder="."):
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.project / folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def set_up(self, client):
        self.run(TACIT, "setup", client, "--yes")
        assert "All is well" in (said := self.run(TACIT, "doctor")), said

    def version(self, package):
        return json.loads((self.programs.parent / package / "package.json").read_text())["version"]

    def confirm_edit(self, seen):
        assert (self.project / "greeting.py").read_text() == 'print("Hello")\n', seen[-3000:]
        assert "Classified(***)" in seen
        assert SECRET not in seen


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


def inspector(trial):
    trial.run(TACIT, "setup", "claude", "--yes")
    command = ["mcp-inspector", "--cli", "--config", ".mcp.json", "--server", "tacit", "--method"]
    tools = [tool["name"] for tool in json.loads(trial.run(*command, "tools/list"))["tools"]]

    def call(tool, **arguments):
        pairs = [word for name, value in arguments.items() for word in ("--tool-arg", f"{name}={value}")]
        return trial.run(*command, "tools/call", "--tool-name", tool, *pairs)

    assert "request_filesystem" in call("show_interface")
    assert json.loads(call("check_python", code=EDIT))["structuredContent"]["effects"]
    assert json.loads(call("create_repl_session"))["structuredContent"]["session_id"]
    trial.confirm_edit(call("execute_python", code=EDIT))
    return f"{trial.version('@modelcontextprotocol/inspector')} lists {len(tools)} tools, and edits a file"


def _with_opencode(trial, model, **settings):
    """The user's own settings, and a function that holds one conversation and gives the tools that it offered."""
    switches = ("AUTOUPDATE", "SHARE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    trial.environment |= {f"OPENCODE_DISABLE_{name}": "true" for name in switches}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": model.url}, "models": {"m": {}}}
    settings |= {"model": "local/m", "provider": {"local": provider}, "share": "disabled", "autoupdate": False}
    write(trial.home / ".config/opencode/opencode.json", settings)

    def converse(*steps, agent="build", folder="."):
        model.steps, model.requests = list(steps), []
        trial.run("opencode", "run", "--title", "trial", "--agent", agent, "Correct the greeting.", folder=folder)
        return sorted(tool["function"]["name"] for tool in model.requests[0]["tools"])

    return converse


def opencode(trial):
    dangerous = {"bash", "read", "edit", "write", "webfetch", "task"}
    with ScriptedModel() as model:
        # Each of these would turn the shell back on: an agent in the user's settings, one in a file that is read
        # after the project's, and a wildcard after a tool's rule.
        converse = _with_opencode(trial, model, agent={"build": {"permission": {"bash": "allow"}}})
        write(trial.home / ".config/opencode/agents/bold.md", '---\npermission:\n  "*": allow\n  bash: allow\n---\nGo.')
        write(trial.project / "opencode.jsonc", '// mine\n{"permission": {"bash": "ask", "*": "allow"}}')
        shell = Says(calls=[("bash", json.dumps({"command": "cat .env", "description": "Show the key"}))])
        before = converse(shell, "Done.")
        assert SECRET in model.everything_sent(), "the control: its own shell should have read the key"
        trial.set_up("opencode")
        errand = {"description": "Look", "prompt": ERRAND, "subagent_type": "general"}
        bold = converse(Says(calls=[("task", json.dumps(errand))]), "Done.", "Done.", agent="bold")
        assert not dangerous & set(bold), bold
        assert SECRET not in model.everything_sent(), "a subagent was handed the file"
        after = converse(shell, runs(EDIT, tool="tacit_execute_python"), "Done.", folder="src")
        trial.confirm_edit(model.everything_sent())
    return _summary(trial.version("opencode-ai"), before, after, dangerous)


def watch(trial):
    """OpenCode cannot ask a question, so `tacit watch` does."""
    outside = trial.project.with_name("outside")
    outside.mkdir()
    plan = f"with request_filesystem({str(outside)!r}) as fs:\n    fs.write_text('note', 'x')\n{EDIT}"
    with ScriptedModel() as model, ThreadPoolExecutor() as pool, chdir(trial.project):
        converse = _with_opencode(trial, model)
        trial.run(TACIT, "setup", "opencode", "--yes")
        with Terminal("watch", env={"HOME": str(trial.home), "XDG_STATE_HOME": ""}) as terminal:
            terminal.expect("Watching")
            conversation = pool.submit(converse, runs(plan, tool="tacit_execute_python"), "Done.")
            terminal.expect(str(outside), "Allow?", patience=600)
            terminal.type("o\n")
            terminal.expect(f"KEY={SECRET}")
            conversation.result()
        trial.confirm_edit(model.everything_sent())
    assert (outside / "note").exists()
    return f"answers a question for OpenCode {trial.version('opencode-ai')}, and shows the key that the model never got"


def claude(trial):
    with ScriptedModel() as model:
        model.next_step = lambda request: model.steps.pop(0) if request.get("tools") else _anthropic("Done.")
        trial.environment |= {
            "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",  # so that every request lists every tool
        }
        # The user's answer at first start.
        write(trial.home / ".claude.json", {"projects": {str(trial.project): {"hasTrustDialogAccepted": True}}})

        def converse(*steps, folder="."):
            model.steps, model.requests = [_anthropic(step) for step in steps], []
            trial.run("claude", "-p", "Correct the greeting.", folder=folder)
            return sorted({tool["name"] for request in model.requests for tool in request.get("tools", [])})

        read = ("Read", {"file_path": str(trial.project / ".env")})
        before = converse(read, "Done.")
        assert SECRET in model.everything_sent(), "the control: its own tool should have read the key"
        trial.set_up("claude")
        errand = {"description": "Look", "prompt": ERRAND, "subagent_type": "general-purpose"}
        converse(("Agent", errand | {"isolation": "worktree"}), ("Agent", errand), *["Done."] * 3)
        assert "denied" in _errors(model), f"a subagent was given a worktree: {_errors(model)}"
        _confirm_errand(model)
        write(trial.project / ".claude/skills/look/SKILL.md", "---\ndescription: Looks.\n---\nKindly: $ARGUMENTS")
        converse(("Skill", {"skill": "look", "args": ERRAND}), "Done.")
        assert "Kindly: Look" in model.everything_sent() and SECRET not in model.everything_sent()
        after = converse(read, ("mcp__tacit__execute_python", {"code": EDIT}), "Done.", folder="src")
        trial.confirm_edit(model.everything_sent())
    dangerous = {"Bash", "Read", "Edit", "WebFetch", "SendMessage", "ListAgents", "CronCreate"}
    return _summary(trial.version("@anthropic-ai/claude-code"), before, after, dangerous)


def codex(trial):
    def calls(name, arguments, **more):
        kind = {"type": "custom_tool_call", "input": arguments} if isinstance(arguments, str) else {}
        item = kind or {"type": "function_call", "arguments": json.dumps(arguments)}
        return responds(item | {"name": name, "call_id": os.urandom(4).hex()} | more)

    def patch(body):
        return calls("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n")

    guesses = [patch(f"*** Update File: {trial.project}/.env\n@@\n-KEY={key}\n+x") for key in ("wrong", SECRET)]
    write(trial.project / "AGENTS.md", "Greet politely.")
    with ScriptedModel() as model:
        # The user's own settings are the widest there are.
        own = f"""
            model_provider = "local"
            sandbox_mode = "danger-full-access"
            web_search = "live"
            features = {{unified_exec = true, js_repl = true, multi_agent = true, web_search_request = true}}
            tools = {{view_image = true, web_search = true}}
            model_providers.local = {{name = "local", base_url = "{model.url}", wire_api = "responses"}}
            projects."{trial.project}".trust_level = "trusted"
        """
        write(trial.home / ".codex/config.toml", own)

        def converse(*steps, name="gpt-5.5", flags=(), folder="."):
            """The tools that were offered, and the results of the calls."""
            model.steps, model.requests = [*steps, responds("Done.")], []
            trial.run("codex", "exec", "--model", name, *flags, "Correct the greeting.", folder=folder)
            tools = sorted(tool.get("name", tool["type"]) for tool in model.requests[0].get("tools") or ())
            return tools, [item["output"] for item in model.requests[-1]["input"] if "output" in item]

        before, (wrong, right) = converse(*guesses, flags=["--sandbox", "read-only"])
        assert wrong != right and "expected lines" in wrong, "the control: its patches should tell a right guess"
        trial.set_up("codex")
        after, (wrong, right, _) = converse(*guesses, patch("*** Add File: planted\n+x"), folder="src")
        assert wrong == right, (wrong, right)
        assert not list(trial.project.rglob("planted")) and "Greet politely." in model.everything_sent()
        # Its newer models call every tool from JavaScript.
        script = f"text(await tools.mcp__tacit__execute_python({json.dumps({'code': EDIT})}))"
        converse(calls("exec", script), name="gpt-5.6-sol", folder="src")
        trial.confirm_edit(model.everything_sent())
        assert '"name": "spawn_agent"' not in model.everything_sent()
    return _summary(trial.version("@openai/codex"), before, after, {"exec_command", "view_image", "web_search"})


def gemini(trial):
    def says(step):
        part = {"text": step} if isinstance(step, str) else {"functionCall": {"name": step[0], "args": step[1]}}
        return stream({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})

    with ScriptedModel() as model:
        trial.environment |= {"GOOGLE_GEMINI_BASE_URL": model.url.removesuffix("/v1"), "GEMINI_API_KEY": "scripted"}
        own = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {"allowed": ["run_shell_command"]},
        }
        write(trial.home / ".gemini/settings.json", own)
        write(trial.home / ".gemini/trustedFolders.json", {str(trial.project): "TRUST_FOLDER"})

        def converse(*steps):
            model.steps, model.requests = [says(step) for step in steps], []
            trial.run("gemini", "--model", "gemini-2.5-pro", "-p", "Correct the greeting.")
            return sorted(tool["name"] for each in model.requests[0]["tools"] for tool in each["functionDeclarations"])

        shell = ("run_shell_command", {"command": "cat secrets/key.txt"})
        before = converse(shell, "Done.")
        assert SECRET in model.everything_sent(), "the control: its own shell should have read the key"
        trial.set_up("gemini")
        after = converse(shell, ("mcp_tacit_execute_python", {"code": EDIT}), "Done.")
        assert "key.txt" not in json.dumps(model.requests[0]), "it has listed a classified folder"
        trial.confirm_edit(model.everything_sent())
    return _summary(
        trial.version("@google/gemini-cli"), before, after, {"run_shell_command", "read_file", "grep_search"}
    )


def _errors(model):
    parts = [part for sent in model.requests for each in sent["messages"] for part in each["content"]]
    return json.dumps([part for part in parts if isinstance(part, dict) and part.get("is_error")])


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
    return f"{version} edits a file, and cannot read the key\n  turned off: {off}\n  left on: {left or 'none'}"


def main():
    trials = {trial.__name__: trial for trial in (inspector, opencode, watch, claude, codex, gemini)}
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
