"""Making an instance of a class of the agent's, and the attributes of anything."""

from __future__ import annotations

import ast
import math
from pathlib import PurePosixPath

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.objects import comparisons, containers, functions, operators
from tacit.checker.proofs.obligations import operations, refined
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import classes, heap, linear, names
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks, releasing
from tacit.checker.python import mutation

_CONSTANTS = {f"math.{name}": getattr(math, name) for name in ("e", "inf", "nan", "pi", "tau")}
_CONSTANTS |= {"os.sep": "/", "os.path.sep": "/"}


def construct(m: Machine, cls: v.Class, args: Arguments, node: ast.AST) -> Value:
    instance = v.Instance(heap.new_object(m), cls)
    if isinstance(maker := cls.find("__new__"), v.Function):
        m.release(m.call(maker, args.after(cls), node))
    if classes.fields_of(cls):
        fill(m, cls, instance, args, node)
    elif initializer := cls.find("__init__"):
        m.call(initializer, args.after(instance), node)
    else:
        m.release(args.together())
    if cls.find("__new__") or classes.extends(cls, "enum.") or classes.has_active_base(cls):
        m.release(instance)
        if cls.find("__new__") or classes.extends(cls, "enum."):
            return v.opaque()
    return instance


def fill(m: Machine, cls: v.Class, instance: Value, args: Arguments, node: ast.AST) -> Value:
    """The generated `__init__`."""
    fields = classes.fields_of(cls)
    placed = [name for name in fields if not any(name in each.unplaced for each in cls.lineage())]
    given = dict(zip(placed, args.positional, strict=False)) | args.keywords
    for name, (_, default) in fields.items():
        if name not in given:
            given[name] = default if default and not args.open else v.opaque()
    hints = {name: hint for name, (hint, _) in fields.items() if hint}
    texts = functions.argument_texts(placed[: len(args.positional)], node)
    refined.check_arguments(m, cls.node.name, hints, given, node, texts)
    for name, value in given.items():
        store(m, instance, name, value, node)
    operators.special(m, instance, "__post_init__", node, open=True)
    return v.NULL


def get(m: Machine, target: Value, name: str, node: ast.AST) -> Value:
    match target:
        case v.Either():
            return m.each_case(target, lambda case: get(m, case, name, node))
        case v.Instance() | v.Opaque() if name == "__class__":
            return m.call(v.Library("type"), Arguments([target]), node)
        case v.Location(text) if name in ("name", "stem", "suffix", "parent"):
            return v.constant(getattr(PurePosixPath(text), name))
        case v.Library("tacit"):
            return names.preloaded(m, name) or v.opaque()
        case v.Library(module):
            dotted = f"{module}.{name}"
            return v.constant(_CONSTANTS[dotted]) if dotted in _CONSTANTS else v.Library(dotted)
        case v.Handle() | v.Record():
            return operations.member(m, target, name, node)
        case v.Instance(term, cls):
            member = cls.find(name)
            if isinstance(member, v.Function) and member.style in v.PROPERTIES:
                return bind(m, member, target, cls, node)
            if found := m.state.store.get((term, f".{name}")):
                return m.narrow(found)
            if member and _is_settled(m, cls, name, member):
                return bind(m, member, target, cls, node)
            if member or cls.find("__getattr__") or classes.is_foreign(cls) or name.startswith("__"):
                m.release(v.Tuple((target, member or v.NULL)))
            return _unknown_attribute(m, term, name, node)
        case v.Class() if (member := target.find(name)) and _is_settled(m, target, name, member):
            return bind(m, member, None, target, node)
        case v.Class(_, members) if isinstance(members.get(name), v.Int | v.Str) and classes.extends(target, "enum."):
            return _enum_member(m, target, members[name])
        case v.Class():
            if not name.startswith("__"):
                m.release(target.find(name) or v.NULL)
            return v.opaque()
        case v.Lazy(_, "super", (v.Class() as owner, receiver)):
            return _inherited(m, owner, receiver, name, node)
        case v.Null():
            m.require(name.startswith("__"))
        case v.Container() if m.frame.sealed and heap.is_mapping(target):  # a contract reads a key as a field
            is_absent = comparisons.contains(m, target, v.constant(name), node) is False
            return v.opaque() if is_absent else containers.read(m, target, v.constant(name), node)
        case v.Str() | v.Container() | v.Int() | v.Real() | v.Tuple() | v.Location():
            return v.Method(target, name)
        case v.Opaque(term):
            return _opaque_attribute(m, target, term, name, node)
        case v.Function() if name in ("__name__", "__qualname__", "__doc__"):
            return v.opaque() if name == "__doc__" else v.any_str(1)
        case v.Function(style="cached") if name.startswith("cache_"):
            return v.Library("repr")
    m.release(target)
    return v.opaque()


def _enum_member(m: Machine, cls: v.Class, value: Value) -> Value:
    term = t.variable(t.INT)
    if classes.extends(cls, "enum.IntEnum") or classes.extends(cls, "enum.StrEnum") or classes.has_active_base(cls):
        m.assume(t.eq(term, heap.identity(m, value)))
    if not (cls.find("__new__") or cls.find("__init__")):
        m.state.store[term, ".value"] = value
    return v.Opaque(term)


