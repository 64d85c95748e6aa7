"""What pydantic's `Field` and validators say of a tool's parameter. A plain call would not apply them."""

from __future__ import annotations

import inspect
import typing
from typing import Any

from tacit.contracts import shapes


def is_constrained(parameter: inspect.Parameter) -> bool:
    return _needs_pydantic(parameter.default) or _needs_pydantic(parameter.annotation)


def _needs_pydantic(hint: Any) -> bool:
    cls = hint if isinstance(hint, type) else type(hint)
    return shapes.is_pydantics_own(cls) or any(map(_needs_pydantic, typing.get_args(hint)))


class Constraint:
    def __init__(self, tool: str, parameter: inspect.Parameter) -> None:
        import pydantic

        self._name = parameter.name
        default = ... if parameter.default is parameter.empty else parameter.default
        self._model = pydantic.create_model(f"{tool}({parameter.name})", value=(parameter.annotation, default))
        self.description = self._model.model_fields["value"].description
        default = shapes.defaults_of(self._model)["value"]
        self.parameter = parameter.replace(default=parameter.empty if default is shapes.REQUIRED else default)

    def value_in(self, arguments: dict[str, Any]) -> Any:
        """Raises ValueError."""
        return shapes.build(self._model, {"value": arguments[self._name]} if self._name in arguments else {}).value
