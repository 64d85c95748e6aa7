"""Reads capability classes, and derives the one description that every layer works from."""

from __future__ import annotations

import builtins
import collections.abc as abc
import enum
import inspect
import os
import sys
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import structs

from tacit.contracts import predicates, shapes, values
from tacit.contracts.api import (
    LANGUAGE_NAMES,
    Api,
    ErrorType,
    HandleType,
    Kind,
    Operation,
    Parameter,
    RecordType,
    Type,
)
from tacit.contracts.capability import Capability, Declared, Functions, View, marks_of
from tacit.contracts.context import Classified

_SCALARS: dict[Any, Kind] = {
    Any: "any",
    object: "any",
    None: "none",
    type(None): "none",
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    bytes: "bytes",
}
_LISTS = (list, abc.Sequence, abc.Iterable, abc.Collection)
_HOOKS = frozenset({*vars(Declared), *vars(Capability), *vars(Functions), "context", "owner", "key"})
_OPERATORS = ("__truediv__",)


class DeclarationError(TypeError):
    """A class does not declare a capability correctly."""


class UncrossableType(DeclarationError):
    pass


class Catalog:
    """An Api, with the trusted code behind it."""

    def __init__(self, classes: Iterable[type[Declared]] = ()) -> None:
        self.api = Api({}, {}, {}, {})
        self.declared: list[type[Declared]] = []  # as they were added
        self.classes: dict[str, type] = {}  # handles, records and errors, by name
        self.record_names: dict[type, str] = {}
        self.typed_dicts: dict[str, RecordType] = {}
        self.homes: dict[str, type[Declared]] = {}  # the class behind each preloaded function
        self.implementations: dict[tuple[str, str], Callable[..., Any]] = {}  # by owner and operation
        self._resolved: dict[tuple[str, str], Any] = {}
        for cls in classes:
            self.add(cls)

    def add(self, cls: type[Declared]) -> None:
        self.declared.append(cls)
        if issubclass(cls, Functions):
            self._add_errors(cls)
            for operation in self._operations(cls, "").values():
                self._add_function(operation, cls)
        elif issubclass(cls, Capability) and cls._request:
            self._add_request(cls)
        else:
            raise DeclarationError(f'{cls.__name__} needs a name to be requested by: Capability, request="request_..."')

    def late_classes(self) -> list[Any]:
        return [self.classes[handle.name] for handle in self.api.handles.values() if handle.late]

    def refresh(self) -> None:
        """Take in the operations of each late class that has got its methods. Other threads may be reading."""
        for cls in self.late_classes():
            if not cls._late:
                handle = self.api.handles[cls.__name__]
                operations = self._operations(cls, handle.name)
                self.api.handles[handle.name] = structs.replace(handle, operations=operations, late=False)

    def _add_request(self, cls: type[Capability]) -> None:
        operation = self._operation(cls.__init__, cls._request, "", cls, skip=2, returns=self._type(cls))
        operation = structs.replace(operation, is_request=True)
        first = operation.parameters[0] if operation.parameters else None
        if first and first.type.kind == "literal":
            operation = structs.replace(operation, selects=dict.fromkeys(first.type.values, cls.__name__))
        earlier = self.api.functions.get(operation.name)
        if first and earlier and earlier.selects and operation.selects.keys().isdisjoint(earlier.selects):
            self.api.functions[operation.name] = _merged(earlier, operation)
        else:
            self._add_function(operation, cls)

    def _add_function(self, operation: Operation, cls: type[Declared]) -> None:
        self._claim(operation.name)
        self.api.functions[operation.name] = operation
        self.homes[operation.name] = cls

    def _is_taken(self, name: str) -> bool:
        return name in self.classes or name in self.homes or name in LANGUAGE_NAMES or hasattr(builtins, name)

    def _claim(self, name: str) -> None:
        if self._is_taken(name):
            raise DeclarationError(f"the name {name} is taken")

    def _register(self, cls: type) -> bool:
        """Whether the class is new."""
        if self.classes.get(cls.__name__) is cls:
            return False
        self._claim(cls.__name__)
        self.classes[cls.__name__] = cls
        return True

    def _add_errors(self, cls: type[Declared]) -> None:
        for error in cls.errors:
            if self._register(error):
                known = (base for base in error.__mro__[1:] if base.__module__ == "builtins" or self._has(base))
                base = next(known).__name__
                self.api.errors[error.__name__] = ErrorType(error.__name__, base, _doc(error), _in_guest(error))

    def _has(self, cls: type) -> bool:
        return self.classes.get(cls.__name__) is cls

    def _add_handle(self, cls: type[Declared]) -> None:
        linear = issubclass(cls, Capability) and cls._linear
        late = issubclass(cls, Capability) and cls._late
        handle = HandleType(cls.__name__, _doc(cls), {}, {}, linear, dict(getattr(cls, "state", {})), late)
        self.api.handles[handle.name] = handle
        self._add_errors(cls)
        handle.fields.update(self._fields(cls, _HOOKS))
        handle.operations.update({} if late else self._operations(cls, handle.name))
        if not linear and any(operation.ends for operation in handle.operations.values()):
            raise DeclarationError(f"{handle.name} has a method marked `ends`, so it needs linear=True")

    def _record_name(self, cls: type) -> str:
        """A host's own `Issue` or `Job` must not fail because a built-in capability has one too."""
        if cls not in self.record_names:
            name = cls.__name__ if cls.__name__.isidentifier() else "".join(filter(str.isalnum, cls.__name__))
            while self._is_taken(name):
                name += "_"
            self.record_names[cls], self.classes[name] = name, cls
            self._add_record(cls, name)
        return self.record_names[cls]

    def _add_record(self, cls: Any, name: str) -> None:
        if issubclass(cls, enum.Enum):
            members = {key: member.value for key, member in cls.__members__.items()}
            if not all(isinstance(value, str | int | float) for value in members.values()):
                raise DeclarationError(f"the values of the enum {name} must be text or numbers")
            fields = {"name": Type("str"), "value": Type("any")}
            self.api.records[name] = RecordType(name, vars(cls).get("__doc__") or "", fields, members=members)
            return
        in_guest, is_dict = _in_guest(cls), shapes.is_typed_dict(cls)
        extras = {key: _extra(member) for key, member in _members(cls).items()} if in_guest else {}
        doc = "\n".join([_doc(cls), *map(": ".join, shapes.descriptions_of(cls).items())]).strip()
        record = RecordType(name, doc, {}, extras, in_guest)
        (self.typed_dicts if is_dict else self.api.records)[name] = record
        if is_dict or shapes.is_model(cls):
            try:
                hints = shapes.annotations_of(cls)
            except NameError as error:
                raise DeclarationError(f"an annotation of {name} does not resolve: {error}") from None
            names = hints if is_dict else shapes.defaults_of(cls)
            record.fields.update({key: self._field_type(cls, hints[key]) for key in names})
        else:
            record.fields.update(self._fields(cls, frozenset()))
        defaults = shapes.optional_keys(cls) if is_dict else {} if in_guest else shapes.defaults_of(cls)
        record.defaults.update({key: _constant(each) for key, each in defaults.items() if each is not shapes.REQUIRED})
        if any(field.mentions("handle") for field in record.fields.values()):
            raise DeclarationError(f"{name} is plain data, so it cannot hold a capability")

    def _field_type(self, cls: type, annotation: Any) -> Type:
        try:
            return self._type(annotation)
        except UncrossableType:
            if not shapes.is_model(cls):
                raise
            return Type("any")  # such as IPv4Address, which the model itself makes from plain data

    def _fields(self, cls: type, skipped: frozenset[str]) -> dict[str, Type]:
        fields = {}
        for base in reversed(cls.__mro__):
            for name, annotation in inspect.get_annotations(base).items():
                if not name.startswith("_") and name not in skipped:
                    resolved = self._resolve(annotation, base.__module__, f"{cls.__name__}.{name}")
                    if typing.get_origin(resolved) is not typing.ClassVar:
                        fields[name] = self._type(resolved)
        return fields

    def _operations(self, cls: type[Declared], owner: str) -> dict[str, Operation]:
        operations = {}
        for attribute, member in _members(cls).items():
            if attribute in _HOOKS:
                continue
            function: Any = member.fget if isinstance(member, property) else member
            name = marks_of(function).get("name", attribute)
            operation = self._operation(function, name, owner, cls, skip=1)
            operations[name] = structs.replace(operation, is_property=isinstance(member, property))
            self.implementations[owner, name] = function
        return operations

    def _operation(
        self, function: Any, name: str, owner: str, cls: type[Declared], *, skip: int, returns: Type | None = None
    ) -> Operation:
        marks = {key: value for key, value in marks_of(function).items() if key != "name"}
        unlisted = marks.pop("unlisted", ())
        where, signature = f"{cls.__name__}.{function.__name__}", inspect.signature(function)
        parameters = [
            structs.replace(parameter, listed=False) if parameter.name in unlisted else parameter
            for declared in list(signature.parameters.values())[skip:]
            for parameter in self._parameters(declared, function.__module__, where)
        ]
        if returns is None:
            returns = self._type(self._resolve(signature.return_annotation, function.__module__, f"{where}'s result"))
        doc = "" if function is Capability.__init__ else _doc(function)
        operation = Operation(name, owner, tuple(parameters), returns, doc, **marks)
        _validate_contracts(operation, getattr(cls, "state", {}), where)
        return operation

    def _parameters(self, declared: inspect.Parameter, module: str, where: str) -> list[Parameter]:
        annotation = self._resolve(declared.annotation, module, f"{where}'s parameter {declared.name}")
        if declared.kind is declared.VAR_KEYWORD and typing.get_origin(annotation) is typing.Unpack:
            (options,) = typing.get_args(annotation)
            return [
                Parameter(name, self._type(hint), False, keyword_only=True, group=options.__name__)
                for name, hint in typing.get_type_hints(options).items()
            ]
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            raise DeclarationError(f"{where} cannot take *{declared.name}: name each parameter")
        required = declared.default is declared.empty
        default = None if required else _constant(declared.default)
        keyword_only = declared.kind is declared.KEYWORD_ONLY
        return [Parameter(declared.name, self._type(annotation), required, default, keyword_only)]

    def _resolve(self, annotation: Any, module: str, where: str) -> Any:
        if annotation is inspect.Parameter.empty:
            raise DeclarationError(f"{where} needs a type annotation")
        if not isinstance(annotation, str):
            return annotation
        # get_type_hints, less its cost at every start: the same few annotations recur.
        if (module, annotation) not in self._resolved:
            try:
                self._resolved[module, annotation] = eval(annotation, vars(sys.modules[module]))
            except NameError as error:
                raise DeclarationError(f"the annotation of {where} does not resolve: {error}") from None
        return self._resolved[module, annotation]

    def _type(self, annotation: Any) -> Type:
        origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if origin is typing.Annotated or origin in (typing.Required, typing.NotRequired):
            return self._type(args[0])
        if alias := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
            return self._type(alias)
        if isinstance(origin, typing.TypeVar) or (isinstance(origin, type) and shapes.is_pydantics_own(origin)):
            return Type("any")
        if origin in _SCALARS:
            return Type(_SCALARS[origin])
        if origin is typing.Literal and not any(isinstance(each, enum.Enum) for each in args):
            return Type("literal", values=args)
        if isinstance(origin, type) and issubclass(origin, os.PathLike) and not issubclass(origin, View):
            return Type("str")
        if origin in (abc.Generator, abc.AsyncGenerator, abc.AsyncIterator):
            origin, args = abc.Iterator, args[:1]
        if origin is tuple and args[-1:] == (...,):
            origin, args = list, args[:1]
        parts = tuple(self._type(arg) for arg in args)
        if origin in (typing.Union, types.UnionType):
            return Type("union", parts)
        if origin is tuple and parts:
            return Type("tuple", parts)
        if origin in (dict, abc.Mapping, abc.MutableMapping):
            return Type("dict", parts or (Type("any"), Type("any")))
        if origin in (set, frozenset):
            return Type("any", parts or (Type("any"),), origin.__name__)
        if origin in (*_LISTS, tuple, abc.Iterator, Classified):
            kind: Kind = "iterator" if origin is abc.Iterator else "classified" if origin is Classified else "list"
            return Type(kind, parts or (Type("any"),))
        if isinstance(origin, type) and issubclass(origin, Capability | View):
            if self._register(origin):
                self._add_handle(origin)
            return Type("handle", name=origin.__name__)
        if isinstance(origin, type) and (name := values.name_of(origin)):
            return Type("any", name=name)
        if isinstance(origin, type) and shapes.is_typed_dict(origin):
            return Type("dict", (Type("str"), Type("any")), self._record_name(origin))
        if isinstance(origin, type) and (shapes.is_record(origin) or issubclass(origin, enum.Enum)):
            return Type("record", name=self._record_name(origin))
        raise UncrossableType(
            f"{annotation!r} cannot cross into the sandbox: use text, numbers, bytes, lists, dicts, dates, Decimal, "
            "UUID, enums, dataclasses, pydantic models, capabilities or Classified"
        )


