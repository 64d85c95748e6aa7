"""Imports without a file system: the template preloads, and the broker serves what is wanted later."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import importlib.machinery
import io
import marshal
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tacit.contracts import language
from tacit.guest import link, pickling, wire

# Wanted late by allowed modules. Extension modules cannot be served, and the others are too common to be.
_LATE = (
    "_strptime _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw _multibytecodec pyexpat "
    "encodings.ascii encodings.latin_1 encodings.utf_8_sig encodings.cp1252 encodings.unicode_escape"
)


def preload_standard_library() -> None:
    for name in (*sorted(language.MODULES), *_LATE.split()):
        with contextlib.suppress(ImportError):  # a build may lack an optional one
            importlib.import_module(name)


def preload_package(name: str) -> None:
    """The package, and each extension module in it."""
    package = importlib.import_module(name)
    for folder in getattr(package, "__path__", ()):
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
    sys.meta_path[:] = [importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter, finder]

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


def importer(api: ModuleType, packages: tuple[str, ...], *, safe_mode: bool) -> Callable[..., Any]:
    """The `__import__` of agent code. In safe mode a standard module is a facade with its harmless names."""
    facades = _facades() if safe_mode else {}

    def import_module(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        if name == "tacit" and not level:
            return api
        if name in facades and not level:
            return facades[name if names else name.partition(".")[0]]
        # C code, such as strptime, imports with its caller's built-ins, and passes a list where `import` never does.
        if not safe_mode or type(names) is list or any(f"{name}.".startswith(f"{each}.") for each in packages):
            return builtins.__import__(name, scope, local, names, level)
        raise ImportError(f"{name} cannot be imported in safe mode")

    return import_module


def _facades() -> dict[str, ModuleType]:
    facades = {name: ModuleType(name) for name in language.MODULES | language.PARENTS}
    for name, facade in facades.items():
        real = sys.modules.get(name)
        for public in language.public_names(name) if real else ():
            setattr(facade, public, facades.get(f"{name}.{public}") or getattr(real, public))
        exported = getattr(real, "__all__", None) or dir(facade)
        vars(facade)["__all__"] = [each for each in exported if each in vars(facade) and not each.startswith("_")]
    pickling.inherit(*facades.values())
    _teach_dataclasses(facades)
    return facades


def _teach_dataclasses(facades: dict[str, ModuleType]) -> None:
    """It reads the string "typing.ClassVar" by asking whether the agent's `typing` is the real module."""
    private = vars(sys.modules["dataclasses"])
    is_type = private["_is_type"]

    def is_type_through_facade(annotation: str, cls: type, module: ModuleType, wanted: Any, test: Any) -> Any:
        return any(
            is_type(annotation, cls, each, wanted, lambda found, _: test(found, module))
            for each in (module, facades[module.__name__])
        )

    private["_is_type"] = is_type_through_facade
