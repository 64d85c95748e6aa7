"""What is certain to raise inside `map`. There the error would be classified, so the model would never see it."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

from tacit.checker.findings import did_you_mean
from tacit.checker.python import arguments
from tacit.checker.python.arguments import Signature
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import CONTAINERS, Args, Cell, Lib, Value, in_order
from tacit.checker.vocabulary import Problem

_HIDDEN = "Inside `map` this error would be hidden, and give a failed value"
_NUMBERS = frozenset({"int", "float", "bool", "number"})
_NOT_CALLABLE = frozenset({"str", "bytes", "path", *_NUMBERS, *CONTAINERS})


def _note(m: Machine, node: Any, error: str, problem: Problem | None) -> None:
    is_excused = problem is None or m.has_untold_types or m.is_caught(error, "Exception", "BaseException")
    m.suspect(node, error, None if is_excused or not problem else (*problem[:2], f"{problem[2]} {_HIDDEN}".strip()))


def clear_call(m: Machine, node: Any) -> None:
    _note(m, node, "TypeError", None)


def check_attribute(m: Machine, value: Value, known: Sequence[Set[str] | None], name: str, node: Any) -> None:
    """`known` has the attributes of each thing that the value may be."""
    if not known:
        return
    if any(names is None or name in names for names in known) or name.startswith("__"):
        _note(m, node, "AttributeError", None)
        return
    atom = next(iter(in_order(value)))
    is_custom = type(atom) is Cell and atom.custom
    subject = "this class" if type(atom) is Lib else "this object" if is_custom else f"this is a `{atom.kind}`, which"
    help = did_you_mean(name, {each for names in known for each in names or () if each[0] != "_"})
    _note(m, node, "AttributeError", ("unknown-name", f"{subject} has no `{name}`", help))


def check_call(m: Machine, title: str, signatures: Sequence[Signature | None], args: Args, node: Any) -> None:
    """The callee has one of the signatures. Only a call that the source spells out is held to them."""
    if not args.direct:
        return
    is_exact = args.starred is None and args.star_keywords is None and not args.loose
    found = [each and arguments.bind(each, args.positional, args.keywords).problem for each in signatures]
    is_wrong = is_exact and found and all(found)
    _note(m, node, "TypeError", ("bad-call", f"`{title}` {found[0]}", "") if is_wrong else None)


def check_callee(m: Machine, callee: Value, args: Args, node: Any) -> None:
    if not args.direct:
        return
    if all(atom.kind in _NOT_CALLABLE and not (type(atom) is Cell and atom.custom) for atom in callee):
        kind = min(atom.kind for atom in callee)
        _note(m, node, "TypeError", ("bad-call", f"this is a `{kind}`, which cannot be called", ""))
    elif any(type(atom) is not Cell or atom.kind != "function" for atom in callee) and len(callee) > 1:
        clear_call(m, node)


def check_operands(m: Machine, left: Value, operator: str, right: Value, node: Any) -> None:
    if not (left and right) or operator not in ("add", "sub", "truediv", "floordiv"):
        return
    sides = [{atom.kind for atom in side} for side in (left, right)]
    is_wrong = {"str"} in sides and any(side <= _NUMBERS for side in sides)
    help = "Convert one of them, with `int`, `float` or `str`."
    _note(
        m, node, "TypeError", ("bad-call", "this operator cannot take a `str` and a number", help) if is_wrong else None
    )
