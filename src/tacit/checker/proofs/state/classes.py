"""What is known of the agent's classes, without running anything."""

from __future__ import annotations

import ast

from tacit.checker.proofs.state import names, summaries
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.python.special_methods import CONSTRUCTING, is_special

_INERT_BASES = ("abc.", "enum.", "typing.", "object", "Exception")


def is_foreign(cls: v.Class) -> bool:
    """Whether a class that the prover does not know decides how its instances behave."""
    return has_active_base(cls) or extends(cls, "enum.") or extends(cls, "typing.NamedTuple")


def extends(cls: v.Class, prefix: str) -> bool:
    bases = [base for each in cls.lineage() for base in each.bases]
    return any(isinstance(base, v.Library) and base.name.startswith(prefix) for base in bases)


def fields_of(cls: v.Class) -> dict[str, tuple[Value | None, Value | None]]:
    """The parameters of a generated constructor."""
    maker = next((each for each in cls.lineage() if each.generated or "__init__" in each.members), None)
    if maker is None or "__init__" in maker.members:
        return {}
    return {name: field for each in reversed(cls.lineage()) if each.generated for name, field in each.fields.items()}


def methods_named(m: Machine, name: str) -> list[tuple[v.Class, Value]]:
    return [(cls, cls.members[name]) for cls in m.session.classes.values() if name in cls.members]


def declared_attributes(m: Machine, cls: v.Class) -> dict[str, str]:
    """The built-in type of each attribute, where an annotation or the constructor shows it."""
    found: dict[str, str] = {}
    for each in reversed(cls.lineage()):
        found |= {name: hint.name for name, (hint, _) in each.fields.items() if isinstance(hint, v.Library)}
        found |= {name: hint.base for name, (hint, _) in each.fields.items() if isinstance(hint, v.Hint)}
        if isinstance(maker := each.members.get("__init__"), v.Function):
            receiver = summaries.parameters_of(maker.node)[:1]
            for node in ast.walk(maker.node):
                match node:
                    case ast.AnnAssign(ast.Attribute(ast.Name(owner), name), hint) if owner in receiver:
                        with m.using(frame=maker.frame):
                            found[name] = names.library_name(m, hint)
                    case ast.Assign([ast.Attribute(ast.Name(owner), name)], ast.Name(parameter)) if owner in receiver:
                        given = maker.hints.get(parameter)
                        found[name] = getattr(given, "name", "") or getattr(given, "base", "")
                    case ast.Assign([ast.Attribute(ast.Name(owner), name)], ast.Constant(int() as number)) if (
                        owner in receiver
                    ):
                        found.setdefault(name, type(number).__name__)
    return found


def has_active_base(cls: v.Class) -> bool:
    """Whether a library class that it extends may call its methods, or keep data of its own."""
    bases = [base for each in cls.lineage() for base in each.bases if not isinstance(base, v.Class | v.Hint)]
    paths = [base.name if isinstance(base, v.Library) else "" for base in bases]
    return any(not (path.startswith(_INERT_BASES) or path.endswith("Error")) for path in paths)


def has_special_methods(m: Machine) -> bool:
    members = (name for cls in m.session.classes.values() for name in cls.members)
    return any(is_special(name) and name not in (*CONSTRUCTING, "__slots__") for name in members)
