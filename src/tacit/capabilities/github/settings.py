"""The `github` section of the configuration, checked."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from tacit.config.model import Config, ConfigError


class Settings:
    def __init__(self, token: str, base_url: str, repos: tuple[str, ...] | None) -> None:
        self.token, self.base_url, self.repos = token, base_url, repos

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

    @classmethod
    def required(cls, config: Config) -> Settings:
        if settings := cls.of(config):
            return settings
        raise PermissionError("GitHub has no token: the user must set github.token, under libraryConfig.")

    @property
    def is_local(self) -> bool:
        return bool(re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])([:/]|\Z)", self.base_url))

    def names(self, full_name: str) -> bool:
        """Whether `github.repos` names the repository."""
        return any(fnmatchcase(full_name.lower(), pattern.lower()) for pattern in self.repos or ())
