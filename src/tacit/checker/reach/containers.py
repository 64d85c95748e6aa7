"""Lists, tuples, sets and dicts. Items under constant keys are kept apart, so `row["name"]` is not `row["entry"]`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from tacit.checker.reach import classes, classified, functions, iteration, library, protocols
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    BLOBS,
    CONTAINERS,
    COUNT,
    EMPTY,
    FUNCTION,
    ITEMS,
    KEYS,
    LENGTH,
    ONE,
    PLAIN,
    SHAPE,
    STR,
    Args,
    Cell,
    Lib,
    Scalar,
    Value,
    cells,
    in_order,
    is_only,
    join,
    of,
    sole,
    union,
)

MOST_SLOTS = 32
_MOST_DISPLAYS = 300
_SLICE = Scalar("slice")
_NO_LENGTH = frozenset({-1})


def sequence_slots(parts: list[Value]) -> dict[Any, Value]:
    if len(parts) > MOST_SLOTS:
        return {ITEMS: union(parts)}
    return {(index,): part for index, part in enumerate(parts)} | {LENGTH: of(len(parts))}


def sequence(m: Machine, kind: str, node: Any, *parts: Value) -> Value:
    return m.make(kind, node, sequence_slots(list(parts)), label="exact")


def display(m: Machine, kind: str, slots: dict[Any, Value], node: Any) -> Value:
    """In a snippet that is mostly data, the rows share one cell for each shape, which keeps the time linear."""
    number = m.displays.setdefault(node, len(m.displays))
    if number > _MOST_DISPLAYS and node is not m.named and not m.vaults and slots.keys() - {LENGTH}:
        parts = union(value for slot, value in slots.items() if slot is not LENGTH)
        if all(type(atom) is Scalar or getattr(atom, "detail", None) == "row" for atom in parts):
            return m.make(kind, None, slots, "row", label=(min(len(slots), 8), len(cells(parts, *CONTAINERS)) > 0))
    return m.make(kind, node, slots)


def slot_for(key: Value) -> Any:
    atom = sole(key)
    return (atom.value,) if type(atom) is Scalar and atom.is_constant else ITEMS


def positions(m: Machine, value: Value) -> list[Value] | None:
    """The items of a sequence whose length and order are known."""
    found: list[Value] | None = None
    for atom in value:
        if type(atom) is not Cell or atom.kind not in ("list", "tuple") or m.store.get(atom, ITEMS):
            return None
        length = sole(m.store.get(atom, LENGTH))
        if length is None or length < 0 or (found is not None and len(found) != length):
            return None
        found = [join(found[index] if found else EMPTY, m.store.get(atom, (index,))) for index in range(length)]
    return found


def elements(m: Machine, cell: Cell) -> Value:
    """All the items of a container, or the values of a dict."""
    get = m.store.get
    value = get(cell, ITEMS)
    hides_outer = cell.kind in BLOBS and 0 < cell.vault == len(m.vaults)  # see `absorbed`
    for slot in get(cell, SHAPE):
        if type(slot) is tuple:
            value = join(value, get(cell, slot) - _outer(m, get(cell, slot)) if hides_outer else get(cell, slot))
    if cell.kind not in BLOBS:
        return value
    if cell.custom:  # what its library base keeps is in a blob of its own
        return union([value, *(elements(m, state) for state in cells(value, "data") if not state.custom)])
    return value | {cell}


def _outer(m: Machine, value: Value) -> Value:
    return frozenset(atom for atom in value if type(atom) is Cell and atom.vault < len(m.vaults))


def absorbed(m: Machine, cell: Cell, value: Value) -> Value:
    """What a blob's parts may be once it holds a value.

    Inside `map`, outer plain data counts as a copy. Otherwise `row["rate"] = RATES[name]` would make every row of the
    same parsed document look like a part of `RATES`, which must not be changed.
    """
    outer = _outer(m, value) if m.vaults and cell.kind in BLOBS else EMPTY
    return value - outer | library.tracked(m, outer) if outer else value


def put(m: Machine, cell: Cell, slots: dict[Any, Value]) -> None:
    """Add items to a dict or a blob."""
    if m.vaults and cell.kind in BLOBS:
        anywhere = union(value if slot is ITEMS else _outer(m, value) for slot, value in slots.items())
        slots = slots | {ITEMS: absorbed(m, cell, anywhere)}
    m.fill(cell, slots)


def vacate(m: Machine, cell: Cell, source: Any, names: Iterable[str] = ()) -> None:
    """Before an update, drop what it is sure to replace: `names`, and the keys that a dict display spells out."""
    if cell.kind == "dict" and not cell.custom and cell.detail != "counter":
        spelled = [key.value for key in source.keys if type(key) is ast.Constant] if type(source) is ast.Dict else []
        for key in (*spelled, *names):
            if m.store.get(cell, (key,)):
                m.write(cell, (key,), EMPTY)


def keys(m: Machine, cell: Cell) -> Value:
    found = m.store.get(cell, KEYS)
    if cell.kind not in BLOBS:
        return found
    # The blob itself stands for its plain keys.
    return library.tracked(m, found) | elements(m, cell)


def item(m: Machine, cell: Cell, key: Value) -> Value:
    get = m.store.get
    value = get(cell, ITEMS)
    for atom in key:
        if type(atom) is not Scalar or not atom.is_constant or cell.custom:
            break
        index = atom.value
        if cell.kind != "dict" and type(index) is int and index < 0:
            length = sole(get(cell, LENGTH))
            if length is None or length < 0:
                break
            index += length
        value = join(value, get(cell, (index,)))
    else:
        if key:
            return value | {cell} if cell.kind in BLOBS else value
    exact = get(cell, slot_for(key)) if cell.custom and cell.kind == "tuple" and slot_for(key) is not ITEMS else EMPTY
    return exact or elements(m, cell)


def get_item(m: Machine, value: Value, key: Value, node: Any) -> Value:
    classified.refuse(m, value, node, "indexed or sliced")
    if any(type(atom) is Cell for atom in key):
        protocols.hashed(m, key, node)
    result = EMPTY
    for atom in in_order(value):
        if type(atom) is Scalar:
            result |= STR if atom.kind == "str" else PLAIN if atom.value is not None else EMPTY
        elif type(atom) is Lib:
            result |= of(atom)  # `list[int]`, and the library's tables
        elif type(atom) is Cell and atom.custom and classes.lookup(m, atom, "__getitem__"):
            result |= protocols.special(m, of(atom), "__getitem__", Args(key), node, sure=len(value) == 1)
        elif type(atom) is Cell:
            result = join(result, native_item(m, atom, key, node))
    return result


def native_item(m: Machine, cell: Cell, key: Value, node: Any) -> Value:
    if cell.kind == "class":
        order = classes.lineage(m, cell)
        hook = classes.find(m, order, "__class_getitem__")
        own = functions.call(m, hook, Args(of(cell), key), node) if hook else of(cell)
        return classes.find(m, order, classes.MEMBERS) or own
    if cell.kind == "package" and not all(type(atom) is Scalar and atom.is_constant for atom in key):
        return library.default(m, Args(key), node, receiver=cell)  # a mask or a list of columns selects a copy
    if _SLICE in key and cell.kind != "dict":
        if len(key) == 1 and (bounds := _spelled_slice(node)) and (parts := positions(m, of(cell))):
            return sequence(m, cell.kind, node, *parts[bounds])
        return m.make(cell.kind, node, {ITEMS: elements(m, cell)})
    if cell.kind not in CONTAINERS and cell.kind not in BLOBS:
        return PLAIN if cell.kind == "bound" else EMPTY
    if cell.custom:
        found = protocols.special(m, of(cell), "__missing__", Args(key), node, sure=False)
        return item(m, cell, key) | found
    if cell.kind == "dict" and (factory := m.store.get(cell, FUNCTION)):
        made = m.once((cell, "missing"), lambda: functions.call(m, factory, Args(), m.variant(node, "default")))
        if cell.vault < len(m.vaults):  # reading an outer defaultdict is not held against a function
            return item(m, cell, key) | made | of(cell) if cells(made, *CONTAINERS) else item(m, cell, key) | made
        m.fill(cell, {KEYS: key, ITEMS: made})
    return item(m, cell, key)


def _spelled_slice(node: Any) -> slice | None:
    match node:
        case ast.Subscript(
            slice=ast.Slice(None | ast.Constant(int()) as start, None | ast.Constant(int()) as stop, None)
        ):
            return slice(start and start.value, stop and stop.value)
    return None


def set_item(m: Machine, owner: Value, key: Value, value: Value | None, node: Any) -> None:
    """Set an item, or with None delete it."""
    classified.refuse(m, owner, node, "changed")
    protocols.hashed(m, key, node)

    def one(cell: Cell) -> None:
        name, args = ("__delitem__", Args(key)) if value is None else ("__setitem__", Args(key, value))
        if cell.custom and classes.lookup(m, cell, name):
            protocols.special(m, of(cell), name, args, node)
        else:
            native_set(m, cell, key, value, node)

    m.each([atom for atom in owner if type(atom) is Cell], one)


def native_set(m: Machine, cell: Cell, key: Value, value: Value | None, node: Any) -> None:
    m.changes(cell, node, "deletes an item of an object" if value is None else "sets an item of an object")
    slot = slot_for(key)
    shape = m.store.get(cell, SHAPE)
    if cell.kind == "list" and (value is None or slot not in shape):
        whole = _SLICE in key and getattr(getattr(node, "slice", None), "lower", 1) is None and node.slice.upper is None
        added = iteration.items(m, value, node) if value and _SLICE in key else value
        if whole and node.slice.step is None:
            clear(m, cell)
        shuffle(m, cell)
        add(m, cell, added or EMPTY)
        return
    if value is not None:
        m.store.add((cell, KEYS), key if cell.kind != "list" else EMPTY)
    if slot is ITEMS or (slot not in shape and len(shape) >= MOST_SLOTS):
        put(m, cell, {ITEMS: value or EMPTY})
    elif cell.kind in BLOBS:
        put(m, cell, {slot: value or EMPTY})
    else:
        m.write(cell, slot, value or EMPTY)


def add(m: Machine, cell: Cell, value: Value) -> None:
    m.store.add((cell, ITEMS), value)
    if m.store.peek((cell, LENGTH)):
        m.store.set((cell, LENGTH), _NO_LENGTH)


def shuffle(m: Machine, cell: Cell) -> None:
    """The items are no longer where they were."""
    if cell.kind != "dict":
        add(m, cell, elements(m, cell) - {cell})


def clear(m: Machine, cell: Cell) -> None:
    if cell.kind in CONTAINERS and m.store.get(cell, COUNT) == ONE:
        for slot in (ITEMS, KEYS, *(slot for slot in m.store.get(cell, SHAPE) if type(slot) is tuple)):
            m.store.set((cell, slot), EMPTY)
    add(m, cell, EMPTY)


def copy(m: Machine, cell: Cell, node: Any) -> Value:
    made = m.allocate(cell.kind, node, cell.detail, label="copy", custom=cell.custom)
    m.fill(made, m.slots(cell))
    if cell.kind == "data":
        m.fill(made, {ITEMS: elements(m, cell)})
    return of(made)


def mapping_slots(m: Machine, value: Value, node: Any) -> dict[Any, Value]:
    """What `dict(value)` holds."""
    classified.refuse(m, value, node, "used as a mapping")
    slots: dict[Any, Value] = {}

    def note(slot: Any, part: Value) -> None:
        slots[slot] = join(slots.get(slot, EMPTY), part)

    for atom in value:
        if type(atom) is Cell and atom.kind == "dict":
            for slot, part in m.slots(atom).items():
                if part and (type(slot) is tuple or slot is ITEMS or slot is KEYS):
                    note(slot, part)
        elif type(atom) is Cell and (atom.kind in BLOBS or (atom.custom and classes.lookup(m, atom, "keys"))):
            note(KEYS, iteration.items(m, of(atom), node) | STR)
            note(ITEMS, get_item(m, of(atom), PLAIN, node) if atom.custom else elements(m, atom))
        elif getattr(atom, "kind", "") not in ("classified", "NoneType"):
            key, part = iteration.unpack(m, iteration.items(m, of(atom), node), [False, False], node)
            note(KEYS, key)
            note(ITEMS, part)
    return slots


def spread_keywords(m: Machine, value: Value, args: Args, node: Any) -> None:
    for slot, part in mapping_slots(m, value, node).items():
        if type(slot) is tuple and type(slot[0]) is str and part:
            args.keywords[slot[0]], args.loose = part, True
        elif slot is ITEMS:
            args.more_keywords = join(args.more_keywords or EMPTY, part)
    if not is_only(value, "dict"):
        args.more_keywords = args.more_keywords or EMPTY


def reach(m: Machine, value: Value) -> set[Any]:
    """The atoms of a value, and all that its containers hold."""
    found, work = set(value), [atom for atom in value if type(atom) is Cell]
    while work:
        cell = work.pop()
        if cell.kind in CONTAINERS or cell.kind in BLOBS:
            reads = len(m.store.reads)
            parts = elements(m, cell) | m.store.get(cell, KEYS)
            m.spend(1 + (len(parts) + len(m.store.reads) - reads) // 12)
            for atom in parts:
                if atom not in found:
                    found.add(atom)
                    if type(atom) is Cell:
                        work.append(atom)
    return found


def clone(m: Machine, value: Value, node: Any) -> Value:
    """A deep copy. Classes, functions and classified values are shared, as they are by `copy` and `pickle`."""
    copies: dict[Cell, Cell] = {}
    work: list[Cell] = []

    def copied(part: Value) -> Value:
        for atom in in_order(part):
            if type(atom) is Cell and atom not in copies and atom.kind not in ("class", "function", "classified"):
                original = m.originals.get(atom.site, atom)  # or copies of copies would never end
                copies[atom] = m.allocate(atom.kind, node, atom.detail, label=original, custom=atom.custom)
                m.originals[copies[atom].site] = original
                work.append(atom)
        return frozenset(copies.get(atom, atom) for atom in part)

    result = copied(value)
    while work:
        cell = work.pop()
        m.spend(2)
        m.fill(copies[cell], {slot: copied(part) for slot, part in m.slots(cell).items() if part})
        m.store.add((copies[cell], COUNT), m.store.get(cell, COUNT))
    return result
