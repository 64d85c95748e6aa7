"""Finds the plugins that the configuration names, and adds their capabilities."""

from __future__ import annotations

import importlib
import os
import sys
import types
from collections.abc import Sequence

from tacit.config import ConfigError
from tacit.contracts.capability import Capability
from tacit.contracts.declare import Catalog

ENTRY_POINT_GROUP = "tacit.plugins"


def load_plugins(names: Sequence[str], catalog: Catalog) -> None:
    """Each name is a .py file, an entry point or a module."""
    for name in dict.fromkeys(names):
        try:
            for cls in _capabilities(_load_file(name) if name.endswith(".py") else _load_installed(name)):
                if cls not in catalog.declared:
                    catalog.add(cls)
        except (Exception, SystemExit) as error:
            raise ConfigError(" ".join(f"plugin {name}: {_reason(error)}".split())) from error


def _load_file(name: str) -> types.ModuleType:
    path = os.path.abspath(os.path.expanduser(name))
    # Named by its path, so that it shadows no module. Compiled here, since a __pycache__ beside it may be writable.
    module = types.ModuleType("tacit_plugin:" + path.replace(".", "_"))
    module.__file__ = path
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module


def _load_installed(name: str) -> object:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name in installed.names:
        return installed[name].load()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        known = ", ".join(sorted(installed.names)) or "none"
        raise ConfigError(f"it is not a .py file, a module or an installed plugin (installed: {known})") from None


def _capabilities(source: object) -> list[type[Capability]]:
    candidates = [source]
    if isinstance(source, types.ModuleType):
        home = f"{source.__name__}."
        candidates = [c for c in vars(source).values() if isinstance(c, type) and f"{c.__module__}.".startswith(home)]
    found = [c for c in candidates if isinstance(c, type) and issubclass(c, Capability) and c._request]
    if not found:
        raise ConfigError('it defines no class like `class Mail(Capability, request="request_mail")`')
    return found


def _reason(error: BaseException) -> str:
    if isinstance(error, ConfigError):
        return str(error)
    where, step = "", error.__traceback__
    while step:  # to the innermost line at the top level of a module, which is the plugin's or what it imports
        if step.tb_frame.f_code.co_name == "<module>":
            where = f" ({os.path.basename(step.tb_frame.f_code.co_filename)}, line {step.tb_lineno})"
        step = step.tb_next
    return f"{type(error).__name__}: {error}{where}"
