"""The agent's classes, and attributes of anything."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator

from tacit.checker.proofs import (
    containers,
    definitions,
    escape,
    expressions,
    functions,
    heap,
    linear,
    operations,
    refined,
    statements,
    syntax,
    typehints,
)
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.values import Value

_NUMBERS = {f"math.{name}": getattr(math, name) for name in ("e", "inf", "nan", "pi", "tau")}
_FIELD_MAKERS = ("dataclasses.dataclass", "typing.NamedTuple")


def define_class(m: Machine, node: ast.ClassDef) -> Value:
    decorators = [definitions.decorator(m, each) for each in node.decorator_list]
    bases = tuple(expressions.evaluate(m, base) for base in node.bases)
    frame = s.Frame(m.frame, syntax.summary(node).names, syntax.summary(node).global_names)
    frame.kind = "class"
    functions.capture(m.frame)
    with m.using(frame=frame):
        statements.run_block(m, node.body)
        members = {name: value for name in sorted(frame.names) if (value := m.state.store.get((frame.number, name)))}
        annotated = [
            each for each in node.body if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        ]
        hints = {getattr(each.target, "id", ""): typehints.annotation(m, each.annotation) for each in annotated}
    fields = {
        name: (hint, members.get(name))
        for name, hint in hints.items()
        if getattr(hint, "base", "") != "typing.ClassVar"
    }
    generated = any(isinstance(each, v.Library) and each.name in _FIELD_MAKERS for each in (*decorators, *bases))
    unplaced = frozenset(_unplaced(annotated, hints))
    cls = frame.owner = m.session.classes[node] = v.Class(node, members, bases, fields, generated, unplaced)  # type: ignore[arg-type]
    m.reaches.clear()
    if any(isinstance(base, v.Opaque | v.Either) for base in bases):
        escape.release(m, v.Tuple(bases))
    result: Value = cls
    for decorator in reversed(decorators):
        if not isinstance(decorator, v.Library):
            result = functions.call(m, decorator, functions.Arguments([result]), node)
    return result


def _unplaced(fields: list[ast.AnnAssign], hints: dict[str, Value]) -> Iterator[str]:
    by_keyword = False
    for each in fields:
        name = ast.unparse(each.target)
        by_keyword |= hints[name] == v.Library("dataclasses.KW_ONLY")
        options = set(map(ast.unparse, getattr(each.value, "keywords", ())))
        if by_keyword or options & {"kw_only=True", "init=False"}:
            yield name


def is_foreign(cls: v.Class) -> bool:
    """Whether a class that the prover does not know decides how its instances behave."""
    return escape.has_active_base(cls) or _extends(cls, "enum.") or _extends(cls, "typing.NamedTuple")


def _extends(cls: v.Class, prefix: str) -> bool:
    bases = [base for each in cls.lineage() for base in each.bases]
    return any(isinstance(base, v.Library) and base.name.startswith(prefix) for base in bases)


def fields_of(cls: v.Class) -> dict[str, tuple[Value | None, Value | None]]:
    """The parameters of a generated constructor."""
    maker = next((each for each in cls.lineage() if each.generated or "__init__" in each.members), None)
    if maker is None or "__init__" in maker.members:
        return {}
    return {name: field for each in reversed(cls.lineage()) if each.generated for name, field in each.fields.items()}


def construct(m: Machine, cls: v.Class, args: functions.Arguments, node: ast.AST) -> Value:
    instance = v.Instance(heap.new_object(m), cls)
    if isinstance(maker := cls.find("__new__"), v.Function):
        escape.release(m, functions.call(m, maker, args.after(cls), node))
    if fields_of(cls):
        fill(m, cls, instance, args, node)
    elif initializer := cls.find("__init__"):
        functions.call(m, initializer, args.after(instance), node)
    else:
        escape.release(m, args.together())
    if cls.find("__new__") or _extends(cls, "enum.") or escape.has_active_base(cls):
        escape.release(m, instance)
        if cls.find("__new__") or _extends(cls, "enum."):
            return v.opaque()
    return instance


def fill(m: Machine, cls: v.Class, instance: Value, args: functions.Arguments, node: ast.AST) -> Value:
    """The generated `__init__`."""
    fields = fields_of(cls)
    placed = [name for name in fields if not any(name in each.unplaced for each in cls.lineage())]
    given = dict(zip(placed, args.positional, strict=False)) | args.keywords
    for name, (_, default) in fields.items():
        if name not in given:
            given[name] = default if default and not args.open else v.opaque()
    hints = {name: hint for name, (hint, _) in fields.items() if hint}
    texts = functions.argument_texts(placed[: len(args.positional)], node)
    refined.check_arguments(m, cls.node.name, hints, given, node, texts)
    for name, value in given.items():
        store_attribute(m, instance, name, value, node)
    special(m, instance, "__post_init__", node, open=True)
    return v.NULL


def replace(m: Machine, original: Value, changes: dict[str, Value], node: ast.AST) -> Value | None:
    """`dataclasses.replace` calls the constructor: of any class that fits, if the original's is not known."""
    if isinstance(original, v.Instance) and (fields := fields_of(original.cls)):
        kept = {name: load_attribute(m, original, name, node) for name in fields if name not in changes}
        return construct(m, original.cls, functions.Arguments([], kept | changes), node)
    for cls in list(m.session.classes.values()):
        hints = {name: hint for name, (hint, _) in fields_of(cls).items() if hint}
        if changes.keys() <= hints.keys():
            refined.check_arguments(m, cls.node.name, hints, changes, node, functions.argument_texts([], node))
    return None


