"""Writes declarations as the lines of a stub file.

A description can come from a stranger's server. So each is one quoted string, and the harness's own remarks are
comments, which a description cannot start.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from tacit.contracts.api import TAINTED, ErrorType, HandleType, Operation, Parameter, RecordType, Type
from tacit.terminal import one_line

# Brief leaves out the types that a reader would guess, and cuts long descriptions.
Detail = Literal["brief", "full"]

_DESCRIPTION_LENGTH = {"brief": 400, "full": 8000}
_INDEX_LENGTH = 2000
_SHORT_PARAMETERS = 16
_INDENT = "  "


def listed(operations: Iterable[Operation]) -> list[Operation]:
    return [operation for operation in operations if operation.listed and not operation.hidden]


def handle_lines(handle: HandleType, detail: Detail) -> list[str]:
    members = [
        *_fields(handle.fields),
        *operation_lines(listed(handle.operations.values()), detail),
    ]
    return [*_handle_head(handle, detail), *(_INDENT + line for line in members)]


def index_lines(handle: HandleType) -> list[str]:
    names = ", ".join(operation.name for operation in listed(handle.operations.values()))
    if len(names) > _INDEX_LENGTH:
        names = names[:_INDEX_LENGTH].rpartition(", ")[0] + ", and more"
    hint = f'# An index. Before a call, read the topic "{handle.name}.METHOD", or "{handle.name}" for all.'
    return [*_handle_head(handle, "brief"), _INDENT + hint, _INDENT + names]


def record_line(record: RecordType, detail: Detail, *, is_dict: bool = False) -> str:
    extras = ", ".join(name + signature for name, signature in record.extras.items())
    optional = f"optional: {', '.join(record.defaults)}" if record.defaults else ""
    members = [*_fields(record.fields), extras, optional]
    if record.members:
        members = [f"{name} = {value!r}" for name, value in record.members.items()]
    base = "(Enum)" if record.members else "(TypedDict)" if is_dict else ""
    return f"class {record.name}{base}: {'; '.join(filter(None, members))}{_described(record.doc, detail)}"


def error_line(error: ErrorType, detail: Detail) -> str:
    return f"class {error.name}({error.base}){_described(error.doc, detail)}"


def option_lines(operations: Iterable[Operation], detail: Detail) -> list[str]:
    """What each `**Options` of these operations stands for."""
    groups: dict[str, dict[str, None]] = {}
    for operation in operations:
        for parameter in operation.parameters:
            if parameter.group and parameter.listed:
                groups.setdefault(parameter.group, {})[_parameter(parameter, detail)] = None
    return [f"# **{name}, all optional: {', '.join(members)}" for name, members in groups.items()]


def operation_lines(operations: Iterable[Operation], detail: Detail) -> list[str]:
    """Operations that differ only in name share a line, and those with the same contract share its heading."""
    sections: dict[str, dict[tuple[str | None, str], list[str]]] = {"": {}}
    for operation in operations:
        parameters = None if operation.is_property else _parameters(operation, detail)
        shape = parameters, _ending(operation, detail)
        sections.setdefault(_contract(operation, detail), {}).setdefault(shape, []).append(operation.name)
    lines = []
    for contract, shapes in sections.items():
        signatures = [_calls(names, parameters) + ending for (parameters, ending), names in shapes.items()]
        lines += [f"# {contract}:", *(_INDENT + line for line in signatures)] if contract else signatures
    return lines


def _handle_head(handle: HandleType, detail: Detail) -> list[str]:
    lines = [f"class {handle.name}:{_described(handle.doc, detail)}"]
    if handle.linear:
        enders = " or ".join(["`with`", *(f"{each.name}()" for each in handle.operations.values() if each.ends)])
        lines.append(f"{_INDENT}# linear: end it once, by {enders}; a helper may borrow it, and nothing may store it")
    if handle.state:
        state = ", ".join(f"self.{name} = {value!r}" for name, value in handle.state.items())
        lines.append(f"{_INDENT}# for contracts, it starts with {state}")
    return lines


def _fields(fields: dict[str, Type]) -> list[str]:
    return [f"{', '.join(alike)}: {kind}" for kind, alike in groupby(fields, fields.get)]


def _calls(names: list[str], parameters: str | None) -> str:
    if parameters is None:
        return ", ".join(names)
    if names == ["__truediv__"]:
        return f"self / {parameters}"
    if len(parameters) <= _SHORT_PARAMETERS:
        return ", ".join(f"{name}({parameters})" for name in names)
    return f"{' | '.join(names)}({parameters})"


def _parameters(operation: Operation, detail: Detail) -> str:
    shown = [parameter for parameter in operation.parameters if parameter.listed]
    positional = [_parameter(each, detail) for each in shown if not each.keyword_only]
    keywords = [_parameter(each, detail) for each in shown if each.keyword_only and not each.group]
    groups = dict.fromkeys(f"**{each.group}" for each in shown if each.group)
    return ", ".join([*positional, *(["*", *keywords] if keywords else []), *groups])


def _parameter(parameter: Parameter, detail: Detail) -> str:
    kinds = list(parameter.type.args if parameter.type.kind == "union" else [parameter.type])
    kinds = [Type("any")] if Type("any") in kinds else kinds
    default = "" if parameter.required or parameter.group else f"={parameter.default!r}"
    if detail == "brief":
        if not parameter.required and parameter.default is None:
            kinds = [kind for kind in kinds if kind.kind != "none"]
        is_text = {kind.kind for kind in kinds} in ({"str"}, {"str", "handle"})
        shown_by_default = parameter.default is not None and [kind.kind for kind in kinds] != ["literal"]
        if is_text or shown_by_default or not kinds:
            return parameter.name + default
    return f"{parameter.name}: {' | '.join(map(str, kinds))}{default}"


def _ending(operation: Operation, detail: Detail) -> str:
    result = f": {operation.returns}" if operation.is_property else f" -> {operation.returns}"
    remarks = "; ".join(_remarks(operation))
    result = "" if operation.returns.kind == "none" else result
    return result + _described(operation.doc, detail) + (f"  # {remarks}" if remarks else "")


def _contract(operation: Operation, detail: Detail) -> str:
    return "; ".join(_clauses(operation, detail))


def _clauses(operation: Operation, detail: Detail) -> Iterator[str]:
    for requirement in operation.requires:
        reason = _described(requirement.help, detail) if detail == "full" else ""
        yield f"{'asks the user unless' if requirement.ask else 'requires'} `{requirement.predicate}`{reason}"
    for effect in operation.raises_flags:
        verb = "taints" if effect.flag == TAINTED else f"sets {effect.flag}()"
        yield verb if effect.when == "True" else f"{verb} if `{effect.when}`"
    if operation.classified_by:
        yield f"with {operation.classified_by}, the result is Classified"


def _remarks(operation: Operation) -> Iterator[str]:
    yield from (f"ensures `{predicate}`" for predicate in operation.ensures)
    yield from (f"sets `self.{name} = {value}`" for name, value in operation.sets.items())
    if operation.pure:
        yield "allowed inside `map`"


def _described(description: str, detail: Detail) -> str:
    text, room = " ".join(description.split()), _DESCRIPTION_LENGTH[detail]
    text = text if len(text) <= room else text[:room] + "..."
    return ' "' + one_line(text.replace("\\", "\\\\").replace('"', '\\"')) + '"' if text else ""
