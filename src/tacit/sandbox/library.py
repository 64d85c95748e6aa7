"""What a sandbox that cannot see the installation may load late: pure-Python modules, and time zones.

That is one on a system with no mount namespaces. It is served the standard library, and the packages that its
template has loaded.
"""

from __future__ import annotations

import importlib.util
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader


class _Loader(SourceFileLoader):
    """It leaves no trace of what a vault has asked for, where the system lets a reader leave none."""

    def get_data(self, path: str) -> bytes:
        unseen = os.O_NOATIME if os.stat(path).st_uid == os.geteuid() else 0
        with open(os.open(path, os.O_RDONLY | unseen), "rb") as file:
            return file.read()

    def set_data(self, *_: object, **__: object) -> None:
        pass


class Library:
    """It keeps nothing that it has loaded, or a worker could tell by its speed what a vault had."""

    def __init__(self) -> None:
        self._packages: dict[str, list[str]] | None = None

    def offer(self, packages: dict[str, list[str]]) -> None:
        yaml = importlib.util.find_spec("yaml")
        self._packages = (self._packages or {"yaml": list((yaml and yaml.submodule_search_locations) or ())}) | packages

    def load(self, kind: str, name: str) -> object:
        if self._packages is None:
            return None
        if kind == "module":
            return _module(name, self._packages)
        if kind == "zone":
            return _zone(name)
        import zoneinfo

        return sorted(zoneinfo.available_timezones())


def _module(name: str, packages: dict[str, list[str]]) -> tuple[bytes, bool] | None:
    top, *rest = name.split(".")
    if not all(part.replace("_", "a").isalnum() for part in (top, *rest)):
        return None
    standard = [os.path.join(os.path.dirname(os.__file__), top)] if top in sys.stdlib_module_names else []
    for folder in packages.get(top, standard):
        stem = os.path.join(folder, *rest)
        for path, is_package in ((os.path.join(stem, "__init__.py"), True), (f"{stem}.py", False)):
            if os.path.isfile(path):
                return marshal.dumps(_Loader(name, path).get_code(name)), is_package
    return None


def _zone(key: str) -> bytes | None:
    import zoneinfo

    if any(part in ("", ".", "..") for part in key.split("/")):
        return None
    package = importlib.util.find_spec("tzdata")
    bundled = [os.path.join(each, "zoneinfo") for each in package.submodule_search_locations or ()] if package else []
    for folder in (*zoneinfo.TZPATH, *bundled):
        if os.path.isfile(path := os.path.join(folder, key)):
            return _Loader(key, path).get_data(path)
    return None
