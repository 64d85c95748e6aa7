"""Statements, branches and loops."""

from __future__ import annotations

import ast

from tacit.checker.proofs.logic.budget import TooComplex
from tacit.checker.proofs.objects import functions
from tacit.checker.proofs.obligations import refined
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import loops
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import BREAK, CONTINUE, RAISE, Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.syntax import blocks, definitions, patterns, targets
from tacit.checker.proofs.unfollowed import callbacks
from tacit.checker.python.scopes import imported_names


def run_block(m: Machine, block: list[ast.stmt]) -> None:
    outer = m.statement
    callbacks.cover(m, outer)  # the head of the statement that the block belongs to has run by now
    for statement in block:
        if m.state.dead:
            break
        m.step()
        m.statement = statement
        _run(m, statement)
        if isinstance(statement, ast.Raise):
            m.leave(RAISE)
    m.statement = outer


@callbacks.covered
def _run(m: Machine, node: ast.stmt) -> None:
    match node:
        case ast.Expr(value):
            m.evaluate(value, callee=True)
        case ast.Assign(places, value):
            found = m.evaluate(value)
            for target in places:
                m.assign(target, found)
        case ast.AnnAssign(target, annotation, ast.expr() as value):
            found = m.evaluate(value)
            if m.frame.kind != "class":
                refined.check_assignment(m, annotation, found, target, value)
            m.assign(target, found)
        case ast.AugAssign():
            targets.augment(m, node)
        case ast.If(test, body, orelse):
            condition = m.test(test)
            m.branch(condition, lambda: run_block(m, body), lambda: run_block(m, orelse))
        case ast.For() | ast.While():
            _loop(m, node)
        case ast.Return(value):
            functions.return_with(m, m.evaluate(value) if value else v.NULL, node)
        case ast.Break() | ast.Continue():
            m.leave(BREAK if isinstance(node, ast.Break) else CONTINUE)
        case ast.Raise(error, cause):
            for part in filter(None, (error, cause)):
                found = m.evaluate(part)
                m.release(m.call(found, v.Arguments([]), part) if found == v.Library("SystemExit") else found)
        case ast.Assert(test, message):
            m.branch(
                m.test(test), lambda: None, lambda: run_block(m, [ast.copy_location(ast.Raise(message, None), node)])
            )
        case ast.Try() | ast.TryStar():
            blocks.run_try(m, node)
        case ast.With():
            blocks.run_with(m, node)
        case ast.Match():
            patterns.run_match(m, node)
        case ast.FunctionDef(name):
            targets.bind(m, name, definitions.define_function(m, node), node)
        case ast.ClassDef(name):
            targets.bind(m, name, definitions.define_class(m, node), node)
        case ast.Import() | ast.ImportFrom():
            for name, path in imported_names(node):
                module, _, member = path.rpartition(".")
                is_member = isinstance(node, ast.ImportFrom)
                targets.bind(
                    m, name, m.get_attribute(v.Library(module), member, node) if is_member else v.Library(path), node
                )
        case ast.Delete(places):
            for target in places:
                targets.delete(m, target)
        case _ if type(node).__name__ == "TypeAlias":
            m.assign(node.name, typehints.annotation(m, node.value))  # type: ignore[attr-defined]
        case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
            pass
        case _:  # a statement that has no rule proves nothing
            raise TooComplex


def _loop(m: Machine, node: ast.For | ast.While) -> None:
    def body(item: Value | None) -> None:
        with m.collecting() as continues, m.using(exits={**m.exits, BREAK: breaks, CONTINUE: continues}):
            if isinstance(node, ast.For) and item:
                m.assign(node.target, item)
            run_block(m, node.body)
        m.state = m.join([*continues, m.state])

    def one_round(current: loops.Round) -> None:
        current.leave_unless(m.test(node.test) if isinstance(node, ast.While) else False)
        body(None)

    with m.collecting() as breaks:
        if isinstance(node, ast.For):
            m.iterate(m.evaluate(node.iter), body, node)
        else:
            loops.repeat(m, node, one_round)
    run_block(m, node.orelse)
    m.state = m.join([*breaks, m.state])
