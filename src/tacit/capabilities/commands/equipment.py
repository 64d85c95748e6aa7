"""What a confined command is given beside the project: its toolchain, its settings and its environment."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tacit.capabilities.commands import rules
from tacit.capabilities.commands.bubblewrap import Sandbox
from tacit.capabilities.commands.home import HOME, Home, list_of_users
from tacit.capabilities.commands.process import Launch
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.tool_settings import ToolSettings
from tacit.capabilities.commands.toolchain import Toolchain
from tacit.contracts.context import Context
from tacit.workspace.policy import PathPolicy

if TYPE_CHECKING:
    from tacit.capabilities.commands.git import Loan
    from tacit.capabilities.commands.proxy import Proxy

PROXY_PORT = 3128
# Python knows stale bytecode by a source's size and second, and an agent can edit twice in one.
ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
_SHELLS = ("sh", "bash", "dash", "zsh", "env", "timeout", "xargs")
_MAX_WORDS = 200
# What a project's scripts are likely to call, by the file that shows it.
_CALLED = {
    "package.json": ("node", "npm", "npx"),
    "pnpm-lock.yaml": ("pnpm",),
    "yarn.lock": ("yarn",),
    "Cargo.toml": ("cargo",),
    "go.mod": ("go",),
    "pom.xml": ("mvn", "java"),
    "gradlew": ("gradle", "java"),
    "uv.lock": ("uv",),
    **dict.fromkeys(("pyproject.toml", "requirements.txt", "setup.py"), ("python3", "pip")),
}


class Equipment:
    """`programs` are those of the scope."""

    def __init__(
        self,
        context: Context,
        roots: Sequence[str],
        programs: Sequence[str],
        request: Request,
        cwd: str,
        *,
        has_network: bool,
    ) -> None:
        self._request, self._cwd, policy = request, cwd, context.shared(PathPolicy)
        self.toolchain = toolchain = Toolchain(policy, roots, policy.usable_roots(context))
        self._program = toolchain.locate(request.argv[0], cwd)
        for name in programs:  # `make` may need the `cargo` that was requested with it
            if "/" not in name:
                toolchain.include(name)
        likely = [name for name in _likely_calls(request, {cwd, roots[0]}) if not rules.refuse_program(context, name)]
        toolchain.include_installed(likely)
        self._tools = ToolSettings([request.argv[0], *programs, *likely], policy.known_roots())
        for folder in self._tools.shown:
            toolchain.show(folder)
        if has_network:
            toolchain.show_authorities()
        # Husky's install script writes its protected folder, and would fail `npm ci`. Our `git` lets its hooks run.
        if "HUSKY" not in request.env and any(os.path.isdir(f"{folder}/.husky") for folder in {cwd, roots[0]}):
            self._tools.env |= {"HUSKY": "0", "TACIT_SET_HUSKY": "1"}
        self.links = toolchain.links

    def furnish(self, sandbox: Sandbox, home: Home, proxy: Proxy | None, loan: Loan | None = None) -> Launch:
        toolchain, tools, request = self.toolchain, self._tools, self._request
        home.show_caches([*dict.fromkeys(tools.caches)], downloads=bool(proxy))
        if settings := tools.maven_settings(PROXY_PORT if proxy else None):
            home.show_file(".m2/settings.xml", settings)
        for path, content in (
            list_of_users() | tools.files | toolchain.files | (proxy.files() if proxy else {})
        ).items():
            sandbox.replace(path, content)
        env = {"HOME": HOME, **ENVIRONMENT, **tools.env, **toolchain.env, **(loan.env if loan else {})}
        if proxy:
            env |= proxy.environment(PROXY_PORT) | {"JAVA_TOOL_OPTIONS": " ".join(proxy.java_options(PROXY_PORT))}
        name, git = request.argv[0], [loan.path] if loan and loan.path else []
        # A program's messages start with the name that it was called by.
        first = name if "/" in name or toolchain.is_plainly_found(name, self._program) else self._program
        first = f"{git[0]}/git" if git and name == "git" else first
        return Launch([first, *request.argv[1:]], self._cwd, with_request(env, [*git, *toolchain.path()], request))


def with_request(env: dict[str, str], path: list[str], request: Request) -> dict[str, str]:
    # What agent code adds comes last, so that it cannot change what `#!/usr/bin/env node` means.
    return env | request.env | {"PATH": ":".join(filter(None, [*path, request.env.get("PATH")]))}


def _likely_calls(request: Request, folders: set[str]) -> list[str]:
    is_shell = os.path.basename(request.argv[0]) in _SHELLS
    words = re.findall(r"[A-Za-z][\w.+-]*", " ".join(request.argv[1:])[: 100 * _MAX_WORDS]) if is_shell else []
    files = (name for name in _CALLED for folder in folders if os.path.exists(f"{folder}/{name}"))
    return list(dict.fromkeys([*(program for name in files for program in _CALLED[name]), *words]))[:_MAX_WORDS]
