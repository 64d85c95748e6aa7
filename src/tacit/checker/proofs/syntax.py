"""What the text of a function says, without running it: its variables, and all that it could change."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterable, Iterator

GROWING_METHODS = frozenset({"add", "append", "appendleft", "extend", "extendleft", "insert", "setdefault", "update"})
SHRINKING_METHODS = frozenset(
    {"clear", "difference_update", "discard", "intersection_update", "pop", "popitem", "popleft", "remove"}
)
REORDERING_METHODS = frozenset({"move_to_end", "reverse", "rotate", "sort"})
_OTHER_METHODS = "subtract symmetric_difference_update __setitem__ __delitem__ __iadd__ __imul__ __init__ __ior__"
MUTATING_METHODS = GROWING_METHODS | SHRINKING_METHODS | REORDERING_METHODS | frozenset(_OTHER_METHODS.split())
# Library functions that change their first argument.
MUTATING_FUNCTIONS = frozenset(
    """
    heapify heappop heappush heappushpop heapreplace insort insort_left insort_right shuffle setitem delitem iadd
    iand iconcat imul ior isub ixor methodcaller setattr delattr __setattr__
    """.split()  # noqa: SIM905
)
_FRESH = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.Constant, ast.JoinedStr)
_FRESH_CALLS = frozenset({"Counter", "defaultdict", "deque", "dict", "int", "len", "list", "set", "sorted", "str"})
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)

Scope = ast.FunctionDef | ast.Lambda | ast.ClassDef | ast.GeneratorExp | ast.Module


class Summary:
    """`names`, `global_names` and `is_generator` are about the scope itself. The rest covers those inside it too."""

    def __init__(self, scope: Scope) -> None:
        body: list[ast.AST] = (
            [scope] if isinstance(scope, ast.GeneratorExp) else [scope.body] if isinstance(scope, ast.Lambda) else []
        ) or list(getattr(scope, "body", ()))
        own = list(own_nodes(body))
        self.parameters = parameters_of(scope) if isinstance(scope, ast.FunctionDef | ast.Lambda) else []
        self.global_names = frozenset(name for node in own if isinstance(node, ast.Global) for name in node.names)
        outer = {name for node in own if isinstance(node, ast.Nonlocal) for name in node.names}
        self.names = frozenset({*self.parameters, *bound_names(own)} - outer - self.global_names)
        self.is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own)

        everything = [node for part in body for node in ast.walk(part)]
        self.size = len(everything)
        read = {node.id for node in everything if isinstance(node, ast.Name)}
        self.free = sorted(read - self.names)
        called = {node.func for node in everything if isinstance(node, ast.Call)}
        self.passed = sorted({node.id for node in everything if isinstance(node, ast.Name) and node not in called})
        self.has_inner_code = self.is_generator or any(
            isinstance(node, (*_SCOPES, ast.GeneratorExp)) for node in everything
        )
        self.attributes = {node.attr for node in everything if isinstance(node, ast.Attribute)}
        self.stored_attributes = stored_attributes(scope)
        declared = [node for node in everything if isinstance(node, ast.Global | ast.Nonlocal)]
        self.writes = {name for node in declared for name in node.names} & set(bound_names(everything))
        if isinstance(scope, ast.GeneratorExp):
            self.writes |= {node.target.id for node in everything if isinstance(node, ast.NamedExpr)}
        self.mutates = bool(MUTATING_FUNCTIONS & (read | self.attributes)) or self._mutates(everything)

    def _mutates(self, nodes: list[ast.AST]) -> bool:
        """Whether it may change a container that it did not make itself."""
        fresh_targets = set()
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                        pairs = zip(target.elts, node.value.elts, strict=False)
                        fresh_targets |= {each for each, value in pairs if _is_fresh(value)}
                    elif _is_fresh(node.value):
                        fresh_targets.add(target)
            elif isinstance(node, ast.AugAssign):
                fresh_targets.add(node.target)
        stale = {name for node in nodes if node not in fresh_targets for name in bound_names([node])}
        stale |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        own = self.names - stale - set(self.parameters)
        return any(not (isinstance(target, ast.Name) and target.id in own) for target in _mutated(nodes))


def _is_fresh(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_fresh(node.left) or _is_fresh(node.right)
    return isinstance(node, _FRESH) or (isinstance(node, ast.Call) and getattr(node.func, "id", "") in _FRESH_CALLS)


def _mutated(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        match node:
            case ast.Attribute(target, name) if name in MUTATING_METHODS:
                yield target
            case ast.Subscript(target, _, ast.Store() | ast.Del()):
                yield target
            case ast.AugAssign(_, ast.Add() | ast.Sub(), ast.Constant(int() | float())):
                pass
            case ast.AugAssign(target, ast.Add() | ast.Sub() | ast.Mult() | ast.BitOr() | ast.BitAnd() | ast.BitXor()):
                yield target


_summaries: weakref.WeakKeyDictionary[ast.AST, Summary] = weakref.WeakKeyDictionary()


def summary(scope: Scope) -> Summary:
    found = _summaries.get(scope)
    if found is None:
        found = _summaries[scope] = Summary(scope)
    return found


def stored_attributes(tree: ast.AST) -> set[str]:
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(_, name, ast.Store() | ast.Del()):
                found.add(name)
            case ast.Call(ast.Name("setattr" | "delattr") | ast.Attribute(_, "__setattr__"), arguments):
                found |= {str(each.value) for each in arguments if isinstance(each, ast.Constant)}
    return found


def parameters_of(function: ast.FunctionDef | ast.Lambda) -> list[str]:
    return [each.arg for each in arguments_of(function)]


def arguments_of(function: ast.FunctionDef | ast.Lambda) -> list[ast.arg]:
    spec = function.args
    return [each for each in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg) if each]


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


def bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Load:
                yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            if node.name:
                yield node.name
        elif isinstance(node, ast.MatchMapping) and node.rest:
            yield node.rest
