"""Accepts one command's connections, and tells its programs how to use them."""

from __future__ import annotations

import shlex
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import h11

from tacit.capabilities.commands.connections import Connections
from tacit.capabilities.commands.proxy.admission import Admission, ClassifiedAdmission
from tacit.capabilities.commands.proxy.forwarding import Forwarder, OwnPort
from tacit.capabilities.commands.proxy.peer import Peer
from tacit.capabilities.network.gate import Gate
from tacit.redaction import configured_redactor

TRUST_FOLDER = "/run/tacit-trust"
_BUNDLE, _JAVA_STORE = "certificates.crt", "certificates.java"
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
    *("CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "CONDA_SSL_VERIFY", "BUNDLE_SSL_CA_CERT", "HEX_CACERTS_PATH"),
    *("COMPOSER_CAFILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "npm_config_cafile"),
)
_MAX_DENIALS = 10
_LONGEST_COMMAND = 200


class Proxy:
    """Serves one command or job, until it is closed.

    `before_passing` is called, on any thread, after bytes are read from the command and before they go on. An OSError
    from it cuts the connection. With `classified`, make the proxy when agent code calls, as that settles the taint.
    """

    def __init__(
        self,
        gate: Gate,
        argv: Sequence[str],
        *,
        before_passing: Callable[[], object] = lambda: None,
        classified: bool = False,
    ) -> None:
        line = shlex.join(argv)
        command = line if len(line) <= _LONGEST_COMMAND else f"{line[:_LONGEST_COMMAND]}..."
        self._gate, self._before_passing = gate, before_passing
        self._admission = (ClassifiedAdmission if classified else Admission)(gate, command)
        self._intercepts = bool(gate.policy.downloads or gate.policy.credentials.entries)
        self._denials: set[str] = set()
        self._lock = threading.Lock()
        self.connections = Connections()

    def files(self, folder: str = TRUST_FOLDER) -> dict[str, bytes]:
        """What `environment` and `java_options` refer to, by path."""
        if not self._intercepts:
            return {}
        from tacit.capabilities.commands.proxy.trust import Authority

        authority = self._gate.context.shared(Authority)
        return {
            f"{folder}/{_BUNDLE}": authority.bundle,
            f"{folder}/{_JAVA_STORE}": authority.java_store,
            f"{folder}/wgetrc": f"ca_certificate = {folder}/{_BUNDLE}\n".encode(),
        }

    def environment(self, port: int, folder: str = TRUST_FOLDER) -> dict[str, str]:
        address = f"http://127.0.0.1:{port}"
        settings = {"http_proxy": address, "https_proxy": address, "no_proxy": ",".join(self._own_names())}
        settings |= {name.upper(): value for name, value in settings.items()} | {"NODE_USE_ENV_PROXY": "1"}
        settings |= dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), address)  # Yarn 2 reads no other
        if self._intercepts:
            settings |= dict.fromkeys(_BUNDLE_VARIABLES, f"{folder}/{_BUNDLE}") | {"WGETRC": f"{folder}/wgetrc"}
        if self._gate.policy.downloads:
            settings["npm_config_audit"] = "false"  # it posts, after every install
        return settings

    def java_options(self, port: int, folder: str = TRUST_FOLDER) -> list[str]:
        """Java reads none of those variables."""
        settings = {f"{scheme}.proxyHost": "127.0.0.1" for scheme in ("http", "https")}
        settings |= {f"{scheme}.proxyPort": str(port) for scheme in ("http", "https")}
        settings["http.nonProxyHosts"] = "|".join(self._own_names())
        if self._intercepts:
            store = "javax.net.ssl.trustStore"
            settings |= {store: f"{folder}/{_JAVA_STORE}", f"{store}Type": "PKCS12", f"{store}Password": "changeit"}
        return [f"-D{name}={value}" for name, value in settings.items()]

    def serve(self, listener: socket.socket, own_port: OwnPort | None = None) -> None:
        """`own_port` connects to a port inside the sandbox, or gives None if nothing listens there."""
        self.connections.serve(listener, lambda client: self._answer(client, own_port))

    def take_denials(self) -> list[str]:
        """Since the last time. Most clients hide the reason for a refused tunnel."""
        with self._lock:
            taken, self._denials = self._denials, set()
        return sorted(taken)

    def close(self) -> None:
        self.connections.close()

    def _own_names(self) -> list[str]:
        """Unless the scope names it, loopback is the command's own, as for a test that starts a server."""
        scope = self._gate.hosts
        return [host for host in ("localhost", "127.0.0.1") if not any(each.matches(host, each.port) for each in scope)]

    def _answer(self, client: socket.socket, own_port: OwnPort | None) -> None:
        # TLS takes over the socket that it gets.
        with suppress(h11.ProtocolError), closing(Peer(client.dup(), self._before_passing)) as peer:
            self._carry_all(peer, own_port)

    def _carry_all(self, peer: Peer, own_port: OwnPort | None) -> None:
        try:
            with Forwarder(peer, self._admission, self.connections, own_port) as forwarder:
                while request := peer.next_request():
                    forwarder.carry(request)
        except (OSError, ValueError, h11.RemoteProtocolError) as error:
            # A complaint about a malformed reply quotes it.
            cause = self._gate.context.shared(configured_redactor).text(str(error))
            if isinstance(error, PermissionError):
                self._deny(cause)
            peer.refuse(
                403 if isinstance(error, PermissionError) else 502 if isinstance(error, OSError) else 400, cause
            )

    def _deny(self, reason: str) -> None:
        with self._lock:
            if not self.connections.is_closed and len(self._denials) < _MAX_DENIALS:
                self._denials.add(reason)
