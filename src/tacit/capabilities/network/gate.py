"""The one way from a scope to a host, for its requests and for the commands that it is lent to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tacit.capabilities.network.hosts import Pattern, host_name
from tacit.capabilities.network.policy import Destination, HostPolicy, denial

if TYPE_CHECKING:
    from tacit.contracts.context import Context

MAX_HOSTS = 1000


def scope_patterns(hosts: list[str] | str) -> tuple[Pattern, ...]:
    if not isinstance(hosts, str) and len(hosts) > MAX_HOSTS:
        raise ValueError(f"a scope names at most {MAX_HOSTS} hosts: use a pattern such as *.example.com")
    return tuple(dict.fromkeys(map(Pattern.parse, [hosts] if isinstance(hosts, str) else hosts)))


class Gate:
    """A Network holds one as `.gate`."""

    def __init__(self, context: Context, hosts: list[str] | str) -> None:
        self.context = context
        self.policy = HostPolicy(context)
        self.hosts = scope_patterns(hosts)
        for pattern in self.hosts:
            if refusal := self.policy.refusal(pattern):
                raise denial(refusal)

    def check(self, host: str, port: int) -> Destination:
        """Hold a host against the scope and the configuration. This leaves the taint alone, so it admits nothing."""
        host = host_name(host)
        if not 0 < port < 65536:
            raise ValueError(f"{port} is not a port: ports run from 1 to 65535")
        if not any(pattern.matches(host, port) for pattern in self.hosts):
            named = ", ".join(map(str, self.hosts)) or "no host"
            wanted = Pattern(host, port if any(pattern.name == host for pattern in self.hosts) else None)
            raise PermissionError(f"{wanted} is outside this scope, which names {named}. Add it to request_network.")
        return self.policy.destination(host, port)

    def admit(self, host: str, port: int) -> Destination:
        """Check a host, then taint for a private one, or require no taint for a public one. Nothing is looked up."""
        destination = self.check(host, port)
        if destination.private:
            self.context.taint(f"a request to {destination.host}")
        else:
            self.context.require_untainted(f"a request to {destination.host}")
        return destination
