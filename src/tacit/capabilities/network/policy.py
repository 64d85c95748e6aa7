"""What the operator's settings say about a host. The checker's forecast and the broker's guard both ask here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from msgspec import structs

from tacit.capabilities.network import forges, ports
from tacit.capabilities.network.credentials import Credentials, as_resolved
from tacit.capabilities.network.hosts import Pattern, authority, host_name, looks_local, patterns
from tacit.config import ConfigError
from tacit.contracts.forecast import Grant, Refusal

if TYPE_CHECKING:
    from tacit.contracts.context import Environment

HOST = "host"
COMMAND_HOST = "command-host"  # a host that commands may reach even if their scope does not name it
LOCAL_HOST = "local-host"  # a name that looks public, and may lead to an address that is not


class Destination(NamedTuple):
    """A host that policy has admitted, and what is left to check once its addresses are known."""

    host: str
    port: int
    private: bool = False  # one of privateHosts
    may_be_local: bool = False  # the operator named it, so its address need not be public
    must_be_local: bool = False  # secrets are to go to it without TLS
    only_downloads: bool = False  # only downloadHosts opens it
    address: str = ""  # in place of a lookup

    def __str__(self) -> str:
        return authority(self.host, None if self.port in (80, 443) else self.port)


class HostPolicy:
    """Not shared across the conversation, since a grant may be for one plan only."""

    def __init__(self, environment: Environment) -> None:
        library = environment.config.library_config
        self._environment = environment
        self.allowed = _configured("networkPermissions", library.network_permissions or ())
        self.downloads = _configured("downloadHosts", library.download_hosts)
        self.private = _configured("privateHosts", library.private_hosts)
        self.classified = _configured("classifiedHosts", library.classified_hosts)
        self.credentials = Credentials(library.credentials)

    def scope_refusal(self, wanted: Pattern) -> Refusal | None:
        """Why a scope cannot name `wanted`. It can name `*`, where each host will be asked about."""
        if self.may_be_a_job(wanted) or (wanted.is_anything and self._environment.config.ask):
            return None
        return self.refusal(wanted)

    def refusal(self, wanted: Pattern, *, sends: bool = False) -> Refusal | None:
        """Why no host that matches `wanted` can be reached. `sends` is for a request that is more than a download."""
        if not self._is_open(wanted):
            is_for_downloads = any(map(wanted.overlaps, self.downloads))
            if sends or not is_for_downloads:
                allowed = ", ".join(map(str, self.allowed)) or "no host"
                return Refusal(
                    f"{wanted} is open for downloads only, which are GET and HEAD with no body"
                    if is_for_downloads
                    else f"{wanted} is not in networkPermissions, which allows {allowed}",
                    f"Use an allowed host, or ask the user to add {wanted} to networkPermissions.",
                    grant_for(wanted),
                )
        if wanted.is_exact and looks_local(wanted.name) and not self._is_named(wanted):
            return local_refusal(wanted)
        return None

    def request_refusal(self, host: str, port: int, *, sends: bool = False) -> Refusal | None:
        refusal = None if self._is_held(host, port) else self.refusal(Pattern(host, port), sends=sends)
        whole_host = refusal and self.refusal(Pattern(host), sends=sends)
        if not (refusal and whole_host):  # name the port only where it is the cause
            return refusal
        # The other ports of a local host are other programs.
        return structs.replace(whole_host, grant=refusal.grant) if looks_local(host) else whole_host

    def destination(self, host: str, port: int) -> Destination:
        """For a host that has been admitted."""
        wanted, private = Pattern(host, port), self.is_private(host, port)
        if self._is_held(host, port):  # another program could have the same port at ::1
            return Destination(host, port, private, may_be_local=True, address=ports.ADDRESS)
        return Destination(host, port, private, self._is_named(wanted), only_downloads=not self._is_open(wanted))

    def may_be_a_job(self, wanted: Pattern) -> bool:
        """Whether a job holds this place, or may by the time of a request."""
        if wanted.name not in ports.NAMES:
            return False
        environment = self._environment
        offered = {*environment.config.library_config.listen_ports, *environment.shared(ports.HeldPorts).ports}
        offered.update(map(int, environment.granted("port")))
        return bool(offered) if wanted.port is None else wanted.port in offered

    def is_private(self, host: str, port: int) -> bool:
        return any(pattern.matches(host, port) for pattern in self.private)

    def is_granted_to_commands(self, host: str, port: int) -> bool:
        return any(pattern.matches(host, port) for pattern in self._granted(COMMAND_HOST))

    def classified_refusal(self, host: str, port: int) -> Refusal | None:
        if any(pattern.matches(host, port) for pattern in self.classified):
            return None
        listed = ", ".join(map(str, self.classified)) or "no host"
        return Refusal(
            f"a classified value goes only to classifiedHosts, which lists {listed}, and not {host}",
            f"Ask the user to add {host} to classifiedHosts, or, for a token, to set `credentials` for it.",
        )

    def withholding(self, host: str, port: int, path: str) -> str | None:
        """Why a request of agent code or a command gets none of the operator's credentials."""
        # Servers differ on a `..` that is encoded, so the request must pass whether or not that is resolved.
        readings = {as_resolved(path), as_resolved(path.replace("..", "_").replace("%", "_"))}
        if any(map(forges.is_git, readings)):
            return "git's own protocols get none: run `git fetch` or `git push` as a command"
        if not any(
            forges.is_github(host, each, is_configured=self.github_server() == (host, port)) for each in readings
        ):
            return None
        if self.is_private(host, port) and all(map(forges.holds_no_file, readings)):
            return None
        return "a repository's content would come without its labels: use request_github(), which needs github.token"

    def github_server(self) -> tuple[str, int] | None:
        if not (github := self._environment.config.library_config.github):
            return None
        url = urlsplit(github.base_url)
        return host_name(url.hostname or ""), url.port or (443 if url.scheme == "https" else 80)

    def for_secrets(self, destination: Destination, scheme: str, *, credentials: bool, classified: bool) -> Destination:
        """Without TLS, secrets stay off the internet, unless the entry that sends them names the port."""
        host, port = destination.host, destination.port
        senders = [self.credentials.patterns] * credentials + [self.classified] * classified
        accepted = all(any(each.port == port and each.matches(host, port) for each in found) for found in senders)
        return destination._replace(must_be_local=True) if scheme == "http" and not accepted else destination

    def _granted(self, *kinds: str) -> tuple[Pattern, ...]:
        return patterns(tuple(sorted(target for kind in kinds for target in self._environment.granted(kind))))

    def _is_open(self, wanted: Pattern) -> bool:
        return any(map(wanted.overlaps, (*self.allowed, *self._granted(HOST, COMMAND_HOST))))

    def _is_held(self, host: str, port: int) -> bool:
        return host in ports.NAMES and port in self._environment.shared(ports.HeldPorts).ports

    def _is_named(self, wanted: Pattern) -> bool:
        host = wanted.name
        # Whoever allows what looks like a public name has not allowed the address that its owner gives it.
        granted = self._granted(HOST, COMMAND_HOST) if looks_local(host) else self._granted(LOCAL_HOST)
        written = (
            *self.allowed,
            *self.downloads,
            *granted,
            *self.private,
            *self.classified,
            *self.credentials.patterns,
        )
        if any(pattern.names(host, wanted.port or pattern.port) for pattern in written):
            return True
        # A domain that the operator calls private is their own, and so is likely to be on their own network.
        domains = (pattern for pattern in self.private if not pattern.is_anything)
        return not looks_local(host) and any(pattern.matches(host, wanted.port) for pattern in domains)


