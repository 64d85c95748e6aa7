"""The special methods that Python calls unasked."""

from __future__ import annotations

import ast

# By what makes Python call them. Each may also run for the items of a container, and inside any library function.
SHOWING = ("__repr__", "__str__", "__format__")
HASHING = ("__hash__", "__eq__")
COMPARING = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
CONVERTING = (
    *("__int__", "__float__", "__index__", "__complex__", "__bytes__", "__fspath__"),
    *("__abs__", "__round__", "__floor__", "__ceil__", "__trunc__"),
)
MEASURING = ("__bool__", "__len__", "__length_hint__")
COPYING = ("__copy__", "__deepcopy__", "__getattr__")
UNASKED = frozenset((*SHOWING, *HASHING, *COMPARING, *CONVERTING, *MEASURING, *COPYING, "__reversed__"))

# These run only while a class or an instance is made.
CONSTRUCTING = ("__init__", "__post_init__", "__new__", "__init_subclass__")

# The stem of each operator's methods: `a + b` tries `__add__` and then `__radd__`, and `a += b` first `__iadd__`.
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
