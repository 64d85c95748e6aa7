"""Classes whose `__init__` is generated from their fields: dataclasses and named tuples."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from tacit.checker.reach import classes, containers, functions, iteration, protocols
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    CLASS,
    EMPTY,
    KEYS,
    PLAIN,
    Args,
    Cell,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
)

DATACLASS = "$dataclass"  # holds the decorator's `kw_only`


class Field(NamedTuple):
    name: str
    positional: bool = True
    is_stored: bool = True  # an InitVar is only passed on


def is_generated(m: Machine, cls: Cell) -> bool:
    return cls.detail.style == "namedtuple" or bool(m.store.get(cls, DATACLASS))


def of_class(m: Machine, cls: Cell) -> list[Field]:
    found: dict[str, Field] = {}
    for each in reversed(classes.lineage(m, cls)):
        found |= {name: Field(name) for name in each.detail.names}
        if type(each.detail.node) is not ast.ClassDef or not is_generated(m, each):
            continue
        positional = literal(m.store.get(each, DATACLASS)) is not True
        for node in each.detail.node.body:
            if type(node) is not ast.AnnAssign or type(node.target) is not ast.Name:
                continue
            marker = _last_name(node.annotation)
            options = {each.arg: getattr(each.value, "value", None) for each in getattr(node.value, "keywords", ())}
            positional &= marker != "KW_ONLY"
            if marker not in ("ClassVar", "KW_ONLY"):
                by_position = positional and options.get("init") is not False and not options.get("kw_only")
                found[node.target.id] = Field(node.target.id, by_position, marker != "InitVar")
    return list(found.values())


def _last_name(annotation: ast.expr) -> str:
    node = annotation.value if type(annotation) is ast.Subscript else annotation
    return getattr(node, "id", None) or getattr(node, "attr", "")


def positional_names(m: Machine, cls: Cell) -> list[str]:
    return [field.name for field in of_class(m, cls) if field.positional]


def initialize(m: Machine, instance: Cell, cls: Cell, args: Args, node: Any) -> None:
    fields, order = of_class(m, cls), classes.lineage(m, cls)
    given = dict(zip((field.name for field in fields if field.positional), args.positional, strict=False))
    values, passed_on = {}, []
    for name, _, is_stored in fields:
        value = given.get(name, args.keywords.get(name))
        if value is None or args.loose:
            default = _default(m, classes.find(m, order, name), node, name)
            value = union([value or EMPTY, default, args.more or EMPTY, args.more_keywords or EMPTY])
        if is_stored:
            values[name] = value
        else:
            passed_on.append(value)
    m.fill(instance, values)
    if instance.kind == "tuple":
        m.fill(instance, containers.sequence_slots(list(values.values())))
    protocols.special(m, of(instance), "__post_init__", Args(*passed_on), node)


def _default(m: Machine, declared: Value, node: Any, name: str) -> Value:
    value = frozenset(atom for atom in declared if getattr(atom, "detail", None) != "field")
    for field in declared - value:
        value |= m.store.get(field, "default")
        if factory := m.store.get(field, "default_factory"):
            value |= functions.call(m, factory, Args(), m.variant(node, name))
    return value


def named_tuple(m: Machine, args: Args, node: Any) -> Value:
    """`namedtuple(...)`, and `NamedTuple(...)` called as a function."""
    spelled = args.at(1, "field_names")
    if type(text := literal(spelled)) is str:
        names = text.replace(",", " ").split()
    else:
        parts = containers.positions(m, spelled) or [EMPTY]
        names = [literal((containers.positions(m, part) or [part])[0]) for part in parts]
    if not all(type(name) is str for name in names):
        return m.make("data", node, {})
    default = PLAIN | iteration.items(m, args.named("defaults"), node) if args.named("defaults") else EMPTY
    info = classes.ClassInfo(node, "tuple", "namedtuple", names=tuple(names))
    return m.make("class", node, dict.fromkeys(names, default) if default else {}, info)


def as_slots(m: Machine, value: Value) -> dict[Any, Value]:
    """The fields of instances, as the slots of a dict."""
    slots: dict[Any, Value] = {}
    for instance in cells(value, "object", "tuple", "data"):
        for cls in m.store.get(instance, CLASS):
            for field in of_class(m, cls):
                slots[field.name,] = slots.get((field.name,), EMPTY) | m.store.get(instance, field.name)
    return slots | {KEYS: union(constant(slot[0]) for slot in slots)}


def replaced(m: Machine, value: Value, args: Args, node: Any) -> Value:
    """`dataclasses.replace`, and a named tuple's `_replace`."""

    def one(instance: Cell) -> Value:
        changed = Args()
        changed.keywords = {slot[0]: each for slot, each in as_slots(m, of(instance)).items() if slot is not KEYS}
        changed.keywords |= args.keywords
        changed.more_keywords, changed.loose = args.more_keywords, args.more_keywords is not None
        return functions.call(m, m.store.get(instance, CLASS), changed, node)

    return union(
        [
            m.each([atom for atom in value if type(atom) is Cell and atom.custom], one),
            value - set(cells(value, "object", "tuple")),
        ]
    )
