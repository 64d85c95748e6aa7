"""Lists, sets, dicts, tuples and text: subscripts, and the methods that the prover knows."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import comparisons, operators
from tacit.checker.proofs.state import classes, heap, linear, numbers
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.store import ITEM, KEYS, VALUES
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import callbacks, releasing
from tacit.checker.python import mutation


def view_items(m: Machine, view: v.Lazy) -> v.Container:
    """A list of what a dict's `keys()`, `values()` or `items()` has now."""
    box, which = view.parts[0], view.parts[1].term
    keys, values = heap.contents(m, box), heap.contents(m, box, VALUES)
    found = keys if which == "keys" else values
    if which == "items" and keys.exact is not None and values.exact is not None:
        found = v.Contents(tuple(map(v.Tuple, zip(keys.exact, values.exact, strict=True))))
    elif which == "items":
        found = heap.sampled(m, lambda: v.Tuple((heap.pick(m, keys), heap.pick(m, values))))
    return heap.new_box(m, "list", found, heap.stored_length(m, box.term))


def _position(m: Machine, box: v.Container, key: Value) -> int | None:
    """Where a constant key is among constant keys: -1 if it is absent, and None if that is not known."""
    keys, wanted = heap.contents(m, box).exact, v.literal(key)
    known = [v.literal(each) for each in keys or ()]
    if keys is None or wanted is v.NOT_CONSTANT or v.NOT_CONSTANT in known:
        return None
    if heap.is_mapping(box) and heap.contents(m, box, VALUES).exact is None:
        return None
    return known.index(wanted) if wanted in known else -1


def read(m: Machine, target: Value, index: Value, node: ast.AST) -> Value:
    if isinstance(target, v.Either):
        return m.each_case(target, lambda case: read(m, case, index, node))
    m.may_raise()
    if not isinstance(target, v.Instance):
        callbacks.looked_at(m, index, node)
    if isinstance(target, v.Container) and heap.is_mapping(target):
        return _read_key(m, target, index)
    if isinstance(target, v.Tuple | v.Container | v.Str | v.Range) and (position := v.as_int(index)) is not None:
        length = operators.size(m, target, node)
        m.require(t.and_(t.le(t.scale(length, -1), position), t.lt(position, length)))
        return item_at(m, target, t.ite(m.decide(t.lt(position, 0)), t.add(position, length), position))
    match numbers.plain(target):
        case v.Instance() if found := operators.special(m, target, "__getitem__", node, index):
            return found
        case v.Container(term):
            return heap.remembered(m, term, index, lambda: heap.pick(m, heap.contents(m, target)))  # type: ignore[arg-type]
        case v.Tuple(items):
            return heap.pick(m, v.Contents(items))
        case v.Str():
            return v.any_str()
        case v.Opaque(term):
            callbacks.looked_at(m, v.Tuple((target, index)), node)
            if isinstance(index, v.Str) and not classes.has_special_methods(m):
                return heap.remembered(m, term, index, lambda: v.Opaque(heap.entry(m, term, index.term)))
            return heap.remembered(m, term, index, v.opaque)
    callbacks.looked_at(m, target, node)
    return v.opaque()


def item_at(m: Machine, target: Any, position: Term) -> Value:
    """Of a sequence, for a position that is within it and not negative."""
    items = heap.exact_items(m, target)
    if isinstance(position, int) and items is not None and 0 <= position < len(items):
        return items[position]
    if isinstance(target, v.Range):
        return v.Int(t.add(target.start, t.mul(position, target.step)))
    if isinstance(target, v.Str):
        if isinstance(target.term, str) and isinstance(position, int):
            return v.Str(target.term[position : position + 1])
        character: Any = v.any_str()
        character.term.axiom = t.eq(t.text_length(character.term), 1)
        return character  # type: ignore[no-any-return]
    if items and len(items) <= 16:
        value = items[-1]
        for number in reversed(range(len(items) - 1)):
            value = s.choose(t.eq(position, number), items[number], value)
        return value
    if isinstance(target, v.Container):
        return heap.remembered(m, target.term, v.Int(position), lambda: heap.pick(m, heap.contents(m, target)))
    return heap.pick(m, v.Contents(items)) if items is not None else v.opaque()


