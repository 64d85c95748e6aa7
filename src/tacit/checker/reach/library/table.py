"""How a model is registered. In these tables one key may hold several names, with spaces between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import Args, Value

Model = Callable[[Machine, Args, Any], Value]
T = TypeVar("T")
TABLE: dict[str, Model] = {}


def words(names: str) -> frozenset[str]:
    return frozenset(names.split())


def by_word(table: dict[str, T]) -> dict[str, T]:
    return {name: entry for names, entry in table.items() for name in names.split()}


def define(table: dict[str, Model]) -> None:
    """Each key starts with a module: "heapq: nlargest nsmallest"."""
    for key, model in table.items():
        module, _, names = key.partition(": ")
        TABLE.update({f"{module}.{name}": model for name in names.split()})


def models(module: str, names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        define({f"{module}: {names}": model})
        return model

    return register
