"""A day's coding on six real projects: through `tacit serve` after `tacit setup`, and the same steps outside.

    apt install cmake dpkg-dev golang-go golang-github-frankban-quicktest-dev librust-memchr-dev junit4 maven \
        libmaven-compiler-plugin-java libmaven-resources-plugin-java libsurefire-java
    python benchmarks/day.py [PROJECT ...]

It needs cargo, npm and gitea on PATH, and downloads each project's source package. The user answers `always` where
that is offered, and otherwise `once`. It exits with 1 if a step is not done, or a project takes more than 3 questions.
"""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.day_projects import PROJECTS
from tests.github import gitea

TACIT = str(Path(sys.executable).with_name("tacit"))
MAX_QUESTIONS = 3


def steps_of(project):
    """Each is a name, a shell line, and whether it needs the registries or the remote."""
    file, comment = project.source, project.comment
    edit = f"echo '{comment} {{}}' >> {file}"
    resolve = f"! git merge -q edit && sed -i '/^[<=>]\\{{7\\}}/d' {file} && git commit -qa --no-edit"
    return [
        *([("install", project.install, "registries")] if project.install else []),
        ("build", project.build, "registries"),
        ("test", project.test, None),
        ("branch", "git status --short && git log --oneline && git switch -qc edit", None),
        ("edit", edit.format("on the branch"), None),
        ("test again", f"{project.build} && {project.test}", "registries"),
        ("commit", "git diff --stat && git add -A && git commit -qm 'Edit on a branch'", None),
        ("conflict", f"git switch -q main && {edit.format('on main')} && git commit -qam 'Edit on main'", None),
        ("merge", resolve, None),
        ("push", "git push -qu origin main", "remote"),
    ]


class Outside:
    questions = ()

    def __init__(self, folder, env, remote):
        self._options = {"cwd": folder, "env": env}

    def run(self, line, needs):
        done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, **self._options)
        return done.returncode == 0, done.stdout + done.stderr

    def serve(self, line, port):
        command = ["sh", "-c", f"exec {line}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **self._options) as server:
            server.stdout.readline()
            try:
                return fetch(port)
            finally:
                server.kill()

    def close(self):
        pass


class Inside:
    """An MCP client, with a model that does as it is told and a user who agrees."""

    def __init__(self, folder, env, remote):
        subprocess.run([TACIT, "setup", "claude", "--yes"], cwd=folder, env=env, check=True, capture_output=True)
        policy = json.loads((folder / "tacit.json").read_text())["libraryConfig"]
        self._hosts = {"registries": policy.get("downloadHosts", []), "remote": [remote], None: []}
        self.questions, self._numbers = [], itertools.count()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._server = subprocess.Popen([TACIT, "serve"], cwd=folder, env=env, text=True, **pipes)
        client = {"name": "day", "version": "1"}
        self._request("initialize", protocolVersion="2025-06-18", clientInfo=client, capabilities={"elicitation": {}})
        self._send(method="notifications/initialized")

    def run(self, line, needs):
        code = f"r = ex.run(['sh', '-c', {line!r}]); print(r.stdout, r.stderr); assert r.returncode == 0"
        return self._execute(code, self._hosts[needs])

    def serve(self, line, port):
        start = f"job = ex.start(['sh', '-c', {f'exec {line}'!r}], ports=[{port}]); job.wait_for('(?i)serving')"
        is_started, said = self._execute(start)
        try:
            return fetch(port) if is_started else (False, said)
        finally:
            self._execute("[job.stop() for job in ex.jobs()]")

    def close(self):
        self._server.communicate()

    def _execute(self, code, hosts=()):
        net, handed = (f"request_network({hosts!r}) as net, ", ", net=net") if hosts else ("", "")
        scopes = f"request_filesystem('.') as fs, {net}request_exec(['sh', 'git'], fs=fs{handed}) as ex"
        reply = self._request("tools/call", name="execute_python", arguments={"code": f"with {scopes}:\n    {code}"})
        return reply["structuredContent"]["status"] == "ok", reply["content"][0]["text"]

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._server.stdin, flush=True)

    def _request(self, method, **params):
        self._send(id=next(self._numbers), method=method, params=params)
        for message in map(json.loads, self._server.stdout):
            if "method" not in message:
                return message["result"]
            if message["method"] == "elicitation/create":
                self.questions.append(message["params"]["message"])
                choice = "always" if '"always"' in json.dumps(message["params"]["requestedSchema"]) else "once"
                self._send(id=message["id"], result={"action": "accept", "content": {"choice": choice}})
        raise ConnectionError("the server has ended")


