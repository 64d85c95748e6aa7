"""Host names, patterns over them, and which addresses are public. Nothing here does I/O."""

from __future__ import annotations

import functools
import ipaddress
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_MAX_NAME = 253
_NAME = r"[a-z0-9_*-]{1,63}(\.[a-z0-9_*-]{1,63})*"
# No top-level domain is a number, so a resolver takes all of these for addresses: 127.1, 0x7f000001, 0177.0.0.1.
_NUMERIC = r"(.*\.)?(\d+|0x[0-9a-f]*)"
_ADDRESS_RANGE = r"\d+(\.[\d*]+)+"
_LOCAL_DOMAINS = (".localhost", ".localdomain", ".local", ".internal", ".home.arpa")
# What `is_global` misses in some Python that we run on, and the address at which Azure serves a machine's secrets.
_NOT_PUBLIC = ("192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/4", "168.63.129.16", "2001::/23", "2002::/16", "3fff::/20")


def address_of(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if address in ipaddress.IPv6Network("64:ff9b::/96"):  # how a network without IPv4 reaches it
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if address not in ipaddress.IPv6Network("2000::/3"):
            return False
    return address.is_global and not any(address in ipaddress.ip_network(block) for block in _NOT_PUBLIC)


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else f".{host}".endswith(".localhost")


def looks_local(host: str) -> bool:
    """Whether its spelling alone shows that a host is not a public one."""
    if address := address_of(host):
        return not is_public(address)
    return "." not in host or host.endswith(_LOCAL_DOMAINS) or bool(re.fullmatch(_NUMERIC, host))


def host_name(text: str) -> str:
    """The one spelling under which a host is matched, looked up and dialled."""
    name = _spelling(text)
    if "*" in name:
        raise ValueError(f"{text!r} is not a host name")
    return name


def _spelling(text: str) -> str:
    name = text.lower()
    if len(name) <= _MAX_NAME + 1:
        if ":" in name and "%" not in name and (address := address_of(name.removeprefix("[").removesuffix("]"))):
            return str(address)
        if not name.isascii():
            import idna

            name = ".".join(label if label.isascii() else idna.encode(label).decode() for label in name.split("."))
        if re.fullmatch(_NAME, name := name.removesuffix(".")):
            return name
    raise ValueError(f"{text[:100]!r} is not a host name")


def authority(host: str, port: int | None) -> str:
    return host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Pattern(NamedTuple):
    """A host, in which `*` stands for any text, and perhaps one port."""

    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Pattern:
        text = text.strip()
        if url := re.match(r"\w+://([^/?#]*)", text):
            raise ValueError(f"{text[:100]!r} is a URL: name its host alone, as {url[1][:100]!r}")
        if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d{1,5}|\*)", text):
            return cls(_spelling(with_port[1]), None if with_port[2] == "*" else int(with_port[2]))
        return cls(_spelling(text))

    def __str__(self) -> str:
        return authority(self.name, self.port)

    @property
    def is_exact(self) -> bool:
        return "*" not in self.name

    @property
    def is_anything(self) -> bool:
        return not self.name.strip("*.")

    @property
    def is_range(self) -> bool:
        """Whether it is like 10.0.*, which must not match the name 10.0.example.com."""
        return not self.is_exact and bool(re.fullmatch(_ADDRESS_RANGE, self.name))

    def matches(self, host: str, port: int | None) -> bool:
        if self.is_range and not isinstance(address_of(host), ipaddress.IPv4Address):
            return False
        return self.port in (None, port) and fnmatchcase(host, self.name)

    def names(self, host: str, port: int | None) -> bool:
        """Whether whoever wrote the pattern meant this host, even if it is a local one.

        *.example.com does not: anyone who can make a name there can point it at this machine.
        """
        if not self.matches(host, port):
            return False
        if self.is_exact or self.is_range:
            return True
        is_name = not address_of(host) and not re.fullmatch(_NUMERIC, host)
        return is_name and not self.is_anything and looks_local(host) and looks_local(self.name)

    def covers(self, other: Pattern) -> bool:
        """Whether every host that matches `other` is sure to match this."""
        return self.matches(other.name, other.port)

    def overlaps(self, other: Pattern) -> bool:
        """Whether some host could match both."""
        if None not in (self.port, other.port) and self.port != other.port:
            return False
        if self.is_exact or other.is_exact:
            exact, wide = (self, other) if self.is_exact else (other, self)
            return wide.matches(exact.name, wide.port)
        (head, *_, tail), (other_head, *_, other_tail) = self.name.split("*"), other.name.split("*")
        starts = head.startswith(other_head) or other_head.startswith(head)
        return starts and (tail.endswith(other_tail) or other_tail.endswith(tail))


@functools.lru_cache(maxsize=256)
def patterns(texts: tuple[str, ...]) -> tuple[Pattern, ...]:
    return tuple(map(Pattern.parse, texts))
