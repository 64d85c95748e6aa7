"""A real Gitea on loopback. Its API is GitHub's in most of what Tacit uses."""

import base64
import getpass
import os
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx2

PASSWORD = "a-password-for-tests"
SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
LFS_START_SERVER = true
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 3
DEFAULT_PAGING_NUM = 3
DEFAULT_GIT_TREES_PER_PAGE = 4
[queue]
TYPE = immediate
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    """The token's user is `me`, who belongs to `acme`. `stranger` is another user."""

    def __init__(self, url):
        self.url = url
        self.http = httpx2.Client(base_url=url, timeout=120, trust_env=False)

    def call(self, method, path, user="me", **body):
        response = self.http.request(method, path, json=body or None, auth=(user, PASSWORD))
        assert response.is_success, response.text
        return response.json() if response.content else None

    def new_token(self, name, scopes):
        return self.call("POST", "/users/me/tokens", name=name, scopes=scopes)["sha1"]

    def add(self, full_name, private=False, files=None):
        owner, name = full_name.split("/")
        user, path = ("me", "/orgs/acme/repos") if owner == "acme" else (owner, "/user/repos")
        self.call("POST", path, user, name=name, private=private, default_branch="main")
        if files:
            self.commit(full_name, files, user)
        return full_name

    def commit(self, full_name, files, user="me", **options):
        changes = [
            {"operation": "create", "path": path, "content": base64.b64encode(data).decode()}
            for path, data in files.items()
        ]
        made = self.call("POST", f"/repos/{full_name}/contents", user, files=changes, message="Add files", **options)
        return made["commit"]["sha"]


@contextmanager
def running(program, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "app.ini").write_text(SETTINGS.format(user=getpass.getuser(), port=port))
    command = [program, "--work-path", str(folder), "--config", str(folder / "app.ini")]
    environment = {"HOME": str(folder), "PATH": os.environ["PATH"], "USER": getpass.getuser()}
    with open(folder / "output", "w") as output:
        options = {"env": environment, "stdout": output, "stderr": output}
        server = subprocess.Popen([*command, "web"], **options)
        try:
            gitea = Gitea(f"http://127.0.0.1:{port}/api/v1")
            _wait_for(gitea, server, folder / "output")
            user = ["--username", "me", "--password", PASSWORD, "--email", "me@example.com"]
            subprocess.run([*command, "admin", "user", "create", *user], check=True, **options)
            sign_up = {"user_name": "stranger", "email": "s@example.com", "password": PASSWORD, "retype": PASSWORD}
            gitea.http.post(f"http://127.0.0.1:{port}/user/sign_up", data=sign_up)
            gitea.http.cookies.clear()
            gitea.call("POST", "/orgs", username="acme")
            gitea.token = gitea.new_token("all", ["all"])
            yield gitea
        finally:
            server.kill()
            server.wait()


def _wait_for(gitea, server, output):
    deadline = time.monotonic() + 180
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return gitea.http.get("/version").raise_for_status()
        except httpx2.TransportError:
            time.sleep(0.1)
    raise RuntimeError(f"gitea did not start:\n{output.read_text()}")
