"""`request_tools`: the host program's own functions, declared as a capability like any other."""

from __future__ import annotations

import contextvars
import inspect
import itertools
import typing
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, overload

import msgspec

from tacit.capabilities.tool_constraints import Constraint, is_constrained
from tacit.config.model import ToolRule
from tacit.contracts import shapes
from tacit.contracts.capability import Capability, adapting, mark
from tacit.contracts.context import Classified, Context
from tacit.contracts.declare import DeclarationError

if typing.TYPE_CHECKING:
    import asyncio

F = TypeVar("F", bound=Callable[..., Any])
Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
_RULE = "_tacit_rule"
_END = object()
_PLAIN = frozenset({type(None), bool, int, float, str, list, dict})  # spared the slow tests of abstract classes


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, requires: str = "", labels: Iterable[str] = (), otherwise: Literal["reject", "ask"] = "reject"
) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, requires: str = "", labels: Iterable[str] = (), otherwise: str = "reject") -> Any:
    """Give a function the rules that the gateway has for a tool. The function itself stays as it is."""
    given = {"requires": requires, "labels": [labels] if isinstance(labels, str) else [*labels], "otherwise": otherwise}
    try:
        rule = msgspec.convert(given, ToolRule)
    except msgspec.ValidationError as error:
        raise DeclarationError(f"@tool: {error}. The labels are private, classified, untrusted and publishes") from None

    def decorate(function: F) -> F:
        setattr(function, _RULE, (*getattr(function, _RULE, ()), rule))
        return function

    return decorate(function) if function else decorate


class Caller:
    """`context.for_snippet(Caller)`: where the tools of a snippet run. The first use is on its caller's thread."""

    loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar("loop", default=None)

    def __init__(self, context: Context) -> None:
        self._context, self._variables = context, contextvars.copy_context()

    def call(self, function: Callable[..., Any], positional: list[Any], keywords: dict[str, Any]) -> Any:
        variables = self._variables.copy()
        result = self._run(variables, function, *positional, **keywords)
        if type(result) in _PLAIN:
            return result
        if isinstance(result, AsyncIterator):  # at once: under a plain Harness its loop lasts for one wait
            return iter(self._run(variables, _collected, result))
        return _items(lambda: self._run(variables, next, result, _END)) if isinstance(result, Iterator) else result

    def _run(self, variables: contextvars.Context, function: Any, /, *positional: Any, **keywords: Any) -> Any:
        try:
            result = variables.run(function, *positional, **keywords)
            is_pending = type(result) not in _PLAIN and inspect.isawaitable(result)
            return variables.run(self._await, result) if is_pending else result
        except (SystemExit, KeyboardInterrupt) as error:  # either would end the thread that serves the snippet
            raise RuntimeError(f"the tool ended with {error!r}") from None

    def _await(self, awaitable: Any) -> Any:
        import asyncio
        from concurrent.futures import CancelledError

        async def stoppable() -> Any:
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            assert task
            with self._context.on_stop(lambda: loop.call_soon_threadsafe(task.cancel)):
                return await awaitable

        try:
            if (callers := self.loop.get()) is None:
                return asyncio.run(stoppable())
            future = asyncio.run_coroutine_threadsafe(stoppable(), callers)
            with self._context.on_stop(future.cancel):
                return future.result()
        except (CancelledError, asyncio.CancelledError):
            raise TimeoutError("the tool was cancelled") from None


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _items(pull: Callable[[], Any]) -> Iterator[Any]:
    while (item := pull()) is not _END:
        yield item


def _field_of(capability: Capability, record: Any, field: str) -> Any:
    """As a rule reads it."""
    return record.get(field) if isinstance(record, dict) else getattr(record, field)


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "")


def tools_class(tools: Tools) -> type[Capability]:
    members: dict[str, Any] = {"__doc__": "The host program's functions.", "__module__": __name__, "measure": _field_of}
    for name, function in tools.items() if isinstance(tools, Mapping) else ((_name_of(each), each) for each in tools):
        if not callable(function) or not name.isidentifier() or name.startswith("_"):
            raise DeclarationError(
                f"the tool {function!r} needs to be a function with a public name, or a dict's value"
            )
        if f"tool_{name}" in members:  # the prefix keeps a tool named `release` or `describe` from being a hook
            raise DeclarationError(f"two tools are named {name}")
        members[f"tool_{name}"] = _method(function, name)
    return type("Tools", (Capability,), members, request="request_tools")


def _method(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    from tacit.capabilities.gateway.rules import Rules

    original = getattr(function, "func", function)  # of a partial
    declared = (*getattr(function, _RULE, ()), *(getattr(original, _RULE, ()) if original is not function else ()))
    rules = Rules({"*" * count: rule for count, rule in enumerate(declared, 1)}, name)
    parameters, returns = _signature(function, original, name)
    constraints = {each.name: Constraint(name, each) for each in parameters if is_constrained(each)}
    by_position = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
    converters = {each.name: convert for each in parameters if (convert := shapes.converter(each.annotation))}
    parameters = _in_order(
        [constraints[each.name].parameter if each.name in constraints else each for each in parameters]
    )
    is_classified = "classified" in rules.labels

    def adapt(arguments: dict[str, Any]) -> None:
        for key in converters:
            if key in arguments:
                arguments[key] = converters[key](arguments[key])
        for key in constraints:
            arguments[key] = constraints[key].value_in(arguments)

    def method(self: Capability, /, **arguments: Any) -> Any:
        caller = self.context.for_snippet(Caller)
        positional = [arguments.pop(each.name, each.default) for each in by_position] if by_position else []
        if is_classified:
            return self.context.later(lambda: caller.call(function, positional, arguments), places=("tools",))
        return caller.call(function, positional, arguments)

    receiver = inspect.Parameter("self_", inspect.Parameter.POSITIONAL_ONLY)
    returns = Classified[returns] if is_classified else returns  # type: ignore[valid-type]
    vars(method)["__signature__"] = inspect.Signature([receiver, *parameters], return_annotation=returns)
    notes = [f"{key}: {each.description}" for key, each in constraints.items() if each.description]
    method.__name__, method.__doc__ = name, "\n".join([inspect.cleandoc(original.__doc__ or ""), *notes])
    return mark(name=name, requires=rules.requirements(), raises_flags=rules.flag_effects())(adapting(adapt, method))


def _in_order(parameters: list[inspect.Parameter]) -> list[inspect.Parameter]:
    """With `Field`, a required parameter can follow an optional one. From there on they go by keyword."""
    for at, (earlier, later) in enumerate(itertools.pairwise(parameters), 1):
        if earlier.default is not earlier.empty and later.default is later.empty:
            return [*parameters[:at], *(each.replace(kind=each.KEYWORD_ONLY) for each in parameters[at:])]
    return parameters


def _signature(function: Any, original: Any, name: str) -> tuple[list[inspect.Parameter], Any]:
    try:
        annotated = original if hasattr(original, "__name__") else original.__call__
        signature, hints = inspect.signature(function), typing.get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError, ValueError) as error:
        raise DeclarationError(f"the signature of the tool {name} cannot be read: {error}") from None
    bound = getattr(function, "keywords", {})  # what a partial has fixed is not the agent's to see or change
    given = [each for each in signature.parameters.values() if each.name not in bound]
    return [each.replace(annotation=hints.get(each.name, Any)) for each in given], hints.get("return", Any)
