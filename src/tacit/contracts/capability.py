"""The classes and decorators that declare a capability.

Public methods and properties are operations. Annotated public attributes are constants that travel with a handle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar, get_args

from tacit.contracts.api import TAINTED, FlagEffect, Requirement
from tacit.contracts.context import Context, Environment
from tacit.contracts.forecast import Forecast, Use

F = TypeVar("F", bound=Callable[..., Any])


class Declared:
    """What every declared class has. These names are hooks, and never operations."""

    errors: ClassVar[tuple[type[Exception], ...]] = ()  # exception classes that agent code can name
    context: Context

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        """Called once at start-up, to check settings and warn."""

    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        """The policy in force, in a sentence or two for the model. None leaves the class out of the interface."""
        return ""

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        """What the literals of a call say about it. The operation must still enforce policy by itself."""
        return Forecast()

    def before(self) -> None:
        """Called before a pure function's call on classified data is queued. What it raises is a plain error."""

    def measure(self, record: Any, field: str) -> Any:
        """The true value of `record.field` in a contract, or None if it is unknown. Agent code can forge records."""
        return getattr(record, field)


class Capability(Declared):
    """A scope. `class Mail(Capability, request="request_mail")` preloads `request_mail`, which calls `__init__`.

    One without `request` is returned by another's operation, and ends with it at the latest. A `linear` one
    must be ended exactly once, by `with` or by a method marked `ends`.
    """

    state: ClassVar[dict[str, int | str | bool]] = {}  # the broker keeps it: see `requires` and `sets`
    _request: ClassVar[str] = ""
    _linear: ClassVar[bool] = False
    _late: ClassVar[bool] = False  # until the class has been given its methods

    def __init_subclass__(cls, *, request: str = "", linear: bool = False) -> None:
        cls._request, cls._linear = request, linear

    def __init__(self, context: Context) -> None:
        self.context = context

    def release(self, failed: bool) -> None:
        """Called exactly once, when the scope ends. `failed` unless its block or an `ends` method finished."""

    @classmethod
    def _anticipate(cls, environment: Environment, code: str) -> None:
        """Called while the class is late, before a snippet is checked. It may try briefly to complete the class."""

    def _await_methods(self) -> None:
        """Called before an operation of a late class is looked up. It returns once the class is complete."""


C = TypeVar("C", bound=Capability)


class View(Declared, Generic[C]):
    """A name inside a scope, such as a path. The broker keeps nothing for it, and rebuilds it for each call.

    So `key` comes back from the sandbox, and is as untrusted as any argument.
    """

    _owner_class: ClassVar[type[Capability]]

    def __init_subclass__(cls) -> None:
        (cls._owner_class,) = get_args(vars(cls)["__orig_bases__"][0])

    def __init__(self, owner: C, key: str) -> None:
        self.owner, self.key, self.context = owner, key, owner.context


class Functions(Declared):
    """A group of preloaded functions, which need no scope."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def before(self) -> None:
        """Called before a pure function is queued for a classified argument. What it raises reaches the model."""


def marks_of(function: Any) -> dict[str, Any]:
    """The fields of an Operation that decorators have set."""
    marks: dict[str, Any] = function.__dict__.get("_tacit_marks", {})
    return marks


def adapting(adapt: Callable[[dict[str, Any]], None], function: F) -> F:
    """`adapt` changes a call's arguments in place before its contracts read them, so they judge what it will get."""
    function.__dict__["_tacit_adapt"] = adapt
    return function


def adapt_arguments(function: Any, arguments: dict[str, Any]) -> None:
    if adapt := function.__dict__.get("_tacit_adapt"):
        adapt(arguments)


def mark(**fields: Any) -> Callable[[F], F]:
    """Set fields of the Operation. Tuples accumulate, in the order in which the decorators are written."""

    def decorate(function: F) -> F:
        marks = dict(marks_of(function))
        for name, value in fields.items():
            marks[name] = value + marks.get(name, ()) if isinstance(value, tuple) else value
        function.__dict__["_tacit_marks"] = marks
        return function

    return decorate


def requires(predicate: str, help: str = "") -> Callable[[F], F]:
    """A precondition: the checker proves it, and the broker enforces it."""
    return mark(requires=(Requirement(predicate, help),))


def ensures(predicate: str) -> Callable[[F], F]:
    """A postcondition over `result`: the broker enforces it, and the checker relies on it."""
    return mark(ensures=(predicate,))


def taints(when: str = "True") -> Callable[[F], F]:
    """The operation touches private data, unless `when` is known to be false."""
    return mark(raises_flags=(FlagEffect(TAINTED, when),))


def sets(**values: str) -> Callable[[F], F]:
    """The handle's state after a successful call, as expressions over the parameters and the state before it."""
    return mark(sets=values)


def ends(function: F) -> F:
    """The method ends its linear handle, whether it returns or raises."""
    return mark(ends=True)(function)


def pure(function: F) -> F:
    """A preloaded function that is trusted with classified data, and leaves no trace that agent code can read."""
    return mark(pure=True)(function)


def classified_by(parameter: str) -> Callable[[F], F]:
    """The result is classified exactly when this argument is given and is not None."""
    return mark(classified_by=parameter)


def unlisted(*parameters: str) -> Callable[[F], F]:
    """Keywords that are accepted for habit's sake, and left out of the interface text."""
    return mark(unlisted=parameters)


def hidden(function: F) -> F:
    """An operation for guest halves. It must hold against any caller, like every other."""
    return mark(hidden=True)(function)


def in_guest(target: str) -> Callable[[F], F]:
    """A function of tacit.guest, named as "MODULE:FUNCTION", runs in the sandbox in the method's place.

    That is called as `function(remote, **arguments)`, defaults filled in and types unchecked, and
    `remote(name, **arguments)` calls an operation of the same handle. Work that agent code can make
    endless, such as matching its regular expressions, belongs there. For a preloaded function,
    `remote(**arguments)` calls its own half in the broker.
    """
    return mark(guest=target)
