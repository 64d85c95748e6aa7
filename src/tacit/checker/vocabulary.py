"""Which names agent code may use: modules, their members, and attributes. Both passes over a snippet ask here."""

from __future__ import annotations

import importlib
from collections.abc import Iterable

from tacit.checker.findings import did_you_mean
from tacit.checker.python.special_methods import is_special
from tacit.checker.verdict import World
from tacit.contracts import language, modules
from tacit.contracts.diagnostics import Code

Problem = tuple[Code, str, str]  # the code, the message and the help

# Which arguments of each are the names of attributes.
BY_NAME = {
    "builtins.getattr": slice(1, 2),
    "builtins.setattr": slice(1, 2),
    "builtins.delattr": slice(1, 2),
    "operator.attrgetter": slice(None),
    "operator.methodcaller": slice(1),
}
STANDARD = language.MODULES | language.PARENTS
_SYSTEM_MODULES = frozenset(
    {"builtins", "ctypes", "importlib", "inspect", "os", "pickle", "socket", "subprocess", "sys"}
)
_EFFECTFUL_MODULES = _SYSTEM_MODULES | frozenset(
    """
    asyncio code concurrent ftplib gc http marshal mmap multiprocessing posix pty runpy shelve signal smtplib
    socketserver ssl threading urllib webbrowser xmlrpc
    """.split()  # noqa: SIM905
)
_OFTEN_IMPORTED = ("collections", "dataclasses", "functools", "itertools", "typing", "enum", "contextlib", "pathlib")
_INSTEAD_OF_ATTRIBUTE = {
    "__class__": "make a new object of the other class",
    "__dict__": "name the attributes, or use `dataclasses.asdict`",
    "__dataclass_fields__": "use `dataclasses.fields`",
    "__del__": "use a `with` block, or a `close` method",
    "__mro__": "use `isinstance` or `issubclass`",
    "__bases__": "use `isinstance` or `issubclass`",
}
_INSTEAD_OF_ASSIGNING = {
    "sys.argv": "write `sys.argv[:] = [...]`, or pass the list to `parse_args`",
    "sys.stdout": "use `with contextlib.redirect_stdout(file):`",
    "sys.stderr": "use `with contextlib.redirect_stderr(file):`",
    "sys.stdin": "pass the text to the function that reads it",
}
METACLASS: Problem = (
    "unsafe",
    "metaclasses are not allowed",
    "write a `class` statement, with `abc.ABC`, a class decorator or `__init_subclass__`",
)


def is_package(path: str, world: World) -> bool:
    """Whether the path is in one of the packages that the operator has allowed."""
    return any(path == name or path.startswith(name + ".") for name in world.allowed_imports)


def attribute_problem(name: str, *, changing: bool = False) -> Problem | None:
    is_allowed = not changing if name == "__class__" else not is_special(name) or name in language.SPECIAL_ATTRIBUTES
    if name in language.FRAME_ATTRIBUTES or not is_allowed:
        instead = _INSTEAD_OF_ATTRIBUTE.get(name, "use the object's public attributes and methods")
        return "unsafe", f"`{name}` is not allowed: safe mode has no reflection", instead
    return None


def computed_name(function: str) -> Problem:
    return (
        "unsafe",
        f"`{function.rpartition('.')[2]}` takes a computed name only on plain data, and needs a string literal here",
        "keep the choices in a dict, or write a lambda for each",
    )


def import_problem(module: str, world: World) -> Problem | None:
    if module in STANDARD or module == "tacit":
        return None
    if is_package(module, world):
        return next(filter(None, (_package_member_problem(module, part) for part in module.split(".")[1:])), None)
    allowed = "use a module that the interface lists. Only the operator can allow a package, with --allowed-imports"
    return "unsafe", f"`{module}` cannot be imported in safe mode", language.advice(module) or allowed


def may_be_absent(module: str) -> bool:
    """Whether code may try to import a module that it cannot have. Those that reach the world never pass in silence."""
    return module.partition(".")[0] not in _EFFECTFUL_MODULES


def member_problem(path: str, name: str, world: World) -> Problem | None:
    """What is wrong with taking `name` from the module, or other library object, at `path`."""
    if path == "tacit":
        names = world.api.names()
        return None if name in names else _missing(path, name, names)
    if is_package(f"{path}.{name}", world):
        return _package_member_problem(path, name)
    if path not in STANDARD or name in language.public_names(path) or name in language.DESCRIPTIONS:
        return None
    if f"{path}.{name}" in modules.REASONS or hasattr(importlib.import_module(path), name):
        advice = language.advice(f"{path}.{name}") or f"use the documented functions of `{path}` that only compute"
        return "unsafe", f"`{path}.{name}` is not available in safe mode", advice
    return _missing(path, name, language.public_names(path))


def assignment_problem(path: str, name: str, world: World) -> Problem | None:
    if is_package(path, world) and "options" in path.split("."):  # how pandas is configured
        return None
    owner = path.removeprefix("builtins.").removeprefix("tacit.")
    help = _INSTEAD_OF_ASSIGNING.get(f"{owner}.{name}", "define a function or a subclass of your own")
    return "unsafe", f"`{owner}.{name}` belongs to a library, and cannot be changed", help


def construction_problem(path: str, world: World, *, subclass: bool = False) -> Problem | None:
    name = path.removeprefix("tacit.")
    if subclass and path == "builtins.type":
        return METACLASS
    if name == path or not (name == "Classified" or name in world.api.handles):
        return None
    message = f"`{name}` cannot be {'subclassed' if subclass else 'constructed'}"
    if subclass:
        return "unsafe", message, "write a class that holds one as an attribute"
    if name == "Classified":
        return "unsafe", message, "use `classify(value)`"
    requests = [
        each.name for each in world.api.functions.values() if name in (each.returns.name, *each.selects.values())
    ]
    return "unsafe", message, f"use `with {requests[0]}(...) as name:`" if requests else "get one from a capability"


def unknown_global(name: str, known: Iterable[str]) -> Problem:
    if name in language.REFUSED_BUILTINS or name in (
        "__builtins__",
        "__class__",
        "__loader__",
        "__spec__",
        "__build_class__",
    ):
        return "unsafe", f"`{name}` is not available in safe mode", language.advice(name) or "leave it out"
    if name in language.MODULES:
        help = f"add `import {name}`"
    elif home := next((module for module in _OFTEN_IMPORTED if name in language.public_names(module)), None):
        help = did_you_mean(name, known, f"add `from {home} import {name}`")
    else:
        help = language.advice(name) or did_you_mean(name, known) or "define or import it first"
    return "unknown-name", f"`{name}` is not defined", help


def _package_member_problem(path: str, name: str) -> Problem | None:
    if name in _SYSTEM_MODULES or (name.startswith("_") and name not in language.SPECIAL_ATTRIBUTES):
        return "unsafe", f"`{name}` is not a public name of `{path}`", "use the package's documented names"
    return None


def _missing(path: str, name: str, known: Iterable[str]) -> Problem:
    return "unknown-name", f"`{path}` has no `{name}`", did_you_mean(name, known)
