"""Makes a method of a tool: its signature from the schema, and its contracts from the operator's rules."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, msgpack

from tacit.capabilities.gateway.names import python_names
from tacit.capabilities.gateway.rules import Rules, reads
from tacit.capabilities.gateway.schemas import Reader, Schema, fits
from tacit.capabilities.gateway.tools import Tool
from tacit.contracts.capability import mark
from tacit.contracts.context import Classified

_FREE_FORM = "arguments"  # the one parameter of a tool that takes anything, and names nothing
_LONGEST_DEFAULT = 500


class BadRule(ValueError):
    def __init__(self, pattern: str, cause: str) -> None:
        super().__init__(f"tools[{json.dumps(pattern)}].requires: {cause}")


class _Argument(Struct, frozen=True):
    name: str  # as the server spells it
    schema: Schema
    annotation: Any
    default: Any  # inspect.Parameter.empty if the agent must give it
    is_guarded: bool
    takes_none: bool


class Method:
    """What is sent for an argument that a rule reads is exactly what the rule saw, so no default can slip past."""

    def __init__(self, tool: Tool, name: str, rules: Rules, blank: Callable[[Any], Any]) -> None:
        self.tool, self.name, self._rules, self._blank = tool, name, rules, blank
        self._root = tool.input_schema
        fields = Reader(self._root).fields(self._root)
        names = python_names(fields)
        self._check_rules({names[each]: schema for each, (schema, _) in fields.items()})
        guarded = rules.guarded()
        self._arguments = {
            names[each]: self._argument(each, names[each], schema, required, names[each] in guarded)
            for each, (schema, required) in fields.items()
        }
        self._is_free_form = not fields and bool(self._root.get("additionalProperties", "properties" not in self._root))
        self.is_classified = "classified" in rules.labels
        self.publishes = "publishes" in rules.labels

    def functions(self) -> Iterator[Callable[..., Any]]:
        """The method, and where Python cannot spell the tool's own name, a twin for `getattr`."""
        yield self._function(self.name, self._blank(self._doc()), listed=True)
        if self.tool.name != self.name and not self.tool.name.startswith("_"):
            yield self._function(self.tool.name, "", listed=False)

    def payload(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the server gets them."""
        sent = dict(given.get(_FREE_FORM) or {}) if self._is_free_form else {}
        for name, argument in self._arguments.items():
            value = given.get(name, argument.default)
            if argument.is_guarded and not (
                argument.takes_none if value is None else fits(value, argument.schema, self._root)
            ):
                shape = Reader(self._root).sketch(argument.schema)
                raise TypeError(f"{self.name}(): a rule reads {name}, so it must be exactly {shape}")
            if argument.is_guarded or (name in given and (value is not None or argument.takes_none)):
                sent[argument.name] = value
        try:
            text = json.dumps(sent, allow_nan=False, ensure_ascii=False).encode()
            if json.loads(text) != sent:
                raise TypeError("the keys of a dict must be text")
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"{self.name}(): the arguments cannot be sent as JSON: {error}") from None
        return sent

    def _check_rules(self, schemas: dict[str, Schema]) -> None:
        for pattern, rule in self._rules.by_pattern.items():
            for name, field in reads(rule.requires) if rule.requires else ():
                if name not in schemas:
                    known = ", ".join(schemas) or "none"
                    raise BadRule(pattern, f"the tool {self.tool.name!r} has no argument {name!r}; it has: {known}")
                if field and field not in Reader(self._root).fields(schemas[name]):
                    raise BadRule(pattern, f"the argument {name!r} of {self.tool.name!r} has no field {field!r}")

    def _argument(self, name: str, spelled: str, schema: Schema, required: bool, is_guarded: bool) -> _Argument:
        reader, empty = Reader(self._root), inspect.Parameter.empty
        default = next((each["default"] for each in reader.options(schema) if "default" in each), empty)
        default = default if self._can_show(default) else empty
        takes_none = fits(None, schema, self._root)
        if not is_guarded:
            annotation = reader.annotation(schema, nullable=None if required else True)
            default = empty if required else None if default is empty else default
            return _Argument(name, schema, annotation, default, False, takes_none)
        # To most servers None means "use your default", which a rule that never speaks of None has not allowed.
        takes_none = takes_none and self._rules.expects_none(spelled)
        if required or not fits(default, schema, self._root) or (default is None and not takes_none):
            default = empty
        return _Argument(name, schema, reader.annotation(schema, nullable=takes_none), default, True, takes_none)

    def _can_show(self, default: Any) -> bool:
        """A default goes to the model and into the sandbox, so it must be short, portable and no secret."""
        try:
            return len(msgpack.encode(default)) <= _LONGEST_DEFAULT and bool(self._blank(default) == default)
        except (TypeError, OverflowError, ValueError):
            return False

    def _function(self, name: str, doc: str, *, listed: bool) -> Callable[..., Any]:
        def call(capability: Any, /, **given: Any) -> Any:
            return capability._call(self, given)

        keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [
            inspect.Parameter(spelled, keyword, default=each.default, annotation=each.annotation)
            for spelled, each in self._arguments.items()
        ]
        if self._is_free_form:
            parameters = [inspect.Parameter(_FREE_FORM, keyword, default=None, annotation=dict[str, Any] | None)]
        parameters.sort(key=lambda each: each.default is not each.empty)
        # The result is Any whatever the server declares, since proofs would rely on its type.
        returns = Classified[Any] if self.is_classified else Any
        signature = inspect.Signature([inspect.Parameter("self", keyword), *parameters], return_annotation=returns)
        vars(call)["__signature__"], call.__doc__ = signature, doc
        aliases = {f"#{index}": each.name for index, each in enumerate(parameters)}
        aliases |= {each.name: spelled for spelled, each in self._arguments.items() if not each.is_guarded}
        return mark(
            name=name,
            listed=listed,
            aliases={alias: spelled for alias, spelled in aliases.items() if alias not in self._arguments},
            requires=self._rules.requirements(),
            raises_flags=self._rules.flag_effects(),
        )(call)

    def _doc(self) -> str:
        parts = [self.tool.description]
        for name, argument in self._arguments.items():
            reader = Reader(self._root)
            shape, said = reader.sketch(argument.schema), argument.schema.get("description")
            details = [*([shape] if "{" in shape else []), *([said] if isinstance(said, str) and said else [])]
            parts += [f"[{name}: {'; '.join(details)}]"] if details else []
        if output := self.tool.output_schema:
            fields = Reader(output).fields(output)
            shape = Reader(output).sketch(fields["result"][0] if fields.keys() == {"result"} else output)
            parts += [f"[returns {shape}]"] if shape != "Any" else []
        return " ".join(filter(None, parts))
