"""The places in an object. The store maps an owner and one of these to a value."""

from __future__ import annotations

import enum
from typing import Final, final

from msgspec import Struct


@final
class Part(enum.Enum):
    """What the analysis keeps about an object for itself. Agent code has no name for these."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and the store hashes a slot at every step

    COUNT = enum.auto()  # ONE or MANY, once the cell exists
    SHAPE = enum.auto()  # the cell's other slots, but ITEMS and KEYS. Only `Store.shape` reads it
    ITEMS = enum.auto()  # items at unknown positions
    KEYS = enum.auto()
    LENGTH = enum.auto()  # of a sequence
    ORDER = enum.auto()  # of a dict: all of its keys, as one constant
    CLASS = enum.auto()
    SELF = enum.auto()
    FUNCTION = enum.auto()
    CONTENT = enum.auto()
    ANY_ATTRIBUTE = enum.auto()  # what was assigned under a computed name
    # Of a class
    MEMBERS = enum.auto()  # of an enum
    DATACLASS = enum.auto()  # holds the decorator's `kw_only`
    # Of an iterator
    SOURCE_COUNT = enum.auto()
    POSITION = enum.auto()  # how many items have been taken
    PICK = enum.auto()  # which of its sources' items it gives, as the bounds of a slice
    STARTED = enum.auto()  # whether a reader has got its header
    GENERATOR = enum.auto()  # among the arguments of a generator's body: the generator itself
    HELD = enum.auto()  # the handles that a suspended generator has read
    SENT = enum.auto()
    RETURNED = enum.auto()
    # Of an ExitStack
    OPEN_AT = enum.auto()  # how many scopes were open when its `with` began, or None outside it
    HAS_SCOPES = enum.auto()
    MANAGERS = enum.auto()
    # Of the session
    RAISED = enum.auto()  # the exceptions that a handler may catch
    FAILED_LOOKUP = enum.auto()  # not empty if something since the last `try` may raise KeyError or IndexError
    FILES = enum.auto()  # the handle that `open` goes through
    SKIPPED_CALLS = enum.auto()  # not empty once a snippet's calls were not followed, so no size is certain
    SCRATCH = enum.auto()  # not empty once the code has asked `tempfile` for a place, which needs no block


@final
class Item(Struct, frozen=True):
    """The item at a constant position or key."""

    key: object


@final
class Default(Struct, frozen=True):
    """Of a function: a parameter's default."""

    parameter: str


@final
class Captured(Struct, frozen=True):
    """Of a function: the cell of an outer variable."""

    variable: str


@final
class Base(Struct, frozen=True):
    """Of a class."""

    index: int


@final
class Source(Struct, frozen=True):
    """Of a lazy iterator: what it takes its items from."""

    index: int


Slot = Part | Item | Default | Captured | Base | Source | str  # a `str` is an attribute, or a variable

COUNT: Final = Part.COUNT
SHAPE: Final = Part.SHAPE
ITEMS: Final = Part.ITEMS
KEYS: Final = Part.KEYS
LENGTH: Final = Part.LENGTH
CLASS: Final = Part.CLASS
SELF: Final = Part.SELF
FUNCTION: Final = Part.FUNCTION
CONTENT: Final = Part.CONTENT