def _merged(earlier: Operation, later: Operation) -> Operation:
    """One request for several capabilities, told apart by the literal that each takes first."""
    selects = earlier.selects | later.selects
    first = structs.replace(earlier.parameters[0], type=Type("literal", values=tuple(selects)))
    returns = Type("union", tuple(Type("handle", name=name) for name in dict.fromkeys(selects.values())))
    return structs.replace(earlier, parameters=(first, *earlier.parameters[1:]), returns=returns, selects=selects)


def _validate_contracts(operation: Operation, state: dict[str, Any], where: str) -> None:
    names = ["self", *(parameter.name for parameter in operation.parameters)]
    before = [
        *(requirement.predicate for requirement in operation.requires),
        *(effect.when for effect in operation.raises_flags),
        *operation.sets.values(),
    ]
    try:
        for predicate in before:
            predicates.validate(predicate, names)
        for predicate in operation.ensures:
            predicates.validate(predicate, [*names, "result"])
    except predicates.PredicateError as error:
        raise DeclarationError(f"a contract of {where}: {error}") from None
    if unknown := operation.sets.keys() - state.keys():
        raise DeclarationError(f"{where} sets {min(unknown)}, which its class's `state` lacks")
    if operation.pure and (operation.owner or operation.requires or operation.raises_flags):
        raise DeclarationError(f"{where} cannot be pure: only a preloaded function without contracts can")


def _constant(default: Any) -> Any:
    """A default, as far as the description can hold it. The function or class still applies its own."""
    if isinstance(default, enum.Enum):
        default = default.value
    if type(default) in (list, tuple):
        return type(default)(map(_constant, default))
    if type(default) is dict:
        return {_constant(key): _constant(item) for key, item in default.items()}
    is_plain = isinstance(default, str | bytes | int | float) or values.name_of(type(default))
    return default if is_plain else None


def _members(cls: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, types.FunctionType | property) and (not name.startswith("_") or name in _OPERATORS)
    }


def _in_guest(cls: type) -> str:
    return f"{cls.__module__}:{cls.__name__}" if cls.__module__.startswith("tacit.guest.") else ""


def _extra(member: Any) -> str:
    if isinstance(member, property):
        return ""
    return f"({', '.join(list(inspect.signature(member).parameters)[1:])})"


def _doc(declared: Any) -> str:
    doc = declared.__doc__ or ""
    generated = isinstance(declared, type) and doc.startswith(f"{declared.__name__}(")
    return "" if generated else inspect.cleandoc(doc)
