"""The agent's classes: their definition, their instances, and how an attribute is found."""

from __future__ import annotations

import ast
from typing import Any

from msgspec import Struct

from tacit.checker import vocabulary
from tacit.checker.reach import (
    attributes,
    containers,
    expressions,
    fields,
    functions,
    methods,
    protocols,
    statements,
    variables,
)
from tacit.checker.reach.machine import Frame, Machine
from tacit.checker.reach.values import (
    BLOBS,
    CLASS,
    CONTAINERS,
    COUNT,
    EMPTY,
    FUNCTION,
    ITEMS,
    KEYS,
    KINDS,
    MANY,
    NONE,
    PLAIN,
    SELF,
    SESSION,
    SHAPE,
    STR,
    Args,
    Cell,
    Lib,
    Value,
    cells,
    constant,
    join,
    literal,
    of,
    union,
)
from tacit.contracts.forecast import UNKNOWN

MEMBERS = "$members"
_STYLES = {"typing.NamedTuple": "namedtuple", "typing.TypedDict": "typeddict"} | dict.fromkeys(
    [f"enum.{name}" for name in ("Enum", "IntEnum", "StrEnum", "Flag", "IntFlag", "ReprEnum")], "enum"
)
_INERT = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol", *_STYLES})


class ClassInfo(Struct, frozen=True):
    node: Any
    native: str = "object"  # the kind of cell that its instances are
    style: str = ""  # one of _STYLES
    foreign: frozenset[str] = frozenset()  # library bases, whose code may call its methods
    bases: int = 0
    names: tuple[str, ...] = ()  # the fields of a `namedtuple`
    is_open: bool = False  # things may be instances without deriving from it


def define(m: Machine, node: ast.ClassDef) -> Value:
    bases = [expressions.evaluate(m, base) for base in node.bases]
    args = Args()
    args.keywords = {keyword.arg: expressions.evaluate(m, keyword.value) for keyword in node.keywords if keyword.arg}
    own = [frozenset(cells(base, "class")) for base in bases if cells(base, "class")]
    cls = m.allocate("class", node, _describe(m, node, union(bases), len(own)))
    m.fill(cls, {f"$base{index}": base for index, base in enumerate(own)})
    outer = m.frame
    m.frame = frame = Frame(outer.scope.children[node], outer)
    frame.namespace = cls
    statements.run(m, node.body)
    m.frame, frame.done = outer, True
    m.store.add((SESSION, "specials"), frozenset(frame.scope.bound.keys() & protocols.IMPLICIT))
    for name in frame.scope.bound:
        protocols.special(m, m.store.get(cls, name), "__set_name__", Args(of(cls), constant(name)), node)
    if hook := find(m, lineage(m, cls)[1:], "__init_subclass__"):
        functions.call(m, hook, args.after(of(cls)), node)
    if cls.detail.style == "enum":
        _make_members(m, cls, list(frame.scope.bound), node)
    return of(cls)


def _describe(m: Machine, node: ast.ClassDef, bases: Value, count: int) -> ClassInfo:
    natives, styles, foreign, is_open = {"object"}, {""}, set(), False
    for base in bases:
        if type(base) is Cell and base.kind == "class":
            natives.add(base.detail.native)
            styles.add(base.detail.style)
            foreign |= base.detail.foreign
            continue
        path = base.path if type(base) is Lib else "unknown"
        m.refuse(node, vocabulary.construction_problem(path, m.world, subclass=True))
        styles.add(_STYLES.get(path, ""))
        is_open |= path in ("typing.Protocol", "abc.ABC")
        if path in KINDS:
            natives.add(KINDS[path])
        elif path not in _INERT:
            natives.add("data")
            foreign.add(path)
    native = "tuple" if max(styles) == "namedtuple" else min(natives - {"object"}, default="object")
    is_open = is_open and (Lib("typing.Protocol") in bases or "__subclasshook__" in m.frame.scope.children[node].bound)
    return ClassInfo(node, native, max(styles), frozenset(foreign), count, (), is_open)


def _make_members(m: Machine, cls: Cell, names: list[str], node: Any) -> None:
    """One cell stands for all the members of an enum."""
    values = {name: m.store.get(cls, name) for name in names if not name.startswith("_")}
    values = {name: value for name, value in values.items() if not cells(value, "function", "wrapper")}
    if not values:
        return
    member = m.allocate(cls.detail.native, node, custom=True)
    m.store.set((member, COUNT), MANY)
    value = union([PLAIN, *values.values()])
    m.fill(member, {CLASS: of(cls), "value": value, "_value_": value, "name": STR, "_name_": STR})
    for name in (*values, MEMBERS):
        m.write(cls, name, of(member))
    if initializer := find(m, lineage(m, cls), "__init__"):
        parts = union([value, *(containers.elements(m, each) for each in cells(value, "tuple"))])
        m.guess(lambda: functions.call(m, initializer, Args(of(member), more=parts), node))


