"""What the prover knows of a value: one of the variants of `Value`."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct, structs

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.python import inheritance
from tacit.contracts.api import Operation
from tacit.contracts.forecast import Use

GETTER = "property getter"  # among a setter's defaults

if TYPE_CHECKING:
    from tacit.checker.proofs.state.store import Frame, Path


_MOST_PARTS = _LONGEST_PATH = 4096


class Int(Struct, frozen=True):
    term: Term


class Bool(Struct, frozen=True):
    term: Term


class Real(Struct, frozen=True):
    """A float, or a number that may be one. It can be compared exactly, but its arithmetic rounds."""

    term: Term
    whole: Term = False  # it is an int after all
    nan: Term = False


class Str(Struct, frozen=True):
    term: Term


class Location(Struct, frozen=True):
    """A `pathlib` path that is made of constants."""

    text: str


class Null(Struct, frozen=True):
    pass


class Opaque(Struct, frozen=True):
    """Anything at all, known by its identity."""

    term: Term


class Record(Struct, frozen=True):
    term: Term
    type: str


class Tuple(Struct, frozen=True):
    items: tuple[Value, ...]


class Range(Struct, frozen=True):
    start: Term
    stop: Term
    step: Term


class Container(Struct, frozen=True):
    """A container. Its length and contents are in the store, under its identity."""

    term: Node
    kind: str  # "list", "set", "dict", "counter", or "growing" for a dict that makes missing values
    frozen: bool = False  # a tuple or a frozenset, for which `+=` and its kind make a new one


class Class(Struct, frozen=True, eq=False):
    node: ast.ClassDef
    members: dict[str, Value]
    bases: tuple[Value, ...]
    fields: dict[str, tuple[Value | None, Value | None]]  # annotated names, each with its hint and default
    generated: bool = False  # its fields are its constructor's parameters
    unplaced: frozenset[str] = frozenset()  # the fields that take no positional argument
    order: list[Class | type] = []  # the method resolution order. A `type` is a library's real class

    def __post_init__(self) -> None:
        self.order.extend(inheritance.resolution_order(self, map(_order_of, self.bases)))

    def lineage(self) -> list[Class]:
        """Itself, and the agent's classes that it derives from."""
        return [each for each in self.order if isinstance(each, Class)]

    def find(self, name: str, after: Class | None = None) -> Value | None:
        """None also if a library's class has the name first."""
        for each in self.order[self.order.index(after) + 1 :] if after else self.order:
            if not isinstance(each, Class):
                if inheritance.hides(each, name):
                    break
            elif name in each.members:
                return each.members[name]
        return None


def _order_of(base: Value) -> Sequence[Class | type]:
    if isinstance(base, Class):
        return base.order
    name = base.name if isinstance(base, Library) else base.base if isinstance(base, Hint) else ""
    return inheritance.library_order(name if "." in name else f"builtins.{name}")


class Instance(Struct, frozen=True):
    term: Node
    cls: Class


class Handle(Struct, frozen=True):
    term: Node
    type: str
    use: Use | None = None
    linear: bool = False

    def __hash__(self) -> int:
        return hash(self.term)


class Function(Struct, frozen=True, eq=False):
    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: dict[str, Value]
    hints: dict[str, Value]  # by parameter, and "return"
    snippet: object
    style: str = ""  # the decorator that it has, if that is one that the prover models

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else "the lambda"


class Partial(Struct, frozen=True):
    """A callable with its first arguments, such as a method with its receiver."""

    callee: Value
    args: tuple[Value, ...]
    keywords: tuple[tuple[str, Value], ...] = ()


class Method(Struct, frozen=True):
    """A method of something that the agent did not define."""

    receiver: Value
    name: str


class Library(Struct, frozen=True):
    """A built-in, a module or something in one, by its dotted name."""

    name: str


class ApiFunction(Struct, frozen=True):
    operation: Operation


class Lazy(Struct, frozen=True, eq=False):
    """An iterator whose code has yet to run: a generator, or `map`, `zip` and their kind."""

    term: Node
    maker: str
    parts: tuple[Any, ...]


class Where(Struct, frozen=True, eq=False):
    parameters: tuple[str, ...]
    body: ast.expr
    function: Function
    optional: bool = False  # None is exempt


class Hint(Struct, frozen=True):
    """An evaluated annotation."""

    base: str
    parts: tuple[Value, ...] = ()
    wheres: tuple[Where, ...] = ()


class Unresolved(Struct, frozen=True, eq=False):
    """A string annotation that names something that does not exist yet."""

    node: ast.expr


