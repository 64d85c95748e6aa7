"""The `github` section of the configuration."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from tacit.config.model import Config


class Settings:
    def __init__(self, token: str, base_url: str, repos: tuple[str, ...] | None) -> None:
        self.token, self.base_url, self.repos = token, base_url, repos

    @classmethod
    def of(cls, config: Config) -> Settings | None:
        """None unless there is a token."""
        section = config.library_config.github
        return cls(section.token, section.base_url, section.repos) if section and section.token else None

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
