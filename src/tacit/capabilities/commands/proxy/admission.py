"""Where one command's connections may go, and who is asked when policy says no."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tacit.capabilities.network.gate import Gate, LocalAddress
from tacit.capabilities.network.hosts import host_name, looks_local
from tacit.capabilities.network.policy import Destination, denial
from tacit.capabilities.network.route import Uplink

T = TypeVar("T")

_MOST_REFUSALS = 3  # then the user is left in peace


class Admission:
    """A program opens many connections at once, and tries again. So questions take turns, and a no stands."""

    is_classified = False

    def __init__(self, gate: Gate, command: str) -> None:
        self.gate, self._command = gate, command
        self._asking = threading.Lock()
        self._refused: dict[tuple[str, int | None], str] = {}

    def admit(self, host: str, port: int) -> Destination:
        host = host_name(host)
        refusal = self.gate.refusal(host, port, command=self._command)
        if refusal is None:
            return self.gate.admit(host, port, command=self._command)
        with self._turn(host, port, denial(refusal)):
            return self.gate.admit(host, port, command=self._command)

    def dial(self, destination: Destination, attempt: Callable[[Destination], T]) -> T:
        try:
            return attempt(destination)
        except LocalAddress as error:
            with self._turn(destination.host, destination.port, error):
                if not self.gate.policy.destination(destination.host, destination.port).may_be_local:
                    self.gate.allow_local(destination, self._command)
        return attempt(destination._replace(may_be_local=True))

    @contextmanager
    def while_allowed(self, destination: Destination, cut: Callable[[], object]) -> Iterator[None]:
        """A connection to a public place ends before any session reads something private."""
        if destination.private:
            yield
            return
        with self.gate.context.on_taint(cut):
            self._require_untainted(destination)  # it may have come meanwhile
            yield

    def _require_untainted(self, destination: Destination) -> None:
        self.gate.settle_taint(destination)

    @contextmanager
    def _turn(self, host: str, port: int, unasked: PermissionError) -> Iterator[None]:
        place = host, port if looks_local(host) else None
        with self._asking:
            if place in self._refused:
                raise PermissionError(self._refused[place])
            if len(self._refused) >= _MOST_REFUSALS:
                raise unasked
            try:
                yield
            except PermissionError as error:
                self._refused[place] = str(error)
                raise


class ClassifiedAdmission(Admission):
    """For a program that sees the secrets. Where it goes depends on them, so the taint is settled before it starts."""

    is_classified = True

    def __init__(self, gate: Gate, command: str) -> None:
        super().__init__(gate, command)
        gate.context.shared(Uplink).warm_up("https")
        policy = gate.policy
        self._reaches_public = not gate.context.is_tainted()
        for private in policy.private:
            if any(map(private.overlaps, gate.hosts)) and any(map(private.overlaps, policy.classified)):
                gate.context.taint(f"running {command} where it could reach {private}")
                self._reaches_public = False

    def admit(self, host: str, port: int) -> Destination:
        destination = self.gate.admit_classified(host, port)
        if not destination.private:
            self._require_untainted(destination)
        return destination

    def _require_untainted(self, destination: Destination) -> None:
        """With no question, even of a taint that an answer could clear."""
        if not self._reaches_public or self.gate.context.is_tainted():
            raise PermissionError(f"a request to {destination.host} is denied, since the conversation is tainted")

    def dial(self, destination: Destination, attempt: Callable[[Destination], T]) -> T:
        return attempt(destination)