class Either(Struct, frozen=True):
    test: Term
    yes: Value
    no: Value


class Sample(Struct, frozen=True, eq=False):
    """Something that a container may hold. Variables numbered in `born` differ from one such item to the next."""

    value: Value
    path: Path | None = None  # what held when it was put in
    born: tuple[range, ...] = ()


class Growing:
    """The items that a loop puts in a container. While the loop is being analysed only their shape is known."""

    def __init__(self, shape: Any) -> None:
        self.shape, self.read = shape, False
        self.samples: tuple[Sample | Growing, ...] | None = None


class Contents(Struct, frozen=True):
    """What a container holds: exactly `exact`, or else any number of items that are each like one of `samples`."""

    exact: tuple[Value, ...] | None = None
    samples: tuple[Sample | Growing, ...] = ()


class Note(Struct, frozen=True):
    """Words for a diagnostic."""

    text: str


# These hold no other value and no code, so there is nothing in them to lose track of.
Atomic: TypeAlias = Int | Bool | Real | Str | Location | Null | Range | Record
Callee: TypeAlias = Function | Partial | Method | Class | ApiFunction
Annotation: TypeAlias = Where | Hint | Unresolved
Internal: TypeAlias = Contents | Note  # in the store, and never the value of an expression
# A dispatch whose default would not be safe ends in `assert_never`, so mypy names it when a variant is added.
Value: TypeAlias = (
    Atomic | Callee | Annotation | Internal | Opaque | Tuple | Container | Instance | Handle | Library | Lazy | Either
)

NULL, TRUE, FALSE = Null(), Bool(True), Bool(False)
EMPTY = Contents(())
PROPERTIES = ("property", "cached_property", "setter")  # among the styles of a function
NUMBERS = (Int, Bool, Real)
NATURAL = "natural"  # the shape of an int that is plainly not negative
INTEGER_SHAPES = (Int, Bool, NATURAL)


def opaque() -> Opaque:
    return Opaque(t.variable(t.INT))


def forgotten() -> Opaque:
    """What an earlier snippet has set, when the prover no longer knows it. A diagnostic says so."""
    return Opaque(t.field(t.variable(t.INT), "forgotten"))


def is_forgotten(value: Value) -> bool:
    return isinstance(value, Opaque) and isinstance(value.term, Node) and value.term.args[1:] == ("forgotten",)


def any_int() -> Int:
    return Int(t.variable(t.INT))


def natural(low: int = 0) -> Node:
    return t.variable(t.INT, low)


def any_bool() -> Bool:
    return Bool(t.variable(t.BOOL))


def any_float(may_be_nan: bool = True) -> Real:
    return Real(t.variable(t.REAL), False, may_be_nan and t.variable(t.BOOL))


def any_str(shortest: int = 0) -> Str:
    text = t.variable(t.INT)
    text.axiom = t.le(shortest, t.text_length(text))
    return Str(text)


def like(value: Value) -> Sample:
    """Items of which no more is known than of this fresh value."""
    return Sample(value, None, (range(min(_serials(value), default=t.serial()), t.serial()),))


def _serials(value: Value) -> list[int]:
    if isinstance(value, Tuple):
        return [number for item in value.items for number in _serials(item)]
    if isinstance(value, Either):
        return [*_serials(Bool(value.test)), *_serials(value.yes), *_serials(value.no)]
    term = getattr(value, "term", None)
    return [term.newest] if isinstance(term, Node) else []


def anything() -> Contents:
    return Contents(None, (like(opaque()),))


def constant(value: object) -> Value:
    match value:
        case None:
            return NULL
        case bool():
            return Bool(value)
        case int():
            return Int(value) if value.bit_length() < 4000 else any_int()
        case float() if math.isfinite(value):
            return Real(Fraction(value))
        case float():
            return Real(0, False, True) if math.isnan(value) else Real(Fraction(2**4096 if value > 0 else -(2**4096)))
        case str():
            return Str(value)
        case PurePosixPath() if len(str(value)) <= _LONGEST_PATH:
            return Location(str(value))
        case tuple() | list():
            return Tuple(tuple(map(constant, value)))
    return opaque()


NOT_CONSTANT: Any = object()


