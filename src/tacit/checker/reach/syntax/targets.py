"""Assigning to a target, and deleting one."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.reach.objects import iteration, subscripts, variables
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import Value


def assign(m: Machine, target: Any, value: Value) -> None:
    kind = type(target)
    if kind is ast.Name:
        variables.assign(m, target.id, value, target)
    elif kind is ast.Attribute:
        m.set_attribute(m.evaluate(target.value), target.attr, value, target)
    elif kind is ast.Subscript:
        owner = m.evaluate(target.value)
        subscripts.set_item(m, owner, m.evaluate(target.slice), value, target)
    else:
        starred = [type(each) is ast.Starred for each in target.elts]
        for each, part in zip(target.elts, iteration.unpack(m, value, starred, target), strict=True):
            assign(m, each.value if type(each) is ast.Starred else each, part)


def delete(m: Machine, node: Any) -> None:
    for target in node.targets if type(node) is ast.Delete else node.elts:
        if type(target) is ast.Name:
            variables.delete(m, target.id, target)
        elif type(target) is ast.Attribute:
            m.set_attribute(m.evaluate(target.value), target.attr, None, target)
        elif type(target) is ast.Subscript:
            owner = m.evaluate(target.value)
            subscripts.set_item(m, owner, m.evaluate(target.slice), None, target)
        else:
            delete(m, target)
