"""Operators. Only strings are folded, so that policy can see `BASE + "/items"`."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.reach import classes, classified, containers, handles, iteration, library, protocols
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    BLOBS,
    BOOL,
    CONTAINERS,
    EMPTY,
    ITEMS,
    NUMBER,
    PLAIN,
    STR,
    Args,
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

_NAMES = {"Mult": "mul", "Div": "truediv", "MatMult": "matmul", "USub": "neg", "UAdd": "pos", "NotEq": "ne"}
_NAMES |= {"BitAnd": "and", "BitOr": "or", "BitXor": "xor", "LtE": "le", "GtE": "ge"}
_NUMBERS = frozenset({"int", "float", "bool", "number"})
_LONGEST_CONSTANT = 4096


def _name(op: ast.AST) -> str:
    return _NAMES.get(type(op).__name__) or type(op).__name__.lower()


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
    name = op if isinstance(op, str) else _name(op)
    kinds = {atom.kind if type(atom) is Scalar else None for atom in left}
    other_kinds = {atom.kind if type(atom) is Scalar else None for atom in right}
    if kinds == {"str"} and name == "mod":
        protocols.show(m, right, node)
        return STR
    if None not in kinds and None not in other_kinds:
        if kinds == {"str"} and name == "add":
            return concatenation(left, right)
        return NUMBER if kinds | other_kinds <= _NUMBERS else PLAIN
    for side in (left, right):
        classified.refuse(m, side, node, "used with an operator")
    if name == "mod":
        protocols.show(m, right, node)
    result = protocols.special(m, left, f"__{name}__", Args(right), node)
    result |= protocols.special(m, right, f"__r{name}__", Args(left), node, sure=False)
    if name == "truediv" and (entries := frozenset(atom for atom in left if type(atom) is Handle)):
        entries = entries if len(entries) == 1 else frozenset(map(widen, entries))
        result |= m.each(entries, lambda entry: handles.call(m, entry, "__truediv__", Args(right), node))
    if kinds == {"str"} and name == "add":
        return result | concatenation(left, right)
    rest = frozenset(atom for atom in left if type(atom) is not Handle and not _defines(m, atom, f"__{name}__"))
    return result | _combined(m, rest, name, right, node) if rest or not left else result


def _defines(m: Machine, atom: Any, name: str) -> bool:
    return type(atom) is Cell and atom.custom and bool(classes.lookup(m, atom, name))


def _combined(m: Machine, left: Value, name: str, right: Value, node: Any) -> Value:
    both = left | right
    if packages := cells(both, "package"):
        return library.default(m, Args(both - {packages[0]}), node, receiver=packages[0])
    if (
        name == "or"
        and both
        and all(type(atom) is Lib or getattr(atom, "kind", "") in ("class", "NoneType", "tuple") for atom in both)
    ):
        return containers.sequence(m, "tuple", node, left, right)  # `int | str`, which `isinstance` reads as a tuple
    result = EMPTY
    for kind in {cell.kind for cell in cells(both if name == "mul" else left, *CONTAINERS, "view", *BLOBS)}:
        if kind == "dict":
            first, second = (
                containers.mapping_slots(m, frozenset(cells(side, "dict", "data")), node) for side in (left, right)
            )
            merged = m.allocate("dict", node)
            m.fill(merged, first)
            containers.vacate(m, merged, node.right if type(node) is ast.BinOp and name == "or" else None)
            m.fill(merged, second)
            result |= of(merged)
            continue
        sides = [containers.positions(m, side) for side in (left, right)]
        if name == "add" and sides[0] is not None and sides[1] is not None:
            result |= containers.sequence(m, kind, node, *sides[0], *sides[1])
            continue
        sources = frozenset(cells(left if name in ("sub", "mod") else both, *CONTAINERS, "view", *BLOBS))
        held = iteration.items(m, sources, node) | (PLAIN if len(sources) < len(both) and name == "add" else EMPTY)
        result |= m.make("set" if kind == "view" else kind, node, {ITEMS: held})
    if any(type(atom) is not Cell for atom in left) and not (name == "mul" and result):
        held = union(containers.elements(m, each) for each in cells(right, *CONTAINERS, *BLOBS))
        result |= m.make("data", node, {ITEMS: held}) if held else PLAIN
    return result or (PLAIN if left else EMPTY)


def in_place(m: Machine, left: Value, op: ast.AST | str, right: Value, node: Any) -> Value:
    name = op if isinstance(op, str) else _name(op)
    own = frozenset(atom for atom in left if _defines(m, atom, f"__i{name}__"))
    result = protocols.special(m, own, f"__i{name}__", Args(right), node, sure=own == left) if own else EMPTY
    mutable = cells(left - own, "list", "set", "dict")
    # Plain data of unknown shape may be a number, which `+=` does not change.
    unsure = cells(left - own, *BLOBS)
    if is_only(right, "list", "set", "dict", "tuple"):
        mutable += [cell for cell in unsure if cell.kind == "data"]
    if mutable or unsure:
        classified.refuse(m, right, node, "used with an operator")
    for cell in mutable:
        m.changes(cell, node, "updates an object in place")
        if cell.kind == "dict":
            m.fill(cell, containers.mapping_slots(m, right, node))
        else:
            added = iteration.items(m, right, node) if name != "mul" else containers.elements(m, cell)
            containers.add(m, cell, containers.absorbed(m, cell, added))
    for cell in unsure:
        if cell not in mutable and cell.vault == len(m.vaults):
            containers.add(m, cell, library.tracked(m, right))
    rest = left - own - frozenset(mutable)
    result |= frozenset(mutable)
    return result | binary(m, rest, name, right, node) if rest or not left else result


def unary(m: Machine, value: Value, node: ast.UnaryOp) -> Value:
    classified.refuse(m, value, node, "used with an operator")
    result = protocols.special(m, value, f"__{_name(node.op)}__", Args(), node)
    for cell in cells(value, "package", "dict"):
        result |= containers.copy(m, cell, node)
    return result or PLAIN


def compare(m: Machine, left: Value, op: ast.AST, right: Value, node: Any) -> Value:
    if type(op) in (ast.Is, ast.IsNot) or not any(type(atom) is Cell for atom in left | right):
        return BOOL
    if type(op) in (ast.In, ast.NotIn):
        classified.refuse(m, right, node, "searched")
        own = frozenset(atom for atom in right if _defines(m, atom, "__contains__"))
        protocols.special(m, own, "__contains__", Args(left), node, sure=own == right)
        found = iteration.items(
            m, frozenset(atom for atom in right - own if getattr(atom, "kind", "") != "classified"), node
        )
        if is_only(right - own, "set", "dict"):
            protocols.hashed(m, left, node)
        elif not own:
            protocols.ordered(m, left, node, found)
        m.guess(lambda: protocols.ordered(m, found, node, left))
        return BOOL
    protocols.ordered(m, left, node, right)
    protocols.ordered(m, right, node, left)
    result = BOOL
    for cell in cells(left | right, "package")[:1]:
        result = join(result, m.make(cell.kind, node, {}))
    return PLAIN | result if any(type(atom) is Cell and atom.custom for atom in left) else result
