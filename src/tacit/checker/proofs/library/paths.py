"""Paths as text, so that a rule about a path can be proved of one that the code has put together."""

from __future__ import annotations

import contextlib
import functools
import posixpath
from pathlib import PurePosixPath

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.python.files import PATH_CLASSES
from tacit.contracts import predicates

_FOLDED = {
    f"os.path.{name}": getattr(posixpath, name) for name in ("basename", "dirname", "isabs", "normpath", "splitext")
}


def call(m: Machine, name: str, args: list[Value]) -> Value | None:
    if name == "contract.inside":
        path, folder = (each.term if isinstance(each, v.Str) else t.variable(t.INT) for each in args)
        return v.Bool(_inside(m, path, folder))
    name, texts = name.replace("posixpath.", "os.path."), _texts(args)
    if not args or len(texts) < len(args):
        return None
    if name == "os.path.join":
        return v.Str(functools.reduce(lambda start, part: _joined(m, start, part), texts))
    constants = [text for text in texts if isinstance(text, str)]
    if name in PATH_CLASSES and len(constants) == len(args):
        return v.constant(PurePosixPath(*constants))
    if len(args) == 1 and name == "os.fspath":
        return v.Str(texts[0])
    return v.constant(_FOLDED[name](*constants)) if name in _FOLDED and len(constants) == len(args) == 1 else None


def call_method(path: v.Location, name: str, args: list[Value]) -> Value | None:
    constants = [text for text in _texts(args) if isinstance(text, str)]
    if name in ("as_posix", "joinpath", "with_name", "with_stem", "with_suffix") and len(constants) == len(args):
        with contextlib.suppress(TypeError, ValueError):
            return v.constant(getattr(PurePosixPath(path.text), name)(*constants))
    return None


def _texts(args: list[Value]) -> list[Term]:
    given = [each for each in args if isinstance(each, v.Location | v.Str)]
    return [each.text if isinstance(each, v.Location) else each.term for each in given]


def _joined(m: Machine, start: Term, part: Term) -> Term:
    """A part that is absolute replaces all before it."""
    needs_no_slash = m.decide(t.or_(t.le(t.text_length(start), 0), t.has_affix("endswith", start, "/")))
    joined = t.ite(needs_no_slash, t.concat(start, part), t.concat(t.concat(start, "/"), part))
    return t.ite(m.decide(t.has_affix("startswith", part, "/")), part, joined)


def _inside(m: Machine, path: Term, folder: Term, depth: int = 4) -> Term:
    if isinstance(path, str) and isinstance(folder, str):
        return predicates.inside(path, folder)
    if isinstance(path, Node) and path.op == "ite" and depth:
        return t.ite(path.args[0], *(_inside(m, side, folder, depth - 1) for side in path.args[1:]))
    m.left_to_broker.append(t.variable(t.BOOL))
    return m.left_to_broker[-1]
