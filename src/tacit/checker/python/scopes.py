"""One walk over a snippet, which finds where each name is bound. It uses no recursion, so depth costs nothing."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tacit.checker.python import arguments
from tacit.contracts import language

# What surrounds a node, as bits.
IN_LOOP, IN_WITH, EXPECTS_MISSING, UNEVALUATED = 1, 2, 4, 8
NO_MODULE = ("ImportError", "ModuleNotFoundError")
_MISSING = frozenset({"NameError", "AttributeError", *NO_MODULE})
_NO_PARAMETERS = arguments.Signature(())
# The fields of nodes that hold a word, a number or an operator.
_LEAVES = frozenset({"arg", "conversion", "ctx", "kwd_attrs", "name", "op", "ops", "rest", "str", "type_comment"})


class LexicalScope:
    """A module, function, class or comprehension. An `inline` one runs at once, inside its parent."""

    def __init__(self, node: Any, parent: LexicalScope | None, *, inline: bool = False) -> None:
        self.node, self.parent, self.inline = node, parent, inline
        self.snippet: object = parent.snippet if parent else object()
        self.runs_at_once: bool = parent is None or (inline and parent.runs_at_once)
        self.is_class = type(node) is ast.ClassDef
        # Inside a class, Python renames `__name` after it.
        self.private_prefix: str = (
            f"_{node.name.lstrip('_')}" if self.is_class else parent.private_prefix if parent else "_"
        )
        self.children: dict[ast.AST, LexicalScope] = {}
        self.bound: dict[str, str | None] = {}  # name -> what it imports, if that is all that binds it
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.captured: set[str] = set()  # its variables that inner functions use
        self.free: set[str] = set()  # outer functions' variables that it uses
        self.mentions: set[str] = set()  # global names in it, and in the scopes inside it
        self.is_generator = type(node) is ast.GeneratorExp
        self.yields_in_with = False
        self.signature = arguments.signature_of(node.args) if hasattr(node, "args") else _NO_PARAMETERS
        node.scope = self
        if parent:
            parent.children[node] = self

    @property
    def title(self) -> str:
        if type(self.node) is ast.GeneratorExp:
            return "a generator expression"
        return "a lambda" if type(self.node) is ast.Lambda else f"`{self.node.name}`"

    def with_inner_scopes(self) -> Iterator[LexicalScope]:
        pending = [self]
        for scope in pending:
            pending += scope.children.values()
            yield scope

    def mangled(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and self.private_prefix != "_"
        return self.private_prefix + name if is_private else name

    def home(self, name: str) -> LexicalScope | None:
        """The scope that a name belongs to, or None if it is global."""
        scope = self
        while scope.parent:
            if scope is self or not scope.is_class:
                if name in scope.globals:
                    return None
                if name in scope.bound:
                    return scope
            scope = scope.parent
        return None


class SnippetScopes:
    """The scopes of a snippet, and the nodes that safe mode has rules for.

    It mangles private names in the tree itself, so that no later rule can forget to.
    """

    def __init__(self, tree: ast.Module) -> None:
        self.module = LexicalScope(tree, None)
        self.size = 0
        self.notable: list[tuple[Any, LexicalScope, int]] = []
        self.global_uses: list[tuple[ast.Name, LexicalScope, int]] = []
        self.early: set[ast.Name] = set()  # reads that come before anything in the snippet binds their name
        self.outside_class: set[ast.Name] = set()  # the same for a class body, which then reads the global
        self.deleted: set[str] = set()
        self.quoted_annotations: list[str] = []
        self.type_parameter_uses: set[ast.AST] = set()
        self._uses: list[tuple[ast.Name, LexicalScope, int]] = []
        self._lazy_annotations = sys.version_info >= (3, 14)
        self._work: list[Any] = []  # nodes, and before each run of them its scope and surroundings
        self._context = (self.module, 0)
        self._push(tree.body, self.module, 0)
        self._walk()
        self._resolve()

    def _walk(self) -> None:
        work, size, visit, children = self._work, 0, _VISITORS.get, SnippetScopes._children
        while work:
            node = work.pop()
            if type(node) is tuple:
                scope, around = self._context = node
            elif node is not None:
                size += 1
                visit(type(node), children)(self, node, scope, around)
        self.size = size

    def _push(self, nodes: list[Any], scope: LexicalScope, around: int) -> None:
        """The nodes are visited in order, and before all that was pushed earlier."""
        if nodes:
            self._work += (self._context, *nodes[::-1], (scope, around))

    def _children(self, node: Any, scope: object = None, around: int = 0) -> None:
        for field in _last_to_first(node._fields):
            child = getattr(node, field)
            if type(child) is list:
                self._work += child[::-1]
            else:
                self._work.append(child)

    def _bind(self, name: str, scope: LexicalScope, imported: str | None = None) -> None:
        if name in scope.nonlocals:
            return
        bound = (self.module if name in scope.globals else scope).bound
        bound[name] = imported if bound.get(name, imported) == imported else None

    def _resolve(self) -> None:
        for use in self._uses:
            name, scope = use[0].id, use[1]
            home = scope.home(name)
            if home and home.is_class and use[0] in self.outside_class:
                home = None
            if home is None:
                self.global_uses.append(use)
                mentioning: LexicalScope | None = scope
                while mentioning and name not in mentioning.mentions:
                    mentioning.mentions.add(name)
                    mentioning = mentioning.parent
            while home and scope is not home and scope.parent:
                if not scope.inline:
                    scope.free.add(name)
                    home.captured.add(name)
                scope = scope.parent

    def _name(self, node: ast.Name, scope: LexicalScope, around: int) -> None:
        if scope.private_prefix != "_":
            node.id = scope.mangled(node.id)
        if type(node.ctx) is ast.Load:
            self._uses.append((node, scope, around))
            if scope.is_class and not around & IN_LOOP and node.id not in scope.bound:
                self.outside_class.add(node)
            if not around & IN_LOOP and node.id not in self.module.bound and scope.runs_at_once:
                self.early.add(node)
            return
        if type(node.ctx) is ast.Del:
            self.deleted.add(node.id)
        if node.id.startswith("__"):
            self.notable.append((node, scope, around))
        self._bind(node.id, scope)

    def _notable(self, node: Any, scope: LexicalScope, around: int) -> None:
        self.notable.append((node, scope, around))
        self._children(node)

    def _call(self, node: ast.Call, scope: LexicalScope, around: int) -> None:
        self.notable.append((node, scope, around))
        self._work += (*node.keywords[::-1], *node.args[::-1], node.func)

    def _attribute(self, node: ast.Attribute, scope: LexicalScope, around: int) -> None:
        if scope.private_prefix != "_":
            node.attr = scope.mangled(node.attr)
        self.notable.append((node, scope, around))
        self._work.append(node.value)

    def _assign(self, node: ast.Assign, scope: LexicalScope, around: int) -> None:
        if scope.is_class:
            self.notable.append((node, scope, around))
        self._work += (*node.targets[::-1], node.value)

    def _augmented(self, node: ast.AugAssign, scope: LexicalScope, around: int) -> None:
        if type(node.target) is ast.Name:
            self._name(ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target), scope, around)
        self._push([node.value, node.target], scope, around)

    def _annotated(self, node: ast.AnnAssign, scope: LexicalScope, around: int) -> None:
        in_function = scope.parent is not None and not scope.is_class
        self._annotations([node.annotation], scope, around | UNEVALUATED * in_function)
        binds = node.value or in_function or type(node.target) is not ast.Name
        self._push([node.value, node.target if binds else None], scope, around)

    def _annotations(self, nodes: list[Any], scope: LexicalScope, around: int) -> None:
        self.quoted_annotations += [str(node.value) for node in nodes if type(node) is ast.Constant]
        self._push(nodes, scope, around | UNEVALUATED * self._lazy_annotations)

    def _walrus(self, node: ast.NamedExpr, scope: LexicalScope, around: int) -> None:
        home = scope
        while home.parent and type(home.node) in _COMPREHENSIONS:
            home = home.parent
        if home is not scope:
            self._uses.append((node.target, scope, around))
        self._push([node.target], home, around)
        self._work.append(node.value)

    def _function(self, node: Any, scope: LexicalScope, around: int) -> None:
        parameters = arguments.parameters_of(node.args)
        for parameter in parameters:
            parameter.arg = scope.mangled(parameter.arg)
        inner = LexicalScope(node, scope)
        inner.bound = dict.fromkeys(parameter.arg for parameter in parameters)
        if type(node) is ast.Lambda:
            self._push([node.body], inner, around & UNEVALUATED)
        else:
            self._definition(node, scope, around, inner)
            self._annotations([*(parameter.annotation for parameter in parameters), node.returns], scope, around)
        self._push([*node.args.defaults, *node.args.kw_defaults], scope, around)

    def _class(self, node: ast.ClassDef, scope: LexicalScope, around: int) -> None:
        self._definition(node, scope, around, LexicalScope(node, scope, inline=True))
        self._push([*node.bases, *node.keywords], scope, around)

    def _definition(self, node: Any, scope: LexicalScope, around: int, inner: LexicalScope) -> None:
        self.notable.append((node, scope, around))
        node.name = scope.mangled(node.name)
        self._push([node.name], scope, around)
        self._push(node.body, inner, 0)
        self._push(node.decorator_list, scope, around)
        self._type_parameters(node, scope, around)

    def _type_parameters(self, node: Any, scope: LexicalScope, around: int) -> None:
        parameters = getattr(node, "type_params", [])
        if names := {parameter.name for parameter in parameters}:
            self.type_parameter_uses.update(each for each in ast.walk(node) if getattr(each, "id", None) in names)
        self._push(parameters, scope, around | UNEVALUATED)

    def _type_alias(self, node: Any, scope: LexicalScope, around: int) -> None:
        self._type_parameters(node, scope, around)
        self._annotations([node.name, node.value], scope, around | UNEVALUATED)

    def _comprehension(self, node: Any, scope: LexicalScope, around: int) -> None:
        inner = LexicalScope(node, scope, inline=type(node) is not ast.GeneratorExp)
        if not inner.inline and any(each.is_async for each in node.generators):
            self.notable.append((node, scope, around))
        first = node.generators[0].iter
        parts = [part for each in node.generators for part in (each.iter, each.target, *each.ifs) if part is not first]
        self._push([*parts, *([node.key, node.value] if type(node) is ast.DictComp else [node.elt])], inner, around)
        self._work.append(first)

    def _loop(self, node: Any, scope: LexicalScope, around: int) -> None:
        self._push(
            [getattr(node, "test", None), getattr(node, "target", None), *node.body, *node.orelse],
            scope,
            around | IN_LOOP,
        )
        self._push([getattr(node, "iter", None)], scope, around)

    def _with(self, node: ast.With, scope: LexicalScope, around: int) -> None:
        self._push([*node.items, *node.body], scope, around | IN_WITH)

    def _try(self, node: ast.Try, scope: LexicalScope, around: int) -> None:
        self._push([*node.handlers, *node.orelse, *node.finalbody], scope, around)
        caught = {name for handler in node.handlers for name in _caught_names(handler)}
        around |= EXPECTS_MISSING * bool(caught & _MISSING)
        self._push(node.body, scope, around)

    def _yield(self, node: Any, scope: LexicalScope, around: int) -> None:
        scope.is_generator = True
        scope.yields_in_with |= bool(around & IN_WITH)
        self._children(node)

    def _capture(self, node: Any, scope: LexicalScope, around: int) -> None:
        if name := node.rest if type(node) is ast.MatchMapping else node.name:
            setattr(node, "rest" if type(node) is ast.MatchMapping else "name", scope.mangled(name))
            self._bind(scope.mangled(name), scope)
        self._children(node)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: LexicalScope, around: int) -> None:
        self.notable.append((node, scope, around))
        for name, path in imported_names(node):
            self._bind(name, scope, path)
            self._lazy_annotations |= path == "__future__.annotations"

    def _global(self, node: ast.Global, scope: LexicalScope, around: int) -> None:
        node.names = [scope.mangled(name) for name in node.names]
        if scope.parent:
            scope.globals.update(node.names)

    def _nonlocal(self, node: ast.Nonlocal, scope: LexicalScope, around: int) -> None:
        node.names = [scope.mangled(name) for name in node.names]
        scope.nonlocals.update(node.names)
        self._uses += [(ast.Name(name, ast.Load()), scope, around) for name in node.names]


def imported_modules(node: ast.Import | ast.ImportFrom) -> list[str]:
    return (
        [each.name for each in node.names] if isinstance(node, ast.Import) else ["." * node.level + (node.module or "")]
    )


def imported_names(node: ast.Import | ast.ImportFrom) -> list[tuple[str, str]]:
    """Each name that an import binds, with the dotted path of what it is bound to."""
    if isinstance(node, ast.Import):
        return [(each.asname, each.name) if each.asname else (each.name.split(".")[0],) * 2 for each in node.names]
    if node.names[0].name != "*":
        return [(each.asname or each.name, f"{node.module}.{each.name}") for each in node.names]
    known = node.module in language.MODULES and language.public_names(node.module)
    return [(name, f"{node.module}.{name}") for name in sorted(known or ())]


def scope_of(node: Any) -> LexicalScope:
    """That of a module, function, class or comprehension. A quoted annotation's are only found now."""
    if not hasattr(node, "scope"):
        SnippetScopes(node if type(node) is ast.Module else ast.Module([node], []))
    found: LexicalScope = node.scope
    return found


def bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """A name for each of the nodes that binds one, in whatever scope."""
    for node in nodes:
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Load:
                yield node.id
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (name for name, _ in imported_names(node))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            if node.name:
                yield node.name
        elif isinstance(node, ast.MatchMapping) and node.rest:
            yield node.rest


@functools.cache
def _last_to_first(fields: tuple[str, ...]) -> list[str]:
    """Those that hold a node's children."""
    return [field for field in fields[::-1] if field not in _LEAVES]


def _caught_names(handler: ast.ExceptHandler) -> set[str]:
    return {each.id for each in getattr(handler.type, "elts", [handler.type]) if type(each) is ast.Name}


_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_VISITORS: dict[Any, Callable[[SnippetScopes, Any, LexicalScope, int], None]] = {
    str: lambda scopes, name, scope, _: scopes._bind(name, scope),
    ast.Name: SnippetScopes._name,
    ast.Attribute: SnippetScopes._attribute,
    ast.Assign: SnippetScopes._assign,
    ast.AugAssign: SnippetScopes._augmented,
    ast.AnnAssign: SnippetScopes._annotated,
    ast.NamedExpr: SnippetScopes._walrus,
    ast.ClassDef: SnippetScopes._class,
    ast.With: SnippetScopes._with,
    ast.Call: SnippetScopes._call,
    ast.Global: SnippetScopes._global,
    ast.Nonlocal: SnippetScopes._nonlocal,
    getattr(ast, "TypeAlias", None): SnippetScopes._type_alias,
    **dict.fromkeys((ast.Constant, ast.MatchSingleton), lambda *_: None),
    **dict.fromkeys((ast.Await, ast.MatchClass), SnippetScopes._notable),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), SnippetScopes._function),
    **dict.fromkeys(_COMPREHENSIONS, SnippetScopes._comprehension),
    **dict.fromkeys((ast.For, ast.While), SnippetScopes._loop),
    **dict.fromkeys((ast.Try, ast.TryStar), SnippetScopes._try),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), SnippetScopes._yield),
    **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping), SnippetScopes._capture),
    **dict.fromkeys((ast.Import, ast.ImportFrom), SnippetScopes._import),
}