def _is_settled(m: Machine, cls: v.Class, name: str, member: Value) -> bool:
    return not m.session.may_be_assigned(name) and (isinstance(member, v.Function) or not classes.extends(cls, "enum."))


def bind(m: Machine, member: Value, receiver: Value | None, cls: v.Class, node: ast.AST) -> Value:
    if isinstance(member, v.Instance) and member.cls.find("__get__"):
        m.release(v.Tuple((member, receiver or v.NULL)))
        callbacks.may_run(m, node)
        return v.opaque()
    if isinstance(member, v.Opaque) and receiver:
        m.release(receiver)
    if not isinstance(member, v.Function) or member.style == "staticmethod":
        return member
    if member.style == "classmethod":
        return v.Partial(member, (cls,))
    if receiver is None:
        return member
    if member.style == "setter":
        getter = member.defaults.get(v.GETTER)
        return bind(m, getter, receiver, cls, node) if getter else v.opaque()
    if member.style in v.PROPERTIES:
        return m.call(member, Arguments([receiver]), node)
    return v.Partial(member, (receiver,))


def _inherited(m: Machine, owner: v.Class, receiver: Value, name: str, node: ast.AST) -> Value:
    cls = receiver.cls if isinstance(receiver, v.Instance) else receiver
    if not (isinstance(cls, v.Class) and owner in cls.lineage()):
        cls = owner
        if any(len(each.bases) > 1 and owner in each.lineage()[1:] for each in m.session.classes.values()):
            return _opaque_attribute(m, receiver, heap.identity(m, receiver), name, node)  # a sibling may come next
    later = cls.lineage()[cls.lineage().index(owner) + 1 :]
    maker = next((each for each in later if each.generated or name in each.members), None)
    if name == "__init__" and maker and name not in maker.members:
        return v.Method(v.Tuple((maker, receiver)), name)
    if member := cls.find(name, after=owner):
        return bind(m, member, receiver, cls, node)
    if name != "__init__" or classes.has_active_base(cls):
        m.release(receiver)
    return v.Library(f"object.{name}")


def _opaque_attribute(m: Machine, target: Value, term: t.Term, name: str, node: ast.AST) -> Value:
    named = classes.methods_named(m, name)
    is_field = any(name in record.fields for record in m.world.api.records.values())
    is_field |= any(cls.generated and name in cls.fields for cls in m.session.classes.values())
    if len(named) == 1 and not is_field and not m.session.may_be_assigned(name):
        ((cls, only),) = named
        if getattr(only, "style", "") in ("property", "cached_property") and typehints.is_refined(m, only):
            return bind(m, only, target, cls, node)
    for _, member in named:
        if isinstance(member, v.Function) and member.style not in v.PROPERTIES:
            m.release(member)
    if name in mutation.CONTAINER_METHODS:
        return v.Method(target, name)
    computed = any(isinstance(member, v.Function) for _, member in named)
    if is_field and not computed and not m.session.may_be_assigned(name):
        m.may_raise()
        given = m.state.store.get((term, f".{name}"))
        return given if isinstance(given, v.Container) else v.Opaque(t.field(term, name))
    return _unknown_attribute(m, term, name, node)


def _unknown_attribute(m: Machine, term: t.Term, name: str, node: ast.AST) -> Value:
    m.may_raise()
    callbacks.may_run(m, node, releasing.USE)
    if any(isinstance(member, v.Function) for _, member in classes.methods_named(m, name)):
        return v.opaque()
    key = (term, f".{name}")
    if key not in m.state.store:
        m.state.store[key] = v.opaque()
    return m.narrow(m.state.store[key])


def store(m: Machine, target: Value, name: str, value: Value, node: ast.AST) -> None:
    if isinstance(target, v.Either):
        m.each_case(target, lambda case: store(m, case, name, value, node))
        return
    m.may_raise()
    linear.forbid(m, value, node, "stored in an attribute")
    if isinstance(target, v.Instance):
        member = target.cls.find(name)
        if isinstance(member, v.Function) and member.style == "setter":
            m.call(member, Arguments([target, value]), node)
            return
        is_intercepted = target.cls.find("__setattr__") or target.cls.find("__delattr__")
        if is_intercepted or (isinstance(member, v.Instance | v.Opaque) and not target.cls.generated):
            m.release(v.Tuple((target, value, member or v.NULL)))
            heap.forget_attributes(m, [name])
            callbacks.may_run(m, node, releasing.USE)
            return
    if not isinstance(target, v.Instance | v.Opaque):
        m.release(value)
        return
    if heap.is_reachable(m, target.term):
        m.release(value)
        heap.forget_attributes(m, [name], alias_of=target.term)
    m.state.store[target.term, f".{name}"] = value
    if isinstance(target, v.Opaque):
        callbacks.may_run(m, node, releasing.USE)