def _read_key(m: Machine, box: v.Container, key: Value) -> Value:
    position, values = _position(m, box, key), heap.contents(m, box, VALUES)
    if position is not None and position >= 0 and values.exact:
        return values.exact[position]
    if box.kind == "counter":
        values = v.Contents(None, (*s.samples(values), v.Sample(v.Int(0))))
    elif box.kind == "growing":
        if (box.term, (ITEM, key)) not in m.state.store:
            heap.put(m, box, key)
            m.state.store[box.term, s.LENGTH] = v.Int(heap.any_length(m, heap.stored_length(m, box.term)))
    else:
        m.require(t.lt(0, heap.stored_length(m, box.term)))
    return heap.remembered(m, box.term, key, lambda: heap.pick(m, values))


def slice_of(m: Machine, target: Value, bounds: list[Value], node: ast.AST) -> Value:
    if isinstance(target, v.Either):
        return m.each_case(target, lambda case: slice_of(m, case, bounds, node))
    m.may_raise()
    known, items = [v.literal(bound) for bound in bounds], heap.exact_items(m, target)
    if all(isinstance(bound, int | None) for bound in known) and known[2] != 0:
        if isinstance(target, v.Str) and isinstance(target.term, str):
            return v.Str(target.term[slice(*known)])
        if items is not None:
            part = items[slice(*known)]
            return v.Tuple(part) if isinstance(target, v.Tuple) else heap.new_box(m, "list", v.Contents(part))
    if not isinstance(target, v.Str | v.Container | v.Opaque | v.Tuple):
        m.release(target)
        callbacks.may_run(m, node, releasing.USE)
        return v.opaque()
    whole = operators.size(m, target, node)
    low, high = (_bound(m, bound, whole, default) for bound, default in zip(bounds, (0, whole), strict=False))
    if known[2] in (None, 1):
        length = t.maximum(t.sub(high, low), 0)
    else:
        length = whole if known == [None, None, -1] else heap.any_length(m, 0, whole)
    if isinstance(target, v.Container):
        return heap.new_box(m, "list", heap.unordered(heap.contents(m, target)), length, frozen=target.frozen)
    result = t.variable(t.INT)
    if isinstance(target, v.Str):
        result.axiom = t.eq(t.text_length(result), length)
        return v.Str(result)
    m.release(target)
    m.assume(t.eq(t.kind(result), t.kind(target.term) if isinstance(target, v.Opaque) else t.IS_OTHER))
    m.assume(t.eq(operators.size(m, v.Opaque(result), node), length))
    return v.Opaque(result)


def _bound(m: Machine, bound: Value, length: Term, default: Term) -> Term:
    if bound == v.NULL:
        return default
    position = v.as_int(bound)
    if position is None:
        if not isinstance(bound, v.Opaque):
            return heap.any_length(m, 0, length)
        position = t.ite(numbers.is_none(bound), default, t.integer(bound.term))
    return t.ite(t.lt(position, 0), t.maximum(t.add(length, position), 0), t.minimum(position, length))


def _grown() -> Callable[[Term], Term]:
    """The length after a key or member is added, which may have been there already."""
    new = t.variable(t.BOOL)
    return lambda length: t.ite(t.or_(new, t.le(length, 0)), t.add(length, 1), length)


def write(m: Machine, target: Value, index: Value | None, value: Value, node: ast.AST) -> None:
    """`index` is None for a slice."""
    if isinstance(target, v.Either):
        m.each_case(target, lambda case: write(m, case, index, value, node))
        return None
    m.may_raise()
    linear.forbid(m, v.Tuple((value, index or v.NULL)), node, "stored in a container")
    if isinstance(target, v.Instance) and operators.special(m, target, "__setitem__", node, index or v.opaque(), value):
        return None
    if index is None or not isinstance(target, v.Container | v.Opaque):
        m.release(value)
        return change_unknowably(m, target, node)
    callbacks.looked_at(m, index, node)
    if isinstance(target, v.Opaque):
        callbacks.may_run(m, node, releasing.USE)
        heap.change(m, target.term, _grown(), [index, value])
    elif heap.is_mapping(target):
        position, values = _position(m, target, index), heap.contents(m, target, VALUES).exact
        if position is not None and position >= 0 and values:
            m.state.store[target.term, VALUES] = v.Contents((*values[:position], value, *values[position + 1 :]))
            heap.change(m, target.term, lambda length: length, [value])
            return None
        heap.put(m, target, index, KEYS, at_end=position == -1)
        heap.put(m, target, value, VALUES, at_end=position == -1)
        heap.change(m, target.term, _grown() if position is None else lambda n: t.add(n, 1), [index, value])
    else:
        items, position = list(heap.exact_items(m, target) or ()), v.literal(index)
        if isinstance(position, int) and -len(items) <= position < len(items):
            items[position] = value
            m.state.store[target.term, KEYS] = v.Contents(tuple(items))
        else:
            heap.put(m, target, value)
        heap.change(m, target.term, lambda length: length, [value])
    heap.remembered(m, target.term, index, lambda: value)
    if isinstance(target, v.Container) and heap.is_mapping(target):
        comparisons.member(m, target, index)
    return None


