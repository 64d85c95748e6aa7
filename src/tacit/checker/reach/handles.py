"""Capabilities and the API's operations. Everything here comes from the declarations in `world.api`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.findings import did_you_mean
from tacit.checker.reach import attributes, classified, containers, library, policy, signatures
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    BOOL,
    BYTES,
    CONTENT,
    COUNT,
    EMPTY,
    INT,
    ITEMS,
    KEYS,
    MANY,
    NONE,
    NUMBER,
    PLAIN,
    STR,
    Args,
    Cell,
    Handle,
    Origin,
    Record,
    Trace,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
)
from tacit.contracts.api import Operation, Type

_SCALARS = {"none": NONE, "bool": BOOL, "int": INT, "float": NUMBER, "str": STR, "bytes": BYTES}
_KEEP_DATA = "do this inside the block, or keep plain data, such as a path or text, and request the capability again"
_START_AFRESH = (
    "a new block does not revive it: keep its path, and get it again from the open capability. If the code replaces "
    "it on only some paths, first reset the variable to `None`, or to a new list or dict"
)
_DO_IT_OUTSIDE = "do that before or after the `map`, and let the function read the plain result from a variable"


def members(m: Machine, atom: Handle | Record) -> Collection[str]:
    if type(atom) is Record:
        record = m.api.records[atom.name]
        return [*record.fields, *record.extras]
    handle = m.api.handles[atom.type]  # type: ignore[union-attr]
    return [*handle.fields, *(name for name, operation in handle.operations.items() if not operation.hidden)]


def refuse_member(m: Machine, value: Value, name: str, node: Any) -> None:
    atom = min(value, key=_title)
    if type(atom) is Handle and atom.ended:
        use(m, value, node, "is used")
    if any(type(each) is Handle and m.api.handles[each.type].late for each in value):
        return
    known = [each for each in members(m, atom) if not each.startswith("_")]
    help = did_you_mean(name, known, f"`{_title(atom)}` has: {', '.join(known)}")
    m.refuse(node, ("unknown-name", f"`{_title(atom)}` has no `{name}`", help))


def refuse_text_as_path(m: Machine, name: str, node: Any) -> None:
    """Some operations give a path as text, where `pathlib` would give an object."""
    for title, handle in m.api.handles.items() if not (m.vaults or m.expects("Exception", "BaseException")) else ():
        if "__truediv__" in handle.operations and name in members(m, Handle(title, EMPTY)) and name[0] != "_":
            makers = [
                f"`{each.title}`"
                for owner in m.api.handles.values()
                for each in owner.operations.values()
                if each.owner != title and each.returns.name == title and not each.is_property
            ]
            help = f"if it is a path, get its `{title}` first, with {' or '.join(makers) or '`/`'}"
            m.refuse(node, ("unknown-name", f"this is a `str`, which has no `{name}`", help))


def _title(atom: Handle | Record) -> str:
    return atom.type if isinstance(atom, Handle) else atom.name


def use(m: Machine, value: Value, node: Any, how: str) -> None:
    """Every use of a handle passes through here."""
    for atom in value:
        if type(atom) is not Handle:
            continue
        if m.vaults:
            m.impure(node, f"uses a capability, the `{atom.type}`", _DO_IT_OUTSIDE)
        elif atom.ended:
            dead: list[Any] = [each for each in value if type(each) is Handle and each.ended]
            latest = max(dead, key=lambda each: (each.ended.line, each.type))
            m.report("escape", node, _escape(m, latest, how), _START_AFRESH if m.open_scopes else _KEEP_DATA)


def _escape(m: Machine, atom: Any, how: str) -> str:
    origin = atom.ended
    is_here = origin.snippet is m.survey.module.snippet
    where = "in an earlier snippet" if not is_here else f"on line {origin.line}" if origin.line else "in this snippet"
    return f"this `{atom.type}` {how} after its block has ended: it came from `{origin.request}` {where}"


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
        use(m, of(atom), node, "is used")
        return result(m, handle.fields[name], node, Handle(atom.type, atom.origins))
    if operation and atom.ended:
        use(m, of(atom), node, "is used")
    return attributes.bound(m, atom, name, node) if operation else EMPTY


def call(m: Machine, atom: Handle | Record, name: str, args: Args, node: Any) -> Value:
    operation = m.api.handles[atom.type].operations.get(name) if isinstance(atom, Handle) else None
    if isinstance(atom, Handle) and operation and not operation.is_property:
        return invoke(m, operation, atom, args, node)
    m.note_open(node, args)
    if name.startswith("__"):
        return of(atom) if name == "__enter__" else PLAIN
    if name not in members(m, atom):
        return EMPTY
    if isinstance(atom, Handle) or not m.api.records[atom.name].extras.get(name):
        message = f"`{_title(atom)}.{name}` is not a method"
        if args.direct and not m.mixed:
            m.report("bad-call", node, message, f"leave out the parentheses: `.{name}`")
        return get(m, atom, name, node)
    return library.default(m, args, node, keeps=False)


def call_preloaded(m: Machine, name: str, args: Args, node: Any) -> Value:
    if name in m.api.functions:
        return invoke(m, m.api.functions[name], None, args, node)
    owner, _, method = name.partition(".")
    if method and (owner == "Classified" or owner in m.api.handles or owner in m.api.records):
        return attributes.call(m, args.at(0), method, args.rest(), node)
    m.note_open(node, args)
    if name == "classify":
        return classified.classify(m, args, node)
    if name in m.api.records:
        return of(Record(name))
    if m.refuse(node, vocabulary.construction_problem(f"tacit.{name}", m.world)) or name in ("Where", "Annotated"):
        return PLAIN
    return m.make("data", node, {ITEMS: union(args.given())})


def invoke(m: Machine, operation: Operation, receiver: Handle | None, args: Args, node: Any) -> Value:
    m.note(node, operation, args)
    m.spend(4)
    if receiver:
        use(m, of(receiver), node, "is used")
    elif m.vaults and not operation.pure:
        m.impure(node, f"calls `{operation.name}`", _DO_IT_OUTSIDE)
    bound, is_valid = signatures.bind(m, operation, args, node)
    passed = EMPTY
    for value in bound.values():
        for atom in value:
            if type(atom) is Handle or type(atom) is Cell:
                passed |= signatures.consume(m, value, node)
                break
    use(m, passed, node, f"is passed to `{operation.title}`")
    trace = policy.consult(m, operation, receiver, bound, args, node) if is_valid else None
    if operation.is_request:
        return _request(m, operation, bound, passed, trace, node)
    origins = receiver.origins if receiver else EMPTY
    value = result(m, operation.returns, node, Handle(operation.owner, origins, trace))
    if operation.pure:
        return _lifted(m, value, list(bound.values()), node)
    if operation.classified_by:
        given = bound.get(operation.classified_by, NONE)
        may_be_absent = bool(given & NONE) or args.loose or args.more_keywords is not None or not cells(given, "dict")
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
    origins = EMPTY.union(*(atom.origins for atom in passed if type(atom) is Handle))
    opened = frozenset(Handle(name, origins, trace) for name in names)
    if any(m.api.handles[name].linear for name in names):
        return opened
    place, chain = m.locate(node)
    is_here = m.frame.scope.snippet is m.survey.module.snippet
    origin = Origin(operation.name, m.survey.module.snippet if is_here else None, node.lineno, node.col_offset)
    if not m.vaults and m.store.live:
        m.requests.setdefault(origin, (place, chain))
    return m.make("request", node, {CONTENT: opened, ITEMS: passed}, origin)


def open_scope(m: Machine, request: Cell, node: Any, depth: int) -> tuple[Origin, Value]:
    site = request.detail
    m.requests[site] = None
    use(m, m.store.get(request, ITEMS), node, f"is passed to `{site.request}`")
    if request.vault < len(m.vaults):
        m.impure(node, f"opens `{site.request}`", _DO_IT_OUTSIDE)
    origin = Origin(site.request, site.snippet, site.line, site.column, depth)
    return origin, frozenset(
        Handle(each.type, each.origins | {origin}, each.trace) for each in m.store.get(request, CONTENT)
    )


def refuse_unopened(m: Machine, value: Value, node: Any) -> None:
    sites = [request.detail for request in cells(value, "request")]
    if any(m.requests.get(site, True) for site in sites) or not m.findings:
        m.report("bad-call", node, *unopened(min(site.request for site in sites)))
    m.requests.update(dict.fromkeys(sites))


def unopened(request: str) -> tuple[str, str]:
    return (
        f"`{request}` only opens a capability as the subject of `with`",
        f"write `with {request}(...) as name:` and use it in that block. A helper can be a `@contextmanager`",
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
            Handle(declared.name, parent.origins if parent else EMPTY, parent.trace if parent and not depth else None)
        )
    if kind == "literal":
        return union(map(constant, declared.values))
    parts = [result(m, each, node, parent, depth + (kind != "union")) for each in declared.args]
    if kind == "union":
        return union(parts)
    if kind == "classified":
        return classified.wrap(m, parts[0], node)
    slots: dict[Any, Value] = {ITEMS: parts[-1]} if parts else {}
    if kind == "tuple":
        slots = containers.sequence_slots(parts)
    elif kind == "dict":
        slots[KEYS] = parts[0]
    elif kind == "iterator":
        slots[CONTENT] = of(Handle(parent.type, parent.origins)) if parent and parent.type else EMPTY
    cell = m.allocate({"any": "data", "iterator": "stream"}.get(kind, kind), node, label=("result", depth))
    m.fill(cell, slots)
    if depth:
        m.store.set((cell, COUNT), MANY)
    return of(cell)
