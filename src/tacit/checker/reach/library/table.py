"""How a model is registered. `names` has the functions of `module` that it stands for, with spaces between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import Args, Value

Model = Callable[[Machine, Args, Any], Value]
TABLE: dict[str, Model] = {}


def define(module: str, names: str, model: Model) -> None:
    TABLE.update(dict.fromkeys([f"{module}.{name}" for name in names.split()], model))


def models(module: str, names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        define(module, names, model)
        return model

    return register