def lineage(m: Machine, cls: Cell) -> list[Cell]:
    """The order in which attributes are looked up: depth first, with a shared base after all that derive from it."""
    if not cls.detail.bases:
        return [cls]
    order: dict[Cell, None] = {}

    def visit(each: Cell) -> None:
        order[each] = None
        for index in reversed(range(each.detail.bases)):
            for base in m.store.get(each, f"$base{index}"):
                if base not in order:
                    visit(base)
        order[each] = order.pop(each)

    visit(cls)
    return list(reversed(order))


def find(m: Machine, classes: list[Cell], name: str) -> Value:
    for cls in classes:
        if found := m.store.get(cls, name):
            return found
    return EMPTY


def lookup(m: Machine, instance: Cell, name: str) -> Value:
    """What the classes of an instance define under a name."""
    found = EMPTY
    for cls in m.store.get(instance, CLASS):
        found = join(found, find(m, lineage(m, cls), name))
    return found


def is_instance(m: Machine, instance: Cell, cls: Cell) -> bool | None:
    answers = {any(each.site is cls.site for each in lineage(m, own)) for own in m.store.get(instance, CLASS)}
    if answers == {True}:
        return True if m.store.get(cls, COUNT) != MANY else None
    return False if answers == {False} else None


def match_argument(m: Machine, cls: Cell, index: int) -> Any:
    spelled = containers.positions(m, find(m, lineage(m, cls), "__match_args__"))
    names = [literal(each) for each in spelled] if spelled else fields.positional_names(m, cls)
    return names[index] if index < len(names) else UNKNOWN


def instantiate(m: Machine, cls: Cell, node: Any) -> Cell:
    instance = m.allocate(cls.detail.native, node, label=cls.detail, custom=True)
    m.fill(instance, {CLASS: of(cls)})
    if instance.kind in BLOBS:
        m.fill(instance, {ITEMS: m.make("data", node, {}, label="state")})
    return instance


def construct(m: Machine, cls: Cell, args: Args, node: Any) -> Value:
    order = lineage(m, cls)
    if cls.detail.style == "enum":
        return find(m, order, MEMBERS) or PLAIN
    if cls.detail.style == "typeddict":
        return functions.call(m, of(Lib("builtins.dict")), args, node)
    if new := find(m, order, "__new__"):
        made = functions.call(m, _unwrapped(m, new), args.after(of(cls)).indirect(), node)
    else:
        made = of(instantiate(m, cls, node))
    initializer = next((each for each in order if m.store.get(each, "__init__") or fields.is_generated(m, each)), None)
    instances = [atom for atom in made if type(atom) is Cell and atom.custom]
    m.each(instances, lambda instance: _initialize(m, instance, initializer, args, node))
    return made


def _initialize(m: Machine, instance: Cell, cls: Cell | None, args: Args, node: Any) -> None:
    if cls is None:
        m.note_open(node, args)
        methods.of_cell(m, instance, "__init__", args, node)
    elif written := m.store.get(cls, "__init__"):
        functions.call(m, written, args.after(of(instance)), node)
    else:
        m.note_open(node, args)
        fields.initialize(m, instance, cls, args, node)


def _unwrapped(m: Machine, value: Value) -> Value:
    return union(m.store.get(atom, FUNCTION) if _wraps(atom, "staticmethod") else of(atom) for atom in value)


def _wraps(atom: Any, *how: str) -> bool:
    return type(atom) is Cell and atom.kind == "wrapper" and atom.detail in how


def make_super(m: Machine, args: Args, node: Any) -> Value:
    if args.positional:
        owners = [each.detail.node for each in cells(args.at(0), "class")]
        return m.make("super", node, {SELF: args.at(1)}, owners[0]) if owners else PLAIN
    frame = m.frame
    while frame.parent:
        frame = frame.parent
    owner, given = frame.scope.parent, getattr(frame.scope.node, "args", None)
    while owner and not owner.is_class:
        owner = owner.parent
    if not owner or not given or not (parameters := [*given.posonlyargs, *given.args]):
        return PLAIN
    return m.make("super", node, {SELF: variables.load(m, ast.Name(parameters[0].arg, ast.Load()))}, owner.node)


def _candidates(m: Machine, atom: Cell) -> list[tuple[Cell, list[Cell]]]:
    """Each receiver that an instance, class or `super()` stands for, with the classes to search."""
    found = []
    for receiver in m.store.get(atom, SELF) if atom.kind == "super" else (atom,):
        if type(receiver) is not Cell:
            continue
        for cls in (receiver,) if receiver.kind == "class" else m.store.get(receiver, CLASS):
            order = lineage(m, cls)
            if atom.kind == "super":
                nodes = [each.detail.node for each in order]
                order = order[nodes.index(atom.detail) + 1 :] if atom.detail in nodes else []
            found.append((receiver, order))
    return found


