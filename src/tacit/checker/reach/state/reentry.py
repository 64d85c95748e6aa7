"""The one cycle of the first pass, made explicit.

An interpreter is recursive: sorting a list calls a function, which runs statements, which sort a list. So a rule in a
low folder sometimes needs one above it. It never imports that rule. It calls one of these methods on the machine, and
`interpreter.py` binds each to its rule.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from tacit.checker.reach.state.store import Delta
from tacit.checker.reach.state.values import Args, Cell, Kind, Slots, Value


class Reentry(ABC):
    @abstractmethod
    def evaluate(self, node: Any, /) -> Value:
        """An expression."""

    @abstractmethod
    def run(self, body: list[ast.stmt], /) -> None:
        """A block of statements."""

    @abstractmethod
    def run_body(self, function: Cell, bound: Slots, consumer: Callable[[Value], None] | None, /) -> Delta | None:
        """The body of one of the agent's functions, in a frame of its own."""

    @abstractmethod
    def call(self, callee: Value, args: Args, node: Any, /) -> Value:
        """`callee(*args)`."""

    @abstractmethod
    def call_method(self, value: Value, name: str, args: Args, node: Any, /, *, native: bool = False) -> Value:
        """`value.name(*args)`. With `native`, what the agent's classes define is passed over."""

    @abstractmethod
    def call_unknown(
        self,
        args: Args,
        node: Any,
        /,
        *,
        receiver: Cell | None = None,
        keeps: bool = True,
        absorbs: bool = False,
        stateful: bool = False,
        title: str = "",
        kind: Kind = "data",
    ) -> Value:
        """A call of library code that has no model. It is the safe answer wherever a rule has no better one."""

    @abstractmethod
    def get_attribute(self, value: Value, name: str, node: Any, /) -> Value:
        """`value.name`."""

    @abstractmethod
    def set_attribute(self, owner: Value, name: str, value: Value | None, node: Any, /) -> None:
        """`owner.name = value`, or with None `del owner.name`."""

    @abstractmethod
    def items(self, value: Value, node: Any, /, *, consume: bool = True) -> Value:
        """All that iterating over a value may give."""
