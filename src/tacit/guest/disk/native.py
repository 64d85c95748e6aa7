"""Functions of packages that open a file by name in C, past `open`. Each is handed an open file in its place."""

from __future__ import annotations

import functools
import importlib.machinery
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tacit.guest.disk import files

# The position and name of the parameter, and the mode.
_BY_NAME: dict[str, dict[str, tuple[int, str, str]]] = {
    "lxml.etree": {"parse": (0, "source", "rb")},
    "pyarrow.csv": {"read_csv": (0, "input_file", "rb"), "write_csv": (1, "output_file", "wb")},
    "pyarrow.feather": {
        "read_feather": (0, "source", "rb"),
        "read_table": (0, "source", "rb"),
        "write_feather": (1, "dest", "wb"),
    },
    "pyarrow.json": {"read_json": (0, "input_file", "rb")},
    "pyarrow.parquet": {
        "read_metadata": (0, "where", "rb"),
        "read_schema": (0, "where", "rb"),
        "read_table": (0, "source", "rb"),
        "write_table": (1, "where", "wb"),
    },
}


class Finder:
    """Goes first on `sys.meta_path`, and mends each of those modules as it is imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in _BY_NAME and name != "pyarrow":
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec:
            spec.loader = _Mending(spec.loader)  # type: ignore[assignment]
        return spec


class _Mending:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        if module.__name__ == "pyarrow":
            vars(module)["OSFile"] = _arrow_file
        for name, parameter in _BY_NAME.get(module.__name__, {}).items():
            if hasattr(module, name):
                setattr(module, name, function := _opening(getattr(module, name), *parameter))
                function.__module__ = module.__name__


def _arrow_file(path: Any, mode: str = "r", memory_pool: object = None) -> Any:
    mode = mode.replace("b", "")
    return sys.modules["pyarrow"].PythonFile(files.open(path, mode + "b"), "r" if mode == "r" else "w")


def _opening(function: Callable[..., Any], position: int, keyword: str, mode: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def with_open_file(*arguments: Any, **keywords: Any) -> Any:
        path = arguments[position] if len(arguments) > position else keywords.get(keyword)
        if not isinstance(path, str | os.PathLike) or keywords.get("filesystem"):
            return function(*arguments, **keywords)
        with files.open(path, mode) as file:
            if len(arguments) > position:
                return function(*arguments[:position], file, *arguments[position + 1 :], **keywords)
            return function(*arguments, **keywords | {keyword: file})

    return with_open_file
