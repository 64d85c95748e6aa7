"""What the operator's settings say about a host. The checker's forecast and the broker's guard both ask here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from tacit.capabilities.network.headers import encode_header
from tacit.capabilities.network.hosts import Pattern, authority, looks_local, patterns
from tacit.config import ConfigError
from tacit.contracts.forecast import Grant, Refusal

if TYPE_CHECKING:
    from tacit.contracts.context import Environment

GRANT_KIND = "host"


class Destination(NamedTuple):
    """A host that policy has admitted, and what is left to check once its addresses are known."""

    host: str
    port: int
    private: bool = False  # one of privateHosts
    may_be_local: bool = False  # the operator named it, so its address need not be public
    must_be_local: bool = False  # secrets are to go to it without TLS

    def __str__(self) -> str:
        return authority(self.host, None if self.port in (80, 443) else self.port)


class HostPolicy:
    """Not shared across the conversation, since a grant may be for one plan only."""

    def __init__(self, environment: Environment) -> None:
        library = environment.config.library_config
        self._environment = environment
        allowed = library.network_permissions
        self.allowed = None if allowed is None else _configured("networkPermissions", allowed)
        self.private = _configured("privateHosts", library.private_hosts)
        self.classified = _configured("classifiedHosts", library.classified_hosts)
        hosts = _configured("credentials", library.credentials)
        self.credentials = dict(zip(hosts, map(_credential_headers, library.credentials.values()), strict=True))

    def refusal(self, wanted: Pattern) -> Refusal | None:
        """Why no host that matches `wanted` can be reached, if that is so."""
        if self.allowed is not None and not any(map(wanted.overlaps, (*self.allowed, *self._granted()))):
            allowed = ", ".join(map(str, self.allowed)) or "no host"
            return Refusal(
                f"{wanted} is not in networkPermissions, which allows {allowed}",
                f"Use an allowed host, or ask the user to add {wanted} to networkPermissions.",
                _grant(wanted),
            )
        if wanted.is_exact and looks_local(wanted.name) and not self._is_named(wanted):
            return local_refusal(wanted)
        return None

    def destination(self, host: str, port: int) -> Destination:
        wanted = Pattern(host, port)
        if refusal := self.refusal(wanted):
            refusal = self.refusal(Pattern(host)) or refusal  # name the port only where it is the cause
            raise denial(refusal)
        return Destination(host, port, self.is_private(host, port), self._is_named(wanted))

    def is_private(self, host: str, port: int) -> bool:
        return any(pattern.matches(host, port) for pattern in self.private)

    def classified_refusal(self, host: str, port: int) -> Refusal | None:
        if any(pattern.matches(host, port) for pattern in self.classified):
            return None
        listed = ", ".join(map(str, self.classified)) or "no host"
        return Refusal(
            f"a classified value goes only to classifiedHosts, which lists {listed}, and not {host}",
            f"Ask the user to add {host} to classifiedHosts, or, for a token, to set `credentials` for it.",
        )

    def credentials_for(self, host: str, port: int) -> dict[bytes, bytes]:
        """Where several entries set one header, the most particular one wins."""
        matching = [pattern for pattern in self.credentials if pattern.matches(host, port)]
        matching.sort(key=lambda pattern: (pattern.is_exact, len(pattern.name), pattern.port is not None))
        return {name: value for pattern in matching for name, value in self.credentials[pattern].items()}

    def allows_cleartext(self, host: str, port: int, *, classified: bool) -> bool:
        """Whether the entry that sends secrets to this host names the port, and so accepts what is spoken there."""
        entries = self.classified if classified else self.credentials
        return any(pattern.port == port and pattern.matches(host, port) for pattern in entries)

    def _granted(self) -> tuple[Pattern, ...]:
        return patterns(tuple(sorted(self._environment.granted(GRANT_KIND))))

    def _is_named(self, wanted: Pattern) -> bool:
        host = wanted.name
        written = (*(self.allowed or ()), *self._granted(), *self.private, *self.classified, *self.credentials)
        if any(pattern.names(host, wanted.port or pattern.port) for pattern in written):
            return True
        # A domain that the operator calls private is their own, and so is likely to be on their own network.
        domains = (pattern for pattern in self.private if not pattern.is_anything)
        return not looks_local(host) and any(pattern.matches(host, wanted.port) for pattern in domains)


def local_refusal(wanted: Pattern) -> Refusal:
    return Refusal(
        f"{wanted} is not a public host: a loopback, private or otherwise special address needs the operator's word",
        f"Ask the user to add {wanted.name} to networkPermissions, by its exact name.",
        _grant(wanted),
    )


def denial(refusal: Refusal) -> PermissionError:
    return PermissionError(f"{refusal.message}. {refusal.help}")


def _grant(wanted: Pattern) -> Grant | None:
    if wanted.is_exact:
        local = ", which is on this machine or its network" if looks_local(wanted.name) else ""
        return Grant(GRANT_KIND, str(wanted), f"send requests to {wanted}{local}")
    domain = wanted.name.removeprefix("*.")
    if "*" in domain or looks_local(domain):
        return None  # nobody can tell at a glance what they would be allowing
    return Grant(GRANT_KIND, str(wanted), f"send requests to every public host that matches {wanted}")


def _configured(key: str, texts: Iterable[str]) -> tuple[Pattern, ...]:
    try:
        return patterns(tuple(texts))
    except ValueError as error:
        raise ConfigError(f"libraryConfig.{key}: {error}") from None


def _credential_headers(headers: dict[str, str]) -> dict[bytes, bytes]:
    try:
        return dict(encode_header(name, value.strip()) for name, value in headers.items())
    except ValueError as error:
        raise ConfigError(f"libraryConfig.credentials: {error}") from None
