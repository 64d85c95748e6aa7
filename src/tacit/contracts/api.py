"""The API that agent code sees, as plain data. `declare` derives it from the capability classes."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

TAINTED = "is_tainted"
UNTRUSTED = "saw_untrusted"
# The conversation's flags. Each is read by the function of its name, and once raised it stays raised.
FLAGS = (TAINTED, UNTRUSTED)

# Preloaded beside the names of an `Api`. They belong to the language, and no capability declares them.
LANGUAGE_NAMES = ("Annotated", "Classified", "Where", "classify")

Kind = Literal[
    "any",  # plain data of any shape, with no handle and no classified value in it; `name` narrows it, as to a date
    "none",
    "bool",
    "int",
    "float",  # takes an int too
    "str",  # as an argument, takes a pure path too
    "bytes",
    "literal",  # one of `values`
    "list",  # of args[0]; as an argument, takes any iterable but text or a mapping
    "tuple",  # of exactly `args`
    "dict",  # from args[0] to args[1]; with a `name`, the TypedDict in Catalog.typed_dicts
    "iterator",  # of args[0]; results only: it is read lazily, so it dies with its scope
    "union",  # of `args`
    "classified",  # around args[0]
    "handle",  # Api.handles[name]
    "record",  # Api.records[name]
]


class Type(Struct, frozen=True):
    kind: Kind
    args: tuple[Type, ...] = ()
    name: str = ""
    values: tuple[Any, ...] = ()

    def __str__(self) -> str:
        args = [str(arg) for arg in self.args]
        if self.kind == "union":
            return " | ".join(args)
        if self.kind == "literal":
            return " | ".join(map(repr, self.values))
        name = self.name or _SPELLINGS.get(self.kind, self.kind)
        return f"{name}[{', '.join(args)}]" if args and not (self.kind == "dict" and self.name) else name

    def mentions(self, kind: Kind) -> bool:
        return self.kind == kind or any(arg.mentions(kind) for arg in self.args)


_SPELLINGS = {"any": "Any", "none": "None", "iterator": "Iterator", "classified": "Classified"}


class Parameter(Struct, frozen=True):
    name: str
    type: Type
    required: bool = True
    default: Any = None
    keyword_only: bool = False
    listed: bool = True  # False: accepted, but left out of the interface text
    group: str = ""  # the TypedDict that it came from, for `**options: Unpack[...]`


class Requirement(Struct, frozen=True):
    """A precondition, in the language of `predicates`."""

    predicate: str
    help: str = ""
    ask: bool = False  # a call that breaks it goes to the user, so the checker owes no proof


class FlagEffect(Struct, frozen=True):
    """Raises one of FLAGS, before the operation runs, unless `when` is known to be false."""

    flag: str
    when: str = "True"


class Operation(Struct, frozen=True):
    """A preloaded function (`owner` is empty), or a method or property of a handle."""

    name: str
    owner: str
    parameters: tuple[Parameter, ...]
    returns: Type
    doc: str = ""
    is_property: bool = False
    is_request: bool = False  # opens a scope: only in `with`, unless the handle is linear
    selects: dict[str, str] = {}  # for a request with several handle types: first argument -> type
    pure: bool = False  # may be used inside `map`; with a classified argument, its result is classified
    classified_by: str = ""  # the result is classified exactly when this argument is given and is not None
    ends: bool = False  # ends its linear handle
    hidden: bool = False  # serves a guest half; agent code does not see it
    listed: bool = True  # False: accepted, but left out of the interface text
    aliases: dict[str, str] = {}  # another spelling of a keyword -> the parameter's name
    hints: dict[str, str] = {}  # a parameter's name -> advice for an argument of the wrong type
    guest: str = ""  # "module:function" of the half that runs in the sandbox
    requires: tuple[Requirement, ...] = ()
    ensures: tuple[str, ...] = ()  # over the parameters, `self` and `result`
    raises_flags: tuple[FlagEffect, ...] = ()
    sets: dict[str, str] = {}  # field of the handle's state -> its value once the call has succeeded

    def __hash__(self) -> int:
        return hash((self.owner, self.name))

    @property
    def title(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class HandleType(Struct, frozen=True):
    """A capability, or something got from one. What an operation returns dies with the receiver's scope."""

    name: str
    doc: str
    fields: dict[str, Type]  # constants that travel with the handle
    operations: dict[str, Operation]
    linear: bool = False
    state: dict[str, Any] = {}  # initial values; contracts read them as `self.NAME`
    late: bool = False  # its operations are not known yet, so only the broker can vet a call


class RecordType(Struct, frozen=True):
    """Frozen plain data, which outlives its block."""

    name: str
    doc: str
    fields: dict[str, Type]
    extras: dict[str, str] = {}  # methods and properties, by name, with their signatures as text
    guest: str = ""  # "module:class" when the sandbox has the class itself
    defaults: dict[str, Any] = {}  # of the fields that can be left out; None stands for any that is not a constant
    members: dict[str, Any] = {}  # if it is an enum, their values

    def positional_fields(self) -> tuple[str, ...]:
        """Those that its constructor takes by position. A required field after an optional one goes by keyword."""
        fields = [*self.fields]
        start = next((at for at, name in enumerate(fields) if name in self.defaults), len(fields))
        return *fields[:start], *(name for name in fields[start:] if name in self.defaults)


class ErrorType(Struct, frozen=True):
    """An exception class that agent code can name."""

    name: str
    base: str  # a built-in exception, or an ErrorType before this one
    doc: str = ""
    guest: str = ""  # "module:class" when the sandbox has the class itself


class Api(Struct, frozen=True):
    functions: dict[str, Operation]
    handles: dict[str, HandleType]
    records: dict[str, RecordType]
    errors: dict[str, ErrorType]

    def names(self) -> frozenset[str]:
        """Every preloaded name. `from tacit import NAME` gives the same ones."""
        return frozenset((*LANGUAGE_NAMES, *self.functions, *self.handles, *self.records, *self.errors))
