"""The method resolution order. Each pass brings its own kind of class, and a library's is the real one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from tacit.checker.python import library

C = TypeVar("C", bound=Hashable)

# A library class that has this passes the call on, so it does not hide a later class's.
_COOPERATIVE = "__init_subclass__"


def library_order(path: str) -> list[type]:
    """That of a library's class, less `object`. It is empty for a class that the checker cannot import."""
    found = library.resolve(path)
    found = getattr(found, "__origin__", found)  # typing.List stands for list
    return list(found.__mro__[:-1]) if isinstance(found, type) else []


def resolution_order(cls: C, bases: Iterable[Sequence[C | type]]) -> list[C | type]:
    """C3 linearization, from the order of each base in turn.

    Library classes take part, since one that two bases share changes the order of the agent's own around it.
    """
    orders = [list(order) for order in bases if order]
    if len(orders) < 2:
        return [cls, *(orders[0] if orders else ())]
    pending = [*orders, [order[0] for order in orders]]
    merged: list[C | type] = [cls]
    while pending:
        heads = [order[0] for order in pending]
        # Where no head is free, Python refuses the class, or has dropped a base that `Generic[T]` made redundant.
        free = next((head for head in heads if not any(head in order[1:] for order in pending)), heads[0])
        merged.append(free)
        pending = [rest for order in pending if (rest := [each for each in order if each != free])]
    return merged


def hides(library_class: type, name: str) -> bool:
    """Whether a search for `name` ends at this class."""
    return name in vars(library_class) and name != _COOPERATIVE