def get(m: Machine, atom: Cell, name: str, node: Any) -> Value:
    def from_one(candidate: tuple[Cell, list[Cell]]) -> Value:
        receiver, order = candidate
        own = m.store.get(atom, name) if atom.custom else EMPTY
        if defined := find(m, order, name):
            return own | m.each(defined, lambda member: _bind(m, member, receiver, name, node))
        return own or _undefined(m, receiver, order, name, node)

    if atom.custom:
        protocols.special(m, of(atom), "__getattribute__", Args(constant(name)), node)
    return m.each(_candidates(m, atom), from_one)


def _fallback(m: Machine, receiver: Cell, order: list[Cell], name: str) -> Value:
    is_native = name.startswith("__") or (receiver.kind in CONTAINERS and name in methods.NAMES)
    return find(m, order, "__getattr__") if receiver.custom and not is_native else EMPTY


def _undefined(m: Machine, receiver: Cell, order: list[Cell], name: str, node: Any) -> Value:
    if receiver.kind == "class":
        if name == "__members__":
            return m.make("dict", node, {KEYS: STR, ITEMS: find(m, order, MEMBERS)})
        return attributes.bound(m, receiver, name, node) if name == "_make" else PLAIN
    fallback = _fallback(m, receiver, order, name)
    found = functions.call(m, fallback, Args(of(receiver), constant(name)), node) if fallback else EMPTY
    return found | (PLAIN if name == "_fields" else attributes.native(m, receiver, name, node))


def _bind(m: Machine, member: Any, receiver: Cell, name: str, node: Any) -> Value:
    """What a class's member gives when it is read through an instance, or through the class."""
    if type(member) is not Cell:
        return of(member)
    on_class = receiver.kind == "class"
    cls = of(receiver) if on_class else m.store.get(receiver, CLASS)
    if _wraps(member, "staticmethod", "field"):
        return m.store.get(member, FUNCTION if member.detail == "staticmethod" else "default")
    if _wraps(member, "classmethod"):
        return m.make("bound", node, {SELF: cls, FUNCTION: m.store.get(member, FUNCTION)})
    if member.custom and lookup(m, member, "__get__"):
        return protocols.special(m, of(member), "__get__", Args(NONE if on_class else of(receiver), cls), node)
    if on_class:
        return of(member)
    if _wraps(member, "property", "cached_property"):
        value = functions.call(m, m.store.get(member, FUNCTION), Args(of(receiver)), node)
        if member.detail == "cached_property" and receiver.vault == len(m.vaults):
            m.fill(receiver, {name: value})
        return value
    if member.kind in ("function", "wrapper"):
        return m.make("bound", node, {SELF: of(receiver), FUNCTION: of(member)})
    return of(member)


def call(m: Machine, atom: Cell, name: str, args: Args, node: Any) -> Value:
    def on_one(candidate: tuple[Cell, list[Cell]]) -> Value:
        receiver, order = candidate
        own = m.store.get(atom, name) if atom.custom else EMPTY
        defined = find(m, order, name)
        if name == "__init__" and not defined and (base := next((c for c in order if fields.is_generated(m, c)), None)):
            instance = receiver if receiver.custom else next(iter(cells(args.at(0), "object")), receiver)
            _initialize(m, instance, base, args if receiver.custom else args.rest(), node)
            return NONE
        if not own and receiver.custom and defined and len(cells(defined, "function")) == len(defined):
            return functions.call(m, defined, args.after(of(receiver)), node)
        if name == "__init_subclass__" and defined:
            return functions.call(m, defined, args.after(of(receiver)), node)
        if own or defined or _fallback(m, receiver, order, name):
            return functions.call(m, get(m, atom, name, node), args, node)
        m.note_open(node, args)
        return methods.of_cell(m, receiver, name, args, node)

    return m.each(_candidates(m, atom), on_one)


def intercept(m: Machine, instance: Cell, name: str, value: Value | None, node: Any) -> bool:
    """Whether `__setattr__`, a property or a descriptor has taken an assignment over."""
    given = [] if value is None else [value]
    if hook := lookup(m, instance, "__setattr__" if given else "__delattr__"):
        functions.call(m, hook, Args(of(instance), constant(name), *given), node)
        return True
    taken = False
    for member in lookup(m, instance, name):
        if _wraps(member, "property"):
            functions.call(m, m.store.get(member, "setter" if given else "deleter"), Args(of(instance), *given), node)
            taken = True
        elif type(member) is Cell and member.custom and lookup(m, member, "__set__"):
            protocols.special(m, of(member), "__set__" if given else "__delete__", Args(of(instance), *given), node)
            taken = True
    return taken


def defined_names(m: Machine, instance: Cell) -> set[str]:
    order = [each for cls in m.store.get(instance, CLASS) for each in lineage(m, cls)]
    return {name for cls in order for name in m.store.get(cls, SHAPE) if not name.startswith("$")}
