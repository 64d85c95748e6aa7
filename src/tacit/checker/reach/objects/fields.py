"""Classes whose `__init__` is generated from their fields: dataclasses and named tuples."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from tacit.checker.python.arguments import Signature, bind
from tacit.checker.reach.objects import contents, lookup, ordered, special_methods, variables
from tacit.checker.reach.rules import mistakes
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CLASS, KEYS, Item, Part
from tacit.checker.reach.state.values import (
    EMPTY,
    PLAIN,
    Args,
    Cell,
    ClassInfo,
    Slots,
    Value,
    cells,
    constant,
    in_order,
    literal,
    of,
    union,
)
from tacit.contracts.forecast import UNKNOWN

_MARKERS = ("typing.ClassVar", "dataclasses.InitVar", "dataclasses.KW_ONLY")


class Field(NamedTuple):
    name: str
    positional: bool = True
    is_stored: bool = True  # an InitVar is only passed on


def is_generated(m: Machine, cls: Cell) -> bool:
    return cls.info.style == "namedtuple" or bool(m.store.get(cls, Part.DATACLASS))


def of_class(m: Machine, cls: Cell) -> list[Field]:
    found: dict[str, Field] = {}
    for each in reversed(lookup.ancestors(m, cls)):
        found |= {name: Field(name) for name in each.info.names}
        if type(each.info.node) is not ast.ClassDef or not is_generated(m, each):
            continue
        positional = literal(m.store.get(each, Part.DATACLASS)) is not True
        for node in each.info.node.body:
            if type(node) is not ast.AnnAssign or type(node.target) is not ast.Name:
                continue
            marker = dict(each.info.markers).get(node.target.id, "")
            options = {each.arg: getattr(each.value, "value", None) for each in getattr(node.value, "keywords", ())}
            positional &= marker != "KW_ONLY"
            if marker not in ("ClassVar", "KW_ONLY"):
                by_position = positional and options.get("init") is not False and not options.get("kw_only")
                found[node.target.id] = Field(node.target.id, by_position, marker != "InitVar")
    return list(found.values())


def markers(m: Machine, node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """The annotated names that are no ordinary field, each with what it is instead, however that was imported."""
    for each in node.body:
        if type(each) is ast.AnnAssign and type(each.target) is ast.Name:
            head = each.annotation.value if type(each.annotation) is ast.Subscript else each.annotation
            if (path := variables.library_path(m, head)) in _MARKERS:
                yield each.target.id, path.rpartition(".")[2]


def positional_names(m: Machine, cls: Cell) -> list[str]:
    return [field.name for field in of_class(m, cls) if field.positional]


def initialize(m: Machine, instance: Cell, cls: Cell, args: Args, node: Any) -> None:
    fields = of_class(m, cls)
    signature = Signature(
        tuple(field.name for field in fields if field.positional),
        tuple(field.name for field in fields if not field.positional),
        frozenset(field.name for field in fields if lookup.in_class(m, cls, field.name)),
    )
    given = bind(signature, args.positional, args.keywords).named
    if m.vaults:
        mistakes.check_call(m, getattr(cls.info.node, "name", "the named tuple"), [signature], args, node)
    values: Slots = {}
    passed_on = []
    for name, _, is_stored in fields:
        value = given.get(name)
        if value is None or args.loose:
            default = _default(m, lookup.in_class(m, cls, name), node, name)
            value = union([value or EMPTY, default, args.starred or EMPTY, args.star_keywords or EMPTY])
        if is_stored:
            values[name] = value
        else:
            passed_on.append(value)
    m.fill(instance, values)
    if instance.kind == "tuple":
        m.fill(instance, contents.sequence_slots(list(values.values())))
    special_methods.call(m, of(instance), "__post_init__", Args(*passed_on), node)


def _default(m: Machine, declared: Value, node: Any, name: str) -> Value:
    described = [atom for atom in in_order(declared) if lookup.wraps(atom, "field")]
    value = declared.difference(described)
    for field in described:
        value |= m.store.get(field, "default")
        if factory := m.store.get(field, "default_factory"):
            value |= m.call(factory, Args(), m.place(node, name))
    return value


def named_tuple(m: Machine, args: Args, node: Any) -> Value:
    """`namedtuple(...)`, and `NamedTuple(...)` called as a function."""
    spelled = args.at(1, "field_names")
    if type(text := literal(spelled)) is str:
        names = text.replace(",", " ").split()
    else:
        parts = ordered.positions(m, spelled) or [EMPTY]
        names = [literal((ordered.positions(m, part) or [part])[0]) for part in parts]
    if not all(type(name) is str for name in names):
        return m.make("data", node, {})
    default = PLAIN | m.items(args.named("defaults"), node) if args.named("defaults") else EMPTY
    info = ClassInfo(node, "tuple", "namedtuple", names=tuple(names))
    return m.make("class", node, dict.fromkeys(names, default) if default else {}, info)


def as_slots(m: Machine, value: Value) -> Slots:
    """The fields of instances, as the slots of a dict."""
    slots: Slots = {}
    for instance in cells(value, "object", "tuple", "data"):
        for cls in lookup.classes_of(m, instance):
            for field in of_class(m, cls):
                slots[Item(field.name)] = slots.get(Item(field.name), EMPTY) | m.store.get(instance, field.name)
    return slots | {KEYS: union(constant(slot.key) for slot in slots if type(slot) is Item)}


def replaced(m: Machine, value: Value, args: Args, node: Any) -> Value:
    """`dataclasses.replace`, and a named tuple's `_replace`."""

    def one(instance: Cell) -> Value:
        changed = Args()
        changed.keywords = {
            str(slot.key): each for slot, each in as_slots(m, of(instance)).items() if type(slot) is Item
        }
        changed.keywords |= args.keywords
        changed.star_keywords, changed.loose = args.star_keywords, args.star_keywords is not None
        return m.call(m.store.get(instance, CLASS), changed, node)

    return union(
        [
            m.each([atom for atom in value if type(atom) is Cell and atom.custom], one),
            value - set(cells(value, "object", "tuple")),
        ]
    )


def match_argument(m: Machine, cls: Cell, index: int) -> Any:
    spelled = ordered.positions(m, lookup.in_class(m, cls, "__match_args__"))
    names = [literal(each) for each in spelled] if spelled else positional_names(m, cls)
    return names[index] if index < len(names) else UNKNOWN
