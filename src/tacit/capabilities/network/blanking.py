"""Takes the operator's secrets out of what a server sends back."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tacit.contracts.context import Environment

BLANK = b"***"
_SHORTEST = 4  # anything shorter turns up by chance all over a reply
_SHORTEST_FRAGMENT = 8


class Blanker:
    def __init__(self, secrets: Iterable[str]) -> None:
        parts = {part for secret in secrets for part in _parts(secret.strip()) if len(part) >= _SHORTEST}
        # Longest first, so that a secret which holds another goes whole.
        ordered = sorted(parts, key=lambda part: (-len(part), part))
        self._patterns = [re.compile(b"".join(map(_any_escape, part))) for part in ordered]
        self._literals = [form for part in ordered for form in _encoded(part)]

    def blank(self, data: bytes) -> bytes:
        for pattern in self._patterns:
            data = pattern.sub(BLANK, data)
        for literal in self._literals:
            data = data.replace(literal, BLANK)
        return data

    def blank_text(self, text: str) -> str:
        return self.blank(text.encode(errors="replace")).decode(errors="replace")


def configured_blanker(environment: Environment) -> Blanker:
    config = environment.config
    credentials = [value for headers in config.library_config.credentials.values() for value in headers.values()]
    # A local model's key is often a word such as "none", which a reply may well hold.
    return Blanker([*credentials, *(secret for secret in config.secrets() if len(secret) >= _SHORTEST_FRAGMENT)])


def _parts(secret: str) -> Iterator[str]:
    """The value, and each piece of it that would do as well: a bearer's token, a password, a cookie."""
    yield secret
    scheme, _, token = secret.partition(" ")
    yield token.strip()
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            login = base64.b64decode(token).decode()
            user, _, password = login.partition(":")
            yield from (login, password)
            if len(password) < _SHORTEST:  # some services take the key as the user's name
                yield user
    yield from re.findall(rf'=\s*"?([^\s";,]{{{_SHORTEST_FRAGMENT},}})', secret)


def _any_escape(character: str) -> bytes:
    """A pattern for the character as it is, or as JSON, a URL, HTML or a repr writes it, even twice over."""
    if character.isascii() and character.isalnum():
        return character.encode()
    code, raw = ord(character), character.encode()
    forms = [
        rb"\\{0,3}" + re.escape(raw),
        b"".join(rb"(?:%%(?:25)?|\\{1,2}x)(?i:%02x)" % byte for byte in raw),
        rb"\\{1,2}u(?i:%04x)" % code,
        rb"&(?:amp;)?(?:#0{0,3}%d|#[xX]0{0,3}(?i:%x)|[A-Za-z]{2,8});" % (code, code),
    ]
    if character == " ":
        forms.append(rb"\+")
    return b"(?:" + b"|".join(forms) + b")"


def _encoded(secret: str) -> list[bytes]:
    raw = secret.encode()
    # Less its first byte, UTF-16 text reads the same in either byte order.
    forms = [raw.hex().encode(), raw.hex().upper().encode(), secret.encode("utf-16-be")[1:]]
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.append(encode(raw))
        # Inside longer text it starts at one of three offsets, and its first and last digits mix with its neighbours.
        for offset in range(3):
            forms.append(encode(bytes(offset) + raw)[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3])
    return [form for form in dict.fromkeys(forms) if len(form) >= _SHORTEST_FRAGMENT]
