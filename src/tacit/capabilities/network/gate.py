"""The one way from a scope to a host, for its requests and for the commands that it is lent to."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from tacit.capabilities.network.hosts import Pattern, host_name, looks_local
from tacit.capabilities.network.policy import COMMAND_HOST, Destination, HostPolicy, denial, grant_for, local_refusal
from tacit.contracts.forecast import Refusal

if TYPE_CHECKING:
    from tacit.contracts.context import Context

T = TypeVar("T")

MAX_HOSTS = 1000


class LocalAddress(PermissionError):
    """A name has led to an address that is not public. Nothing has been dialled."""


def scope_patterns(hosts: list[str] | str) -> tuple[Pattern, ...]:
    if not isinstance(hosts, str) and len(hosts) > MAX_HOSTS:
        raise ValueError(f"a scope names at most {MAX_HOSTS} hosts: use a pattern such as *.example.com")
    return tuple(dict.fromkeys(map(Pattern.parse, [hosts] if isinstance(hosts, str) else hosts)))


class Gate:
    """A Network holds one as `.gate`. Where a method takes `command`, that is the line which a question names."""

    def __init__(self, context: Context, hosts: list[str] | str) -> None:
        self.context = context
        self.policy = HostPolicy(context)
        self.hosts = scope_patterns(hosts)
        for pattern in self.hosts:
            if refusal := self.policy.scope_refusal(pattern):
                self._ask(refusal, pattern)

    def refusal(self, host: str, port: int, *, sends: bool = False, command: str = "") -> Refusal | None:
        """What the scope and the configuration have against a host."""
        if not 0 < port < 65536:
            raise ValueError(f"{port} is not a port: ports run from 1 to 65535")
        in_scope = any(pattern.matches(host, port) for pattern in self.hosts)
        if in_scope or (command and self.policy.is_granted_to_commands(host, port)):
            return self.policy.request_refusal(host, port, sends=sends)
        named = ", ".join(map(str, self.hosts)) or "no host"
        wanted = Pattern(host, port if any(pattern.name == host for pattern in self.hosts) else None)
        # The model can widen its own scope. It cannot always know where a command will go.
        grant = grant_for(Pattern(host, port) if looks_local(host) else wanted) if command else None
        return Refusal(
            f"{wanted} is outside this scope, which names {named}",
            "Add it to request_network.",
            grant and structs.replace(grant, kind=COMMAND_HOST),
        )

    def admit(self, host: str, port: int, *, sends: bool = False, command: str = "") -> Destination:
        """Check a host, then taint for a private one, or require no taint for a public one. Nothing is looked up."""
        host = host_name(host)
        if refusal := self.refusal(host, port, sends=sends, command=command):
            self._ask(refusal, Pattern(host, port), command)
        return self.settle_taint(self.policy.destination(host, port))

    def settle_taint(self, destination: Destination) -> Destination:
        if destination.private:
            self.context.taint(f"a request to {destination.host}")
        else:
            self.context.require_untainted(f"a request to {destination.host}")
        return destination

    def admit_classified(self, host: str, port: int) -> Destination:
        """Where a secret has chosen the host. So nobody is asked, and the taint is neither read nor set."""
        host = host_name(host)
        if refusal := self.refusal(host, port, sends=True) or self.policy.classified_refusal(host, port):
            raise denial(refusal)
        return self.policy.destination(host, port)

    def credentials(self, host: str, port: int, target: bytes, *, classified: bool) -> dict[bytes, bytes]:
        """`target` is the path and query, as they are sent. In a classified request a secret may have chosen it."""
        path = target.partition(b"?")[0].decode("latin-1")
        headers = self.policy.credentials.for_path(host, port, path)
        if not headers or not (reason := self.policy.withholding(host, port, path)):
            return headers
        if not classified:
            self.context.tell(f"A request to {host} went without the user's credentials, as {reason}.")
        return {}

    def dial(self, destination: Destination, attempt: Callable[[Destination], T], command: str = "") -> T:
        """`attempt`, and again if the name leads to a local address and the user allows that."""
        try:
            return attempt(destination)
        except LocalAddress:
            self.allow_local(destination, command)
        return attempt(destination._replace(may_be_local=True))

    def allow_local(self, destination: Destination, command: str = "") -> None:
        self._ask(local_refusal(Pattern(destination.host)), Pattern(destination.host, destination.port), command)
        self.settle_taint(destination)  # it may have come meanwhile

    def _ask(self, refusal: Refusal, wanted: Pattern, command: str = "") -> None:
        grant = refusal.grant
        if grant and not any(map(wanted.overlaps, self.policy.private)):
            self.context.require_untainted(f"a request to {wanted.name}")  # no answer would help
        if grant and command:
            grant = structs.replace(grant, description=f"let the command `{command}` {grant.description}")
        self.context.require(structs.replace(refusal, grant=grant))
