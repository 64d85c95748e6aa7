"""What the text of a function says, without running it: the names that it uses, and all that it could change.

What those names stand for is left to `unfollowed/footprints.py`, so that nothing here depends on how one is spelled.
"""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterable, Iterator

from tacit.checker.python import mutation
from tacit.checker.python.arguments import parameters_of as arguments_of
from tacit.checker.python.scopes import LexicalScope, bound_names, scope_of

_DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.Constant, ast.JoinedStr)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
ScopeNode = ast.FunctionDef | ast.Lambda | ast.ClassDef | ast.GeneratorExp | ast.Module


class Summary:
    """`names`, `global_names` and `is_generator` are about the scope itself. The rest covers those inside it too."""

    def __init__(self, node: ScopeNode) -> None:
        scope = scope_of(node)
        body = (
            [node] if isinstance(node, ast.GeneratorExp) else [node.body] if isinstance(node, ast.Lambda) else node.body
        )
        everything = [each for part in body for each in ast.walk(part)]
        within = list(scope.with_inner_scopes())
        self.names, self.global_names = frozenset(scope.bound), frozenset(scope.globals)
        self.is_generator = scope.is_generator and not isinstance(node, ast.GeneratorExp)
        self.size = len(everything)
        self.writes = {name for each in within for name in (*each.globals, *each.nonlocals)}
        self.writes &= set(bound_names(everything))
        if isinstance(node, ast.GeneratorExp):
            self.writes |= {each.target.id for each in everything if isinstance(each, ast.NamedExpr)}
        outer = scope.mentions | scope.free | self.writes
        if isinstance(node, ast.GeneratorExp):  # its first iterable belongs to the scope around it
            outer |= {each.id for each in ast.walk(node.generators[0].iter) if isinstance(each, ast.Name)}
        self.free = sorted(outer - self.names)
        called = {each.func for each in everything if isinstance(each, ast.Call)}
        self.passed = sorted(outer & {each.id for each in everything if type(each) is ast.Name and each not in called})
        self.imports = {name: path for each in within for name, path in each.bound.items() if path}
        self.has_inner_code = self.is_generator or any(
            isinstance(each, (*_SCOPES, ast.GeneratorExp)) for each in everything
        )
        self.attributes = {each.attr for each in everything if isinstance(each, ast.Attribute)}
        self.stored_attributes = stored_attributes(everything)
        # It changes no container but its own if each of `makers` gives a new one. None: it may change another's.
        self.makers = _makers_of_changed(within, everything)


def _makers_of_changed(scopes: list[LexicalScope], nodes: list[ast.AST]) -> list[ast.expr] | None:
    sources: dict[ast.AST, ast.expr | None] = {}  # what each target is assigned. `+=` brings in no other container
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    sources.update(zip(target.elts, node.value.elts, strict=False))
                else:
                    sources[target] = node.value
        elif isinstance(node, ast.AugAssign):
            sources[node.target] = None
    changed = list(_changed(nodes))
    names = {target.id for target in changed if isinstance(target, ast.Name)}
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)} | set(parameters_of(scopes[0].node))
    if not all(isinstance(each, ast.Name) for each in changed) or names - scopes[0].bound.keys() or names & parameters:
        return None
    makers: list[ast.expr] = []
    for node in [node for node in nodes if not names.isdisjoint(bound_names([node]))]:
        source = sources.get(node, node)
        if isinstance(source, ast.Call):
            makers.append(source.func)
        elif source is not None and not _is_new(source):
            return None
    return makers


def _is_new(node: ast.AST) -> bool:
    return _is_new(node.left) or _is_new(node.right) if isinstance(node, ast.BinOp) else isinstance(node, _DISPLAYS)


def _changed(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        match node:
            case ast.Attribute(target, name) if name in mutation.CONTAINER_METHODS:
                yield target
            case ast.Subscript(target, _, ast.Store() | ast.Del()):
                yield target
            case ast.AugAssign(_, ast.Add() | ast.Sub(), ast.Constant(int() | float())):
                pass
            case ast.AugAssign(target, ast.Add() | ast.Sub() | ast.Mult() | ast.BitOr() | ast.BitAnd() | ast.BitXor()):
                yield target


_summaries: weakref.WeakKeyDictionary[ast.AST, Summary] = weakref.WeakKeyDictionary()


def summary(scope: ScopeNode) -> Summary:
    found = _summaries.get(scope)
    if found is None:
        found = _summaries[scope] = Summary(scope)
    return found


def stored_attributes(nodes: Iterable[ast.AST]) -> set[str]:
    found = set()
    for node in nodes:
        match node:
            case ast.Attribute(_, name, ast.Store() | ast.Del()):
                found.add(name)
            case ast.Call(ast.Attribute(_, "__setattr__" | "__delattr__"), arguments):
                found |= {str(each.value) for each in arguments if isinstance(each, ast.Constant)}
    return found


def is_mutator(path: str) -> bool:
    """Whether a library's function, or a method taken from its class, may change an argument."""
    last = path.rpartition(".")[2]
    return (
        last in mutation.CONTAINER_METHODS
        or last in ("__setattr__", "methodcaller")
        or (path if "." in path else f"builtins.{path}") in mutation.FUNCTIONS
    )


def parameters_of(function: ast.AST) -> list[str]:
    return (
        [each.arg for each in arguments_of(function.args)] if isinstance(function, ast.FunctionDef | ast.Lambda) else []
    )


def own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in one scope, less the targets of comprehensions."""
    pending = list(body)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += (node.iter, *node.ifs)
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
