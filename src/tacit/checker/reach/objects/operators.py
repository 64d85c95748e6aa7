"""Operators. Only strings are folded, so that policy can see `BASE + "/items"`."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.python import library
from tacit.checker.python.special_methods import OPERATORS
from tacit.checker.reach.objects import contents, keyed, lookup, ordered, special_methods, subscripts
from tacit.checker.reach.rules import classified, mistakes, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import ITEMS, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    BOOL,
    CONTAINERS,
    EMPTY,
    NUMBER,
    NUMBERS,
    PATH,
    PLAIN,
    STR,
    Args,
    Atom,
    Cell,
    Handle,
    Lib,
    Scalar,
    Value,
    cells,
    constant,
    is_only,
    join,
    literal,
    of,
    sole,
    union,
    widen,
)
from tacit.contracts.forecast import UNKNOWN, Prefix

_LONGEST_CONSTANT = 4096


def as_text(value: Value) -> Value:
    atom = sole(value)
    if type(atom) is Scalar and atom.kind == "str":
        return value
    known = literal(value)
    return constant(str(known)) if type(known) is int and known.bit_length() < 64 else STR


def concatenation(left: Value, right: Value) -> Value:
    start, end = sole(left), sole(right)
    if type(start) is not Scalar or start.value is UNKNOWN:
        return STR
    if type(start.value) is Prefix:
        return left
    more = end.value if type(end) is Scalar and end.kind == "str" else UNKNOWN
    text = start.value + (more if type(more) is str else more.text if type(more) is Prefix else "")
    if len(text) > _LONGEST_CONSTANT or not (text or type(more) is str):
        return STR
    return constant(text) if type(more) is str else of(Scalar("str", Prefix(text)))


def binary(m: Machine, left: Value, op: ast.AST | str, right: Value, node: Any) -> Value:
    name = op if isinstance(op, str) else OPERATORS[type(op)]
    if m.vaults:
        mistakes.check_operands(m, left, name, right, node)
    if name == "truediv" and (paths := frozenset(atom for atom in left | right if atom.kind == "path")):
        return _joined(m, left, right, paths, node)
    kinds = {atom.kind if type(atom) is Scalar else None for atom in left}
    other_kinds = {atom.kind if type(atom) is Scalar else None for atom in right}
    if m.store.watchers and (name == "mod" or cells(left | right, *BLOBS)):
        m.lookup_may_fail()
    if name in ("mod", "mul") and None in other_kinds | kinds:  # as in `"%d" % x` and `"-" * x`
        special_methods.used_as_number(m, left | right if name == "mul" else right, node)
    if kinds == {"str"} and name == "mod":
        special_methods.show(m, right, node)
        return STR
    if None not in kinds and None not in other_kinds:
        if kinds == {"str"} and name == "add":
            return concatenation(left, right)
        return NUMBER if kinds | other_kinds <= NUMBERS else PLAIN
    for side in (left, right):
        classified.refuse(m, side, node, "used with an operator")
    if name == "mod":
        special_methods.show(m, right, node)
    result = special_methods.call(m, left, f"__{name}__", Args(right), node)
    result |= special_methods.call(m, right, f"__r{name}__", Args(left), node, sure=False)
    if name == "truediv" and (entries := frozenset(atom for atom in left if atom.kind == "handle")):
        entries = entries if len(entries) == 1 else frozenset(map(widen, entries))
        result |= m.each(entries, lambda entry: m.call_method(of(entry), "__truediv__", Args(right), node))
    if kinds == {"str"} and name == "add" and not cells(right, "package"):
        return result | concatenation(left, right)
    rest = frozenset(atom for atom in left if type(atom) is not Handle and not _defines(m, atom, f"__{name}__"))
    return result | _combined(m, rest, name, right, node) if rest or not left else result


def _joined(m: Machine, left: Value, right: Value, paths: Value, node: Any) -> Value:
    """`/` with a `pathlib` path on either side."""
    own = m.call_method(left & paths, "__truediv__", Args(right), node) if left & paths else PATH
    others = frozenset(atom for atom in left - paths if type(atom) is not Scalar)
    return own | binary(m, others, "truediv", right - paths | STR, node) if others else own


def _defines(m: Machine, atom: Atom, name: str) -> bool:
    return type(atom) is Cell and atom.custom and bool(lookup.in_class_of(m, atom, name))


def _combined(m: Machine, left: Value, name: str, right: Value, node: Any) -> Value:
    both = left | right
    if packages := cells(both, "package"):
        return m.call_unknown(Args(both - {packages[0]}), node, receiver=packages[0])
    if name == "or" and both and all(map(_may_be_type, both)):
        return contents.sequence(m, "tuple", node, left, right)  # `int | str`, which `isinstance` reads as a tuple
    result = EMPTY
    for kind in {cell.kind for cell in cells(both if name == "mul" else left, *CONTAINERS, "view", *BLOBS)}:
        if kind == "dict":
            first, second = (
                subscripts.mapping_slots(m, frozenset(cells(side, "dict", "data")), node) for side in (left, right)
            )
            merged = m.allocate("dict", node)
            m.fill(merged, first)
            orders = [keyed.keys(m, side) if name == "or" else None for side in (left, right)]
            contents.drop_replaced(m, merged, orders[1] or ())
            m.fill(merged, {Part.ORDER: keyed.order(*orders)})
            m.fill(merged, second)
            result |= of(merged)
            continue
        sides = [ordered.positions(m, side) for side in (left, right)]
        if name == "add" and sides[0] is not None and sides[1] is not None:
            result |= contents.sequence(m, kind, node, *sides[0], *sides[1])
            continue
        if kind in ("list", "tuple") and (made := ordered.make(m, kind, node, _in_order(m, left, name, right))):
            result |= made
            continue
        if kind == "list" and name == "add" and (only := sole(left)) and (start := ordered.known_start(m, only)):
            later = m.items(frozenset(cells(right, *CONTAINERS, *BLOBS)), node) | (right & PLAIN)
            later |= EMPTY if ordered.variants(m, only) == [start] else m.items(left, node)
            result |= m.make(
                kind, node, contents.sequence_slots(start) | {ordered.LATER: later or PLAIN}, label="start"
            )
            continue
        sources = frozenset(cells(left if name in ("sub", "mod") else both, *CONTAINERS, "view", *BLOBS))
        held = m.items(sources, node) | (PLAIN if len(sources) < len(both) and name == "add" else EMPTY)
        result |= m.make("set" if kind == "view" else kind, node, {ITEMS: held})
    if any(type(atom) is not Cell for atom in left) and not (name == "mul" and result):
        held = union(contents.elements(m, each) for each in cells(right, *CONTAINERS, *BLOBS))
        result |= m.make("data", node, {ITEMS: held}) if held else PLAIN
    return result or (PLAIN if left else EMPTY)


def _may_be_type(atom: Atom) -> bool:
    if type(atom) is not Lib:
        return atom.kind in ("class", "NoneType", "tuple")
    is_member = atom.path.startswith("tacit.") and atom.path.count(".") > 1
    return not is_member and not isinstance(library.resolve(atom.path), int)  # flags are combined with `|` too


def _in_order(m: Machine, left: Value, name: str, right: Value) -> list[list[Value]] | None:
    found = ordered.variants_of(m, left)
    if name == "mul" and found and type(count := literal(right)) is int and count <= 4:
        return [parts * count for parts in found]
    return ordered.combined(found, ordered.variants_of(m, right)) if name == "add" else None


def in_place(m: Machine, left: Value, op: ast.AST | str, right: Value, node: Any) -> Value:
    name = op if isinstance(op, str) else OPERATORS[type(op)]
    own = frozenset(atom for atom in left if _defines(m, atom, f"__i{name}__"))
    result = special_methods.call(m, own, f"__i{name}__", Args(right), node, sure=own == left) if own else EMPTY
    mutable = cells(left - own, "list", "set", "dict")
    # Plain data of unknown shape may be a number, which `+=` does not change.
    unsure = cells(left - own, *BLOBS)
    if is_only(right, "list", "set", "dict", "tuple"):
        mutable += [cell for cell in unsure if cell.kind == "data"]
    if mutable or unsure:
        classified.refuse(m, right, node, "used with an operator")
    for cell in mutable:
        purity.changes(m, cell, node, "updates an object in place")
        if cell.kind == "dict":
            is_update = name == "or" and len(left) == 1
            m.fill(
                cell, subscripts.update(m, cell, right, node) if is_update else subscripts.mapping_slots(m, right, node)
            )
            if name != "or":
                keyed.forget(m, cell)
        elif not (name == "add" and len(left) == 1 and ordered.extend(m, cell, right)):
            if name == "mul":  # perhaps by 0
                contents.forget_order(m, cell)
            added = m.items(right, node) if name != "mul" else EMPTY
            contents.add_later(m, cell, contents.as_part_of(m, cell, added))
    for cell in unsure:
        if cell not in mutable and cell.vault == len(m.vaults):
            contents.add(m, cell, contents.more_than_data(m, right))
    rest = left - own - frozenset(mutable)
    result |= frozenset(mutable)
    return result | binary(m, rest, name, right, node) if rest or not left else result


def unary(m: Machine, value: Value, node: ast.UnaryOp) -> Value:
    classified.refuse(m, value, node, "used with an operator")
    result = special_methods.call(m, value, f"__{OPERATORS[type(node.op)]}__", Args(), node)
    for cell in cells(value, "package", "dict"):
        result |= contents.copy(m, cell, node)
    return result or PLAIN


def compare(m: Machine, left: Value, op: ast.AST, right: Value, node: Any) -> Value:
    if m.vaults:
        mistakes.check_operands(m, left, OPERATORS.get(type(op), ""), right, node)
    if type(op) in (ast.Is, ast.IsNot) or not any(type(atom) is Cell for atom in left | right):
        return BOOL
    if type(op) in (ast.In, ast.NotIn):
        classified.refuse(m, right, node, "searched")
        own = frozenset(atom for atom in right if _defines(m, atom, "__contains__"))
        special_methods.call(m, own, "__contains__", Args(left), node, sure=own == right)
        found = m.items(frozenset(atom for atom in right - own if atom.kind != "classified"), node)
        if is_only(right - own, "set", "dict"):
            special_methods.hashed(m, left, node)
        elif not own:
            special_methods.ordered(m, left, node, found)
        m.guess(lambda: special_methods.ordered(m, found, node, left))
        return BOOL
    special_methods.ordered(m, left, node, right)
    special_methods.ordered(m, right, node, left)
    result = BOOL
    for cell in cells(left | right, "package")[:1]:
        result = join(result, m.make(cell.kind, node, {}))
    return PLAIN | result if any(type(atom) is Cell and atom.custom for atom in left) else result
