"""What a template imports ahead of need, and how a sandbox imports the rest where it cannot see the installation."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import io
import marshal
import os
import sys
from types import ModuleType
from typing import Any

from tacit.contracts import modules
from tacit.guest import link, pickling, wire

_WANTED_LATE = (
    "_strptime encodings.ascii encodings.latin_1 encodings.utf_8_sig encodings.cp1252 encodings.unicode_escape"
)
# What the offered modules load late, and the broker could not serve.
_EXTENSIONS = (
    "_bz2 _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw _contextvars _lzma _multibytecodec "
    "_posixsubprocess _queue _sqlite3 _zstd fcntl grp pyexpat termios"
)
# Nearly every use of the package starts with this, and it is the larger part of the wait.
_USUAL_START = {"matplotlib": ["matplotlib.pyplot", "matplotlib.backends.backend_agg"], "PIL": ["PIL.Image"]}


def preload_common_modules() -> None:
    _preload([*sorted(modules.COMMON), *_WANTED_LATE.split()])


def preload_extension_modules() -> None:
    _preload(_EXTENSIONS.split())


def _preload(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(ImportError):  # a build may lack an optional one
            importlib.import_module(name)


def preload_package(name: str, *, with_extensions: bool) -> None:
    package = importlib.import_module(name)
    _preload(_USUAL_START.get(name, []))
    for folder in getattr(package, "__path__", ()) if with_extensions else ():
        for directory, children, files in os.walk(folder):
            children[:] = sorted(child for child in children if child.isidentifier() and child != "tests")
            parts = [part for part in os.path.relpath(directory, folder).split(os.sep) if part != "."]
            for file in sorted(files):
                if file.endswith((importlib.machinery.EXTENSION_SUFFIXES[0], ".abi3.so")):
                    with contextlib.suppress(Exception):
                        importlib.import_module(".".join([name, *parts, file.partition(".")[0]]))


class _BrokerFinder:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        found = link.request(wire.Load("module", name)) if link.active and len(name) <= 256 else None
        if found is None:
            return None
        code, is_package = found
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, loader_state=marshal.loads(code), is_package=is_package)

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        code = module.__spec__.loader_state
        module.__file__ = code.co_filename
        exec(code, vars(module))


def serve_from_broker() -> None:
    """From here on nothing is imported from disk."""
    import zoneinfo

    finder: Any = _BrokerFinder()
    sys.meta_path[1:] = [importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter, finder]

    def load_zone(key: str) -> io.BytesIO:
        data = link.request(wire.Load("zone", key[:256]))
        if data is None:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(data)

    def available_timezones() -> set[str]:
        return set(link.request(wire.Load("zones", "")))

    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load_zone
    vars(zoneinfo)["available_timezones"] = available_timezones
    pickling.inherit(available_timezones)
