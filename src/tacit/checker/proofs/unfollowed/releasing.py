"""Values that the prover stops following. The code among them is kept as the session's callbacks."""

from __future__ import annotations

from typing import Any, assert_never

from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import classes, linear, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.python import mutation
from tacit.checker.python.scopes import scope_of
from tacit.checker.python.special_methods import CONSTRUCTING, is_special

# What can set a callback off: only what the first pass reports, any call or iteration, or any use of an unknown value.
NAMED, CALL, USE = range(3)


def release(m: Machine, value: Value) -> None:
    """From now on, unknown code may have the value."""
    match value:
        case v.Container(term) | v.Instance(term):
            _share(m, term)
            if isinstance(value, v.Instance):
                release_methods(m, value.cls)
        case v.Handle(term, name):
            linear.forbid(m, value, m.statement, "stored or handed to code that the checker cannot follow")
            _keep_callback(m, name, v.NULL, NAMED)
        case v.Tuple(parts):
            for part in parts:
                release(m, part)
        case v.Contents():
            for sample in s.flattened(s.samples(value)):
                if isinstance(sample, v.Sample):
                    release(m, sample.value)
        case v.Either(_, yes, no):
            release(m, yes)
            release(m, no)
        case v.Function() | v.Class() if typehints.has_precondition(m, value):
            typehints.refuse_as_value(m, value, m.statement)
        case v.Function(node):
            _keep_callback(m, node, value, CALL)
        case v.Class():
            release_methods(m, value)
            for name in CONSTRUCTING:
                release(m, value.find(name) or v.NULL)
        case v.Partial(callee, args, keywords):
            release(m, v.Tuple((callee, *args, *(each for _, each in keywords))))
        case v.Method(receiver, name):
            release(m, receiver)
            if name in mutation.CONTAINER_METHODS:
                _keep_callback(m, v.Method, v.NULL, CALL)
        case v.Library(name):
            if summaries.is_mutator(name):
                _keep_callback(m, v.Method, v.NULL, CALL)
        case v.ApiFunction(operation):
            _keep_callback(m, operation, v.NULL, NAMED)
        case v.Lazy():
            _release_iterator(m, value)
        case v.Where() | v.Hint():
            if typehints.mentions_where(value):
                help = "Write it in the annotation, or give its type a plain name."
                m.refuse("refinement", m.statement, "a Where goes where the checker cannot follow it", help)
        case _:
            if not isinstance(value, v.Atomic | v.Opaque | v.Unresolved | v.Note):
                assert_never(value)


def _release_iterator(m: Machine, lazy: v.Lazy) -> None:
    m.state.store[lazy.term, s.STARTED] = v.TRUE
    match lazy.maker, lazy.parts:
        case "expression", (node, _, source, _):
            _keep_callback(m, node, lazy, CALL)
            release(m, source)
        case "generator" | "manager", (function, arguments):
            _keep_callback(m, (function.node,), lazy, CALL)
            release(m, v.Tuple(tuple(each for each in arguments.values() if not isinstance(each, v.Handle))))
        case _, parts:
            release(m, v.Tuple(parts))


def _share(m: Machine, term: Any) -> None:
    if term.op == "object" and term not in m.session.shared:
        m.session.shared[term] = None
        m.release_ages.append(term.newest)
        m.step(len(m.state.store) // 100)
        for held in [value for (owner, _), value in m.state.store.items() if owner is term]:
            release(m, held)


def release_methods(m: Machine, cls: v.Class) -> None:
    called_back = classes.has_active_base(cls)
    for each in cls.lineage():
        for name, member in each.members.items():
            if not isinstance(member, v.Function):
                if not isinstance(member, v.Class | v.Hint):
                    release(m, member)
            elif name not in CONSTRUCTING:
                implicit = is_special(name) or member.style in v.PROPERTIES
                trigger = USE if implicit and name != "__call__" else CALL if implicit or called_back else NAMED
                _keep_callback(m, member.node, member, trigger)


def _keep_callback(m: Machine, key: Any, code: Value, trigger: int) -> None:
    """Each piece of code is kept once. If it comes again with other variables, they are all taken as unknown."""
    earlier, earlier_trigger = m.session.callbacks.get(key, (code, -1))
    first, latest = closure_of(earlier), closure_of(code)
    if first and latest and first[1].kind == "anonymous":
        first[1].originals[latest[1]] = None
    if not _same_closure(earlier, code):
        for closure in (earlier, code):
            _release_captured(m, closure)
        code = _anonymous(code, [each[1] for each in (first, latest) if each])
    elif earlier_trigger < trigger:
        code = earlier
    else:
        return
    m.session.callbacks[key] = code, max(trigger, earlier_trigger)
    m.release_ages.append(0)


def release_inner_functions(m: Machine, node: Any, frame: s.Frame) -> None:
    """A function that is not followed may have made closures, which can later do whatever it could."""
    _keep_callback(m, ("inside", node), v.Function(node, frame, {}, {}, None), CALL)


def closure_of(code: Value) -> tuple[Any, s.Frame, Any] | None:
    match code:
        case v.Function(node, frame, defaults):
            return node, frame, defaults
        case v.Lazy(_, "expression", (node, frame, source, _)):
            return node, frame, {"": source}
        case v.Lazy(_, _, (function, arguments)):
            return function.node, function.frame, arguments
    return None


def _same_closure(earlier: Value, code: Value) -> bool:
    one, other = closure_of(earlier), closure_of(code)
    return not one or not other or one[1].kind == "anonymous" or one == other


def _release_captured(m: Machine, code: Value) -> None:
    if closure := closure_of(code):
        node, frame, given = closure
        keys = [key for name in summaries.summary(node).free if (key := frame.key(name))[0] != s.GLOBALS]
        for value in [*given.values(), *(m.state.store.get(key) for key in keys)]:
            if not isinstance(value, v.Function | v.Class | v.Handle | v.Hint | None):
                release(m, value)


def _anonymous(code: Any, originals: list[s.Frame]) -> Value:
    closure: Any = closure_of(code)
    node, frame, given = closure
    root = frame
    while root.parent:
        root = root.parent
    captured = frozenset(name for name in summaries.summary(node).free if frame.key(name)[0] != s.GLOBALS)
    blank = s.Frame(root, captured)
    blank.kind, blank.scope, blank.originals = "anonymous", scope_of(node), dict.fromkeys(originals)
    unknown: dict[str, Value] = {name: v.opaque() for name in given}
    if isinstance(code, v.Function):
        return v.Function(code.node, blank, unknown, code.hints, code.snippet, code.style)
    if code.maker == "expression":
        return v.Lazy(code.term, code.maker, (node, blank, v.opaque(), *code.parts[3:]))
    function = code.parts[0]
    return v.Lazy(code.term, code.maker, (v.Function(node, blank, {}, function.hints, function.snippet), unknown))
