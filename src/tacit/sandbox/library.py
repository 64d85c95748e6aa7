"""What a sandbox may load late: pure-Python modules of the standard library and allowed packages, and time zones."""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import SourceFileLoader


class Library:
    def __init__(self, packages: dict[str, list[str]]) -> None:
        self._packages = packages
        self._modules: dict[str, tuple[bytes, bool]] = {}

    def load(self, kind: str, name: str) -> object:
        if kind == "module":
            return self._modules.get(name) or self._module(name)
        if kind == "zone":
            return _zone(name)
        import zoneinfo

        return sorted(zoneinfo.available_timezones())

    def _module(self, name: str) -> tuple[bytes, bool] | None:
        top, *rest = name.split(".")
        if not all(part.replace("_", "a").isalnum() for part in (top, *rest)):
            return None
        standard = [os.path.join(os.path.dirname(os.__file__), top)] if top in sys.stdlib_module_names else []
        for folder in self._packages.get(top, standard):
            stem = os.path.join(folder, *rest)
            for path, is_package in ((os.path.join(stem, "__init__.py"), True), (f"{stem}.py", False)):
                if os.path.isfile(path):
                    self._modules[name] = marshal.dumps(SourceFileLoader(name, path).get_code(name)), is_package
                    return self._modules[name]
        return None


def _zone(key: str) -> bytes | None:
    import importlib.util
    import zoneinfo

    if any(part in ("", ".", "..") for part in key.split("/")):
        return None
    package = importlib.util.find_spec("tzdata")
    bundled = [os.path.join(each, "zoneinfo") for each in package.submodule_search_locations or ()] if package else []
    for folder in (*zoneinfo.TZPATH, *bundled):
        if os.path.isfile(path := os.path.join(folder, key)):
            with open(path, "rb") as file:
                return file.read()
    return None
