"""A request, from the keywords of agent code to what is sent. Each URL is parsed here, once."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx2

from tacit.capabilities.network.headers import TOKEN, encode_header, is_download, is_settable
from tacit.capabilities.network.hosts import host_name
from tacit.capabilities.network.route import MAX_BODY

USER_AGENT = b"tacit-harness"
_PORTS = {"http": 80, "https": 443}
_DEFAULT_HEADERS = {b"accept": b"*/*", b"accept-encoding": b"gzip, deflate", b"user-agent": USER_AGENT}
# All that goes on to another host, since any other header may be somebody's key.
_HARMLESS = (b"accept", b"accept-language", b"content-type", b"range", b"user-agent")
_KEPT_METHODS = {302: ("HEAD", "QUERY"), 303: ("HEAD",)}  # any other becomes GET


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def continues(self, earlier: Origin) -> bool:
        """Whether what was meant for `earlier` may come here: it is the same server, or its https:// twin."""
        return self == earlier or (earlier, self) == (("http", self.host, 80), ("https", self.host, 443))


class Message(NamedTuple):
    method: str
    url: httpx2.URL
    headers: dict[bytes, bytes]  # by lower-case name
    body: bytes

    @property
    def origin(self) -> Origin:
        return origin_of(self.url)

    @property
    def sends(self) -> bool:
        return not is_download(self.method, self.headers, has_body=bool(self.body))

    def request(self, secrets: Mapping[bytes, bytes]) -> httpx2.Request:
        headers = {**_DEFAULT_HEADERS, **self.headers, **secrets}
        # In the usual capitals, for the servers that wrongly care.
        written = [(name.title(), value) for name, value in headers.items()]
        return httpx2.Request(self.method, self.url, headers=written, content=self.body)

    def redirected(self, status: int, location: str) -> Message:
        try:
            url = parse_url(str(self.url.join(location))).copy_with(userinfo=b"")
        except (httpx2.InvalidURL, ValueError) as error:
            raise ConnectionError(f"{self.origin.host} redirects to a URL that cannot be followed: {error}") from None
        method, headers, body = self.method, self.headers, self.body
        if method not in _KEPT_METHODS.get(status, (method,)) or (status, method) == (301, "POST"):
            method, body = "GET", b""
            headers = {name: value for name, value in headers.items() if not name.startswith(b"content-")}
        if not origin_of(url).continues(self.origin):
            headers = {name: value for name, value in headers.items() if name in _HARMLESS}
        return Message(method, url, headers, body)


def parse_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
        if url.scheme not in _PORTS:
            raise ValueError("it must start with http:// or https://")
        host_name(url.raw_host.decode())
    except (httpx2.InvalidURL, ValueError) as error:
        raise ValueError(f"{text[:200]!r} is not a valid URL: {error}") from None
    return url


def origin_of(url: httpx2.URL) -> Origin:
    return Origin(url.scheme, host_name(url.raw_host.decode()), _PORTS[url.scheme] if url.port is None else url.port)


def compose(method: str, address: str, content: str | bytes | None, options: Mapping[str, Any]) -> Message:
    if not re.fullmatch(TOKEN, method):
        raise ValueError(f"{method[:100]!r} is not an HTTP method")
    if method.upper() == "CONNECT":
        raise PermissionError("CONNECT would lead to another host than the URL's. Send the request to that host.")
    if options.get("verify") is False:
        raise PermissionError("TLS is always verified. For a private authority, the user can set SSL_CERT_FILE.")
    url = parse_url(address)
    if options.get("params"):
        url = url.copy_merge_params(options["params"])
    headers, body = _body(content, options)
    if login := options.get("auth") or (url.userinfo and (url.username, url.password)):
        headers["Authorization"] = "Basic " + base64.b64encode(":".join(login).encode()).decode()
    if cookies := options.get("cookies"):
        headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
    own_host = ("host", url.netloc.decode())
    given = [*headers.items(), *(options.get("headers") or {}).items()]
    kept = [(name, value) for name, value in given if (name.lower(), value) != own_host and is_settable(name)]
    encoded = dict(encode_header(name, value) for name, value in kept)
    return Message(method.upper(), url.copy_with(userinfo=b""), encoded, body)


def body_of(content: str | bytes) -> bytes:
    body = content.encode() if isinstance(content, str) else content
    if len(body) > MAX_BODY:
        raise ValueError(f"the request's body is over the limit of {MAX_BODY >> 20} MiB")
    return body


def _body(content: str | bytes | None, options: Mapping[str, Any]) -> tuple[dict[str, str], bytes]:
    """The body, and the Content-Type that goes with it."""
    # A wrapper's defaults, such as data={}, are no body.
    content, data, files = content or None, options.get("data") or None, options.get("files") or None
    json = options.get("json")
    if sum(part is not None for part in (content, data or files, json)) > 1:
        raise ValueError("a request has one body: pass only one of content, data and json")
    if isinstance(data, str | bytes):
        content, data = data, None
    elif not isinstance(data, dict | None):
        raise TypeError("data must be a dict of form fields, text or bytes. To send JSON, use json=")
    headers = {}
    if files:
        files = {field: tuple(file) if isinstance(file, list) else file for field, file in files.items()}
        # Not a random boundary, which an echo would bring into the reply.
        boundary = hashlib.sha256(ascii((data, files)).encode()).hexdigest()[:32]
        headers["Content-Type"] = f"multipart/form-data; boundary={boundary}"
    request = httpx2.Request("POST", "/", headers=headers, content=content, data=data, files=files, json=json)
    kind = request.headers.get("Content-Type")
    return {"Content-Type": kind} if kind else {}, body_of(request.read())
