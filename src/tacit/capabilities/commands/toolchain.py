"""Finds a command's program, and the folders that it needs in order to run.

The operator's PATH is trusted. Nothing in a root is, since agent code can write there: a file in the project can
bring into sight a Python installation, or a program that policy would let it request, and nothing else.
"""

from __future__ import annotations

import errno
import functools
import glob
import os
import re
from collections.abc import Collection, Sequence

from tacit.capabilities.commands.paths import read_settings
from tacit.workspace.patterns import within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import Trail, follow, inside, upwards

SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
AUTHORITIES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
)
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_VENV_NAMES = (".venv", "venv")
# What an installation's folder is made of. Beside these it can hold settings, and so tokens.
_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"),
    *("conf", "boot", "jmods", "release", "pkg", "src", "go.env", "VERSION", "Cellar", "opt"),
)
_SHIM_PARTS = ("shims", "bin", "libexec", "lib", "plugins", "versions", "version", "installs", "pyenv.d", "rbenv.d")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


def host_path(roots: Collection[str], path: str | None = None) -> dict[str, str]:
    """The folders of the server's PATH in which agent code cannot have put anything, each with its real path."""
    entries = dict.fromkeys([*(path or os.environ.get("PATH", "")).split(":"), *_SYSTEM_PATH])
    present = tuple(entry for entry in entries if entry.startswith("/") and os.path.isdir(entry))
    return _out_of_reach(present, tuple(roots))


@functools.lru_cache(maxsize=16)
def _out_of_reach(folders: tuple[str, ...], roots: tuple[str, ...]) -> dict[str, str]:
    trails = {folder: follow(folder) for folder in map(os.path.normpath, folders)}
    return {
        folder: trail.real
        for folder, trail in trails.items()
        if folder in _SYSTEM_PATH or not passes_through(trail, roots)
    }


def search(name: str, folders: Collection[str]) -> str | None:
    return next(filter(_is_program, (f"{folder}/{name}" for folder in folders)), None)


