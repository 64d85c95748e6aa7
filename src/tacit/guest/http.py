"""An HTTP reply, as agent code holds it. The names and their behaviour are httpx's."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

_CHARSET = re.compile(r""";\s*charset=["']?([\w.:-]+)""", re.IGNORECASE)
_LINK = re.compile(r'<([^>]*)>((?:[^,"]|"[^"]*")*)')
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^;\s]*))')


class Headers(dict[str, str]):
    """Keyed in lower case, and looked up in any."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(name.lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


@dataclass(frozen=True, repr=False)
class Response:
    status_code: int
    headers: dict[str, str]
    content: bytes
    url: str
    reason_phrase: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "headers", Headers((name.lower(), value) for name, value in self.headers.items()))

    def __repr__(self) -> str:
        return f"<Response [{self.status_code} {self.reason_phrase}]>"

    @property
    def encoding(self) -> str:
        declared = _CHARSET.search(self.headers.get("content-type", ""))
        return declared[1].lower() if declared else "utf-8"

    @property
    def text(self) -> str:
        try:
            return self.content.decode(self.encoding, "replace").removeprefix("\ufeff")
        except LookupError:  # servers do name charsets that don't exist
            return self.content.decode("utf-8-sig", "replace")

    @property
    def is_success(self) -> bool:
        return self.status_code // 100 == 2

    @property
    def is_redirect(self) -> bool:
        return self.status_code // 100 == 3

    @property
    def is_client_error(self) -> bool:
        return self.status_code // 100 == 4

    @property
    def is_server_error(self) -> bool:
        return self.status_code // 100 == 5

    @property
    def is_error(self) -> bool:
        return self.status_code >= 400

    @property
    def ok(self) -> bool:
        return not self.is_error

    @property
    def links(self) -> dict[str, dict[str, str]]:
        links = {}
        for url, parameters in _LINK.findall(self.headers.get("link", "")):
            link = {"url": url} | {name: quoted or bare for name, quoted, bare in _LINK_PARAMETER.findall(parameters)}
            links[link.get("rel", url)] = link
        return links

    def json(self, **options: Any) -> Any:
        return json.loads(self.content, **options)

    def raise_for_status(self) -> Response:
        if self.is_success:
            return self
        kind = {3: "Redirect response", 4: "Client error", 5: "Server error"}.get(self.status_code // 100, "Status")
        message = f"{kind} '{self.status_code} {self.reason_phrase}' for url '{self.url}'"
        if self.is_redirect:
            message += f". It points to '{self.headers.get('location', '')}': pass follow_redirects=True"
        raise HTTPStatusError(message, response=self)


class HTTPStatusError(Exception):
    """From raise_for_status(). It has .response."""

    def __init__(self, message: str = "", *, response: Response | None = None) -> None:
        super().__init__(message)
        self.response = response
