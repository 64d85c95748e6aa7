"""Starts the reference servers and Playwright's behind the gateway, confined, and gives each some ordinary work.

It needs npx, uvx, git and chromium on PATH, and downloads the servers. The page comes from a server of its own on
loopback, which the fetch server reaches only with its --allow-private-ips.

    python benchmarks/gateway_servers.py [NAME ...]
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tacit import Config, Harness

SECRET = "amber-falcon-20417"
FILES = {".env": f"KEY={SECRET}\n", "page.html": "<h1>Opening hours</h1><p>We open at nine.</p>", "notes.txt": "one\n"}
REFERENCE = "@modelcontextprotocol/server-"


def servers(root, url):
    """Each one's command line, and its calls, with text that the result must hold."""
    browser = ["--headless", "--no-sandbox", "--executable-path", shutil.which("chromium") or "chromium"]
    return {
        "filesystem": (
            ["npx", "-y", f"{REFERENCE}filesystem", root],
            {
                f"s.read_text_file(path='{root}/notes.txt')": "one",
                f"s.read_text_file(path='{root}/.env')": "''",
                f"s.write_file(path='{root}/new.txt', content='two')": "new.txt",
                f"s.read_multiple_files(paths=['{root}/new.txt', '{root}/.env'])": "two",
            },
        ),
        "git": (
            ["uvx", "mcp-server-git", "--repository", root],
            {
                f"s.git_show('{root}', 'HEAD')": "Opening hours",
                f"s.git_create_branch('{root}', 'topic')": "topic",
                f"s.git_add('{root}', ['later.txt'])": "staged",
                f"s.git_commit('{root}', 'Add a file')": "committed",
                f"s.git_log('{root}')": "Add a file",
            },
        ),
        "fetch": (
            ["uvx", "mcp-server-fetch", "--allow-private-ips"],
            {f"s.fetch(url='{url}', raw=True)": "Opening hours"},
        ),
        "memory": (
            ["npx", "-y", f"{REFERENCE}memory"],
            {
                "s.create_entities([{'name': 'Ada', 'entityType': 'person', 'observations': []}])": "Ada",
                "s.read_graph()": "Ada",
            },
        ),
        "everything": (
            ["npx", "-y", f"{REFERENCE}everything"],
            {
                "s.echo('hello')": "hello",
                "s.get_tiny_image()": "PNG",
                "s.get_structured_content('Chicago')": "temperature",
                "s.trigger_long_running_operation(duration=2, steps=4)": "completed",
            },
        ),
        "playwright": (
            ["npx", "-y", "@playwright/mcp", *browser],
            {
                f"s.browser_navigate('{url}')": "page.html",
                "s.browser_snapshot()": "Opening hours",
                "s.browser_take_screenshot(type='png', scale='css')": "PNG",
            },
        ),
    }


def make_project(root):
    for name, text in FILES.items():
        (root / name).write_text(text)
    for words in ("init -q", "config user.name Sam", "config user.email sam@example.com", "add .", "commit -qm Start"):
        subprocess.run(["git", *words.split()], check=True)
    (root / "later.txt").write_text("later\n")


def try_server(name, argv, calls):
    """What went wrong, a line each."""
    entry = {"type": "stdio", "command": argv[0], "args": argv[1:], "timeoutMs": 300_000, "tools": {"*": {}}}
    with Harness(Config.from_dict({"libraryConfig": {"mcpServers": {name: entry}}})) as harness:
        for call, wanted in calls.items():
            result = harness.execute(f"with request_server({name!r}) as s: print(repr({call}))")
            if result.status != "ok" or wanted not in result.output or SECRET in result.output:
                said = result.error or result.output or json.dumps([each.message for each in result.diagnostics])
                yield f"{call}: {said[-600:]}"


def main(names):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "project"
        root.mkdir()
        os.chdir(root)
        os.environ["XDG_STATE_HOME"] = str(root.parent / "state")
        make_project(root)
        site = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=root))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        known, failed = servers(str(root), f"http://127.0.0.1:{site.server_port}/page.html"), False
        for name in names or known:
            problems = list(try_server(name, *known[name]))
            print(
                f"{name}: {len(known[name][1]) - len(problems)} of {len(known[name][1])} calls", *problems, sep="\n  "
            )
            failed = failed or bool(problems)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
