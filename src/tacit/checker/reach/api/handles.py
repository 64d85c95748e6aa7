"""Capabilities and the API's operations. Everything here comes from the declarations in `world.api`."""

from __future__ import annotations

from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach.api import policy, signatures, vaults
from tacit.checker.reach.objects import contents, lookup
from tacit.checker.reach.rules import api_use, classified, disk, escape, purity
from tacit.checker.reach.rules.escape import DO_IT_OUTSIDE
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, COUNT, ITEMS, KEYS
from tacit.checker.reach.state.values import (
    BOOL,
    BYTES,
    EMPTY,
    INT,
    MANY,
    NONE,
    NUMBER,
    PLAIN,
    STR,
    Args,
    Cell,
    Handle,
    Kind,
    Origin,
    Record,
    Slots,
    Trace,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
)
from tacit.contracts.api import Operation, Type

_CELLS: dict[str, Kind] = {"any": "data", "iterator": "stream", "list": "list", "tuple": "tuple", "dict": "dict"}
_SCALARS = {"none": NONE, "bool": BOOL, "int": INT, "float": NUMBER, "str": STR, "bytes": BYTES}


def has(m: Machine, atom: Handle | Record, name: str) -> bool:
    operation = m.api.handles[atom.type].operations.get(name) if type(atom) is Handle else None
    return not operation.hidden if operation else name in api_use.members(m, atom)


def get(m: Machine, atom: Handle | Record, name: str, node: Any) -> Value:
    if isinstance(atom, Record):
        record = m.api.records[atom.name]
        if name in record.fields:
            return result(m, record.fields[name], node, None)
        return m.make("data", node, {}) if name in record.extras else EMPTY
    handle = m.api.handles[atom.type]
    operation = handle.operations.get(name)
    if operation and operation.is_property:
        return invoke(m, operation, atom, Args(), node)
    if name in handle.fields:
        escape.use(m, of(atom), node, "is used")
        return result(m, handle.fields[name], node, Handle(atom.type, atom.origins))
    if operation and atom.ended:
        escape.use(m, of(atom), node, "is used")
    return lookup.bound_method(m, atom, name, node) if operation else EMPTY


def call(m: Machine, atom: Handle | Record, name: str, args: Args, node: Any) -> Value:
    operation = m.api.handles[atom.type].operations.get(name) if isinstance(atom, Handle) else None
    if isinstance(atom, Handle) and operation and not operation.is_property:
        return invoke(m, operation, atom, args, node)
    m.note_open(node, args)
    if name.startswith("__"):
        return of(atom) if name == "__enter__" else PLAIN
    if not has(m, atom, name):
        return EMPTY
    if isinstance(atom, Handle) or not m.api.records[atom.name].extras.get(name):
        message = f"`{api_use.type_name(atom)}.{name}` is not a method"
        if args.direct and not m.mixed:
            m.report("bad-call", node, message, f"leave out the parentheses: `.{name}`")
        return get(m, atom, name, node)
    return m.call_unknown(args, node, keeps=False)


def call_preloaded(m: Machine, name: str, args: Args, node: Any) -> Value:
    if name in m.api.functions:
        return invoke(m, m.api.functions[name], None, args, node)
    owner, _, method = name.partition(".")
    if method and (owner == "Classified" or owner in m.api.handles or owner in m.api.records):
        return m.call_method(args.at(0), method, args.rest(), node)
    m.note_open(node, args)
    if name == "classify":
        return vaults.classify(m, args, node)
    if name in m.api.records:
        return of(Record(name))
    if m.refuse(node, vocabulary.construction_problem(f"tacit.{name}", m.world)) or name in ("Where", "Annotated"):
        return PLAIN
    return m.make("data", node, {ITEMS: union(args.given())})


