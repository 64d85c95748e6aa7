"""What a local server is started with: its variables, and what it sees beyond the project."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from tacit.capabilities.gateway.process import Process, Unconfined
from tacit.config.model import McpServer
from tacit.contracts.context import Environment
from tacit.storage import make_private_folder
from tacit.workspace.patterns import within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.project import Project, is_shared_folder

_INHERITED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")  # as the SDKs' clients pass
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
PROXIES = tuple(f(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for f in (str.lower, str.upper))
_CODE = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".sh", ".pl", ".php", ".lua", ".jar", ".dll")
_SETTINGS = (".json", ".jsonc", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".crt")
_PACKAGE_MARKS = ("package.json", "node_modules", "pyproject.toml", "__init__.py")
_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/nix")
_NO_FILES = ("/proc", "/sys", "/dev")


def launch(name: str, settings: McpServer, environment: Environment) -> Process:
    argv, cwd = [settings.command, *settings.args], os.path.abspath(settings.cwd)
    inherited = {key: os.environ[key] for key in (*_INHERITED, *_AUTHORITIES, *PROXIES) if key in os.environ}
    if not settings.confined:
        return Unconfined(argv, inherited | settings.env, cwd)
    from tacit.capabilities.commands.service import Service

    inherited.pop("HOME", None)
    readable, writable, withheld = _named_paths(settings, cwd)
    readable |= {inherited[key] for key in _AUTHORITIES if os.path.exists(inherited.get(key, ""))}
    roots = environment.shared(PathPolicy).roots

    def beyond_roots(paths: set[str]) -> list[str]:
        return sorted(path for path in paths if not any(within(os.path.realpath(path), root) for root in roots))

    for path in beyond_roots(withheld):
        environment.warn(f'the MCP server {name!r} is confined, and is not given {path}: name a folder in "writable"')
    # Not by name alone: another command under the same name must not inherit logins and caches.
    digest = hashlib.sha256(os.fsencode(f"{name}\0{settings.command}")).hexdigest()[:16]
    make_private_folder(home := environment.shared(Project).make_state() / "servers" / digest)
    return Service(
        environment,
        argv,
        env=inherited | settings.env,
        home=str(home),
        cwd=cwd if settings.cwd else None,
        readable=beyond_roots(readable),
        writable=beyond_roots(writable),
        shows_private=any("private" in rule.labels for rule in settings.tools.values()),
    )


def with_safe_path(settings: McpServer) -> McpServer:
    """`python -m NAME` looks in the working directory first, where an agent could put a NAME for the next start.

    That stays only for a module which is there now, before any agent code has run.
    """
    if len(settings.args) < 2 or settings.args[0] != "-m":
        return settings
    top = os.path.join(settings.cwd, settings.args[1].partition(".")[0])
    if os.path.isdir(top) or os.path.isfile(f"{top}.py"):
        return settings
    return structs.replace(settings, env={"PYTHONSAFEPATH": "1"} | settings.env)


def named_folders(settings: McpServer) -> list[str]:
    """The folders that its arguments name."""
    return [path for word in settings.args for path in _paths_in(word, settings.cwd) if os.path.isdir(path)]


def _named_paths(settings: McpServer, cwd: str) -> tuple[set[str], set[str], set[str]]:
    """Code to read, data to write, and what is withheld: only `writable` opens a folder that holds unrelated things."""
    readable: set[str] = set()
    withheld: set[str] = set()
    writable = {os.path.abspath(path) for path in settings.writable}
    searched = [key for key in settings.env if re.fullmatch(r"[A-Z]*PATH|(NODE|LD_LIBRARY|GEM)_PATH|\w+_HOME", key)]
    for key in searched:
        readable |= {path for part in settings.env[key].split(os.pathsep) for path in _paths_in(part, cwd)}
    values = [value for key, value in settings.env.items() if key not in searched]
    for path in (path for word in (*settings.args, *values) for path in _paths_in(word, cwd)):
        folder = os.path.dirname(path)
        if os.path.isfile(path) and (path.endswith(_CODE) or os.access(path, os.X_OK)):
            readable |= {path, _package_of(path), _package_of(os.path.realpath(path))}
        elif any(within(path, system) for system in _SYSTEM):
            readable.add(path)
        elif os.path.isdir(path):
            (withheld if _is_shared(path) else writable).add(path)
        elif os.path.exists(path) and (path.endswith(_SETTINGS) or _is_mixed(folder)):
            writable.add(path)
        elif not _is_mixed(folder):  # a database keeps its journal beside it, and a log may not exist yet
            writable.add(folder)
        elif folder != "/":
            withheld.add(path)
    if "/" in settings.command:
        readable.add(_package_of(os.path.realpath(os.path.join(cwd, settings.command))))
    if settings.cwd:
        readable.add(cwd)
    shown = {path for path in readable - writable if os.path.exists(path) and not _is_shared(path)}
    writable = set(filter(os.path.exists, writable))
    return shown, writable, {path for path in withheld if not any(within(path, each) for each in writable)}


def _paths_in(word: str, cwd: str) -> Iterator[str]:
    """As in `/srv/data`, `--root=../data` or `sqlite:////srv/data.db`."""
    text = re.sub(r"\A(--?[\w-]+=)?(file://|sqlite:///)?", "", word)
    if text.startswith(("/", "./", "../")) or (text and "\0" not in text and os.path.exists(os.path.join(cwd, text))):
        path = os.path.abspath(os.path.join(cwd, text))
        if "\0" not in path and not any(within(path, folder) for folder in _NO_FILES):
            yield path


def _package_of(script: str) -> str:
    """Its folder, or the outermost around it that marks a package."""
    own = [str(folder) for folder in Path(script).parents if not is_shared_folder(folder)]
    marked = [folder for folder in own if any(os.path.exists(f"{folder}/{mark}") for mark in _PACKAGE_MARKS)]
    if not own or own[0] != os.path.dirname(script):
        return script
    if marked and os.path.exists(f"{marked[-1]}/__init__.py") and os.path.dirname(marked[-1]) in own:
        return os.path.dirname(marked[-1])
    return marked[-1] if marked else own[0]


def _is_mixed(folder: str) -> bool:
    """Also as ~/.config and ~/.local/share are."""
    below_home = os.path.relpath(folder, os.path.expanduser("~"))
    return _is_shared(folder) or below_home in (".config", ".cache", ".local", ".local/share", ".local/state")


def _is_shared(path: str) -> bool:
    return is_shared_folder(Path(os.path.realpath(path)))