def local_refusal(wanted: Pattern) -> Refusal:
    surprise = Grant(LOCAL_HOST, str(wanted), f"reach {wanted}, though that name leads to this machine or its network")
    return Refusal(
        f"{wanted} is not a public host: a loopback, private or otherwise special address needs the operator's word",
        f"Ask the user to add {wanted.name} to networkPermissions, by its exact name.",
        grant_for(wanted) if looks_local(wanted.name) else surprise,
    )


def denial(refusal: Refusal) -> PermissionError:
    return PermissionError(f"{refusal.message}. {refusal.help}")


def grant_for(wanted: Pattern) -> Grant | None:
    carrying = "A request can carry anything that the agent has read"
    if wanted.is_exact:
        local = ", which is on this machine or its network" if looks_local(wanted.name) else ""
        return Grant(HOST, str(wanted), f"send requests to {wanted}{local}. {carrying}")
    domain = wanted.name.removeprefix("*.")
    if "*" in domain or looks_local(domain):
        return None  # nobody can tell at a glance what they would be allowing
    return Grant(HOST, str(wanted), f"send requests to every public host that matches {wanted}. {carrying}", False)


def _configured(key: str, texts: Iterable[str]) -> tuple[Pattern, ...]:
    try:
        return patterns(tuple(texts))
    except ValueError as error:
        raise ConfigError(f"libraryConfig.{key}: {error}") from None
