"""Which request headers agent code may set, and how they are written."""

from __future__ import annotations

import re
from collections.abc import Iterable

DOWNLOAD_METHODS = ("GET", "HEAD")
TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"

# A server or a gateway in front of it may choose the site by these, or stop speaking HTTP.
_STEERING = (
    r"host|forwarded|x-(forwarded-(host|server)|host|original-(host|url)|rewrite-url|http-host-override)"
    r"|upgrade|proxy-.*"
)
# The harness frames the message, and asks only for encodings that it can undo in order to blank a reply.
_OURS = frozenset({"content-length", "transfer-encoding", "connection", "te", "expect", "accept-encoding"})


def is_settable(name: str) -> bool:
    """False for a header that the harness sets by itself. One that could lead to another site is refused."""
    if is_steering(name):
        raise PermissionError(
            f"the {name} header could lead to another site than the URL's, so it cannot be set. "
            "Leave it out, and put the host in the URL."
        )
    return _plain(name) not in _OURS


def is_steering(name: str) -> bool:
    return bool(re.fullmatch(_STEERING, _plain(name)))


def is_download(method: str, header_names: Iterable[bytes], *, has_body: bool) -> bool:
    """Some frameworks let a header stand for the method."""
    overridden = any(re.fullmatch(rb"(?i)x[-_](http[-_])?method([-_]override)?", name) for name in header_names)
    return method in DOWNLOAD_METHODS and not has_body and not overridden


def encode_header(name: str, value: str) -> tuple[bytes, bytes]:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise ValueError(f"the value of the {name[:100]} header holds a line break or another control character")
    return _header_name(name).encode(), value.strip(" \t").encode()


def _plain(name: str) -> str:
    return _header_name(name).replace("_", "-")  # CGI-style servers do not tell the two apart


def _header_name(name: str) -> str:
    if not re.fullmatch(TOKEN, name):
        raise ValueError(f"{name[:100]!r} is not a header name")
    return name.lower()
