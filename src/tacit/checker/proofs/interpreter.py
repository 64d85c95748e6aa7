"""The machine with its rules plugged in."""

from tacit.checker.proofs.dispatch import attributes, calling
from tacit.checker.proofs.objects import iteration
from tacit.checker.proofs.obligations import operations
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.syntax import expressions, statements, targets
from tacit.checker.proofs.unfollowed import releasing


class Interpreter(Machine):
    # Each rule takes the machine first, so it can stand as a method, with no call in between.
    evaluate = expressions.evaluate
    test = expressions.test
    run_block = statements.run_block
    assign = targets.assign
    call = calling.call
    perform = operations.perform
    get_attribute = attributes.get
    iterate = iteration.iterate
    collect = iteration.collect
    drain = iteration.drain
    release = releasing.release
