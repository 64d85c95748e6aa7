"""Functions that a snippet defines and never calls. They must hold for any arguments."""

from __future__ import annotations

from collections.abc import Mapping

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.objects import functions
from tacit.checker.proofs.obligations import refined
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import classes, linear, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import CAPABILITIES, WHERE, Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import footprints


def check_all(m: Machine) -> None:
    while pending := [function for node, function in m.defined.items() if node not in m.entered]:
        texts = [summaries.summary(each.node) for each in pending]
        named = {name for text in texts for name in (*text.free, *text.attributes)}
        # Callers first: a helper that one of them calls is then checked with what that caller knows.
        function = next((each for each in pending if each.name not in named), pending[-1])
        m.entered.add(function.node)
        with m.using(state=s.State(m.state.store, m.state.path)):
            if typehints.is_refined(m, function):
                refined.verify(m, function, function.node)
            else:
                _check_unrefined(m, function)


def _check_unrefined(m: Machine, function: v.Function) -> None:
    """Look for faults in a function that this snippet defines and never calls. Its calls are still checked."""
    reach = footprints.Footprint.of(m, function.node, function.frame)
    if not (reach.is_refined or reach.names_api):
        return
    count, earlier = len(m.obligations), set(m.linear_handles)
    with refined.hypothetically(m, m.state.path), m.using(assume_integers=True, owing={WHERE, CAPABILITIES}):
        bound = refined.any_arguments(m, function)
        _assume_fields(m, function, bound)
        result = functions.enter(m, function, bound, function.node)
        returned = {
            getattr(case, "term", None) for each in getattr(result, "items", [result]) for case in v.cases(each)
        }
        linear.settle(m, only=[term for term in m.linear_handles if term not in earlier and term not in returned])
    m.obligations[count:] = [each for each in m.obligations[count:] if each.premise is True and each.code != "tainted"]


def _assume_fields(m: Machine, function: v.Function, bound: Mapping[str, Value]) -> None:
    """Take `self`, and each parameter whose type is a dataclass, to be as its constructor demands."""
    types = {**dict(zip(bound, [function.frame.owner], strict=False)), **typehints.hints_of(m, function)}
    for name, value in bound.items():
        if isinstance(cls := types.get(name), v.Class) and isinstance(value, v.Opaque):
            hints = {field: hint for field, (hint, _) in classes.fields_of(cls).items()}
            fields = {field: m.get_attribute(value, field, function.node) for field in hints}
            for field, hint in hints.items():
                for where in typehints.wheres_of(hint):
                    m.assume(t.and_(*refined.holds(m, where, fields[field], fields)))
