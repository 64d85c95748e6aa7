"""Calls of library code: one default rule, which the table in `models` refines."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach import attributes, classified, containers, functions, handles, iteration, models, protocols
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    CALLABLES,
    CONTAINERS,
    EMPTY,
    FUNCTION,
    ITEMS,
    ITERATORS,
    NONE,
    PLAIN,
    STR,
    Args,
    Cell,
    Handle,
    Lib,
    Value,
    cells,
    of,
    union,
)

# What these return is new plain data, and holds none of their arguments.
_DATA_MODULES = frozenset(
    """
    array ast base64 binascii calendar cmath colorsys configparser csv datetime decimal difflib fnmatch fractions
    hashlib hmac html io ipaddress json keyword math os pathlib pprint random re secrets shlex statistics
    string struct textwrap time tomllib unicodedata urllib uuid xml zlib zoneinfo
    """.split()  # noqa: SIM905
)
_SCALAR_MODULES = frozenset({"base64", "binascii", "cmath", "colorsys", "keyword", "math", "os", "time", "unicodedata"})
_KEEP_CALLBACKS = ("vectorize", "frompyfunc", "iterencode")
_CHANGE_ARGUMENT = (
    "shuffle",
    "fill_diagonal",
    "put",
    "place",
    "putmask",
    "copyto",
    "SubElement",
    "indent",
    "pack_into",
)
_TYPES = frozenset({"str", "bytes", "list", "dict", "set", "tuple", "frozenset", "object", "int", "float", "deque"})


def call(m: Machine, path: str, args: Args, node: Any) -> Value:
    module, _, name = path.rpartition(".")
    if path.startswith("tacit."):
        return handles.call_preloaded(m, path[6:], args, node)
    m.note_open(node, args)
    if model := models.TABLE.get(path):
        return model(m, args, node)
    if name == "__new__":
        for atom in args.at(0):
            m.refuse(node, vocabulary.construction_problem(atom.path, m.world) if type(atom) is Lib else None)
        return attributes.call(m, frozenset(cells(args.at(0), "class")), name, args.indirect(), node, native=True)
    if args.spread() and _is_unbound_method(module, name, args):
        return attributes.call(m, args.at(0), name, args.rest().indirect(), node, native=True)
    root = path.partition(".")[0]
    if root == "builtins" and name.endswith(
        ("Error", "Exception", "Warning", "Exit", "Group", "Iteration", "Interrupt")
    ):
        return m.make("data", node, {ITEMS: union(args.given())})
    if name in _CHANGE_ARGUMENT and root != "textwrap":
        write_to(m, args.at(0), node)
    write_to(m, args.keywords.get("out", EMPTY), node)
    title = path.removeprefix("builtins.")
    is_package = vocabulary.is_package(path, m.world)
    keeps = root not in _DATA_MODULES and root != "builtins"
    is_stateful = name[:1].isupper() or name in _KEEP_CALLBACKS
    result = default(
        m, args, node, keeps=keeps, title=title, kind="package" if is_package else "data", stateful=is_stateful
    )
    return PLAIN if root in _SCALAR_MODULES else result


def _is_unbound_method(owner: str, name: str, args: Args) -> bool:
    """`str.upper(text)`, or `Base.method(self)` for a library base."""
    if name in ("maketrans", "fromhex", "from_bytes"):
        return False
    is_class = owner.rpartition(".")[2][:1].isupper() and any(type(atom) is Cell and atom.custom for atom in args.at(0))
    return is_class or (owner.rpartition(".")[2] in _TYPES and owner.startswith(("builtins.", "collections.")))


def default(
    m: Machine,
    args: Args,
    node: Any,
    *,
    receiver: Cell | None = None,
    keeps: bool = True,
    absorbs: bool = False,
    stateful: bool = False,
    title: str = "",
    kind: str = "data",
) -> Value:
    """Iterators among the arguments are consumed, and functions are called with anything else in them.

    The result is new plain data that reaches what the receiver holds, what those functions return and, if the call
    `keeps` them, the arguments. A `stateful` result calls the functions again whenever it is used.
    """
    m.note_open(node, args)
    given = EMPTY.union(*args.given())
    held = tracked(m, of(receiver)) - {receiver} if receiver else EMPTY
    callbacks = m.store.get(receiver, FUNCTION) if receiver and receiver.kind not in CONTAINERS else EMPTY
    passed = EMPTY
    if any(type(atom) in (Cell, Handle, Lib) for atom in given):
        for value in args.given() if title and (kind == "package" or not keeps) else ():
            classified.refuse(m, value, node, f"passed to `{title}`")
        passed = _consumed(m, given, node)
        protocols.anything(m, given, node)
        callbacks |= frozenset(atom for atom in passed if _is_callback(atom, given))
        passed -= callbacks
    returned = EMPTY
    if callbacks:
        offered = held | passed

        def call_back() -> Value:
            argument = m.make(
                receiver.kind if receiver and receiver.kind == "package" else kind,
                node,
                {ITEMS: offered},
                label="argument",
            )
            return functions.call(m, callbacks, Args(more=argument | offered), m.variant(node, "callback"))

        returned = tracked(m, m.once((node, callbacks), lambda: m.guess(lambda: m.gather(node, call_back))))
    if absorbs and receiver and receiver.vault == len(m.vaults):
        containers.add(m, receiver, passed)
    reached = held | returned | (passed if keeps else EMPTY)
    slots = {ITEMS: reached} if reached else {}
    if stateful and callbacks:
        slots[FUNCTION] = callbacks
    return m.make("package" if receiver and receiver.kind == "package" else kind, node, slots) | reached


def _consumed(m: Machine, given: Value, node: Any) -> Value:
    found = tracked(m, given)
    sources = frozenset(
        atom for atom in found if type(atom) is Cell and (atom.kind in (*ITERATORS, "view") or atom.custom)
    )
    if not sources:
        return found
    pulled = m.guess(lambda: iteration.items(m, sources, node))
    return found - frozenset(cells(sources, *ITERATORS, "view")) | tracked(m, pulled)


def _is_callback(atom: Any, given: Value) -> bool:
    if type(atom) is Lib:
        return True
    return type(atom) is Cell and atom.kind in CALLABLES and (atom.kind != "class" or atom in given)


def tracked(m: Machine, value: Value) -> Value:
    """What a value reaches that is more than plain data."""
    return frozenset(
        atom
        for atom in containers.reach(m, value)
        if type(atom) is Handle
        or (type(atom) is Cell and (atom.custom or atom.kind not in (*CONTAINERS, "data", "package")))
        or (
            type(atom) is Lib
            and atom.path.startswith(("tacit.", "builtins.print", "pprint.p"))
            and _has_effects(m, atom.path)
        )
    )


def _has_effects(m: Machine, path: str) -> bool:
    return not path.startswith("tacit.") or path[6:] in m.api.functions or path.count(".") > 1


def anywhere(m: Machine, value: Value, node: Any) -> Value:
    """An attribute whose name is not known."""
    handles.use(m, value, node, "is used")
    parts = [
        part for atom in value if type(atom) is Cell for slot, part in m.slots(atom).items() if str(slot)[0] != "$"
    ]
    return union([PLAIN, *parts])


def order(m: Machine, found: Value, args: Args, node: Any) -> None:
    """Sorting, or picking the least."""
    if key := args.named("key") - NONE:
        found = m.gather(node, lambda: functions.call(m, key, Args(found), m.variant(node, "key")))
    protocols.ordered(m, found, node)


def write_to(m: Machine, target: Value, node: Any) -> None:
    for atom in target:
        if type(atom) is Cell and atom.custom and atom.kind == "object":
            m.gather(node, lambda: attributes.call(m, of(atom), "write", Args(STR), node))  # noqa: B023
        elif type(atom) is Cell:
            m.changes(atom, node, "writes to an object")
            containers.shuffle(m, atom)


def refuse_path(m: Machine, value: Value, title: str, instead: str, node: Any) -> None:
    """Nothing in the sandbox can open a file, and `configparser` would pass over that in silence."""
    if value and all(type(atom) is Handle or getattr(atom, "kind", "") in ("str", "list") for atom in value):
        help = f'read it inside `with request_filesystem(".") as fs:`, with `{instead}(fs.read_text(path))`'
        m.report("unsafe", node, f"`{title}` cannot open a file by its path", help)


def is_hook(m: Machine, bases: set[str], name: str, changing: bool) -> bool:
    """Whether the code of a library base may call a method of this name."""
    if name in ("__init__", "__new__", "__enter__", "__exit__", "__call__", "__setattr__", "__getattr__"):
        return False
    if name in ("__setitem__", "__delitem__", "insert", "add", "discard"):
        return changing
    if name.startswith("__"):
        return name in ("__getitem__", "__iter__", "__len__", "__contains__", "__missing__") and any(
            "collections" in each or "typing" in each for each in bases
        )
    return name.startswith(("visit_", "handle_")) or any(
        name in _members(each) or vocabulary.is_package(each, m.world) for each in bases
    )


@functools.cache
def _members(path: str) -> frozenset[str]:
    module, _, name = path.rpartition(".")
    if module not in vocabulary.STANDARD or module.startswith(("collections", "typing")):
        return frozenset()
    return frozenset(dir(getattr(importlib.import_module(module), name, None)))