class Toolchain:
    """For one command, which sees `roots` and starts from the first. Its snippet may use all of `usable`.

    `path` stands in for the server's PATH.
    """

    def __init__(
        self, policy: PathPolicy, roots: Sequence[str], usable: Sequence[str], path: str | None = None
    ) -> None:
        self._policy, self._roots, self._untrusted = policy, roots, policy.known_roots()
        self._usable = usable
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._host_path = host_path(self._untrusted, path)
        self.folders: set[str] = set()  # real paths, to be shown read-only
        self.links: dict[str, str] = {}
        self.env: dict[str, str] = {}
        self.files: dict[str, bytes] = {}
        self._added: set[str] = set()
        for path in SYSTEM:
            self.show(path)
        for spelled, real in policy.aliases.items():  # a root's configured name works too
            if any(within(root, real) for root in roots):
                self.links |= follow(spelled).links
        self._venv = self._find_venv(roots[0]) if usable else None
        self._project_path = [f"{self._venv}/bin"] if self._venv else []
        if self._venv:
            self.folders.add(self._venv)
            self.env["VIRTUAL_ENV"] = self._venv
            self._add_python(f"{self._venv}/bin/python")

    def path(self) -> list[str]:
        return self._project_path + [entry for entry, real in self._host_path.items() if inside(real, self.folders)]

    def show(self, path: str) -> None:
        """Bring a path that the operator chose into sight, under this spelling."""
        if (trail := follow(path)).exists and not passes_through(trail, self._untrusted):
            self.links |= trail.links
            if not inside(trail.real, self.folders):
                self.folders.add(trail.real)

    def show_authorities(self) -> None:
        """The certificates that the operator has told programs to trust."""
        for name in AUTHORITIES:
            if not (place := os.environ.get(name, "")).startswith("/"):
                continue
            if (
                os.path.isfile(place)
                and self._policy.is_classified(place)
                and not passes_through(follow(place), self._untrusted)
            ):
                certificates, place = certificates_in(place), f"/run/tacit/authorities/{name}.crt"
                self.files[place] = b"".join(certificates)
            else:
                self.show(place)
            self.env[name] = place

    def show_program(self, path: str) -> None:
        """One that the operator chose, wherever it is."""
        if not inside(os.path.realpath(os.path.dirname(path)), self._untrusted):
            self._add(path)

    def locate(self, program: str, cwd: str) -> str:
        """The path to run. Whether one that agent code spelled out exists is for the sandbox to say."""
        if "/" in program:
            path = os.path.join(cwd, program)
            if os.path.dirname(path) in self._host_path:
                self._add(path)
            elif inside(real := os.path.realpath(os.path.dirname(path)), self._roots):
                self._add_python(f"{real}/python")  # it may be in a virtual environment of another name
            return path
        if found := self.include(program):
            return found
        raise FileNotFoundError(errno.ENOENT, "No such program on the server's PATH or in the project's .venv", program)

    def include(self, name: str) -> str | None:
        on_host, in_project = search(name, self._host_path), search(name, self._project_path)
        # The project's pytest stands in for the host's, but a planted `git` does not.
        if in_project and (on_host is None or _is_pythons(on_host)):
            return in_project
        if on_host:
            self._add(on_host)
        return on_host

    def include_installed(self, names: Collection[str]) -> None:
        """Of names that may or may not be programs, show those that lie outside the system's folders."""
        folders = [folder for folder in self._host_path if not inside(folder, SYSTEM)]
        for name in names:
            if search(name, folders) or os.path.islink(f"/usr/local/bin/{name}"):
                self.include(name)

    def is_plainly_found(self, name: str, path: str) -> bool:
        """Whether a search of the command's PATH is certain to end at `path`."""
        return not self._venv and search(name, self.path()) == path

    def _find_venv(self, start: str) -> str | None:
        folders = (folder for folder in upwards(start) if inside(folder, self._usable))
        for path in (os.path.join(folder, name) for folder in folders for name in _VENV_NAMES):
            is_real = os.path.realpath(f"{path}/bin") == f"{path}/bin"
            if is_real and os.path.isfile(f"{path}/pyvenv.cfg") and not self._policy.is_classified(path):
                return path
        return None

    def _add(self, program: str) -> None:
        """Show one of the operator's programs, with its installation and its interpreter."""
        if program in self._added or not _is_program(program):
            return
        self._added.add(program)
        trail = follow(program)
        for place in (*trail.links, trail.real):
            if os.path.isfile(place) and not inside(place, SYSTEM) and not inside(place, self._untrusted):
                self._add_installation(place)
        self.show(program)
        if not inside(trail.real, self._untrusted) and (words := _shebang(trail.real)):
            if os.path.basename(words[0]) == "env":
                name = next((word for word in words[1:] if not word.startswith("-") and "=" not in word), "env")
                words = [search(name, self._host_path) or ""]
            self._add(words[0])

    def _add_installation(self, program: str) -> None:
        folder = os.path.dirname(program)
        prefix, kind = os.path.split(folder)
        before, marker, _ = program.partition("/node_modules/")
        if marker:
            self.show(before + marker)
        elif kind == "shims":  # pyenv and its kind
            self._show_parts(prefix, _SHIM_PARTS)
            for version in filter(os.path.islink, glob.glob(f"{glob.escape(prefix)}/versions/*")):
                self._show_parts(version, _PARTS)
            self.env |= {name: os.environ[name] for name in ("PYENV_VERSION", "RBENV_VERSION") if name in os.environ}
        elif os.path.basename(program) == "rustup":
            self.show(folder)
            self.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", f"{self._home}/.rustup")
            self._show_parts(self.env["RUSTUP_HOME"], ("toolchains", "update-hashes", "settings.toml"))
        elif kind in ("bin", "sbin") and not self._is_shared(prefix):
            self._show_parts(prefix, _PARTS)
            self._add_python(f"{folder}/python")
        elif _is_pythons(program):  # as `pip install --user` leaves it
            self._show_parts(prefix, [os.path.relpath(each, prefix) for each in _python_libraries(prefix)])
            self.env |= {"PYTHONUSERBASE": prefix} if prefix == f"{self._home}/.local" else {}

    def _add_python(self, interpreter: str) -> None:
        """Show the installation behind a virtual environment, if it really is one."""
        trail = follow(interpreter)
        real = trail.real if trail.links else _base_of_copy(interpreter)
        prefix = os.path.dirname(os.path.dirname(real))
        libraries = [each for each in _python_libraries(prefix) if os.path.isfile(f"{each}/os.py")]
        if (
            libraries
            and _PYTHON.fullmatch(os.path.basename(real))
            and not passes_through(follow(real), self._untrusted)
        ):
            self.links |= {link: text for link, text in trail.links.items() if not inside(link, self._untrusted)}
            for path in (real, *libraries) if self._is_shared(prefix) else ():
                self.show(path)
            if not self._is_shared(prefix):
                self._show_parts(prefix, ("bin", "lib", "lib64", "include", "ssl"))

    def _show_parts(self, prefix: str, parts: Collection[str]) -> None:
        for part in parts:
            self.show(os.path.join(prefix, part))

    def _is_shared(self, prefix: str) -> bool:
        """Whether a folder holds more than one installation, as a home, ~/.local and a checkout do."""
        return (
            prefix == f"{self._home}/.local"
            or any(within(path, prefix) for path in (self._home, *self._untrusted))
            or (os.path.exists(f"{prefix}/.git") and not os.path.isdir(f"{prefix}/Cellar"))
        )


def passes_through(trail: Trail, roots: Collection[str]) -> bool:
    # With all of the file system as a root, there would be no system left to run.
    return any(inside(place, [root for root in roots if root != "/"]) for place in (*trail.links, trail.real))


def certificates_in(path: str) -> list[bytes]:
    """Such a file can hold a key too."""
    with open(path, "rb") as file:
        return [block + b"\n" for block in _CERTIFICATE.findall(file.read())]


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def _python_libraries(prefix: str) -> list[str]:
    return glob.glob(f"{glob.escape(prefix)}/lib/py*3.*")


def _shebang(program: str) -> list[str]:
    head = read_settings(program, 1024)
    return head[2:].partition("\n")[0].split() if head.startswith("#!") else []


def _is_pythons(program: str) -> bool:
    """Whether it is Python, or came with a Python package."""
    names = [os.path.basename(word) for word in (program, *_shebang(os.path.realpath(program)))]
    return any(map(_PYTHON.fullmatch, names)) or "PYENV_ROOT" in read_settings(program, 1024)


def _base_of_copy(interpreter: str) -> str:
    """For an environment made with --copies."""
    settings = read_settings(os.path.join(os.path.dirname(os.path.dirname(interpreter)), "pyvenv.cfg"))
    home = re.search(r"^home\s*=\s*(/[^\0\r\n]*)", settings, re.MULTILINE)
    return os.path.realpath(f"{home[1]}/python3") if home else interpreter
