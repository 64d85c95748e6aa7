"""`request_tools`: the host program's own functions, declared as a capability like any other."""

from __future__ import annotations

import contextvars
import inspect
import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, overload

import msgspec

from tacit.config.model import ToolRule
from tacit.contracts.capability import Capability, mark
from tacit.contracts.context import Classified, Context
from tacit.contracts.declare import DeclarationError

if typing.TYPE_CHECKING:
    import asyncio

F = TypeVar("F", bound=Callable[..., Any])
_RULE = "_tacit_rule"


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
        result = variables.run(function, *positional, **keywords)
        return variables.run(self._await, result) if inspect.isawaitable(result) else result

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


def tools_class(functions: Iterable[Callable[..., Any]]) -> type[Capability]:
    members: dict[str, Any] = {"__doc__": "The host program's functions.", "__module__": __name__}
    for function in functions:
        name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "")
        if not callable(function) or not name.isidentifier() or name.startswith("_"):
            raise DeclarationError(f"the tool {function!r} needs to be a function with a public name")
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
    by_position = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
    is_classified = "classified" in rules.labels

    def method(self: Capability, /, **arguments: Any) -> Any:
        caller = self.context.for_snippet(Caller)
        positional = [arguments.pop(each.name, each.default) for each in by_position]
        if is_classified:
            return self.context.later(lambda: caller.call(function, positional, arguments), places=("tools",))
        return caller.call(function, positional, arguments)

    receiver = inspect.Parameter("self_", inspect.Parameter.POSITIONAL_ONLY)
    returns = Classified[returns] if is_classified else returns  # type: ignore[valid-type]
    vars(method)["__signature__"] = inspect.Signature([receiver, *parameters], return_annotation=returns)
    method.__name__, method.__doc__ = name, original.__doc__
    return mark(name=name, requires=rules.requirements(), raises_flags=rules.flag_effects())(method)


def _signature(function: Any, original: Any, name: str) -> tuple[list[inspect.Parameter], Any]:
    try:
        signature, hints = inspect.signature(function), typing.get_type_hints(original)
    except (NameError, TypeError, ValueError) as error:
        raise DeclarationError(f"the signature of the tool {name} cannot be read: {error}") from None
    bound = getattr(function, "keywords", {})  # what a partial has fixed is not the agent's to see or change
    given = [each for each in signature.parameters.values() if each.name not in bound]
    return [each.replace(annotation=hints.get(each.name, Any)) for each in given], hints.get("return", Any)
