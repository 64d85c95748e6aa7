"""`def` and `class`, and the body of a function."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.python.special_methods import UNASKED
from tacit.checker.reach.objects import contents, fields, functions, lookup, special_methods, variables
from tacit.checker.reach.objects.functions import Bound, Consumer
from tacit.checker.reach.state.machine import RESULT, Frame, Machine
from tacit.checker.reach.state.slots import CLASS, CONTENT, COUNT, Base, Captured, Part, Source
from tacit.checker.reach.state.store import Delta
from tacit.checker.reach.state.values import (
    EMPTY,
    KINDS,
    MANY,
    NONE,
    PLAIN,
    SESSION,
    STR,
    Args,
    Cell,
    ClassInfo,
    Kind,
    Lib,
    Temporary,
    Value,
    cells,
    constant,
    of,
    union,
)
from tacit.checker.reach.syntax import expressions

_STYLES = {"typing.NamedTuple": "namedtuple", "typing.TypedDict": "typeddict"} | dict.fromkeys(
    [f"enum.{name}" for name in ("Enum", "IntEnum", "StrEnum", "Flag", "IntFlag", "ReprEnum")], "enum"
)
_INERT = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol", *_STYLES})


def _make_class(m: Machine, node: ast.ClassDef) -> Value:
    bases = [m.evaluate(base) for base in node.bases]
    args = Args()
    args.keywords = {keyword.arg: m.evaluate(keyword.value) for keyword in node.keywords if keyword.arg}
    cls = m.allocate("class", node, _describe(m, node, union(bases), len(bases)))
    m.fill(cls, {Base(index): base for index, base in enumerate(bases)})
    outer = m.frame
    m.frame = frame = Frame(outer.scope.children[node], outer)
    frame.namespace = cls
    m.run(node.body)
    m.frame, frame.done = outer, True
    m.store.extend_shape(SESSION, frame.scope.bound.keys() & UNASKED)  # most sessions have none, and skip the search
    for name in frame.scope.bound:
        special_methods.call(m, m.store.get(cls, name), "__set_name__", Args(of(cls), constant(name)), node)
    if hook := lookup.in_class(m, cls, "__init_subclass__", inherited=True):
        m.call(hook, args.after(of(cls)), node)
    if cls.info.style == "enum":
        _make_members(m, cls, list(frame.scope.bound), node)
    return of(cls)


def _describe(m: Machine, node: ast.ClassDef, bases: Value, count: int) -> ClassInfo:
    natives: set[Kind] = {"object"}
    styles, foreign, is_open = {""}, set[str](), False
    for base in bases:
        if type(base) is Cell and base.kind == "class":
            natives.add(base.info.native)
            styles.add(base.info.style)
            foreign |= base.info.foreign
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
    native: Kind = "tuple" if max(styles) == "namedtuple" else min(natives - {"object"}, default="object")
    is_open = is_open and (Lib("typing.Protocol") in bases or "__subclasshook__" in m.frame.scope.children[node].bound)
    return ClassInfo(
        node,
        native,
        max(styles),
        frozenset(foreign),
        count,
        bool(cells(bases, "class")),
        (),
        is_open,
        tuple(fields.markers(m, node)),
    )


def _make_members(m: Machine, cls: Cell, names: list[str], node: Any) -> None:
    """One cell stands for all the members of an enum."""
    values = {name: m.store.get(cls, name) for name in names if not name.startswith("_")}
    values = {name: value for name, value in values.items() if not cells(value, "function", "wrapper")}
    if not values:
        return
    member = m.allocate(cls.info.native, node, custom=True)
    m.store.set((member, COUNT), MANY)
    value = union([PLAIN, *values.values()])
    m.fill(member, {CLASS: of(cls), "value": value, "_value_": value, "name": STR, "_name_": STR})
    for name in values:
        m.write(cls, name, of(member))
    m.write(cls, Part.MEMBERS, of(member))
    if initializer := lookup.in_class(m, cls, "__init__"):
        parts = union([value, *(contents.elements(m, each) for each in cells(value, "tuple"))])
        m.guess(lambda: m.call(initializer, Args(of(member), starred=parts), node))


def define_function(m: Machine, node: ast.FunctionDef) -> None:
    _decorated(m, node, lambda: expressions.make_function(m, node))


def define_class(m: Machine, node: ast.ClassDef) -> None:
    _decorated(m, node, lambda: _make_class(m, node))


def _decorated(m: Machine, node: ast.FunctionDef | ast.ClassDef, define: Callable[[], Value]) -> None:
    decorators = [m.evaluate(each) for each in node.decorator_list]
    value = define()
    for decorator, where in zip(reversed(decorators), reversed(node.decorator_list), strict=True):
        value = m.call(decorator, Args(value), where)
    variables.assign(m, node.name, value, node)


def run_body(m: Machine, function: Cell, bound: Bound, consumer: Consumer | None) -> Delta | None:
    scope, caller, may_be_skipped = function.scope, m.frame, m.may_be_skipped
    m.frame = frame = Frame(scope)
    frame.result, frame.consumer = Temporary(), consumer
    m.spend(4)

    def body() -> None:
        for name in scope.free:
            frame.cells[name] = cells(m.store.get(function, Captured(name)), "variable")
        variables.share(m, frame)
        for slot, value in bound.items():
            if slot is Part.GENERATOR:
                frame.generator = cells(value, "generator")
            elif type(slot) is str:
                variables.assign(m, slot, value, None)
        node = scope.node
        if type(node) is ast.GeneratorExp:
            source = bound.get(Source(0), EMPTY)
            expressions.clauses(m, node.generators, source, lambda: _produce(m, node))
        elif type(node) is ast.Lambda:
            m.store.add((frame.result, CONTENT), m.evaluate(node.body))
        else:
            m.run(node.body)
            if m.store.live and not scope.is_generator:
                m.store.add((frame.result, CONTENT), NONE)

    exits = m.region(body)
    m.frame, m.may_be_skipped, frame.done, frame.result.done = caller, may_be_skipped, True, True
    if not exits:
        return None
    outcome = m.store.merge(list(exits.values()))
    outcome[RESULT] = outcome.pop((frame.result, CONTENT), EMPTY)
    return outcome


def _produce(m: Machine, node: ast.GeneratorExp) -> None:
    value = m.evaluate(node.elt)
    if m.frame.consumer:
        functions.emit(m, value)
    else:
        m.store.add((m.frame.result, CONTENT), value)
