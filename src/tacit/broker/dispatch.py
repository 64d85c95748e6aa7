"""Answers what a worker asks during one snippet. Every message is treated as hostile."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from tacit.broker import vaults
from tacit.broker.arguments import Arguments
from tacit.broker.call import Call
from tacit.broker.classified import Cell, Recipe
from tacit.broker.enforcement import Contract, has_contracts
from tacit.broker.exports import Exporter, answer
from tacit.broker.printing import Printer
from tacit.broker.scopes import Scope, Scopes
from tacit.contracts.api import Operation
from tacit.contracts.capability import adapt_arguments
from tacit.contracts.declare import Catalog
from tacit.guest import wire
from tacit.sandbox.pool import Pool


class Dispatcher:
    def __init__(self, call: Call, catalog: Catalog, pool: Pool, scope_numbers: itertools.count[int]) -> None:
        self.scopes = Scopes(scope_numbers)
        self.printer = Printer(call)
        self._call, self._catalog, self._pool = call, catalog, pool
        self._arguments = Arguments(catalog, self.scopes, call.store)
        self._exporter = Exporter(catalog, self.scopes, call.store)

    def serve(self, channel: wire.Channel) -> wire.Done:
        """Until the snippet ends. Raises one of LOST if the worker does first."""
        requests: dict[type, Callable[[Any], Any]] = {
            wire.Invoke: self._invoke,
            wire.Close: lambda message: self.scopes.close(message.scope, failed=message.failed),
            wire.Pull: lambda message: self._exporter.pull(message.stream),
            wire.Seal: self._seal,
            wire.Derive: self._derive,
            wire.Load: lambda message: self._pool.library.load(message.kind, message.name),
        }
        stopped = self._call.clock.stopped
        while True:
            message = channel.receive()
            if stopped.fired:  # what it had sent ahead must have no effect now
                raise EOFError
            if handler := requests.get(type(message)):
                channel.send(answer(self._catalog, self._call.conversation.redact, handler, message))
            elif isinstance(message, wire.Print):
                self.printer.print(message)
            elif isinstance(message, wire.Drop):
                self.scopes.drop_stream(message.stream)
            elif isinstance(message, wire.Done):
                self.printer.show_last(message.classified)
                return message
            else:
                raise wire.ProtocolError("a message that a worker may not send")

    def _invoke(self, message: wire.Invoke) -> Any:
        if message.receiver is None:
            return self._invoke_function(message)
        scope, receiver = self._arguments.handle(message.receiver)
        if self._catalog.api.handles[message.receiver.type].late:
            receiver._await_methods()
            self._catalog.refresh()
        operation = self._catalog.api.handles[message.receiver.type].operations.get(message.operation)
        if operation is None:
            raise AttributeError(f"{message.receiver.type} has no operation {message.operation!r}")
        arguments = self._arguments.bind(operation, message.arguments)
        function = self._catalog.implementations[operation.owner, operation.name]
        adapt_arguments(function, arguments)
        if operation.ends:
            result = self._end(scope, operation, functools.partial(function, receiver), arguments)
        elif has_contracts(operation):
            result = self._under_contract(operation, receiver, functools.partial(function, receiver), arguments)
        else:
            result = function(receiver, **arguments)
        return self._exporter.export(result, [scope, *self._arguments.scopes_used])

    def _end(self, scope: Scope, operation: Operation, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        failed = True
        try:
            result = self._under_contract(operation, scope.capability, function, arguments)
            failed = False
        finally:
            self.scopes.close(scope.number, failed=failed)
        return result

    def _invoke_function(self, message: wire.Invoke) -> Any:
        operation = self._catalog.api.functions.get(message.operation)
        if operation is None:
            raise NameError(f"there is no function {message.operation!r}")
        arguments = self._arguments.bind(operation, message.arguments)
        parents = self._arguments.scopes_used
        home: Any = self._catalog.homes[operation.name]
        if operation.is_request:
            if operation.selects:
                first = operation.parameters[0]
                home = self._catalog.classes[operation.selects[arguments.get(first.name, first.default)]]
            result = self._under_contract(operation, None, functools.partial(home, self._call), arguments)
            return self._exporter.export(result, parents)
        receiver = home(self._call)
        function = functools.partial(self._catalog.implementations["", operation.name], receiver)
        secret = [name for name, value in arguments.items() if operation.pure and isinstance(value, Cell)]
        if not secret:
            return self._exporter.export(self._under_contract(operation, receiver, function, arguments), parents)

        def lifted(*contents: Any) -> Any:
            return function(**arguments | dict(zip(secret, contents, strict=True)))

        receiver.before()
        result = self._call.later(lifted, *map(arguments.__getitem__, secret), sink=True, places=())
        return self._exporter.export(result, [])

    def _under_contract(
        self, operation: Operation, receiver: Any, function: Callable[..., Any], arguments: dict[str, Any]
    ) -> Any:
        if not has_contracts(operation):
            return function(**arguments)
        contract = Contract(self._call, self.scopes, operation, receiver, arguments)
        contract.enter()
        result = function(**arguments)
        contract.leave(result)
        return result

    def _seal(self, message: wire.Seal) -> Any:
        if isinstance(message.content, wire.Text):
            wire.decode_text(message.content.data)
        self._call.store.charge(len(message.content.data))
        return self._exporter.export(self._call.seal(message.content), [])

    def _derive(self, message: wire.Derive) -> Any:
        cells = {number: self._call.store.cell(number) for number in message.named}
        compute = functools.partial(vaults.compute, self._catalog, self._pool, message.task, cells)
        return self._exporter.export(
            self._call.work.derive(Recipe(compute, list(cells.values())), len(message.task)), []
        )
