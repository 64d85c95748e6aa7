"""The one cycle of the second pass, made explicit.

A rule in a low folder sometimes needs one above it: a length may call `__len__`, which runs statements. It never
imports that rule. It calls one of these methods on the machine, and `interpreter.py` binds each to its rule.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable

from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.state.values import Arguments, Container, Lazy, Value
from tacit.contracts.api import Operation


class Reentry(ABC):
    @abstractmethod
    def evaluate(self, node: ast.expr, /, callee: bool = False) -> Value:
        """An expression. A refined function may only be named as a `callee`."""

    @abstractmethod
    def test(self, node: ast.expr, /) -> Term:
        """When an expression is true."""

    @abstractmethod
    def run_block(self, block: list[ast.stmt], /) -> None:
        """A block of statements."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, /) -> None:
        """`target = value`."""

    @abstractmethod
    def call(self, callee: Value, args: Arguments, node: ast.AST, /) -> Value:
        """`callee(*args)`."""

    @abstractmethod
    def perform(self, operation: Operation, receiver: Value | None, args: Arguments, node: ast.AST, /) -> Value:
        """A call of a capability, with the proofs that it owes."""

    @abstractmethod
    def get_attribute(self, target: Value, name: str, node: ast.AST, /) -> Value:
        """`target.name`."""

    @abstractmethod
    def iterate(self, value: Value, body: Callable[[Value], None], node: ast.AST, /) -> None:
        """Run `body` on each item."""

    @abstractmethod
    def collect(self, value: Value, node: ast.AST, /) -> Container:
        """`list(value)`."""

    @abstractmethod
    def drain(self, lazy: Lazy, node: ast.AST, /) -> None:
        """Run any part of an iterator that something else controls."""

    @abstractmethod
    def release(self, value: Value, /) -> None:
        """From now on, unknown code may have the value. It is the safe answer wherever a rule has no better one."""