def literal(value: Value) -> Any:
    """The Python value, or NOT_CONSTANT."""
    match value:
        case Null():
            return None
        case Int(term) | Bool(term) | Str(term) if not isinstance(term, Node):
            return term
        case Real(Fraction() | int() as term, False, False) if -(2**1024) < term < 2**1024:
            return float(term)
        case Tuple(items):
            found = tuple(map(literal, items))
            return NOT_CONSTANT if any(item is NOT_CONSTANT for item in found) else found
    return NOT_CONSTANT


def cases(value: Value) -> list[Value]:
    return [*cases(value.yes), *cases(value.no)] if isinstance(value, Either) else [value]


def is_huge(value: Value) -> bool:
    """`pair = (pair, pair)`, again and again, is small in memory, but a walk through it would never end."""
    pending: list[object] = [value]
    for count, part in enumerate(pending):
        if count > _MOST_PARTS:
            return True
        if type(part) is tuple:
            pending += part
        elif isinstance(part, Tuple | Either | Partial | Method | Lazy | Hint):
            pending += structs.astuple(part)
        elif type(part) is dict:
            pending += part.values()
    return False


def as_int(value: Value) -> Term | None:
    if isinstance(value, Bool):
        return t.ite(value.term, 1, 0)
    return value.term if isinstance(value, Int) else None


def shape_of(value: Value) -> Any:
    """What survives when a value is replaced by any other of its type. None is no type at all."""
    match value:
        case Int(term) if t.lower_bound(term) >= 0:
            return NATURAL
        case Int() | Bool() | Str():
            return type(value)
        case Real(_, whole, nan):
            return Real, whole is False, nan is False
        case Record(_, name):
            return Record, name, frozenset()  # with the truth of those fields of which it is known
        case Handle(_, name, _, linear):
            return Handle, name, linear
        case Tuple(items):
            return (Tuple, *map(shape_of, items))
        case Container(_, kind):
            return Container, kind
        case Either(_, yes, no):
            return join_shapes(shape_of(yes), shape_of(no))
    return Opaque


def join_shapes(one: Any, other: Any) -> Any:
    if one == other or other is None:
        return one
    if one is None:
        return other
    heads = [shape[0] if isinstance(shape, tuple) else shape for shape in (one, other)]
    if Real in heads and all(head in (Real, *INTEGER_SHAPES) for head in heads):
        reals = [shape if isinstance(shape, tuple) else (Real, False, True) for shape in (one, other)]
        return Real, reals[0][1] and reals[1][1], reals[0][2] and reals[1][2]
    if all(head in INTEGER_SHAPES for head in heads):
        return Int if Int in heads else NATURAL
    if heads == [Record, Record] and one[1] == other[1]:
        return Record, one[1], one[2] & other[2]
    if heads == [Tuple, Tuple] and len(one) == len(other):
        return (Tuple, *map(join_shapes, one[1:], other[1:]))
    if heads == [Container, Container] and one[1] == other[1] and len(one) == len(other):
        return (Container, one[1], *map(join_shapes, one[2:], other[2:]))
    linear = [shape for shape, head in zip((one, other), heads, strict=True) if head is Handle and shape[2]]
    return linear[0] if linear else Opaque


def of_shape(shape: Any) -> Value:
    """A fresh value. A container comes back opaque, since it has no place in the store."""
    if shape is NATURAL:
        return Int(natural())
    if shape in (Int, Bool, Str):
        return any_int() if shape is Int else any_bool() if shape is Bool else any_str()
    if isinstance(shape, tuple):
        head, *rest = shape
        if head is Real:
            term, whole = t.variable(t.REAL), not rest[0] and t.variable(t.BOOL)
            term.axiom = t.implies(whole, t.eq(term, t.variable(t.INT)))
            return Real(term, whole, not rest[1] and t.variable(t.BOOL))
        if head is Record:
            term = t.variable(t.INT)
            term.axiom = t.and_(*(t.eq(t.flag(t.field(term, name)), truth) for name, truth in sorted(rest[1])))
            return Record(term, rest[0])
        if head is Handle:
            return Handle(t.variable(t.INT), rest[0], None, rest[1])
        if head is Tuple:
            return Tuple(tuple(map(of_shape, rest)))
    return opaque()


class Arguments(Struct):
    positional: list[Value]
    keywords: dict[str, Value] = {}
    open: bool = False  # there may be others, of which nothing is known
    named: bool = True  # and those may be keywords

    @staticmethod
    def unknown() -> Arguments:
        return Arguments([], {}, True)

    def after(self, *first: Value) -> Arguments:
        return Arguments([*first, *self.positional], self.keywords, self.open, self.named)

    def together(self) -> Tuple:
        return Tuple((*self.positional, *self.keywords.values()))
