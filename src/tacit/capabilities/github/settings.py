"""The `github` section of the configuration, checked."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from tacit.config.model import Config, ConfigError


@dataclass(frozen=True)
class Settings:
    token: str = field(repr=False)
    base_url: str
    repos: tuple[str, ...] | None

    @classmethod
    def of(cls, config: Config) -> Settings | None:
        """None unless there is a token."""
        section = config.library_config.github
        if section is None or not (token := section.token.strip()):
            return None
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError("github.token has a space or a character that no token has")
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[\w./~-]*)?", section.base_url):
            raise ConfigError("github.baseUrl must be the API's address alone, such as https://HOST/api/v3")
        for pattern in section.repos or ():
            if pattern != "*" and not re.fullmatch(r"[^/\s!][^/\s]*/[^/\s]+", pattern):
                raise ConfigError(f"github.repos has {pattern!r}: write each as owner/name, such as acme/*")
        return cls(token, section.base_url, section.repos)

    @property
    def is_local(self) -> bool:
        return urlsplit(self.base_url).hostname in ("localhost", "127.0.0.1", "::1")

    def names(self, full_name: str) -> bool:
        """Whether `github.repos` names the repository."""
        return any(fnmatchcase(full_name.lower(), pattern.lower()) for pattern in self.repos or ())
