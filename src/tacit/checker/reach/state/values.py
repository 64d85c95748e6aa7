"""Abstract values. A value is the set of atoms that an expression may be."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from typing import Any, ClassVar, Final, Literal, TypeVar, final

from msgspec import Struct

from tacit.checker.python.scopes import LexicalScope
from tacit.checker.reach.state.slots import Slot
from tacit.contracts.forecast import UNKNOWN, Forecast, Prefix, Use

T = TypeVar("T")
Kind = Literal[
    # Containers
    "list", "tuple", "set", "dict",
    # Blobs: a library's objects and plain data of unknown shape, and the same from a package
    "data", "package",
    # Iterators. A stream is read from a capability, as a file is
    "lazy", "generator", "stream",
    # What can be called
    "function", "class", "bound", "partial", "wrapper", "getter",
    # What `with` can enter
    "request", "manager", "suppress", "passing", "stack",
    # The rest. A view is a dict's `keys()` or its like, and a variable is one that closures share
    "object", "super", "view", "classified", "variable",
]  # fmt: skip


@final
class Location(Struct, frozen=True):
    """The constant of a `pathlib` path."""

    text: str


@final
class Scalar(Struct, frozen=True):
    """Something immutable that reaches nothing. Its kind is a built-in type's name, "number", "path" or "any"."""

    kind: str
    value: Any = UNKNOWN  # a constant, or a Prefix

    @property
    def is_constant(self) -> bool:
        return self.value is not UNKNOWN and type(self.value) is not Prefix


@final
class Lib(Struct, frozen=True):
    """A module, or something in one, by its dotted path. The API is under "tacit"."""

    kind: ClassVar[str] = "library"
    path: str


@final
class Record(Struct, frozen=True):
    """Frozen plain data that the API declares."""

    kind: ClassVar[str] = "record"
    name: str


class Origin(Struct, frozen=True):
    """A place where a scope is opened. `depth` tells apart scopes that one helper has open at once."""

    request: str
    snippet: object = None
    line: int = 0
    column: int = 0
    depth: int = 0


class Trace:
    """The call that made a handle, as far as its literals are known."""

    __slots__ = ("forecast", "length", "use")

    def __init__(self, use: Use, length: int, forecast: Forecast) -> None:
        self.use, self.length, self.forecast = use, length, forecast


@final
class Handle(Struct, frozen=True):
    """It dies with any of `origins`, and is then replaced by one that says which has `ended`."""

    kind: ClassVar[str] = "handle"
    type: str
    origins: frozenset[Origin]
    trace: Trace | None = None
    ended: Origin | None = None


class ClassInfo(Struct, frozen=True):
    node: Any
    native: Kind = "object"  # the kind of cell that its instances are
    style: str = ""  # "enum", "namedtuple" or "typeddict"
    foreign: frozenset[str] = frozenset()  # library bases, whose code may call its methods
    bases: int = 0
    has_own_base: bool = False
    names: tuple[str, ...] = ()  # the fields of a `namedtuple`
    is_open: bool = False  # things may be instances without deriving from it
    markers: tuple[tuple[str, str], ...] = ()  # its annotated names that are a ClassVar, an InitVar or KW_ONLY


# What tells cells of one kind apart. A `str` names a variety, such as the recipe of a lazy iterator.
Detail = LexicalScope | ClassInfo | Origin | str | None


@final
class Cell:
    """Every object that one place makes. Its contents are in the store, under keys `(cell, slot)`.

    `custom` marks an instance of a class of the agent's. `vault` counts the `map` calls around its making.
    """

    __slots__ = ("custom", "detail", "kind", "number", "site", "tags", "vault")
    _numbers = itertools.count()

    def __init__(
        self, kind: Kind, detail: Detail, custom: bool, vault: int, site: object, tags: tuple[Any, ...]
    ) -> None:
        self.kind, self.detail, self.custom, self.vault, self.site, self.tags = kind, detail, custom, vault, site, tags
        self.number = next(self._numbers)

    def __repr__(self) -> str:
        return f"<{self.kind} {id(self):x}>"

    @property
    def scope(self) -> LexicalScope:
        """Of a function or a generator, or of the class that a `super()` starts after."""
        assert type(self.detail) is LexicalScope
        return self.detail

    @property
    def info(self) -> ClassInfo:
        """Of a class."""
        assert type(self.detail) is ClassInfo
        return self.detail

    @property
    def origin(self) -> Origin:
        """Of a request."""
        assert type(self.detail) is Origin
        return self.detail

    @property
    def variety(self) -> str:
        return self.detail if type(self.detail) is str else ""


Atom = Scalar | Lib | Record | Handle | Cell
Value = frozenset[Atom]
Slots = dict[Slot, Value]
EMPTY: Value = frozenset()


class Temporary:
    """Owns slots that nothing can read once it is `done`, such as the local variables of one call."""

    __slots__ = ("done",)

    def __init__(self) -> None:
        self.done = False


# The kinds of cell. A blob is plain data of unknown shape, so it stands for all of its own parts too.
CONTAINERS: frozenset[Kind] = frozenset({"list", "tuple", "set", "dict"})
BLOBS: frozenset[Kind] = frozenset({"data", "package"})
ITERATORS: frozenset[Kind] = frozenset({"lazy", "generator", "stream"})
CALLABLES: frozenset[Kind] = frozenset({"function", "class", "bound", "partial", "wrapper", "getter"})
NUMBERS = frozenset({"int", "float", "bool", "number"})  # kinds of scalar
KINDS: dict[str, Kind] = {
    "builtins.list": "list",
    "builtins.tuple": "tuple",
    "builtins.set": "set",
    "builtins.frozenset": "set",
    "builtins.dict": "dict",
    "collections.deque": "list",
    "collections.Counter": "dict",
    "collections.OrderedDict": "dict",
    "collections.defaultdict": "dict",
}

