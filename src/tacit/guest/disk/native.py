"""Functions of packages that open a path in C, past `open`. Each is handed an open file, or a copy of the folder."""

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
        "ParquetFile.__init__": (1, "source", "rb"),
        "ParquetWriter.__init__": (1, "where", "wb"),
        "read_metadata": (0, "where", "rb"),
        "read_schema": (0, "where", "rb"),
        "read_table": (0, "source", "rb"),
        "write_table": (1, "where", "wb"),
        "write_to_dataset": (1, "root_path", "folder"),
    },
    "scipy.io": {"mmread": (0, "source", "rb"), "mmwrite": (0, "target", "wb")},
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
        for path, parameter in _BY_NAME.get(module.__name__, {}).items():
            cls, _, name = path.rpartition(".")
            owner = getattr(module, cls, None) if cls else module
            if owner and hasattr(owner, name):
                setattr(owner, name, function := _opening(getattr(owner, name), *parameter))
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

        def call(stand_in: object) -> Any:
            if len(arguments) > position:
                return function(*arguments[:position], stand_in, *arguments[position + 1 :], **keywords)
            return function(*arguments, **keywords | {keyword: stand_in})

        if mode == "folder" or (function.__name__ == "read_table" and os.path.isdir(path)):
            if keywords.get("existing_data_behavior") not in (None, "overwrite_or_ignore"):
                raise ValueError("existing_data_behavior is not available: look at the folder, or empty it, first")
            return _through_a_copy(call, path, reading=mode == "rb")
        if function.__name__ == "__init__":  # the object keeps it
            return call(files.open(path, mode, 0))
        with files.open(path, mode) as file:
            return call(file)

    return with_open_file


def _through_a_copy(call: Callable[[str], Any], folder: Any, *, reading: bool) -> Any:
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as copy:
        if reading:
            shutil.copytree(folder, copy, dirs_exist_ok=True)
        result = call(copy)
        for made, _, names in () if reading else os.walk(copy):
            os.makedirs(target := os.path.join(folder, os.path.relpath(made, copy)), exist_ok=True)
            for name in names:
                shutil.copyfile(os.path.join(made, name), os.path.join(target, name))
        return result
