"""Holds a git remote to the network's rules, for a fetch or push that the broker's own git makes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tacit.capabilities.network.gate import Gate
from tacit.capabilities.network.hosts import Pattern, address_of, authority, host_name
from tacit.capabilities.network.policy import Destination
from tacit.capabilities.network.route import Route, Uplink

if TYPE_CHECKING:
    from tacit.contracts.context import Context

_AUTHORITIES = {"http.sslCAInfo": "SSL_CERT_FILE", "http.sslCAPath": "SSL_CERT_DIR"}  # git itself reads neither
_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}


def admit_remote(context: Context, url: str, argv: Sequence[str], *, pushes: bool = False) -> list[tuple[str, str]]:
    """The git settings with which to reach `url`. For a push, the caller's own question stands for the host's."""
    scheme, host, port, path = _parse(url)
    gate, command = Gate(context, []), " ".join(argv)[:200]
    gate.hosts = (Pattern(host, port),)
    if not pushes:
        destination = gate.admit(host, port, command=command)
    else:
        destination = gate.settle_taint(gate.policy.destination(host, port)._replace(may_be_local=True))
    if scheme not in ("http", "https"):
        return []  # ssh's own settings say what the name means
    headers = gate.policy.credentials.for_path(host, port, path)
    destination = gate.policy.for_secrets(destination, scheme, credentials=bool(headers), classified=False)

    def look_up(destination: Destination) -> list[str]:
        with Route(destination, scheme, context.shared(Uplink)) as route, context.on_stop(route.close):
            return route.run(route.checked_addresses, context.time_left)

    addresses = ",".join(f"[{each}]" if ":" in each else each for each in gate.dial(destination, look_up, command))
    settings = [("http.followRedirects", "false")]
    settings += [(key, os.environ[name]) for key, name in _AUTHORITIES.items() if os.environ.get(name)]
    if addresses and not address_of(host):
        settings.append(("http.curloptResolve", f"{host}:{port}:{addresses}"))
    origin = f"{scheme}://{authority(host, port)}/"
    return settings + [(f"http.{origin}.extraHeader", b": ".join(header).decode()) for header in headers.items()]


def _parse(url: str) -> tuple[str, str, int, str]:
    if short := re.fullmatch(r"(?:[^@/:]+@)?(\[[^/\]]+\]|[^@/:]+):(?!//|:)(.*)", url):
        return "ssh", host_name(short[1]), _PORTS["ssh"], short[2]
    parts = urlsplit(url)
    # Where parsers could disagree on the host, the URL is refused. The message must not quote a password.
    if parts.scheme not in _PORTS or not parts.hostname or re.search(r"[\\\s]|@.*@", parts.netloc):
        raise ValueError("the remote's URL must be like https://HOST/PATH, ssh://HOST/PATH or USER@HOST:PATH")
    return parts.scheme, host_name(parts.hostname), parts.port or _PORTS[parts.scheme], parts.path
