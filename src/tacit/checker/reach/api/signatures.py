"""Matches a call against an operation's signature. Only what is certain to be wrong is reported."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.findings import did_you_mean
from tacit.checker.python import arguments
from tacit.checker.reach.objects import contents, special_methods
from tacit.checker.reach.rules import classified
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import KEYS, LENGTH, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    CALLABLES,
    EMPTY,
    ITERATORS,
    NONE,
    Args,
    Atom,
    Cell,
    Handle,
    Kind,
    Lib,
    Record,
    Scalar,
    Value,
    cells,
    is_only,
    literal,
    of,
)
from tacit.contracts.api import Operation, Type
from tacit.contracts.forecast import UNKNOWN

_MAKE_CLASSIFIED = (
    "wrap a plain value with `classify(value)`. Build text from a classified one inside `.map(...)`, "
    "since formatting it gives only its mask."
)
_TAKES = {
    "none": {"NoneType"},
    "bool": {"bool", "int", "number"},
    "int": {"int", "bool", "number"},
    "float": {"int", "bool", "float", "number"},
    "str": {"str", "path"},
    "bytes": {"bytes"},
    "list": {"list", "tuple", "set", "view", "range", *ITERATORS},
    "tuple": {"list", "tuple"},
    "dict": {"dict"},
    "classified": {"classified"},
    "record": {"dict"},
}


def bind(m: Machine, operation: Operation, args: Args, node: Any) -> tuple[dict[str, Value], bool]:
    """The arguments by name, and whether nothing is wrong with them."""
    parameters = {parameter.name: parameter for parameter in operation.parameters}
    binding = arguments.bind_operation(operation, args.positional, args.keywords)
    bound, problem = binding.named, binding.surplus
    help = did_you_mean(next(iter(binding.rest_keywords)), parameters) if binding.rest_keywords else ""
    is_mixed = m.mixed and bool(operation.owner)
    for name, parameter in parameters.items():
        if name not in bound:
            spread = [
                each
                for each in (args.star_keywords, None if parameter.keyword_only else args.starred)
                if each is not None
            ]
            if spread:
                bound[name] = EMPTY.union(*spread)
            elif parameter.required:
                problem = problem or f"is missing the argument `{name}`"
            continue
        expected = parameter.type
        if _holds_classified(m, bound[name]) and not (is_mixed or operation.pure or expected.mentions("classified")):
            how = f"passed to `{operation.title}` as `{name}`"
            if classified.refuse_within(m, bound[name], node, how, _classified_ways(m, operation)):
                return bound, False
        takes_anything = (
            operation.guest and expected.kind == "union" and any(each.kind == "any" for each in expected.args)
        )  # its guest half converts
        if not (problem or takes_anything) and (
            found := _mismatch(m, bound[name], expected, operation.pure, bound[name] == NONE and _spells_none(node))
        ):
            problem = f"takes `{expected}` as `{name}`, not {found}"
            help = operation.hints.get(name) or (_MAKE_CLASSIFIED if expected.mentions("classified") else "")
    if problem and not is_mixed and not m.is_caught("TypeError"):
        m.report(
            "bad-call",
            node,
            f"`{operation.title}` {problem}",
            f"{help} The signature is `{signature(operation)}`".strip(),
        )
    return bound, not problem


def _spells_none(node: Any) -> bool:
    given = [*node.args, *(each.value for each in node.keywords)] if type(node) is ast.Call else []
    return any(type(each) is ast.Constant and each.value is None for each in given)


_HOLDERS: tuple[Kind, ...] = ("classified", "list", "tuple", "set", "dict")


def _holds_classified(m: Machine, value: Value) -> bool:
    return bool(cells(value, *_HOLDERS)) and any(atom.kind == "classified" for atom in contents.everything_in(m, value))


def _classified_ways(m: Machine, operation: Operation) -> str:
    siblings = m.api.handles[operation.owner].operations.values() if operation.owner else ()
    ways = [
        f"`{each.name}({parameter.name}=...)`"
        for each in siblings
        for parameter in each.parameters
        if parameter.type.mentions("classified") and (each is operation or parameter.required) and not each.hidden
    ]
    return f"classified data can only go to {' or '.join(ways)}" if ways else classified.USE_MAP


def signature(operation: Operation) -> str:
    parts: list[str] = []
    for parameter in operation.parameters:
        if parameter.listed:
            if parameter.keyword_only and "*" not in parts:
                parts.append("*")
            default = "..." if parameter.group else repr(parameter.default)
            parts.append(f"{parameter.name}: {parameter.type}" if parameter.required else f"{parameter.name}={default}")
    return f"{operation.name}({', '.join(parts)})"


def _mismatch(m: Machine, value: Value, expected: Type, lifts: bool, is_spelled: bool = False) -> str:
    """What a value is, if none of the things that it may be will do."""
    found = set()
    for atom in value if value != NONE or is_spelled else ():
        if lifts and type(atom) is Cell and atom.kind == "classified":
            return ""
        reasons = [_unlike(m, atom, each) for each in (expected.args if expected.kind == "union" else (expected,))]
        if not all(reasons):
            return ""
        found.add(max(reasons, key=len))
    return min(found, default="")


def _unlike(m: Machine, atom: Atom, expected: Type) -> str:
    kind = expected.kind
    if type(atom) is Handle:
        is_path = kind == "str" and "__truediv__" in m.api.handles[atom.type].operations
        return "" if is_path or (kind, expected.name) == ("handle", atom.type) else f"a `{atom.type}`"
    if type(atom) is Record:
        return "" if kind in ("any", "dict") or expected.name == atom.name else f"a `{atom.name}`"
    if type(atom) is Lib or atom.kind in ("any", "bound") or atom.kind in BLOBS or getattr(atom, "custom", False):
        return "a plain value" if kind == "classified" and type(atom) is Cell and atom.kind != "package" else ""
    if atom.kind in CALLABLES or atom.kind == "request":
        return "a request that `with` has not opened" if atom.kind == "request" else "a function"
    if kind == "any":
        return ""
    if kind == "literal":
        known = literal(of(atom))
        return f"`{known!r}`"[:80] if known is not UNKNOWN and known not in expected.values else ""
    if kind == "record" and (members := m.api.records[expected.name].members) and type(atom) is Scalar:
        # A member equals its value. A number may be a combination of flags, which is left to the broker.
        return f"`{atom.value!r}`"[:80] if type(atom.value) is str and atom.value not in members.values() else ""
    if atom.kind not in _TAKES.get(kind, ()):
        return "`None`" if atom.kind == "NoneType" else f"`{atom.kind}`"
    if type(atom) is Cell and kind in ("list", "dict") and atom.kind in _HOLDERS and atom.detail != "row":
        for slot, part in m.slots(atom).items():
            if slot not in (KEYS, LENGTH, Part.ORDER) and (found := _mismatch(m, part, expected.args[-1], False)):
                return f"one that holds {found}"
    return ""


def consume(m: Machine, value: Value, node: Any) -> Value:
    """The handles in an argument, which the sandbox reads whole."""
    if is_only(value, "classified"):
        return EMPTY
    found = contents.everything_in(m, value)
    for atom in list(found):
        if type(atom) is Cell and (atom.custom or atom.kind in ITERATORS or atom.kind == "view"):
            found |= contents.everything_in(m, m.items(of(atom), node))
    m.guess(lambda: special_methods.converted(m, value, node, ""))
    return frozenset(atom for atom in found if type(atom) is Handle)
