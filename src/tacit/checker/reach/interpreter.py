"""The machine with its rules plugged in."""

from tacit.checker.reach.dispatch import attributes, calling
from tacit.checker.reach.library import unknown
from tacit.checker.reach.objects import iteration
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.syntax import definitions, expressions, statements


class Interpreter(Machine):
    # Each rule takes the machine first, so it can stand as a method, with no call in between.
    evaluate = expressions.evaluate
    run = statements.run
    run_body = definitions.run_body
    call = calling.call
    call_method = attributes.call
    call_unknown = unknown.call
    get_attribute = attributes.get
    set_attribute = attributes.put
    items = iteration.items
