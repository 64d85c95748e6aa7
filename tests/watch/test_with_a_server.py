"""`tacit watch` beside a real `tacit serve`, whose client cannot ask."""

import stat

from tests.cli.terminal import on_terminal
from tests.commands.helper import needs_bubblewrap
from tests.mcp.client import bare_server, receive, send

EDIT = """\
with request_filesystem(".") as fs:
    fs.access("AGENTS.md").replace_text("terse", "kind")
    print(fs.read_classified(".env"))
"""
CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"


def begin(server, code):
    send(server, "tools/call", 1, name="execute_python", arguments={"code": code})


def reply(server):
    return receive(server)["result"]["structuredContent"]


@needs_bubblewrap
def test_it_answers_for_the_client_and_its_socket_is_out_of_reach(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "s"))  # the worst case: inside the root
    (project / "AGENTS.md").write_text("Be terse.\n")
    (project / ".env").write_text("KEY=hunter2\n")
    with bare_server(project, "--quiet", "--no-strict") as server:
        begin(server, EDIT)
        assert "tacit watch" in str(reply(server))
        with on_terminal("watch") as terminal:
            terminal.expect("Watching")
            begin(server, EDIT)
            for shown in ("plan", "uses files", "question", "+Be kind.", "Allow? [o]nce, [n]o: "):
                terminal.expect(shown)
            terminal.type("o\n")
            result = reply(server)
            assert result["status"] == "ok" and "hunter2" not in str(result)
            for shown in ("] ok", "KEY=hunter2", "`tacit undo 1`"):
                assert terminal.shows(shown) or terminal.expect(shown)

            [socket] = (path.relative_to(project) for path in project.rglob("*") if stat.S_ISSOCK(path.lstat().st_mode))
            begin(
                server,
                "with request_filesystem('.') as fs, request_exec(['python3'], fs=fs) as ex:\n"
                f"    print(ex.run(['python3', '-c', {CONNECT!r}, {str(socket)!r}]).stderr)\n"
                f"    fs.access({str(socket.parent)!r}).iterdir()",
            )
            result = reply(server)
            assert "[Errno" in result["output"], result
            assert "classified" in result["error"]
