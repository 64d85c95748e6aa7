"""What is certain to raise inside `map`. There the error would be classified, so the model would never see it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence, Set
from typing import Any

from tacit.checker.findings import did_you_mean
from tacit.checker.python import arguments
from tacit.checker.python.arguments import Signature
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import CONTAINERS, NUMBERS, Args, Cell, Lib, Scalar, Value, in_order
from tacit.checker.vocabulary import Problem

_HIDDEN = "Inside `map` this error would be hidden, and give a failed value"
_SPECIMENS = {"str": "1", "bytes": b"1", "int": 1, "bool": True, "number": 1, "float": 1.0}
_OPERATORS = {name: getattr(operator, name) for name in "add sub mul truediv floordiv pow lt le gt ge getitem".split()}  # noqa: SIM905
_NOT_CALLABLE = frozenset({"str", "bytes", "path", *NUMBERS, *CONTAINERS})


def _note(m: Machine, node: Any, error: str, problem: Problem | None, topic: str = "") -> None:
    if m.has_untold_types or m.is_caught(error, "Exception", "BaseException"):
        problem = None
    m.suspect(node, topic or error, problem and (*problem[:2], f"{problem[2]} {_HIDDEN}".strip()))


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
    found = [each and arguments.bind(each, args.positional, args.keywords).problem for each in signatures]
    is_wrong = args.is_exact and found and all(found)
    _note(m, node, "TypeError", ("bad-call", f"`{title}` {found[0]}", "") if is_wrong else None)


def check_callee(m: Machine, callee: Value, args: Args, node: Any) -> None:
    if not args.direct:
        return
    if all(atom.kind in _NOT_CALLABLE and not (type(atom) is Cell and atom.custom) for atom in callee):
        kind = min(atom.kind for atom in callee)
        _note(m, node, "TypeError", ("bad-call", f"this is a `{kind}`, which cannot be called", ""))
    elif any(type(atom) is not Cell or atom.kind != "function" for atom in callee) and len(callee) > 1:
        clear_call(m, node)


def check_operands(m: Machine, left: Value, name: str, right: Value, node: Any) -> None:
    if name in _OPERATORS:
        check_on_specimens(m, "this operator", _OPERATORS[name], [left, right], node)


def check_on_specimens(m: Machine, title: str, function: Any, values: Sequence[Value], node: Any) -> None:
    """Python itself says whether types fit: the real function is tried on a harmless value of each."""
    if not all(values):
        return
    kinds = [sorted({atom.kind if type(atom) is Scalar else "" for atom in value}) for value in values]
    is_known = len(values) < 4 and all(kind in _SPECIMENS for each in kinds for kind in each)
    errors = [_type_error(function, each) for each in itertools.product(*kinds)] if is_known else [""]
    help = "Convert a value first, as with `int`, `str`, `encode` or `decode`."
    _note(
        m, node, "TypeError", ("bad-call", f"{title} would fail: {errors[0]}", help) if all(errors) else None, "types"
    )


def _type_error(function: Any, kinds: Sequence[str]) -> str:
    try:
        function(*(_SPECIMENS[kind] for kind in kinds))
    except Exception as error:
        return str(error) if type(error) is TypeError else ""
    return ""