GLOBALS: Final = "globals"  # owns the session's variables
SESSION: Final = "session"  # owns what else is the same everywhere


def of(atom: Atom) -> Value:
    return frozenset((atom,))


def constant(value: Any) -> Value:
    return frozenset((Scalar(type(value).__name__, value),))


PLAIN, STR, BYTES, INT, NUMBER, BOOL = (of(Scalar(kind)) for kind in ("any", "str", "bytes", "int", "number", "bool"))
NONE_ATOM = Scalar("NoneType", None)
NONE = of(NONE_ATOM)
PATH = of(Scalar("path"))
ONE = constant(1)  # a cell's COUNT
MANY = ONE | constant(2)

_MOST_EXACT = 16


def join(one: Value, other: Value) -> Value:
    if one is other or not other:
        return one
    if not one:
        return other
    both = one | other
    return both if len(both) <= _MOST_EXACT else _bounded(one, both)


def _bounded(old: Value, both: Value) -> Value:
    """A large value takes no new constants or traces, so that every chain of joins ends."""
    if len(both) == len(old):
        return old
    return old | {_coarse(atom) for atom in both - old}


def _coarse(atom: Atom) -> Atom:
    if type(atom) is Handle and atom.ended and atom.ended.snippet:
        return Handle(atom.type, frozenset(), None, Origin(atom.ended.request, atom.ended.snippet))
    return widen(atom)


def widen(atom: Atom) -> Atom:
    if type(atom) is Scalar:
        return atom if atom.value is UNKNOWN or atom.value is None else Scalar(atom.kind)
    if type(atom) is Handle and atom.trace:
        return Handle(atom.type, atom.origins)
    return atom


def union(values: Iterable[Value]) -> Value:
    both = EMPTY.union(*values)
    return both if len(both) <= _MOST_EXACT else frozenset(map(_coarse, both))


def sole(value: Value) -> Atom | None:
    """The atom of a value that has exactly one, or None."""
    if len(value) == 1:
        for atom in value:
            return atom
    return None


def literal(value: Value) -> Any:
    """The one constant that a value is, or UNKNOWN."""
    atom = sole(value)
    return atom.value if type(atom) is Scalar and atom.is_constant else UNKNOWN


def whole_numbers(value: Value) -> list[int]:
    return [atom.value for atom in value if type(atom) is Scalar and type(atom.value) is int]


def in_order(atoms: Collection[T]) -> Collection[T]:
    """A set's own order follows addresses, and the first finding at a place is the one that the model reads."""
    return atoms if len(atoms) < 2 else sorted(atoms, key=_rank)


def _rank(atom: object) -> tuple[int, str, int]:
    if type(atom) is Cell:
        return atom.number, "", 0
    if type(atom) is Handle:
        return -1, atom.type, -atom.ended.line if atom.ended else 0
    return -1, atom.path if type(atom) is Lib else "", 0


def cells(value: Value, *kinds: Kind) -> list[Cell]:
    found = [atom for atom in value if type(atom) is Cell and atom.kind in kinds]
    return found if len(found) < 2 else sorted(found, key=_rank)


def is_only(value: Value, *kinds: Kind) -> bool:
    """Whether a value is certain to be a cell of one of the kinds, unless it is None."""
    found = False
    for atom in value:
        if type(atom) is Cell and atom.kind in kinds:
            found = True
        elif type(atom) is not Scalar or atom.value is not None:
            return False
    return found


class Args:
    """The arguments of a call. `starred` and `star_keywords` are what a `*` or `**` of unknown length may give.

    `direct` marks the call that the source spells out. `loose` means that a keyword may be absent.
    """

    __slots__ = ("direct", "keywords", "loose", "positional", "star_keywords", "starred")

    def __init__(self, *positional: Value, starred: Value | None = None) -> None:
        self.positional = list(positional)
        self.keywords: dict[str, Value] = {}
        self.starred = starred
        self.star_keywords: Value | None = None
        self.direct = self.loose = False

    @property
    def is_exact(self) -> bool:
        """Whether the call has just the arguments that are listed."""
        return self.starred is None and self.star_keywords is None and not self.loose

    def at(self, index: int, name: str = "") -> Value:
        """An argument by position or keyword. It is empty if there is none."""
        if index < len(self.positional):
            return self.positional[index]
        return self.named(name) or self.starred or EMPTY

    def named(self, name: str) -> Value:
        return self.keywords.get(name) or (name and self.star_keywords) or EMPTY

    def given(self) -> list[Value]:
        return [*self.positional, *self.keywords.values(), *filter(None, (self.starred, self.star_keywords))]

    def spread(self) -> list[Value]:
        return self.positional if self.starred is None else [*self.positional, self.starred]

    def with_positional(self, positional: list[Value]) -> Args:
        changed = Args(*positional, starred=self.starred)
        changed.keywords, changed.star_keywords = self.keywords, self.star_keywords
        changed.direct, changed.loose = self.direct, self.loose
        return changed

    def after(self, first: Value) -> Args:
        return self.with_positional([first, *self.positional])

    def rest(self, start: int = 1) -> Args:
        return self.with_positional(self.positional[start:])

    def indirect(self) -> Args:
        changed = self.with_positional(self.positional)
        changed.direct = False
        return changed
