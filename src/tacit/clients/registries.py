"""The hosts that a project downloads its packages from, by its own files and by its package managers' settings."""

from __future__ import annotations

import contextlib
import os
import re
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tacit.clients import programs
from tacit.workspace.defaults import is_build_folder, is_dependency_folder

_DEPTH = 3
_URL = r"""(?:sparse\+)?(https?://[^\s"'<>,|;\]]+)"""
_NPM = rf"""(?im)^[^#;\n]*registry(?:server)?["']?\s*[=: ]\s*["']?{_URL}"""
_PIP = rf"""(?im)^\s*(?:-i|-f|(?:--)?(?:extra-)?index[-_]url|(?:--)?find[-_]links)\s*[= ]\s*{_URL}"""
_MAVEN = rf"(?s)<(?:repository|pluginRepository|mirror)>(?:(?!</url>).)*?<url>\s*{_URL}"
_CARGO = rf"""(?m)^\s*(?:registry|index)\s*=\s*["']{_URL}"""
# Where each kind of file names a place to download from. A home page or a funding link is none.
_NAMED_IN = {
    "package-lock.json npm-shrinkwrap.json": rf'"resolved":\s*"{_URL}',
    "yarn.lock": rf'(?m)^\s*resolved "{_URL}',
    "pnpm-lock.yaml": rf"tarball: {_URL}",
    ".npmrc .yarnrc .yarnrc.yml bunfig.toml": _NPM,
    "requirements*.txt constraints*.txt pip.conf": _PIP,
    "uv.lock uv.toml pylock*.toml pdm.lock Pipfile Pipfile.lock": rf"""\b(?:url|registry|index)"?\s*[=:]\s*"{_URL}""",
    "poetry.lock": rf'type = "legacy"\s*url = "{_URL}',
    "Cargo.lock": rf'source = "(?=sparse){_URL}',
    "pom.xml": _MAVEN,
    "*.gradle *.gradle.kts": rf"""maven\s*[({{][^}}]*?["']{_URL}""",
    "Gemfile": rf"""(?m)^\s*source\s*\(?["']{_URL}""",
}
# Run by the user's own Python, since pip knows where its index keeps the files too.
_ASK_PIP = "from pip._internal.models.index import PyPI as i; print(i.simple_url, 'https://' + i.file_storage_domain)"


def registries(project: Path) -> dict[str, str]:
    """Each host, with where it is named."""
    found: dict[str, str] = {}
    files = list(_files(project))
    for path in files:
        for url in _named_in(path):
            found.setdefault(_host(url), str(path.relative_to(project)))
    for tool, (signs, ask) in _MANAGERS.items():
        if any(_matches(path.name, signs) for path in files):
            for url in ask(project):
                found.setdefault(_host(url), f"the settings of {tool}")
    found.pop("", None)
    return found


def _files(project: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(project):
        is_deepest = len(Path(folder).relative_to(project).parts) >= _DEPTH
        paths = [os.path.join(folder, name) for name in sorted(folders) if name == ".cargo" or name[0] != "."]
        skipped = {path for path in paths if is_deepest or is_dependency_folder(path) or is_build_folder(path)}
        folders[:] = [os.path.basename(path) for path in paths if path not in skipped]
        yield from (Path(folder, name) for name in sorted(names))


def _named_in(path: Path) -> list[str]:
    if path.name == "pyproject.toml":
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return list(_indexes(tomllib.loads(_text(path)).get("tool"), False))
    if path.parent.name == ".cargo" and path.stem == "config":
        return re.findall(_CARGO, _text(path))
    for names, pattern in _NAMED_IN.items():
        if _matches(path.name, names):
            return re.findall(pattern, re.sub(r"(?s)<(distributionManagement)>.*?</\1>|<!--.*?-->", "", _text(path)))
    return []


def _indexes(value: Any, is_index: bool) -> Iterator[str]:
    """The addresses in the tables where uv, Poetry and PDM keep their indexes."""
    if isinstance(value, str) and is_index:
        yield value
    for each in value if isinstance(value, list) else ():
        yield from _indexes(each, is_index)
    for key, each in value.items() if isinstance(value, dict) else ():
        yield from _indexes(
            each, key in ("index", "source", "index-url", "extra-index-url") or (is_index and key == "url")
        )


def _host(url: str) -> str:
    """Without any name and password. It is empty for what is no plain host."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and re.fullmatch(r"[a-z0-9][a-z0-9.-]*", parts.hostname or ""):
            return f"{parts.hostname}:{parts.port}" if parts.port not in (None, 80, 443) else parts.hostname or ""
    return ""


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""


def _answer(project: Path, name: str, *words: str) -> str:
    return programs.answer(project, name, *words) or ""


def _npm(project: Path) -> list[str]:
    scoped = re.findall(_NPM, _text(Path.home() / ".npmrc"))
    return re.findall(_URL, _answer(project, "npm", "config", "get", "registry")) + scoped


def _pip(project: Path) -> list[str]:
    settings = _answer(project, "python3", "-I", "-m", "pip", "config", "list").replace("\\n", " ")
    lines = re.findall(r"(?m)^\S*?\.((?:extra-)?index-url)=(.*)", settings)
    lines += [(name, os.environ[name]) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL") if name in os.environ]
    if all(key == "extra-index-url" for key, _ in lines):
        lines.append(("", _answer(project, "python3", "-I", "-c", _ASK_PIP)))
    return [url for _, urls in lines for url in re.findall(_URL, urls)]


def _go(project: Path) -> list[str]:
    proxies, _, checksums = _answer(project, "go", "env", "GOPROXY", "GOSUMDB").strip().partition("\n")
    checksum_host = [f"https://{checksums.partition('+')[0]}"] if "." in checksums else []
    return re.findall(_URL, proxies) + checksum_host


def _cargo(project: Path) -> list[str]:
    """Cargo has no command that tells, but it keeps each index in a folder that is named after the host."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    urls = re.findall(_CARGO, _text(home / "config.toml") + _text(home / "config"))
    for settings in sorted(home.glob("registry/index/*/config.json")):
        urls += [
            f"https://{settings.parent.name.rpartition('-')[0]}",
            *re.findall(rf'"dl":\s*"{_URL}', _text(settings)),
        ]
    return urls


def _maven(project: Path) -> list[str]:
    urls = re.findall(_MAVEN, re.sub(r"(?s)<!--.*?-->", "", _text(Path.home() / ".m2/settings.xml")))
    program = programs.find(project, "mvn")
    for jar in Path(program).resolve().parent.parent.glob("lib/maven-model-builder*.jar") if program else ():
        with contextlib.suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
            urls = urls or re.findall(_MAVEN, archive.read("org/apache/maven/model/pom-4.0.0.xml").decode())
    return urls


# Each package manager, with the files which show that a project uses it.
_MANAGERS: dict[str, tuple[str, Callable[[Path], list[str]]]] = {
    "npm": ("package.json", _npm),
    "pip": ("pyproject.toml setup.py requirements*.txt Pipfile", _pip),
    "Go": ("go.mod", _go),
    "Cargo": ("Cargo.toml", _cargo),
    "Maven": ("pom.xml", _maven),
}