def invoke(m: Machine, operation: Operation, receiver: Handle | None, args: Args, node: Any) -> Value:
    m.note(node, operation, args)
    m.spend(4)
    if operation.owner not in ("FileSystem", "FileEntry", "") or (
        args.given() and "encoding" in [each.name for each in operation.parameters]
    ):
        m.lookup_may_fail()  # the file system only does for a codec
    if receiver:
        escape.use(m, of(receiver), node, "is used")
    elif m.vaults and not operation.pure:
        purity.refuse(m, node, f"calls `{operation.name}`", DO_IT_OUTSIDE)
    bound, is_valid = signatures.bind(m, operation, args, node)
    passed = EMPTY
    for value in bound.values():
        for atom in value:
            if type(atom) is Handle or type(atom) is Cell:
                passed |= signatures.consume(m, value, node)
                break
    escape.use(m, passed, node, f"is passed to `{operation.title}`")
    trace = policy.consult(m, operation, receiver, bound, args, node) if is_valid else None
    if operation.is_request:
        return _request(m, operation, bound, passed, trace, node)
    origins = receiver.origins if receiver else frozenset()
    value = result(m, operation.returns, node, Handle(operation.owner, origins, trace))
    if operation.title == "FileEntry.open":  # declared as Any, since the sandbox makes the file
        return disk.new_file(m, of(Handle(operation.owner, origins)), bound.get("mode", EMPTY), node)
    if operation.title == "declassify":  # its result has the type of its argument
        inside = classified.content(m, union(bound.values()))
        return contents.clone(m, inside, node) if inside else value
    if operation.pure:
        return _lifted(m, value, list(bound.values()), node)
    if operation.classified_by:
        given = bound.get(operation.classified_by, NONE)
        may_be_absent = bool(given & NONE) or args.loose or args.star_keywords is not None or not cells(given, "dict")
        plain = value - frozenset(cells(value, "classified"))
        secret = classified.wrap(m, plain, node) if given != NONE else EMPTY
        return secret | plain if may_be_absent else secret
    return value


def _lifted(m: Machine, value: Value, arguments: list[Value], node: Any) -> Value:
    """With a classified argument, the result of a pure function is classified."""
    plain = value - frozenset(cells(value, "classified"))
    if not any(cells(each, "classified") for each in arguments):
        return plain
    always = any(each and len(cells(each, "classified")) == len(each) for each in arguments)
    return classified.wrap(m, plain, node) | (EMPTY if always else plain)


def _request(
    m: Machine, operation: Operation, bound: dict[str, Value], passed: Value, trace: Trace | None, node: Any
) -> Value:
    names = [each.name for each in (operation.returns, *operation.returns.args) if each.kind == "handle"]
    if operation.selects:
        chosen = literal(bound.get(operation.parameters[0].name, EMPTY))
        names = [operation.selects[chosen]] if chosen in operation.selects else names
    # A capability that is handed to a request ends that one when it ends.
    origins = frozenset(origin for atom in passed if type(atom) is Handle for origin in atom.origins)
    opened = frozenset(Handle(name, origins, trace) for name in names)
    if any(m.api.handles[name].linear for name in names):
        return opened
    place, chain = m.locate(node)
    is_here = m.frame.scope.snippet is m.scopes.module.snippet
    origin = Origin(operation.name, m.scopes.module.snippet if is_here else None, node.lineno, node.col_offset)
    if not m.vaults and m.store.live:
        m.requests.setdefault(origin, (place, chain))
    return m.make("request", node, {CONTENT: opened, ITEMS: passed}, origin)


def open_scope(m: Machine, request: Cell, node: Any, depth: int) -> tuple[Origin, Value]:
    site = request.origin
    m.requests[site] = None
    escape.use(m, m.store.get(request, ITEMS), node, f"is passed to `{site.request}`")
    if request.vault < len(m.vaults):
        purity.refuse(m, node, f"opens `{site.request}`", DO_IT_OUTSIDE)
    origin = Origin(site.request, site.snippet, site.line, site.column, depth)
    return origin, frozenset(
        Handle(each.type, each.origins | {origin}, each.trace)
        for each in m.store.get(request, CONTENT)
        if type(each) is Handle
    )


def result(m: Machine, declared: Type, node: Any, parent: Handle | None, depth: int = 0) -> Value:
    """The value of a declared type. Its handles are like `parent`."""
    kind = declared.kind
    if kind in _SCALARS:
        return _SCALARS[kind]
    if kind == "record":
        return of(Record(declared.name))
    if kind == "handle":
        # What comes from a dead handle has been reported already.
        return of(
            Handle(
                declared.name, parent.origins if parent else frozenset(), parent.trace if parent and not depth else None
            )
        )
    if kind == "literal":
        return union(map(constant, declared.values))
    parts = [result(m, each, node, parent, depth + (kind != "union")) for each in declared.args]
    if kind == "union":
        return union(parts)
    if kind == "classified":
        return classified.wrap(m, parts[0], node)
    slots: Slots = {ITEMS: parts[-1]} if parts else {}
    if kind == "tuple":
        slots = contents.sequence_slots(parts)
    elif kind == "dict":
        slots[KEYS] = parts[0]
    elif kind == "iterator":
        slots[CONTENT] = of(Handle(parent.type, parent.origins)) if parent and parent.type else EMPTY
    cell = m.allocate(_CELLS[kind], node, label=("result", depth))
    m.fill(cell, slots)
    if depth:
        m.store.set((cell, COUNT), MANY)
    return of(cell)
