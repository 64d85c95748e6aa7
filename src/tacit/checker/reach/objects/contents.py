"""What a list, tuple, set or dict holds. Items under constant keys are kept apart.

So `row["name"]` is not `row["entry"]`. Nothing here runs the agent's code.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tacit.checker.reach.objects import keyed, ordered
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import COUNT, ITEMS, KEYS, LENGTH, Item, Part, Slot
from tacit.checker.reach.state.values import (
    BLOBS,
    CONTAINERS,
    EMPTY,
    INT,
    ONE,
    PLAIN,
    STR,
    Atom,
    Cell,
    Handle,
    Kind,
    Lib,
    Scalar,
    Slots,
    Value,
    cells,
    constant,
    in_order,
    join,
    of,
    sole,
    union,
)

MOST_SLOTS = 32
_POSITIONS = [Item(index) for index in range(MOST_SLOTS)]
_LENGTHS = [constant(length) for length in range(MOST_SLOTS + 1)]
_MOST_DISPLAYS = 300


def sequence_slots(parts: list[Value]) -> Slots:
    if len(parts) > MOST_SLOTS:
        return {ITEMS: union(parts)}
    slots: Slots = dict(zip(_POSITIONS, parts, strict=False))
    slots[LENGTH] = _LENGTHS[len(parts)]
    return slots


def sequence(m: Machine, kind: Kind, node: Any, *parts: Value) -> Value:
    return m.make(kind, node, sequence_slots(list(parts)), label="exact")


def display(m: Machine, kind: Kind, slots: Slots, node: Any) -> Value:
    """In a snippet that is mostly data, the rows share one cell for each shape, which keeps the time linear."""
    number = m.displays.setdefault(node, len(m.displays))
    if number > _MOST_DISPLAYS and node is not m.named and not m.vaults and slots.keys() - {LENGTH}:
        parts = union(value for slot, value in slots.items() if slot is not LENGTH and slot is not Part.ORDER)
        if all(type(atom) is Scalar or getattr(atom, "detail", None) == "row" for atom in parts):
            return m.make(kind, None, slots, "row", label=(min(len(slots), 8), len(cells(parts, *CONTAINERS)) > 0))
    return m.make(kind, node, slots)


def slot_for(key: Value) -> Slot:
    atom = sole(key)
    return Item(atom.value) if type(atom) is Scalar and atom.is_constant else ITEMS


def elements(m: Machine, cell: Cell) -> Value:
    """All the items of a container, or the values of a dict."""
    get = m.store.get
    value = get(cell, ITEMS)
    hides_outer = cell.kind in BLOBS and 0 < cell.vault == len(m.vaults)  # see `absorbed`
    for slot in m.store.shape(cell):
        if type(slot) is Item:
            value = join(value, get(cell, slot) - _outer(m, get(cell, slot)) if hides_outer else get(cell, slot))
    if cell.kind not in BLOBS:
        return value
    if cell.custom:  # what its library base keeps is in a blob of its own
        return union([value, *(elements(m, state) for state in cells(value, "data") if not state.custom)])
    return value | {cell}


def _outer(m: Machine, value: Value) -> Value:
    return frozenset(atom for atom in value if type(atom) is Cell and atom.vault < len(m.vaults))


def as_part_of(m: Machine, cell: Cell, value: Value) -> Value:
    """What a blob's parts may be once it holds a value.

    Inside `map`, outer plain data counts as a copy. Otherwise `row["rate"] = RATES[name]` would make every row of the
    same parsed document look like a part of `RATES`, which must not be changed.
    """
    outer = _outer(m, value) if m.vaults and cell.kind in BLOBS else EMPTY
    return value - outer | more_than_data(m, outer) if outer else value


def put(m: Machine, cell: Cell, slots: Slots) -> None:
    """Add items to a dict or a blob."""
    if m.vaults and cell.kind in BLOBS:
        anywhere = union(value if slot is ITEMS else _outer(m, value) for slot, value in slots.items())
        slots = slots | {ITEMS: as_part_of(m, cell, anywhere)}
    m.fill(cell, slots)


def drop_replaced(m: Machine, cell: Cell, keys: Iterable[object]) -> None:
    """Before an update, drop the values that it is sure to replace."""
    if cell.kind == "dict" and not cell.custom and cell.detail != "counter":
        for key in keys:
            if m.store.get(cell, Item(key)):
                m.write(cell, Item(key), EMPTY)


def keys(m: Machine, cell: Cell) -> Value:
    found = m.store.get(cell, KEYS)
    if cell.kind not in BLOBS:
        return found
    # The blob itself stands for its plain keys.
    return more_than_data(m, found) | elements(m, cell)


def item(m: Machine, cell: Cell, key: Value) -> Value:
    get = m.store.get
    value = get(cell, ITEMS)
    for atom in key:
        if type(atom) is not Scalar or not atom.is_constant or (cell.custom and cell.kind != "list"):
            break
        index = atom.value
        if cell.kind != "dict" and type(index) is int and index < 0:
            if (found := ordered.variants(m, cell)) is None:
                break
            value = union([value, *(parts[index] for parts in found if ordered.is_index(index, parts))])
            continue
        value = join(value, get(cell, Item(index)))
        if cell.kind in ("list", "tuple") and (later := get(cell, ordered.LATER)):
            value |= EMPTY if type(index) is int and index < len(ordered.known_start(m, cell)) else later
    else:
        if key:
            return value | {cell} if cell.kind in BLOBS else value
    exact = get(cell, slot_for(key)) if cell.custom and cell.kind == "tuple" and slot_for(key) is not ITEMS else EMPTY
    return exact or elements(m, cell)


def append(m: Machine, cell: Cell, value: Value) -> None:
    if not ordered.change(m, cell, lambda parts: [[*parts, value]]):
        add_later(m, cell, value)


def add_later(m: Machine, cell: Cell, value: Value) -> None:
    """Add items after those that are there."""
    # "Anywhere" is right in any state, so choosing it is not noted as a read, which would cost a loop another turn.
    has_start = value and cell.kind == "list" and m.store.peek((cell, Item(0)))
    if has_start and m.store.get(cell, COUNT) == ONE and ordered.known_start(m, cell):
        m.fill(cell, {ordered.LATER: value})
    else:
        add(m, cell, value)


def add(m: Machine, cell: Cell, value: Value) -> None:
    m.store.add((cell, ITEMS), value)
    if m.store.peek((cell, LENGTH)):
        m.store.set((cell, LENGTH), INT)


def forget_order(m: Machine, cell: Cell) -> None:
    """The items are no longer where they were."""
    keyed.forget(m, cell)
    if cell.kind != "dict":
        add(m, cell, elements(m, cell) - {cell})


def forget_size(m: Machine, cell: Cell) -> None:
    """Library code has kept the container, and may add to it unseen."""
    if cell.kind == "dict":
        m.store.add((cell, KEYS), STR)
    else:
        add(m, cell, EMPTY)


def clear(m: Machine, cell: Cell) -> None:
    keyed.forget(m, cell)
    if cell.kind in CONTAINERS and m.store.get(cell, COUNT) == ONE:
        emptied: list[Slot] = [ITEMS, KEYS, *(slot for slot in m.store.shape(cell) if type(slot) is Item)]
        for slot in emptied:
            m.store.set((cell, slot), EMPTY)
        if m.store.peek((cell, LENGTH)):
            m.store.set((cell, LENGTH), constant(0))
    else:
        add(m, cell, EMPTY)


def copy(m: Machine, cell: Cell, node: Any) -> Value:
    made = m.allocate(cell.kind, node, cell.detail, label="copy", custom=cell.custom)
    unknown: Slots = (
        {LENGTH: INT} if cell.kind in ("list", "tuple") else {Part.ORDER: PLAIN} if cell.kind == "dict" else {}
    )
    m.fill(made, unknown | m.slots(cell))
    if cell.kind == "data":
        m.fill(made, {ITEMS: elements(m, cell)})
    return of(made)


def everything_in(m: Machine, value: Value) -> set[Atom]:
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
        return frozenset(copies.get(atom, atom) if type(atom) is Cell else atom for atom in part)

    result = copied(value)
    while work:
        cell = work.pop()
        m.spend(2)
        m.fill(copies[cell], {slot: copied(part) for slot, part in m.slots(cell).items() if part})
        m.store.add((copies[cell], COUNT), m.store.get(cell, COUNT))
    return result


def more_than_data(m: Machine, value: Value) -> Value:
    """What a value reaches that is more than plain data."""
    return frozenset(
        atom
        for atom in everything_in(m, value)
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