def delete(m: Machine, target: Value, one: bool, node: ast.AST) -> None:
    def shrink(case: Value) -> None:
        if isinstance(case, v.Container | v.Opaque):
            mutate(m, case, "remove" if one else "difference_update", [], node)
        else:
            change_unknowably(m, case, node)

    m.each_case(target, shrink)


def change_unknowably(m: Machine, target: Value, node: ast.AST) -> None:
    """The value is changed in place, in a way that the prover does not model."""
    for case in v.cases(target):
        if isinstance(case, v.Container | v.Opaque):
            heap.forget(m, case.term)
        else:
            m.release(case)
    callbacks.may_run(m, node, releasing.USE)
    m.may_raise()


def combine(m: Machine, op: ast.operator, left: Value, right: Value) -> Value | None:
    match op, left, right:
        case ast.Add(), v.Tuple(ours), v.Tuple(theirs) if len(ours) + len(theirs) <= heap.MAX_EXACT:
            return v.Tuple(ours + theirs)
        case ast.Add(), v.Container(_, "list"), v.Container(_, "list") | v.Opaque():
            result = copy_of(m, left)
            mutate(m, result, "extend", [right], m.statement)
            return result
        case ast.Add(), v.Opaque(), v.Container(_, "list"):
            return combine(m, op, m.collect(left, m.statement), right)
        case ast.Mult(), v.Int(), v.Container():
            return combine(m, op, right, left)
        case ast.Mult(), v.Container(_, "list") as box, v.Int(count):
            length = t.mul(heap.stored_length(m, box.term), t.maximum(count, 0))
            return heap.new_box(m, "list", heap.unordered(heap.contents(m, box)), length, frozen=box.frozen)
        case ast.Sub() | ast.BitAnd(), v.Container(term, "set") as box, v.Container():
            length = heap.any_length(m, 0, heap.stored_length(m, term))
            return heap.new_box(m, "set", heap.unordered(heap.contents(m, box)), length, frozen=box.frozen)
    return None