def special(m: Machine, target: Value, name: str, node: ast.AST, *args: Value, open: bool = False) -> Value | None:
    """Call a special method, if the prover knows the one that would run."""
    if isinstance(target, v.Handle):
        operation = m.world.api.handles[target.type].operations.get(name)
        return operations.perform(m, operation, target, functions.Arguments(list(args)), node) if operation else None
    if isinstance(target, v.Instance) and (method := target.cls.find(name)):
        return functions.call(m, method, functions.Arguments([target, *args], {}, open), node)
    return None


def load_attribute(m: Machine, target: Value, name: str, node: ast.AST) -> Value:
    match target:
        case v.Either():
            return m.each_case(target, lambda case: load_attribute(m, case, name, node))
        case v.Library("tacit"):
            return expressions.preloaded(m, name) or v.opaque()
        case v.Library(module):
            dotted = f"{module}.{name}"
            return v.constant(_NUMBERS[dotted]) if dotted in _NUMBERS else v.Library(dotted)
        case v.Handle() | v.Record():
            return operations.member(m, target, name, node)
        case v.Instance(term, cls):
            member = cls.find(name)
            if isinstance(member, v.Function) and member.style in ("property", "setter"):
                return bind(m, member, target, cls, node)
            if found := m.state.store.get((term, f".{name}")):
                return m.narrow(found)
            if member and _is_settled(m, cls, name, member):
                return bind(m, member, target, cls, node)
            if member or cls.find("__getattr__") or is_foreign(cls) or name.startswith("__"):
                escape.release(m, v.Tuple((target, member or v.NULL)))
            return _unknown_attribute(m, term, name, node)
        case v.Class() if (member := target.find(name)) and _is_settled(m, target, name, member):
            return bind(m, member, None, target, node)
        case v.Class(_, members) if isinstance(members.get(name), v.Int | v.Str) and _extends(target, "enum."):
            return _enum_member(m, target, members[name])
        case v.Class():
            if not name.startswith("__"):
                escape.release(m, target.find(name) or v.NULL)
            return v.opaque()
        case v.Lazy(_, "super", (v.Class() as owner, receiver)):
            return _inherited(m, owner, receiver, name, node)
        case v.Null():
            m.require(name.startswith("__"))
        case v.Box() if m.frame.sealed and heap.is_mapping(target):  # a contract reads a key as a field
            is_absent = containers.contains(m, target, v.constant(name), node) is False
            return v.opaque() if is_absent else containers.read(m, target, v.constant(name), node)
        case v.Str() | v.Box() | v.Int() | v.Real() | v.Tuple():
            return v.Method(target, name)
        case v.Opaque(term):
            return _opaque_attribute(m, target, term, name, node)
        case v.Function() if name in ("__name__", "__qualname__", "__doc__"):
            return v.opaque() if name == "__doc__" else v.any_str(1)
        case v.Function(style="cached") if name.startswith("cache_"):
            return v.Library("repr")
    escape.release(m, target)
    return v.opaque()


def _enum_member(m: Machine, cls: v.Class, value: Value) -> Value:
    term = t.variable(t.INT)
    if _extends(cls, "enum.IntEnum") or _extends(cls, "enum.StrEnum") or escape.has_active_base(cls):
        m.assume(t.eq(term, heap.identity(m, value)))
    if not (cls.find("__new__") or cls.find("__init__")):
        m.state.store[term, ".value"] = value
    return v.Opaque(term)


def _is_settled(m: Machine, cls: v.Class, name: str, member: Value) -> bool:
    return name not in m.session.stored_attributes and (isinstance(member, v.Function) or not _extends(cls, "enum."))


def bind(m: Machine, member: Value, receiver: Value | None, cls: v.Class, node: ast.AST) -> Value:
    if isinstance(member, v.Instance) and member.cls.find("__get__"):
        escape.release(m, v.Tuple((member, receiver or v.NULL)))
        escape.stir(m, node)
        return v.opaque()
    if isinstance(member, v.Opaque) and receiver:
        escape.release(m, receiver)
    if not isinstance(member, v.Function) or member.style == "staticmethod":
        return member
    if member.style == "classmethod":
        return v.Partial(member, (cls,))
    if receiver is None:
        return member
    if member.style == "setter":
        getter = member.defaults.get(definitions.GETTER)
        return bind(m, getter, receiver, cls, node) if getter else v.opaque()
    if member.style == "property":
        return functions.call(m, member, functions.Arguments([receiver]), node)
    return v.Partial(member, (receiver,))


