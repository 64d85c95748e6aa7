"""`Where`, and the checks that hold refined functions to it at run time, whatever the checker has proved."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import reprlib
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_REFINE, _REFINE_FIELDS = "__tacit_refine__", "__tacit_refine_fields__"
_PLAIN_NAMES = frozenset({*vars(builtins), *typing.__all__})
_RESULT = "return"

Hints = Mapping[str, Callable[[], Any]]


class Where:
    """A predicate inside `Annotated`. Its first parameter is the value, and the others name the function's."""

    def __init__(self, predicate: Callable[..., object]) -> None:
        if not isinstance(predicate, types.FunctionType) or not predicate.__code__.co_argcount:
            raise TypeError("Where takes a function of the value, as in Where(lambda n: n > 0)")
        self.predicate = predicate

    def __repr__(self) -> str:
        return "Where(...)"


def _predicates(hint: Any, optional: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each predicate of an annotation, and whether None is exempt from it."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        yield from _predicates(parts[0], optional)
        yield from ((part.predicate, optional) for part in parts[1:] if isinstance(part, Where))
    elif origin in (typing.Union, types.UnionType) and len(parts) == 2 and type(None) in parts:
        for part in parts:
            yield from _predicates(part, True)
    elif type(hint).__name__ == "TypeAliasType":
        yield from _predicates(hint.__value__, optional)


class _Contract:
    def __init__(self, function: Any, hints: Hints) -> None:
        self.function, self.unresolved = function, dict(hints)
        self.checks: list[tuple[str, Any, bool]] = []
        self.signature: inspect.Signature | None = None
        self.resolve()

    def resolve(self) -> None:
        for name, hint in list(self.unresolved.items()):
            try:
                self.checks += [(name, *found) for found in _predicates(hint())]
            except NameError:
                continue
            except Exception:  # Python never evaluates a string annotation, so it may hold anything.
                pass
            del self.unresolved[name]

    def enter(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self.unresolved:
            self.resolve()
        if self.signature is None:
            self.signature = inspect.signature(self.function)
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.function.__name__}() {error}") from None
        bound.apply_defaults()
        arguments = bound.arguments
        for name, predicate, optional in self.checks:
            if name in arguments:
                values, kind = [arguments[name]], self.signature.parameters[name].kind
                if kind is inspect.Parameter.VAR_POSITIONAL:
                    values = arguments[name]
                elif kind is inspect.Parameter.VAR_KEYWORD:
                    values = arguments[name].values()
                for value in values:
                    self._check(name, predicate, optional, value, arguments)
        return arguments

    def leave(self, result: Any, arguments: dict[str, Any]) -> Any:
        for name, predicate, optional in self.checks:
            if name == _RESULT:
                self._check("the result", predicate, optional, result, arguments)
        return result

    def _check(self, subject: str, predicate: Any, optional: bool, value: Any, arguments: dict[str, Any]) -> None:
        # A dataclass fills in a field's default_factory later.
        if (optional and value is None) or type(value).__name__ == "_HAS_DEFAULT_FACTORY_CLASS":
            return
        code = predicate.__code__
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        others = {name: arguments[name] for name in names if name in arguments}
        if not predicate(value, **others):
            shown = "".join(f", {name} = {reprlib.repr(other)}" for name, other in others.items())
            where = f"a Where of {self.function.__qualname__}()"
            raise ValueError(f"{where} does not hold: {subject} = {reprlib.repr(value)}{shown}")


def _checked(function: Any, hints: Hints, waits: bool) -> Any:
    contract = _Contract(function, hints)
    if not (contract.checks or (waits and contract.unresolved)):
        return function

    # It reads no global, so that it can be pickled by value.
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        arguments = contract.enter(args, kwargs)
        return contract.leave(function(*args, **kwargs), arguments)

    return checked


def _hints(owner: Any, deferred: Hints) -> Hints:
    try:
        evaluated = inspect.get_annotations(owner)
    except NameError:
        return deferred
    ready = {name: hint for name, hint in evaluated.items() if not isinstance(hint, str)}
    return {**deferred, **{name: functools.partial(ready.get, name) for name in ready}}


def _refine(deferred: Hints, waits: bool) -> Callable[[Any], Any]:
    """`deferred` evaluates annotations that stay text. With `waits`, one may name an alias that is made later."""
    return lambda function: _checked(function, _hints(function, deferred), waits)


def _refine_fields(deferred: Hints, waits: bool) -> Callable[[Any], Any]:
    def decorate(cls: Any) -> Any:
        if "__dataclass_fields__" in getattr(cls, "__dict__", ()) and "__init__" in vars(cls):
            cls.__init__ = _checked(cls.__init__, {**_hints(cls.__init__, {}), **_hints(cls, deferred)}, waits)
        return cls

    return decorate


HELPERS: dict[str, object] = {_REFINE: _refine, _REFINE_FIELDS: _refine_fields}


def instrument(tree: ast.Module) -> ast.Module:
    """Decorate, in place, the definitions whose annotations could hold a Where. The others stay as they are."""
    statements = list(_statements(tree))
    assigned = {
        target.id
        for node in statements
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }
    for node in statements:
        if isinstance(node, ast.FunctionDef):
            spec = node.args
            parameters = [*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg]
            annotations = {each.arg: each.annotation for each in parameters if each} | {_RESULT: node.returns}
            node.decorator_list += _decorator(_REFINE, annotations, assigned, node)
        elif isinstance(node, ast.ClassDef) and node.decorator_list:
            fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
            annotations = {each.target.id: each.annotation for each in fields if isinstance(each.target, ast.Name)}
            node.decorator_list[:0] = _decorator(_REFINE_FIELDS, annotations, assigned, node)
    return tree


def _statements(tree: ast.Module) -> Iterator[ast.AST]:
    pending: list[ast.AST] = [*tree.body]
    while pending:
        node = pending.pop()
        yield node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())


def _decorator(helper: str, annotations: Mapping[str, ast.expr | None], assigned: set[str], at: ast.stmt) -> list[Any]:
    keys: list[ast.expr | None] = []
    thunks: list[ast.expr] = []
    waits = False
    for name, annotation in annotations.items():
        expression = _expression(annotation)
        if expression is None:
            continue
        names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
        if names - _PLAIN_NAMES or names & assigned:
            waits |= bool(names & assigned)
            keys.append(ast.Constant(name))
            thunks.append(ast.Lambda(ast.arguments([], [], None, [], [], None, []), expression))
    if not keys:
        return []
    call = ast.Call(ast.Name(helper, ast.Load()), [ast.Dict(keys, thunks), ast.Constant(waits)], [])
    for node in ast.walk(call):
        ast.copy_location(node, at)
    return [call]


def _expression(annotation: ast.expr | None) -> ast.expr | None:
    """A copy of the annotation that can stand in a lambda, with its quotes taken off."""
    if annotation is None:
        return None
    quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    text = str(annotation.value) if quoted and isinstance(annotation, ast.Constant) else ast.unparse(annotation)
    try:
        compile(f"lambda: ({text}\n)", "<annotation>", "eval")
        return ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError):
        return None
