"""Takes the operator's secrets out of replies, errors, logs and records, however they are spelled there."""

from __future__ import annotations

import base64
import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tacit.config import Config
    from tacit.contracts.context import Environment

BLANK = b"***"
_SHORTEST = 4  # anything shorter turns up by chance all over a reply
_SHORTEST_KEY = 6
_SHORTEST_FRAGMENT = 8
_LONGEST_ESCAPE = 24  # bytes for one character, as in &amp;#x0002F;


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        parts = {part for secret in secrets for part in _parts(secret.strip()) if len(part) >= _SHORTEST}
        # Longest first, so that a secret which holds another goes whole.
        self._parts = sorted(parts, key=lambda part: (-len(part), part))

    @classmethod
    def of(cls, config: Config, also: Iterable[str] = ()) -> Redactor:
        credentials = [value for headers in config.library_config.credentials.values() for value in headers.values()]
        return cls([*credentials, *(secret for secret in (*config.secrets(), *also) if not _is_placeholder(secret))])

    def warm_up(self) -> None:
        """Before classified work, which must not be what makes a later call quicker."""
        self.binary(b"")

    def binary(self, data: bytes) -> bytes:
        for pattern in self._patterns:
            data = pattern.sub(BLANK, data)
        return data

    def text(self, text: str) -> str:
        if not self._parts:
            return text
        return _decoded(self.binary(text.encode(errors="surrogatepass")))

    def data(self, value: Any) -> Any:
        """Lists and dicts at any depth, with their keys."""
        if not self._parts:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bytes):
            return self.binary(value)
        if isinstance(value, list):
            return [self.data(item) for item in value]
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        return value

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Holds back what could be the start of a secret. None spans lines, so a whole line goes on at once."""
        longest = _LONGEST_ESCAPE * max((len(part.encode(errors="surrogatepass")) for part in self._parts), default=0)
        held = b""
        for chunk in chunks:
            held += chunk
            end = max(held.rfind(b"\n") + 1, len(held) - longest)
            while (start := self._start_across(held, end, longest)) < end:
                end = start
            if end:
                yield self.binary(held[:end])
                held = held[end:]
        if held:
            yield self.binary(held)

    def _start_across(self, data: bytes, cut: int, longest: int) -> int:
        found = (match for pattern in self._patterns for match in pattern.finditer(data, max(0, cut - longest)))
        return min((match.start() for match in found if match.start() < cut < match.end()), default=cut)

    @functools.cached_property
    def _patterns(self) -> list[re.Pattern[bytes]]:
        escaped = [b"".join(map(_any_escape, part)) for part in self._parts]
        encoded = [re.escape(form) for part in self._parts for form in _encoded(part)]
        # Not one alternation: the search for a pattern with a fixed start is many times as fast.
        return [re.compile(each) for each in (*escaped, *encoded)]


def configured_redactor(environment: Environment) -> Redactor:
    """For `environment.shared`."""
    return Redactor.of(environment.config)


def _is_placeholder(key: str) -> bool:
    """A local model's key is often a word, such as "none" or "ollama", which a reply may well hold."""
    return len(key) < (_SHORTEST_FRAGMENT if key.isalpha() else _SHORTEST_KEY)


def _decoded(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:  # a secret's UTF-16 form can match in the middle of a character
        return data.decode(errors="replace")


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
    code, raw = ord(character), character.encode(errors="surrogatepass")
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
    raw = secret.encode(errors="surrogatepass")
    # Less its first byte, UTF-16 text reads the same in either byte order.
    forms = [raw.hex().encode(), raw.hex().upper().encode(), secret.encode("utf-16-be", "surrogatepass")[1:]]
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.append(encode(raw))
        # Inside longer text it starts at one of three offsets, and its first and last digits mix with its neighbours.
        for offset in range(3):
            forms.append(encode(bytes(offset) + raw)[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3])
    return [form for form in dict.fromkeys(forms) if len(form) >= _SHORTEST_FRAGMENT]
