"""`unknown-name` and `bad-call`: the API is used as it is declared."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from tacit.checker.findings import did_you_mean
from tacit.checker.reach.rules import escape
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import Handle, Record, Value, cells


def members(m: Machine, atom: Handle | Record) -> Collection[str]:
    if type(atom) is Record:
        record = m.api.records[atom.name]
        return [*record.fields, *record.extras]
    handle = m.api.handles[atom.type]
    return [*handle.fields, *(name for name, operation in handle.operations.items() if not operation.hidden)]


def declared(value: Value) -> list[Handle | Record]:
    return [atom for atom in value if isinstance(atom, Handle | Record)]


def refuse_member(m: Machine, value: Value, name: str, node: Any) -> None:
    atom = min(declared(value), key=type_name)
    if type(atom) is Handle and atom.ended:
        escape.use(m, value, node, "is used")
    if any(type(each) is Handle and m.api.handles[each.type].late for each in value):
        return
    known = [each for each in members(m, atom) if not each.startswith("_")]
    help = did_you_mean(name, known, f"`{type_name(atom)}` has: {', '.join(known)}")
    m.refuse(node, ("unknown-name", f"`{type_name(atom)}` has no `{name}`", help))


def refuse_text_as_path(m: Machine, name: str, node: Any) -> None:
    """Some operations give a path as text, where `pathlib` would give an object."""
    for title, handle in m.api.handles.items() if not (m.vaults or m.is_caught("Exception", "BaseException")) else ():
        if "__truediv__" in handle.operations and name in members(m, Handle(title, frozenset())) and name[0] != "_":
            makers = [
                f"`{each.title}`"
                for owner in m.api.handles.values()
                for each in owner.operations.values()
                if each.owner != title and each.returns.name == title and not each.is_property
            ]
            help = f"if it is a path, get its `{title}` first, with {' or '.join(makers) or '`/`'}"
            m.refuse(node, ("unknown-name", f"this is a `str`, which has no `{name}`", help))


def type_name(atom: Handle | Record) -> str:
    return atom.type if isinstance(atom, Handle) else atom.name


def refuse_unopened(m: Machine, value: Value, node: Any) -> None:
    sites = [request.origin for request in cells(value, "request")]
    if any(m.requests.get(site, True) for site in sites) or not m.findings:
        m.report("bad-call", node, *unopened(min(site.request for site in sites)))
    m.requests.update(dict.fromkeys(sites))


def unopened(request: str) -> tuple[str, str]:
    return (
        f"`{request}` only opens a capability as the subject of `with`",
        f"write `with {request}(...) as name:` and use it in that block. A helper can be a `@contextmanager`",
    )
