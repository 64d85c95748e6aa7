"""A certificate authority that lasts for one conversation. Its key stays in the broker, and only commands trust it."""

from __future__ import annotations

import datetime
import functools
import os
import secrets
import ssl
import tempfile
import warnings
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

from tacit.capabilities.commands.toolchain import AUTHORITIES, certificates_in
from tacit.capabilities.network.hosts import address_of

if TYPE_CHECKING:
    from tacit.contracts.context import Environment

_PEM = serialization.Encoding.PEM
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_KEPT_HOSTS = 256


class Authority:
    """`environment.shared(Authority)`."""

    def __init__(self, environment: Environment) -> None:
        self._key, self._host_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self._name = _name(f"Tacit's proxy {secrets.token_hex(4)}")
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self._certificate = (
            self._begin(self._name, self._key, is_authority=True)
            .add_extension(signs_certificates, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.context_for = functools.lru_cache(_KEPT_HOSTS)(self._context_for)

    @functools.cached_property
    def bundle(self) -> bytes:
        """With the authorities of the system and the operator, since most programs take one file for all."""
        system = filter(os.path.isfile, (*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile))
        paths = dict.fromkeys([next(system, ""), *(os.environ.get(name, "") for name in AUTHORITIES)])
        found = dict.fromkeys(block for path in filter(os.path.isfile, paths) for block in certificates_in(path))
        return b"".join([self._certificate.public_bytes(_PEM), *found])

    @functools.cached_property
    def java_store(self) -> bytes:
        with warnings.catch_warnings(action="ignore"):  # of old authorities with odd serial numbers
            certificates = x509.load_pem_x509_certificates(self.bundle)
        entries = [pkcs12.PKCS12Certificate(each, b"%d" % number) for number, each in enumerate(certificates)]
        return pkcs12.serialize_java_truststore(entries, serialization.BestAvailableEncryption(b"changeit"))

    def _issue(self, host: str) -> x509.Certificate:
        address = address_of(host)
        names = x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)])
        return (
            self._begin(_name(host[-64:]), self._host_key, is_authority=False)
            .add_extension(names, critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )

    def _begin(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool
    ) -> x509.CertificateBuilder:
        today, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        return (
            x509.CertificateBuilder(
                self._name, subject, key.public_key(), x509.random_serial_number(), today - day, today + 365 * day
            )
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        )

    def _context_for(self, host: str) -> ssl.SSLContext:
        """To answer as that host."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # `ssl` loads a key only from a file, so it goes there under a password that does not.
        password = secrets.token_hex().encode()
        encryption = serialization.BestAvailableEncryption(password)
        key = self._host_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(self._issue(host).public_bytes(_PEM) + key)
            context.load_cert_chain(file.name, password=password)
        return context


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])
