"""Values that the prover stops following, and all that code it does not follow may do with them."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.proofs import (
    functions,
    heap,
    iteration,
    linear,
    loops,
    objects,
    operations,
    refined,
    syntax,
    typehints,
)
from tacit.checker.proofs import state as s
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import CAPABILITIES, WHERE, Machine
from tacit.checker.proofs.values import Value
from tacit.contracts.api import Operation

# What can set loose code off: only what the first pass reports, any call or iteration, or any use of an unknown value.
NAMED, CALL, USE = range(3)
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "__init_subclass__")
# Python calls these unasked, as in an f-string or a set, even on an object that the prover still follows.
_UNASKED = frozenset(f"__{name}__" for name in ("eq", "format", "hash", "index", "ne", "repr", "reversed", "str"))
_INERT_BASES = ("abc.", "enum.", "typing.", "object", "Exception")


def release(m: Machine, value: Value) -> None:
    """From now on, unknown code may have the value."""
    match value:
        case v.Box(term) | v.Instance(term):
            _share(m, term)
            if isinstance(value, v.Instance):
                _loosen_methods(m, value.cls)
        case v.Handle(term, name):
            linear.forbid(m, value, m.statement, "stored or handed to code that the checker cannot follow")
            _loosen(m, name, v.NULL, NAMED)
        case v.Tuple(parts) | v.Contents(tuple() as parts):
            for part in parts:
                release(m, part)
        case v.Contents(None, samples):
            for sample in s.flattened(samples):
                if isinstance(sample, v.Sample):
                    release(m, sample.value)
        case v.Either(_, yes, no):
            release(m, yes)
            release(m, no)
        case v.Function() | v.Class() if refined.has_precondition(m, value):
            refined.refuse_as_value(m, value, m.statement)
        case v.Function(node):
            _loosen(m, node, value, CALL)
        case v.Class():
            _loosen_methods(m, value)
            for name in _CONSTRUCTORS:
                release(m, value.find(name) or v.NULL)
        case v.Partial(callee, args, keywords):
            release(m, v.Tuple((callee, *args, *(each for _, each in keywords))))
        case v.Method(receiver, name):
            release(m, receiver)
            if name in syntax.MUTATING_METHODS:
                _loosen(m, v.Method, v.NULL, CALL)
        case v.Library(name) if name.rpartition(".")[2] in syntax.MUTATING_FUNCTIONS | syntax.MUTATING_METHODS:
            _loosen(m, v.Method, v.NULL, CALL)
        case v.ApiFunction(operation):
            _loosen(m, operation, v.NULL, NAMED)
        case v.Lazy(_, "expression", (node, *_)):
            _loosen(m, node, value, CALL)
            release(m, value.parts[2])
        case v.Lazy(_, "generator" | "manager", (function, arguments)):
            _loosen(m, (function.node,), value, CALL)
            release(m, v.Tuple(tuple(each for each in arguments.values() if not isinstance(each, v.Handle))))
        case v.Lazy(_, _, parts):
            release(m, v.Tuple(parts))
        case v.Where() | v.Hint() if typehints.mentions_where(value):
            message = "a Where goes where the checker cannot follow it"
            m.refuse("refinement", m.statement, message, "Write it in the annotation, or give its type a plain name.")


def _share(m: Machine, term: Any) -> None:
    if term.op == "object" and term not in m.session.shared:
        m.session.shared[term] = None
        m.losses.append(term.newest)
        m.step(len(m.state.store) // 100)
        for held in [value for (owner, _), value in m.state.store.items() if owner is term]:
            release(m, held)


def has_active_base(cls: v.Class) -> bool:
    """Whether a library class that it extends may call its methods, or keep data of its own."""
    bases = [base for each in cls.lineage() for base in each.bases if not isinstance(base, v.Class | v.Hint)]
    names = [base.name if isinstance(base, v.Library) else "" for base in bases]
    return any(not (name.startswith(_INERT_BASES) or name.endswith("Error")) for name in names)


def _loosen_methods(m: Machine, cls: v.Class) -> None:
    called_back = has_active_base(cls)
    for each in cls.lineage():
        for name, member in each.members.items():
            if not isinstance(member, v.Function):
                if not isinstance(member, v.Class | v.Hint):
                    release(m, member)
            elif name not in _CONSTRUCTORS:
                implicit = (name.startswith("__") and name.endswith("__")) or member.style in ("property", "setter")
                trigger = USE if implicit and name != "__call__" else CALL if implicit or called_back else NAMED
                _loosen(m, member.node, member, trigger)


def _loosen(m: Machine, key: Any, code: Value, trigger: int) -> None:
    """Each piece of code is kept once. If it comes again with other variables, they are all taken as unknown."""
    earlier, earlier_trigger = m.session.loose.get(key, (code, -1))
    if not _same_closure(earlier, code):
        for closure in (earlier, code):
            _release_captured(m, closure)
        code = _anonymous(code)
    elif earlier_trigger < trigger:
        code = earlier
    else:
        return
    m.session.loose[key] = code, max(trigger, earlier_trigger)
    m.losses.append(0)


def loosen_inner(m: Machine, node: Any, frame: s.Frame) -> None:
    """A function that is not followed may have made closures, which can later do whatever it could."""
    _loosen(m, ("inside", node), v.Function(node, frame, {}, {}, None), CALL)


def _closure(code: Value) -> tuple[Any, s.Frame, Any] | None:
    match code:
        case v.Function(node, frame, defaults):
            return node, frame, defaults
        case v.Lazy(_, "expression", (node, frame, source, _)):
            return node, frame, {"": source}
        case v.Lazy(_, _, (function, arguments)):
            return function.node, function.frame, arguments
    return None


def _same_closure(earlier: Value, code: Value) -> bool:
    one, other = _closure(earlier), _closure(code)
    return not one or not other or one[1].kind == "anonymous" or one == other


def _release_captured(m: Machine, code: Value) -> None:
    if closure := _closure(code):
        node, frame, given = closure
        keys = [key for name in syntax.summary(node).free if (key := frame.key(name))[0] != s.GLOBALS]
        for value in [*given.values(), *(m.state.store.get(key) for key in keys)]:
            if not isinstance(value, v.Function | v.Class | v.Handle | v.Hint | None):
                release(m, value)


def _anonymous(code: Any) -> Value:
    closure: Any = _closure(code)
    node, frame, given = closure
    root = frame
    while root.parent:
        root = root.parent
    captured = frozenset(name for name in syntax.summary(node).free if frame.key(name)[0] != s.GLOBALS)
    blank = s.Frame(root, captured)
    blank.kind = "anonymous"
    unknown: dict[str, Value] = {name: v.opaque() for name in given}
    if isinstance(code, v.Function):
        return v.Function(code.node, blank, unknown, code.hints, code.snippet, code.style)
    if code.maker == "expression":
        return v.Lazy(code.term, code.maker, (node, blank, v.opaque(), *code.parts[3:]))
    function = code.parts[0]
    return v.Lazy(code.term, code.maker, (v.Function(node, blank, {}, function.hints, function.snippet), unknown))


def expose(m: Machine, value: Value, node: ast.AST) -> None:
    """A library looks at the value and keeps nothing, which runs code only if the agent has special methods."""
    if isinstance(value, v.Int | v.Bool | v.Real | v.Str | v.Null | v.Record | v.Handle):
        return
    if has_special_methods(m):
        if not isinstance(value, v.Function | v.Class):
            release(m, value)
        stir(m, node, USE)


def has_special_methods(m: Machine) -> bool:
    names = (name for cls in m.session.classes.values() for name in cls.members)
    return any(name.startswith("__") and name not in (*_CONSTRUCTORS, "__slots__") for name in names)


def stir(m: Machine, node: ast.AST, event: int = CALL) -> None:
    """Any loose code may run here, any number of times."""
    if m.stirring or not m.session.loose or m.state.dead:
        return
    threshold = CALL if event == CALL else USE
    owing: list[Value] = []
    for key, (code, trigger) in list(m.session.loose.items()):
        m.step()
        if trigger >= threshold and key is v.Method:
            heap.forget_reachable(m)
        elif trigger >= threshold and (closure := _closure(code)):
            reach = Reach.of(m, closure[0], closure[1])
            reach.apply(m)
            if WHERE in m.owing and (
                reach.is_refined or (isinstance(code, v.Function) and refined.is_refined(m, code))
            ):
                owing.append(code)
    m.may_raise()
    if owing:
        with m.using(stirring=True, owing={WHERE}):
            _run_any(m, owing, node)


def fall_back(m: Machine, node: ast.AST, direct: bool = False) -> None:
    """Allow for the operations that the first pass saw at `node`, and that the prover has not followed there."""
    targets = m.calls.direct.get(node) if direct and isinstance(node, ast.Call) else m.calls.indirect.get(node)
    if not targets or CAPABILITIES not in m.owing or m.state.dead:
        return
    loose, found = m.session.loose, list[Any]()
    for target in sorted(targets, key=lambda each: (getattr(each, "lineno", 0), getattr(each, "title", ""))):
        if isinstance(target, Operation):
            if direct or target in loose or target.owner in loose:
                found.append(target)
        elif target not in m.active:
            codes = [loose[key][0] for key in (target, (target,)) if key in loose]
            if not codes and isinstance(target, ast.FunctionDef) and target.name in _UNASKED:
                codes = [
                    each for _, each in objects.methods_named(m, target.name) if getattr(each, "node", None) is target
                ]
            for code in codes:
                closure = _closure(code)
                if closure and Reach.of(m, closure[0], closure[1]).uses_capabilities(m):
                    found.append(code)
    if found:
        with m.using(owing={CAPABILITIES}):
            _run_any(m, found, node)


def call_back(m: Machine, args: functions.Arguments, node: ast.AST) -> functions.Arguments:
    """For a library call that is done with its callbacks when it returns. Gives the arguments less those."""
    callbacks = [each for each in args.together().items if isinstance(each, v.Function)]
    if callbacks:
        _run_any(m, callbacks, node)
    positional = [v.NULL if each in callbacks else each for each in args.positional]
    keywords = {name: v.NULL if each in callbacks else each for name, each in args.keywords.items()}
    return functions.Arguments(positional, keywords, args.open)


def _run_any(m: Machine, codes: list[Any], node: ast.AST) -> None:
    def run(code: Any) -> None:
        if isinstance(code, Operation):
            operations.perform(m, code, v.opaque(), functions.Arguments.unknown(), node)
            return
        if isinstance(code, v.Function):
            code = functions.call(m, code, functions.Arguments.unknown(), node)
        if isinstance(code, v.Lazy):
            iteration.drain(m, code, node)
        else:
            release(m, code)

    def one_round() -> None:
        for code in codes:
            m.maybe(lambda code=code: run(code))  # type: ignore[misc]

    loops.any_number_of_times(m, one_round)


class Reach:
    """A function with all those that it names, taken together."""

    def __init__(self, m: Machine, node: syntax.Scope, frame: s.Frame) -> None:
        self.parts: list[tuple[syntax.Scope, s.Frame]] = [(node, frame)]
        self.reads: dict[s.Key, None] = {}
        self.is_refined = self.is_recursive = False
        self._capabilities: bool | None = None
        seen = {(node, frame)}
        for part, scope in self.parts:
            m.step(3)
            facts = syntax.summary(part)
            keys = [scope.key(name) for name in facts.free]
            self.reads |= dict.fromkeys(keys)
            named = [each for key in keys for each in v.cases(m.state.store.get(key, v.NULL))]
            classes = m.session.classes.values()
            named += [member for cls in classes for name, member in cls.members.items() if name in facts.attributes]
            self.is_refined |= "Where" in facts.free or "Where" in facts.attributes
            for value in named:
                self.is_refined |= typehints.mentions_where(value) or refined.is_refined(m, value)
                members = [value.find(name) for name in _CONSTRUCTORS] if isinstance(value, v.Class) else [value]
                for member in members:
                    if isinstance(member, v.Function):
                        self.is_recursive |= member.node is node
                        if (member.node, member.frame) not in seen:
                            seen.add((member.node, member.frame))
                            self.parts.append((member.node, member.frame))
            self.is_refined |= scope.kind == "anonymous" and not m.session.refined.keys().isdisjoint(facts.free)
        self.summaries = [syntax.summary(part) for part, _ in self.parts]
        self.has_effects = any(each.mutates or each.writes or each.stored_attributes for each in self.summaries)

    @staticmethod
    def of(m: Machine, node: syntax.Scope, frame: s.Frame) -> Reach:
        if (node, frame) not in m.reaches:
            m.reaches[node, frame] = Reach(m, node, frame)
        found: Reach = m.reaches[node, frame]
        return found

    def uses_capabilities(self, m: Machine) -> bool:
        if self._capabilities is None:
            api, own = m.world.api, {part for part, _ in self.parts}
            methods = {name for handle in api.handles.values() for name in handle.operations}
            self._capabilities = any(
                not methods.isdisjoint(each.attributes) or not api.functions.keys().isdisjoint(each.free)
                for each in self.summaries
            ) or (
                bool(m.calls.direct or m.calls.indirect)
                and any(
                    not own >= {*m.calls.indirect.get(node, ()), *m.calls.direct.get(node, ())}  # type: ignore[call-overload]
                    for part in own
                    for node in ast.walk(part)
                )
            )
        return self._capabilities

    def apply(self, m: Machine) -> None:
        """Forget all that the code could change."""
        store = m.state.store
        for key in self.reads:
            value = store.get(key)
            if isinstance(value, v.Class):
                _loosen_methods(m, value)
            elif not isinstance(value, v.Function | v.Hint | v.Where | v.Handle | v.Library | None):
                release(m, value)
        if not self.has_effects:
            return
        for (_, frame), facts in zip(self.parts, self.summaries, strict=True):
            for name in sorted(facts.writes):
                keys = [frame.key(name), (s.GLOBALS, name)] if name in facts.global_names else [frame.key(name)]
                if frame.kind == "anonymous":
                    keys += [key for key in store if key[1] == name and isinstance(key[0], int)]
                for key in keys:
                    release(m, store.get(key, v.NULL))
                    store[key] = v.opaque()
            heap.forget_attributes(m, facts.stored_attributes)
        if any(each.mutates for each in self.summaries):
            heap.forget_reachable(m)
        if any("setattr" in each.free for each in self.summaries):
            heap.forget_attributes(m, None)