def _inherited(m: Machine, owner: v.Class, receiver: Value, name: str, node: ast.AST) -> Value:
    cls = receiver.cls if isinstance(receiver, v.Instance) and owner in receiver.cls.lineage() else owner
    lineage = cls.lineage()
    for each in lineage[lineage.index(owner) + 1 :]:
        if name in each.members:
            return bind(m, each.members[name], receiver, cls, node)
        if name == "__init__" and each.generated:
            return v.Method(v.Tuple((each, receiver)), name)
    if name != "__init__" or escape.has_active_base(cls):
        escape.release(m, receiver)
    return v.Library(f"object.{name}")


def methods_named(m: Machine, name: str) -> list[tuple[v.Class, Value]]:
    return [(cls, cls.members[name]) for cls in m.session.classes.values() if name in cls.members]


def _opaque_attribute(m: Machine, target: Value, term: t.Term, name: str, node: ast.AST) -> Value:
    named = methods_named(m, name)
    is_field = any(name in record.fields for record in m.world.api.records.values())
    is_field |= any(cls.generated and name in cls.fields for cls in m.session.classes.values())
    if len(named) == 1 and not is_field and name not in m.session.stored_attributes:
        ((cls, only),) = named
        if getattr(only, "style", "") == "property" and refined.is_refined(m, only):
            return bind(m, only, target, cls, node)
    for _, member in named:
        if isinstance(member, v.Function) and not member.style.endswith(("property", "setter")):
            escape.release(m, member)
    if name in syntax.MUTATING_METHODS:
        return v.Method(target, name)
    computed = any(isinstance(member, v.Function) for _, member in named)
    if is_field and not computed and name not in m.session.stored_attributes:
        m.may_raise()
        return v.Opaque(t.field(term, name))
    return _unknown_attribute(m, term, name, node)


def _unknown_attribute(m: Machine, term: t.Term, name: str, node: ast.AST) -> Value:
    m.may_raise()
    escape.stir(m, node, escape.USE)
    if any(isinstance(member, v.Function) for _, member in methods_named(m, name)):
        return v.opaque()
    key = (term, f".{name}")
    if key not in m.state.store:
        m.state.store[key] = v.opaque()
    return m.narrow(m.state.store[key])


def store_attribute(m: Machine, target: Value, name: str, value: Value, node: ast.AST) -> None:
    if isinstance(target, v.Either):
        m.each_case(target, lambda case: store_attribute(m, case, name, value, node))
        return
    m.may_raise()
    linear.forbid(m, value, node, "stored in an attribute")
    if isinstance(target, v.Instance):
        member = target.cls.find(name)
        if isinstance(member, v.Function) and member.style == "setter":
            functions.call(m, member, functions.Arguments([target, value]), node)
            return
        if target.cls.find("__setattr__") or (isinstance(member, v.Instance | v.Opaque) and not target.cls.generated):
            escape.release(m, v.Tuple((target, value, member or v.NULL)))
            heap.forget_attributes(m, [name])
            escape.stir(m, node, escape.USE)
            return
    if not isinstance(target, v.Instance | v.Opaque):
        escape.release(m, value)
        return
    if heap.is_reachable(m, target.term):
        escape.release(m, value)
        heap.forget_attributes(m, [name], alias_of=target.term)
    m.state.store[target.term, f".{name}"] = value
    if isinstance(target, v.Opaque):
        escape.stir(m, node, escape.USE)


def declared_attributes(cls: v.Class) -> dict[str, str]:
    """The built-in type of each attribute, where an annotation or the constructor shows it."""
    found: dict[str, str] = {}
    for each in reversed(cls.lineage()):
        found |= {name: hint.name for name, (hint, _) in each.fields.items() if isinstance(hint, v.Library)}
        found |= {name: hint.base for name, (hint, _) in each.fields.items() if isinstance(hint, v.Hint)}
        if isinstance(maker := each.members.get("__init__"), v.Function):
            for node in ast.walk(maker.node):
                match node:
                    case ast.AnnAssign(ast.Attribute(ast.Name("self"), name), ast.Name(base)):
                        found[name] = base
                    case ast.Assign([ast.Attribute(ast.Name("self"), name)], ast.Name(parameter)):
                        hint = maker.hints.get(parameter)
                        found[name] = getattr(hint, "name", "") or getattr(hint, "base", "")
                    case ast.Assign([ast.Attribute(ast.Name("self"), name)], ast.Constant(int() as number)):
                        found.setdefault(name, type(number).__name__)
    return found