def mutate(m: Machine, target: v.Container | v.Opaque, name: str, args: list[Value], node: ast.AST) -> Value:
    """One of mutation.CONTAINER_METHODS, with its positional arguments."""
    m.may_raise()
    linear.forbid(m, v.Tuple(tuple(args)), node, "stored in a container")
    box = target if isinstance(target, v.Container) else None
    if box and (box.kind != "list" or name == "remove"):
        # Keys are hashed, and compared with those that are there.
        callbacks.looked_at(m, v.Tuple((heap.contents(m, box), *args[:1])), node)
    owner, mapping = target.term, bool(box and heap.is_mapping(box))
    result: Value = v.NULL if box else v.opaque()
    items = heap.exact_items(m, target)
    if name in ("append", "appendleft", "insert", "add") and args:
        if box:
            heap.put(m, box, args[-1], at_end=name == "append")
        heap.change(m, owner, _grown() if name == "add" else lambda length: t.add(length, 1), args[-1:])
    elif name in ("extend", "extendleft", "update") and len(args) == 1 and not mapping:
        added = m.collect(args[0], node)
        more, count = heap.contents(m, added), heap.stored_length(m, added.term)
        if box:
            held = heap.contents(m, box)
            joined = v.Contents(None, tuple(dict.fromkeys(s.samples(held) + s.samples(more))))
            m.step(len(joined.samples) // 20)
            if name == "extend" and held.exact is not None and more.exact is not None:
                joined = v.Contents(held.exact + more.exact) if len(joined.samples) <= heap.MAX_EXACT else joined
            m.state.store[owner, KEYS] = joined
        if heap.is_reachable(m, owner):
            m.release(v.Tuple((more, *args)))
        count = heap.any_length(m, 0, count) if name == "update" else count
        heap.change(m, owner, lambda length: t.add(length, count), [v.of_shape(heap.shape_of_items(m, more))])
    elif name == "setdefault" and box and args:
        default = args[1] if len(args) > 1 else v.NULL
        position = _position(m, box, args[0])
        if position == -1:
            write(m, box, args[0], default, node)
        elif position is None:
            heap.put(m, box, args[0])
            heap.put(m, box, default, VALUES)
            heap.change(m, owner, _grown(), args)
        return _read_key(m, box, args[0])
    elif name in mutation.SHRINKING_METHODS | mutation.REORDERING_METHODS:
        exactly_one = name in ("popleft", "popitem", "remove") or (name == "pop" and len(args) < 2)
        if exactly_one:
            m.require(t.lt(0, heap.stored_length(m, owner)))
        if box and name in ("pop", "popleft"):
            held = heap.contents(m, box, VALUES if mapping else KEYS)
            last = items and not mapping and not args and name == "pop"
            result = (
                items[-1]
                if items and last
                else heap.pick(m, v.Contents(None, s.samples(held) + tuple(map(v.Sample, args[1:]))))
            )
        elif name == "popitem":
            m.release(target)
            result = v.opaque()
        for slot in (KEYS, VALUES) if box and mapping else (KEYS,) if box else ():
            held = heap.contents(m, target, slot)  # type: ignore[arg-type]
            m.state.store[owner, slot] = v.EMPTY if name == "clear" else heap.unordered(held)
        if items and name == "pop" and not args and not mapping:
            m.state.store[owner, KEYS] = v.Contents(items[:-1])
        heap.change(m, owner, _shrunk(name, exactly_one))
    else:
        m.release(v.Tuple(tuple(args)))
        before = heap.stored_length(m, owner)
        callbacks.may_run(m, node)
        heap.forget(m, owner)
        if name in mutation.GROWING_METHODS:
            m.assume(t.le(before, heap.stored_length(m, owner)))
    m.may_raise()
    return result


def _shrunk(name: str, exactly_one: bool) -> Callable[[Term], Term]:
    if name in mutation.REORDERING_METHODS:
        return lambda length: length
    if name == "clear":
        return lambda length: 0
    if exactly_one:
        return lambda length: t.add(length, -1)
    lost = t.ite(t.variable(t.BOOL), 1, 0) if name in ("pop", "discard") else v.natural()
    return lambda length: t.maximum(t.sub(length, lost), 0)


def get(m: Machine, mapping: Value, args: list[Value], node: ast.AST) -> Value:
    default = args[1] if len(args) > 1 else v.NULL
    return m.branch(
        comparisons.contains(m, mapping, args[0], node), lambda: read(m, mapping, args[0], node), lambda: default
    )


def copy_of(m: Machine, box: v.Container) -> v.Container:
    length = heap.stored_length(m, box.term)
    return heap.new_box(m, box.kind, heap.contents(m, box), length, heap.contents(m, box, VALUES), box.frozen)


def box_method(m: Machine, box: v.Container, name: str, args: list[Value], node: ast.AST) -> Value | None:
    """Those that change nothing."""
    length = heap.stored_length(m, box.term)
    if name == "copy":
        return copy_of(m, box)
    if heap.is_mapping(box):
        if name in ("keys", "values", "items"):
            return v.Lazy(t.new_object(), "view", (box, v.Str(name)))
        if name == "get" and args:
            return get(m, v.Container(box.term, "dict"), args, node)
        if name == "most_common":
            pairs = view_items(m, v.Lazy(box.term, "view", (box, v.Str("items"))))
            count = heap.any_length(m, 0, length) if args else length
            return heap.new_box(m, "list", heap.unordered(heap.contents(m, pairs)), count)
    elif name in ("index", "count"):
        callbacks.looked_at(m, v.Tuple((box, *args)), node)
        m.may_raise()
        found = v.Int(heap.any_length(m, 0, t.add(length, -1) if name == "index" else length))
        return heap.remembered_answer(m, box, (v.Str(name), *args), found)
    return None


def as_tuple(m: Machine, box: v.Container) -> Value:
    items = heap.exact_items(m, box)
    return v.Container(box.term, box.kind, frozen=True) if items is None else v.Tuple(items)


def as_set(m: Machine, box: v.Container) -> v.Container:
    held, length = heap.contents(m, box), heap.stored_length(m, box.term)
    callbacks.looked_at(m, held, m.statement)
    known = [v.literal(item) for item in held.exact or ()]
    if held.exact is not None and v.NOT_CONSTANT not in known:
        distinct: dict[Any, Value] = {}
        for key, item in zip(known, held.exact, strict=True):
            distinct.setdefault(key, item)
        return heap.new_box(m, "set", v.Contents(tuple(distinct.values())))
    return heap.new_box(m, "set", heap.unordered(held), heap.any_length(m, t.minimum(length, 1), length))
