"""The rules that the text alone decides. They cover every line, whether or not anything calls it."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.findings import Findings
from tacit.checker.python.scopes import EXPECTS_MISSING, UNEVALUATED, LexicalScope, SnippetScopes, imported_modules
from tacit.checker.reach.state.memory import Memory
from tacit.checker.verdict import World
from tacit.checker.vocabulary import Problem, may_be_absent
from tacit.contracts import language

_BY_NAME = ("__setattr__", "__delattr__", "__getattribute__", "__getattr__")
_NO_MODULE = frozenset({"ImportError", "ModuleNotFoundError"})
_ASYNC: Problem = ("unsafe", "`async` is not available", "every operation is synchronous: use a plain `def`")


class SafeMode:
    def __init__(self, scopes: SnippetScopes, world: World, memory: Memory, findings: Findings) -> None:
        self._scopes, self._world, self._memory, self._findings = scopes, world, memory, findings
        self._preloaded = world.api.names()
        self._called: set[ast.expr] = set()  # each `x.__setattr__` or its like whose call has been looked at
        self._paths: dict[ast.expr, str | None] = {}

    def check(self) -> None:
        # Inner nodes first, so that each link of `a.b.c` finds the path of the one before it.
        for node, scope, _ in reversed(self._scopes.notable):
            if type(node) is ast.Attribute and (owner := self._path(node.value, scope)):
                self._paths[node] = f"{owner}.{node.attr}"
        for node, scope, around in self._scopes.notable:
            if (problem := _RULES[type(node)](self, node, scope)) and self._report(node, problem, around):
                return
        for node, scope, around in self._scopes.global_uses:
            if (problem := self._global(node, scope, around)) and self._report(node, problem, around):
                return

    def _report(self, node: Any, problem: Problem, around: int) -> bool:
        """True once no more can be shown."""
        is_expected = problem[0] == "unknown-name" and around & (EXPECTS_MISSING | UNEVALUATED)
        if not is_expected and not (type(node) in (ast.Import, ast.ImportFrom) and node in self._optional_imports):
            self._findings.add(problem[0], node, problem[1], problem[2])
        return self._findings.is_full()

    @functools.cached_property
    def _optional_imports(self) -> set[ast.AST]:
        """Those that the code does without: it plans for their failure, or they never run."""
        found: set[ast.AST] = set()
        for node in ast.walk(self._scopes.module.node):
            if type(node) is ast.If and (outcome := self._outcome(node.test)) is not None:
                skipped = _imports(node.orelse if outcome else node.body)
                found.update(each for each in skipped if all(map(may_be_absent, self._refused(each))))
            elif type(node) is ast.With and _catches_no_module(node.body, _suppressed(node)):
                found.update(self._absent(node.body))
            elif type(node) is ast.Try:
                for handler in (each for each in node.handlers if _catches_no_module(node.body, [each.type])):
                    # A handler's own import is a fall-back, which only runs if one in the `try` fails.
                    is_reached = any(map(self._refused, _imports(node.body)))
                    found.update(self._absent(node.body if is_reached else handler.body))
        return found

    def _outcome(self, test: ast.expr) -> bool | None:
        """Of a test of `TYPE_CHECKING` or of Python's version. None for any other."""
        match test:
            case ast.UnaryOp(ast.Not(), operand) if (inner := self._outcome(operand)) is not None:
                return not inner
            case ast.Compare(left, [ast.Lt() | ast.GtE() as op], [ast.Tuple(parts)]):
                version = tuple(each.value for each in parts if type(each) is ast.Constant and type(each.value) is int)
                if len(version) == len(parts) < 4 and self._path(left, self._scopes.module) == "sys.version_info":
                    return (sys.version_info < version) == (type(op) is ast.Lt)
        return False if self._path(test, self._scopes.module) == "typing.TYPE_CHECKING" else None

    def _refused(self, node: ast.Import | ast.ImportFrom) -> list[str]:
        return [module for module in imported_modules(node) if vocabulary.import_problem(module, self._world)]

    def _absent(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return [each for each in _imports(block) if (names := self._refused(each)) and all(map(may_be_absent, names))]

    def _path(self, node: ast.expr, scope: LexicalScope) -> str | None:
        """The library object that an expression is certain to be."""
        if type(node) is not ast.Name:
            return self._paths.get(node)
        home = scope.home(node.id)
        if home and not (home.is_class and node in self._scopes.outside_class):
            return home.bound[node.id]
        if node.id in self._scopes.module.bound and node not in self._scopes.early:
            return self._scopes.module.bound[node.id]
        if self._memory.binds(node.id):
            return self._memory.library_path(node.id)
        return f"tacit.{node.id}" if node.id in self._preloaded else None

    def _global(self, node: ast.Name, scope: LexicalScope, around: int) -> Problem | None:
        name, scopes = node.id, self._scopes
        if self._path(node, scope) or self._memory.binds(name) or node in scopes.type_parameter_uses:
            return None
        if name in scopes.module.bound and node not in scopes.early:
            return None
        late = not scope.runs_at_once or around & (EXPECTS_MISSING | UNEVALUATED)
        # A function's globals bind late: a later snippet may define them, so they count when it is called.
        known = () if late else (*scopes.module.bound, *self._preloaded, *self._memory.names())
        problem = vocabulary.unknown_global(name, set(known) - {name})
        return None if late and problem[0] == "unknown-name" else problem

    def _binding(self, node: ast.Name, scope: LexicalScope) -> Problem | None:
        refused = node.id == "__builtins__" or (scope.is_class and node.id in ("__del__", "__class__", "__dict__"))
        return vocabulary.attribute_problem(node.id, changing=True) if refused else None

    def _class_attribute(self, node: ast.Assign, scope: LexicalScope) -> Problem | None:
        if not any(type(target) is ast.Name and target.id == "__match_args__" for target in node.targets):
            return None
        return self._literal_names("__match_args__", getattr(node.value, "elts", [node.value]))

    def _attribute(self, node: ast.Attribute, scope: LexicalScope) -> Problem | None:
        if node in self._called and node.attr in _BY_NAME:
            return None
        if problem := vocabulary.attribute_problem(node.attr, changing=type(node.ctx) is not ast.Load):
            return problem
        owner = self._path(node.value, scope)
        if owner is None:
            return None
        if type(node.ctx) is not ast.Load:
            return vocabulary.assignment_problem(owner, node.attr, self._world)
        return vocabulary.member_problem(owner, node.attr, self._world)

    def _call(self, node: ast.Call, scope: LexicalScope) -> Problem | None:
        if type(node.func) is ast.Attribute and node.func.attr in _BY_NAME:
            return self._call_by_name(node, node.func, scope)
        path = self._path(node.func, scope)
        if path is None:
            return None
        if path in vocabulary.BY_NAME:  # a computed name is judged where it is reached, by what it is asked of
            names = [each for each in node.args[vocabulary.BY_NAME[path]] if type(getattr(each, "value", None)) is str]
            return self._literal_names(path, names, changing=path.endswith(("setattr", "delattr")))
        if path == "builtins.type" and len(node.args) == 3:
            return vocabulary.METACLASS
        return vocabulary.construction_problem(path, self._world)

    def _call_by_name(self, node: ast.Call, function: ast.Attribute, scope: LexicalScope) -> Problem | None:
        """`object.__setattr__(self, "x", 1)` is like `setattr`. An override may also pass on the name that it got."""
        self._called.add(function)
        after = 2 if function.attr == "__setattr__" else 1
        name = node.args[-after] if len(node.args) >= after else function
        if (
            type(name) is ast.Name
            and getattr(scope.node, "name", "") == function.attr
            and _is_parameter(name.id, scope)
        ):
            return None
        return self._literal_names(function.attr, [name], changing=function.attr in ("__setattr__", "__delattr__"))

    def _literal_names(self, function: str, names: list[ast.expr], *, changing: bool = False) -> Problem | None:
        for name in names:
            if type(name) is not ast.Constant or type(name.value) is not str:
                return vocabulary.computed_name(function)
            if problem := _first(
                vocabulary.attribute_problem(each, changing=changing) for each in name.value.split(".")
            ):
                return problem
        return None

    def _pattern(self, node: ast.MatchClass, scope: LexicalScope) -> Problem | None:
        return _first(map(vocabulary.attribute_problem, node.kwd_attrs))

    def _function(self, node: ast.FunctionDef, scope: LexicalScope) -> Problem | None:
        return self._binding(ast.Name(node.name, ast.Store()), scope)

    def _class(self, node: ast.ClassDef, scope: LexicalScope) -> Problem | None:
        if any(keyword.arg in ("metaclass", None) for keyword in node.keywords):
            return vocabulary.METACLASS
        bases = [self._path(base.value if type(base) is ast.Subscript else base, scope) for base in node.bases]
        return _first(vocabulary.construction_problem(path, self._world, subclass=True) for path in bases if path)

    def _import(self, node: ast.Import, scope: LexicalScope) -> Problem | None:
        return _first(vocabulary.import_problem(each.name, self._world) for each in node.names)

    def _import_from(self, node: ast.ImportFrom, scope: LexicalScope) -> Problem | None:
        module = "." * node.level + (node.module or "")
        if problem := vocabulary.import_problem(module, self._world):
            return problem
        if node.names[0].name != "*":
            return _first(vocabulary.member_problem(module, each.name, self._world) for each in node.names)
        if module == "tacit" or module in language.MODULES:
            return None
        return "unsafe", f"`from {module} import *` is not allowed", "import the module, or name what you need from it"


def _first(problems: Any) -> Problem | None:
    return next(filter(None, problems), None)


def _imports(block: list[ast.stmt]) -> list[ast.Import | ast.ImportFrom]:
    return [
        node for statement in block for node in ast.walk(statement) if isinstance(node, ast.Import | ast.ImportFrom)
    ]


def _suppressed(node: ast.With) -> list[Any]:
    return [each for item in node.items for each in getattr(item.context_expr, "args", ())]


def _catches_no_module(block: list[ast.stmt], caught: list[Any]) -> bool:
    """`except Exception` counts only around a few imports. Around real work it would hide that none of it can run."""
    names = {getattr(each, "id", each) for written in caught for each in getattr(written, "elts", [written])}
    only_imports = all(
        isinstance(each, ast.Import | ast.ImportFrom) or type(getattr(each, "value", None)) is ast.Constant
        for each in block
    )
    return bool(names & _NO_MODULE or (only_imports and names & {None, "Exception", "BaseException"}))


def _is_parameter(name: str, scope: LexicalScope) -> bool:
    """Whether the name is a parameter that its function never binds again."""
    if type(scope.node) is not ast.FunctionDef or name not in [each.arg for each in scope.node.args.args]:
        return False
    return not any(
        (type(node) is ast.Name and node.id == name and type(node.ctx) is ast.Store)
        or getattr(node, "name", "") == name
        for node in ast.walk(scope.node)
    )


_RULES: dict[type, Callable[[SafeMode, Any, LexicalScope], Problem | None]] = {
    ast.Name: SafeMode._binding,
    ast.Assign: SafeMode._class_attribute,
    ast.Attribute: SafeMode._attribute,
    ast.Call: SafeMode._call,
    ast.MatchClass: SafeMode._pattern,
    ast.FunctionDef: SafeMode._function,
    ast.AsyncFunctionDef: lambda *_: _ASYNC,
    ast.GeneratorExp: lambda *_: _ASYNC,
    ast.Await: lambda *_: _ASYNC,
    ast.ClassDef: SafeMode._class,
    ast.Import: SafeMode._import,
    ast.ImportFrom: SafeMode._import_from,
}
