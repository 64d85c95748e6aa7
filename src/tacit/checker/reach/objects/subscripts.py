"""`value[key]`: reading, writing and deleting an item, and reading a value as a mapping."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.reach.objects import contents, cursors, iteration, keyed, lookup, ordered, special_methods
from tacit.checker.reach.objects.contents import MOST_SLOTS
from tacit.checker.reach.rules import classified, mistakes, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import FUNCTION, ITEMS, KEYS, Item, Part, Slot
from tacit.checker.reach.state.values import (
    BLOBS,
    CONTAINERS,
    EMPTY,
    PLAIN,
    STR,
    Args,
    Cell,
    Lib,
    Scalar,
    Slots,
    Value,
    cells,
    in_order,
    is_only,
    join,
    literal,
    of,
    sole,
)

_SLICE = Scalar("slice")


def get_item(m: Machine, value: Value, key: Value, node: Any) -> Value:
    classified.refuse(m, value, node, "indexed or sliced")
    if m.vaults:
        mistakes.check_operands(m, value, "getitem", key, node)
    if m.store.watchers and not _is_there(m, value, key):
        m.lookup_may_fail()
    if any(type(atom) is Cell for atom in key):
        special_methods.hashed(m, key, node)
        special_methods.used_as_number(m, key, node)
    result = EMPTY
    for atom in in_order(value):
        if type(atom) is Scalar:
            result |= STR if atom.kind == "str" else PLAIN if atom.value is not None else EMPTY
        elif type(atom) is Lib:
            result |= of(atom)  # `list[int]`, and the library's tables
        elif type(atom) is Cell and atom.custom and lookup.in_class_of(m, atom, "__getitem__"):
            result |= special_methods.call(m, of(atom), "__getitem__", Args(key), node, sure=len(value) == 1)
        elif type(atom) is Cell:
            result = join(result, native_item(m, atom, key, node))
    return result


def _is_there(m: Machine, value: Value, key: Value) -> bool:
    only = sole(value)
    if type(only) is not Cell or only.custom:
        return False
    if (known := ordered.variants(m, only)) is None:
        return keyed.has(m, only, key)
    return key == of(_SLICE) or all(ordered.is_index(literal(key), parts) for parts in known)


def native_item(m: Machine, cell: Cell, key: Value, node: Any) -> Value:
    if cell.kind == "class":
        hook = lookup.in_class(m, cell, "__class_getitem__")
        own = m.call(hook, Args(of(cell), key), node) if hook else of(cell)
        return lookup.in_class(m, cell, Part.MEMBERS) or own
    if cell.kind == "package" and not all(type(atom) is Scalar and atom.is_constant for atom in key):
        return m.call_unknown(Args(key), node, receiver=cell)  # a mask or a list of columns selects a copy
    if _SLICE in key and cell.kind != "dict":
        bounds, known = _spelled_slice(node) if len(key) == 1 else None, ordered.variants(m, cell)
        if bounds and known and (made := ordered.make(m, cell.kind, node, [parts[bounds] for parts in known])):
            return made
        return m.make(cell.kind, node, {ITEMS: contents.elements(m, cell)})
    if cell.kind not in CONTAINERS and cell.kind not in BLOBS:
        return PLAIN if cell.kind == "bound" else EMPTY
    if cell.custom:
        found = special_methods.call(m, of(cell), "__missing__", Args(key), node, sure=False)
        return contents.item(m, cell, key) | found
    if cell.kind == "dict" and (factory := m.store.get(cell, FUNCTION)):
        made = m.once((cell, "missing"), lambda: m.call(factory, Args(), m.place(node, "default")))
        if cell.vault < len(m.vaults):  # reading an outer defaultdict is not held against a function
            return (
                contents.item(m, cell, key) | made | of(cell)
                if cells(made, *CONTAINERS)
                else contents.item(m, cell, key) | made
            )
        m.fill(cell, {KEYS: key, ITEMS: made})
    return contents.item(m, cell, key)


def _spelled_slice(node: Any) -> slice | None:
    if type(node) is not ast.Subscript or type(written := node.slice) is not ast.Slice:
        return None
    bounds: list[int | None] = []
    for part in (written.lower, written.upper, written.step):
        match part:
            case None:
                bounds.append(None)
            case ast.Constant(int() as number):
                bounds.append(number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() as number)):
                bounds.append(-number)
            case _:
                return None
    return slice(*bounds) if bounds[2] != 0 else None


def set_item(m: Machine, owner: Value, key: Value, value: Value | None, node: Any) -> None:
    """Set an item, or with None delete it."""
    classified.refuse(m, owner, node, "changed")
    special_methods.hashed(m, key, node)
    special_methods.used_as_number(m, key, node)

    def one(cell: Cell) -> None:
        name, args = ("__delitem__", Args(key)) if value is None else ("__setitem__", Args(key, value))
        if cell.custom and lookup.in_class_of(m, cell, name):
            special_methods.call(m, of(cell), name, args, node)
        else:
            native_set(m, cell, key, value, node)

    m.each([atom for atom in owner if type(atom) is Cell], one)


def _assigned(m: Machine, parts: list[Value], key: Value, value: Value | None, node: Any) -> list[list[Value]] | None:
    """What a list becomes, if the key is an index or a slice of constants."""
    if key == of(_SLICE) and (bounds := _spelled_slice(node)) and bounds.step is None:
        start, stop, _ = bounds.indices(len(parts))
        added = [[]] if value is None else ordered.variants_of(m, value)
        return added and [[*parts[:start], *each, *parts[max(start, stop) :]] for each in added]
    if not ordered.is_index(at := literal(key), parts):
        return [] if type(at) is int else None
    at %= len(parts)
    return [[*parts[:at], *([] if value is None else [value]), *parts[at + 1 :]]]


def native_set(m: Machine, cell: Cell, key: Value, value: Value | None, node: Any) -> None:
    if m.store.watchers and (value is None or cell.kind != "dict") and not _is_there(m, of(cell), key):
        m.lookup_may_fail()
    purity.changes(m, cell, node, "deletes an item of an object" if value is None else "sets an item of an object")
    slot = contents.slot_for(key)
    shape = m.store.shape(cell)
    if cell.kind == "list" and ordered.change(m, cell, lambda parts: _assigned(m, parts, key, value, node)):
        return
    if cell.kind == "list" and (value is None or slot not in shape):
        whole = _SLICE in key and getattr(getattr(node, "slice", None), "lower", 1) is None and node.slice.upper is None
        added = m.items(value, node) if value and _SLICE in key else value
        if whole and node.slice.step is None:
            contents.clear(m, cell)
        contents.forget_order(m, cell)
        contents.add(m, cell, added or EMPTY)
        return
    if value is None:
        keyed.forget(m, cell)
    else:
        m.store.add((cell, KEYS), key if cell.kind != "list" else EMPTY)
    if slot is ITEMS or (slot not in shape and len(shape) >= MOST_SLOTS):
        contents.put(m, cell, {ITEMS: value or EMPTY})
    elif cell.kind in BLOBS:
        contents.put(m, cell, {slot: value or EMPTY})
    else:
        m.write(cell, slot, value or EMPTY)


def keys_in(m: Machine, value: Value, node: Any) -> keyed.Keys | None:
    """Those that `dict(value)` would have, in order."""
    if cells(value, "dict"):
        return keyed.keys(m, value)
    pairs = cursors.remaining(m, value, m.place(node, "keys"))
    return None if pairs is None else keyed.constants([(ordered.positions(m, pair) or [PLAIN])[0] for pair in pairs])


def update(m: Machine, cell: Cell, source: Value, node: Any) -> Slots:
    """What a dict is about to get from a mapping. The values that this is sure to replace are dropped now."""
    replaced = keys_in(m, source, node) or ()
    slots = mapping_slots(m, source, node)
    contents.drop_replaced(m, cell, replaced)
    return slots


def mapping_slots(m: Machine, value: Value, node: Any) -> Slots:
    """What `dict(value)` holds."""
    classified.refuse(m, value, node, "used as a mapping")
    slots: Slots = {}

    def note(slot: Slot, part: Value) -> None:
        slots[slot] = join(slots.get(slot, EMPTY), part)

    for atom in value:
        if type(atom) is Cell and atom.kind == "dict":
            for slot, part in m.slots(atom).items():
                if part and (type(slot) is Item or slot is ITEMS or slot is KEYS):
                    note(slot, part)
        elif type(atom) is Cell and (atom.kind in BLOBS or (atom.custom and lookup.in_class_of(m, atom, "keys"))):
            note(KEYS, m.items(of(atom), node) | STR)
            note(ITEMS, get_item(m, of(atom), PLAIN, node) if atom.custom else contents.elements(m, atom))
        elif atom.kind not in ("classified", "NoneType"):
            pairs, anything = cursors.take(m, of(atom), node)
            for pair in pairs or [anything]:
                key, part = iteration.unpack(m, pair, [False, False], node)
                note(KEYS, key)
                note(contents.slot_for(key), part)
    return slots


def spread_keywords(m: Machine, value: Value, args: Args, node: Any) -> None:
    for slot, part in mapping_slots(m, value, node).items():
        if type(slot) is Item and type(slot.key) is str and part:
            args.keywords[slot.key], args.loose = part, True
        elif slot is ITEMS:
            args.star_keywords = join(args.star_keywords or EMPTY, part)
    if not is_only(value, "dict"):
        args.star_keywords = args.star_keywords or EMPTY
