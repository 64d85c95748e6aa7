"""Asks policy what the literals of a call say about it."""

from __future__ import annotations

import itertools
from typing import Any

from tacit.checker.reach.objects import ordered
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import NONE, Args, Atom, Cell, Handle, Location, Scalar, Trace, Value, of
from tacit.contracts.api import Operation
from tacit.contracts.forecast import UNKNOWN, Use

_MOST_ALTERNATIVES = 8
_LONGEST_TRACE = 4
_DENIALS = ("PermissionError", "OSError", "Exception", "BaseException")


def consult(
    m: Machine, operation: Operation, receiver: Handle | None, bound: dict[str, Value], args: Args, node: Any
) -> Trace | None:
    """Report what is certain to be refused, note the effects, and return the call's trace if it has one."""
    before = receiver.trace if receiver else None
    if (receiver and not before) or not m.store.live:
        return None
    is_open = args.starred is not None or args.star_keywords is not None
    choices = {
        parameter.name: [UNKNOWN]
        if is_open and parameter.name in bound and parameter.name not in args.keywords and index >= len(args.positional)
        else _alternatives(m, bound[parameter.name])
        if parameter.name in bound
        else [parameter.default]
        for index, parameter in enumerate(operation.parameters)
    }
    combinations = list(itertools.islice(itertools.product(*choices.values()), _MOST_ALTERNATIVES + 1))
    if len(combinations) > (_MOST_ALTERNATIVES if operation.is_request else 1):
        combinations = [tuple(each[0] if len(each) == 1 else UNKNOWN for each in choices.values())]
    uses = [
        Use(operation.owner, operation.name, dict(zip(choices, each, strict=True)), before.use if before else None)
        for each in combinations
    ]
    traces = [_trace(m, use, before.length + 1 if before else 1, node) for use in uses]
    for trace in traces:
        m.findings.effects.update(dict.fromkeys(trace.forecast.effects))
    # A program that catches the denial of an operation has planned for it.
    if all(trace.forecast.refusals for trace in traces) and (operation.is_request or not m.is_caught(*_DENIALS)):
        for refusal in (each for trace in traces for each in trace.forecast.refusals):
            m.report("policy", node, refusal.message, refusal.help, topic=refusal.message, grant=refusal.grant)
        if not all(refusal.grant for trace in traces for refusal in trace.forecast.refusals):
            return None
    return traces[0] if len(traces) == 1 and traces[0].length <= _LONGEST_TRACE else None


def _trace(m: Machine, use: Use, length: int, node: Any) -> Trace:
    known = m.traces.setdefault(node, [])
    m.spend(len(known) // 4)
    for trace in known:
        if trace.use == use:
            return trace
    known.append(Trace(use, length, m.world.foresee(use)))
    return known[-1]


def _alternatives(m: Machine, value: Value, depth: int = 0) -> list[object]:
    if not value or len(value) > _MOST_ALTERNATIVES or depth > 2:
        return [UNKNOWN]
    found = [each for atom in value for each in _arguments(m, atom, depth)]
    return [UNKNOWN] if any(each is UNKNOWN for each in found) else sorted(found, key=repr) if len(found) > 1 else found


def _arguments(m: Machine, atom: Atom, depth: int) -> list[object]:
    if type(atom) is Scalar:
        return [atom.value.text if type(atom.value) is Location else atom.value]
    if type(atom) is Handle and atom.trace:
        return [atom.trace.use]
    if type(atom) is Cell and (parts := ordered.positions(m, of(atom))) is not None:
        choices = [_alternatives(m, part or NONE, depth + 1) for part in parts]
        if sum(len(each) > 1 for each in choices) > 1:
            choices = [each if len(each) == 1 else [UNKNOWN] for each in choices]
        return [list(each) for each in itertools.product(*choices)]
    return [UNKNOWN]
