"""The arguments of a call."""

from __future__ import annotations

import ast

from tacit.checker.reach.objects import ordered, subscripts
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import EMPTY, Args, join, sole


def of_call(m: Machine, node: ast.Call) -> Args:
    args = Args()
    args.direct = True
    for argument in node.args:
        if type(argument) is ast.Starred:
            value = m.evaluate(argument.value)
            exact = ordered.positions(m, value) if args.starred is None else None
            if exact is None:
                if args.starred is None and (only := sole(value)):
                    args.positional += ordered.known_start(m, only)
                args.starred = join(args.starred or EMPTY, m.items(value, argument))
            else:
                args.positional += exact
        elif args.starred is None:
            args.positional.append(m.evaluate(argument))
        else:
            args.starred = join(args.starred, m.evaluate(argument))
    for keyword in node.keywords:
        if keyword.arg:
            args.keywords[keyword.arg] = m.evaluate(keyword.value)
        else:
            subscripts.spread_keywords(m, m.evaluate(keyword.value), args, keyword.value)
    return args