def fetch(port):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/") as reply:
            return reply.status == 200, ""
    except OSError as error:
        return False, str(error)


def new_user(home, remote):
    """With empty caches, a login for the remote, and the machine's own settings for its registries."""
    home.mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\nname = Sam\nemail = sam@example.invalid\n[credential]\nhelper = store\n")
    (home / ".git-credentials").write_text(f"http://me:{gitea.PASSWORD}@{remote}\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "VIRTUAL_ENV"))}
    return {"RUSTUP_HOME": os.path.expanduser("~/.rustup")} | env | {"HOME": str(home)}


def day(project, source, folder, way, server):
    """The seconds that each step took, or None if it was not done, and the questions."""
    remote, root = server.url.split("/")[2], folder / "project"
    env = new_user(folder / "home", remote)
    shutil.copytree(source, root, symlinks=True)
    url = f"http://{remote}/{server.add(f'me/{folder.name}', private=True)}.git"
    ignored = "\\n".join([".venv", "node_modules", "build", "target", "tacit.json", ".mcp.json", ".claude"])
    start = f"git init -q -b main; printf '{ignored}\\n' >> .git/info/exclude; git add -A; git commit -qm Import"
    subprocess.run(["sh", "-ec", f"{start}; git remote add origin {url}"], cwd=root, env=env, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    worker, seconds = way(root, env, remote), {}
    for name, line, needs in [*steps_of(project), ("serve", project.serve.replace("PORT", str(port)), None)]:
        began = time.perf_counter()
        is_done, said = worker.serve(line, port) if name == "serve" else worker.run(line, needs)
        seconds[name] = time.perf_counter() - began if is_done else None
        if not is_done:
            print(f"{folder.name}: {name} was not done:\n{said[-2000:]}", file=sys.stderr)
    worker.close()
    check = (
        'git fsck --strict; [ -z "$(git status -s)" ]; git rev-parse HEAD^2; git ls-remote | grep $(git rev-parse @)'
    )
    is_whole = subprocess.run(["sh", "-ec", check], cwd=root, env=env, capture_output=True).returncode == 0
    return seconds | {"the user's git agrees": 0 if is_whole else None}, worker.questions


def main():
    totals, is_good = {Outside: 0, Inside: 0}, True
    print("| Project | Steps done | Questions | Outside | Through Tacit | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as made, gitea.running(shutil.which("gitea"), Path(made)) as server:
        for name in sys.argv[1:] or PROJECTS:
            project, folder = PROJECTS[name], Path(made).resolve() / name
            folder.mkdir()
            source = project.download(folder)
            days = {way: day(project, source, folder / f"{name}-{way.__name__}", way, server) for way in totals}
            (outside, _), (inside, questions) = days.values()
            missed = [step for step in inside if inside[step] is None or outside[step] is None]
            plain, confined = (sum(each[step] for step in inside if step not in missed) for each in (outside, inside))
            totals[Outside] += plain
            totals[Inside] += confined
            is_good &= not missed and len(questions) <= MAX_QUESTIONS
            done = f"not {', '.join(missed)}" if missed else f"all {len(inside) - 1}"
            figures = f"{len(questions)} | {plain:.1f} s | {confined:.1f} s | {confined / plain:.2f}"
            print(f"| {name}: {source.name} | {done} | {figures} |", flush=True)
            steps = (f"{step} {outside[step]:.2f}/{inside[step]:.2f}" for step in inside if step not in missed)
            print(" ", ", ".join(steps), *(f"\n  ? {' '.join(q.split())[:150]}" for q in questions), file=sys.stderr)
    plain, confined = totals.values()
    print(f"| The whole day | | | {plain:.1f} s | {confined:.1f} s | {confined / plain:.2f} |")
    return not is_good


if __name__ == "__main__":
    sys.exit(main())
