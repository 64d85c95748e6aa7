"""Every setting, with its default. In a file each name is written in camelCase."""

from __future__ import annotations

import os
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, ValidationError, convert

T = TypeVar("T")
Positive = Annotated[int, Meta(gt=0)]


class _Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    def __repr__(self) -> str:
        # Sections hold keys and tokens, which must not reach a log through a repr.
        return f"{type(self).__name__}(...)"


class Llm(_Section, frozen=True, kw_only=True):
    base_url: str = ""
    api_key: str = ""
    model: str = ""


class GitHub(_Section, frozen=True, kw_only=True):
    token: str = ""
    base_url: str = "https://api.github.com"
    repos: tuple[str, ...] | None = None


class ToolRule(_Section, frozen=True, kw_only=True):
    labels: tuple[Literal["private", "classified", "untrusted", "publishes"], ...] = ()
    requires: str = ""
    otherwise: Literal["reject", "ask"] = "reject"


class McpServer(_Section, frozen=True, kw_only=True):
    type: Literal["", "stdio", "local", "http", "streamable-http", "streamableHttp", "remote", "sse"] = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    tools: dict[str, ToolRule] = {}
    timeout_ms: Positive = 30_000
    confined: bool = True
    writable: tuple[str, ...] = ()  # beside its home, while it is confined
    disabled: bool = False


class Library(_Section, frozen=True, kw_only=True):
    """`libraryConfig`. Path patterns are the operator's own, without the defaults that they add to."""

    allowed_roots: tuple[str, ...] | None = None  # None: the working directory
    classified_paths: tuple[str, ...] = ()
    classified_write: bool = True
    protected_paths: tuple[str, ...] = ()
    private_paths: tuple[str, ...] = ()
    private_hosts: tuple[str, ...] = ()
    secure_output: str | None = None
    command_permissions: tuple[str, ...] | None = None
    strict_mode: bool = True
    unconfined_commands: bool = False
    command_memory_mb: Positive | None = None  # None: half of the machine's memory
    command_processes: Positive = 4096
    network_permissions: tuple[str, ...] | None = None
    download_hosts: tuple[str, ...] = ()
    listen_ports: tuple[Positive, ...] = ()
    classified_hosts: tuple[str, ...] = ()
    credentials: dict[str, dict[str, str]] = {}
    llm: Llm | None = None
    github: GitHub | None = None
    allowed_imports: tuple[str, ...] = ()
    mcp_servers: dict[str, McpServer] = {}


class Config(_Section, frozen=True, kw_only=True):
    """The settings of one conversation. Relative paths start at the working directory."""

    record_path: str | None = None
    quiet: bool = False
    session_enabled: bool = True
    safe_mode: bool = True
    unconfined_snippets: bool = False
    ask: bool = True
    reply_limit: Positive = 30_000
    history_limit_mb: Positive = 1024
    execution_timeout_ms: Positive = 600_000
    memory_limit_mb: Positive = 2048
    plugins: tuple[str, ...] = ()
    plugin_settings: dict[str, Any] = {}
    library_config: Library = Library()
    source: str | None = None  # the file that it was loaded from, which is no key of that file
    substituted: tuple[str, ...] = ()  # the secrets that `${NAME}` brought in; no key either

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Config:
        """Read a JSON file. ConfigError names the file, the key and the cause."""
        from tacit.config.loading import load

        return load(path)

    @classmethod
    def from_dict(cls, settings: dict[str, object]) -> Config:
        """Take what a file would hold."""
        from tacit.config.loading import from_dict

        return from_dict(settings)

    def settings_of(self, plugin: str, shape: type[T]) -> T:
        """A plugin's part of `pluginSettings`, as a dataclass, a Struct or a TypedDict. Raises ConfigError."""
        try:
            return convert(self.plugin_settings.get(plugin, {}), shape)
        except ValidationError as error:
            where = f"{self.source}: " if self.source else ""
            raise ConfigError(f"{where}pluginSettings.{plugin}: {error}") from None

    def secrets(self) -> list[str]:
        """The configured values that no log, record or reply may hold."""
        library = self.library_config
        found = [library.llm.api_key if library.llm else "", library.github.token if library.github else ""]
        found += [value for headers in library.credentials.values() for value in headers.values()]
        found += [value for server in library.mcp_servers.values() for value in server.headers.values()]
        # The longest first, so that blanking one leaves no part of another.
        return sorted(dict.fromkeys(filter(None, [*found, *self.substituted])), key=len, reverse=True)


class ConfigError(ValueError):
    """The configuration, or a plugin that it names, cannot be used. The message is one line."""
