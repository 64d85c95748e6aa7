"""What each setting must be, beyond its type."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from tacit.config.model import McpServer, ToolRule

Key = tuple[str | int, ...]


class BadSetting(Exception):
    def __init__(self, key: Key, cause: str) -> None:
        self.key, self.cause = key, cause


def checked(key: Key, value: Any) -> Any:
    """`value` as the model holds it. Raises BadSetting."""
    try:
        for pattern, rule in _VALUE_RULES.items():
            if _matches(key, pattern):
                value = rule(value)
    except ValueError as error:
        raise BadSetting(key, str(error)) from None
    return value


def check_names(key: Key, names: Iterable[str]) -> None:
    """The operator's own names in the object at `key`. A bad one is not quoted: it may be `Name: secret`."""
    for pattern, rule in _NAME_RULES.items():
        for number, name in enumerate(names if _matches(key, pattern) else (), 1):
            try:
                rule(name)
            except ValueError as error:
                raise BadSetting(key, f"the name of entry {number} {error}") from None


def holds_secret(key: Key) -> bool:
    places = "llm.apiKey github.token credentials.*.* mcpServers.*.env.* mcpServers.*.headers.* mcpServers.*.url"
    return key[:1] == ("pluginSettings",) or _matches(key, f"{places} mcpServers.*.args.*")


def is_verbatim(key: Key) -> bool:
    """Whether `${` means itself, since the setting is compared with what agent code writes."""
    return _matches(key, "commandPermissions.* mcpServers.*.tools.*.requires")


def _matches(key: Key, patterns: str) -> bool:
    """Patterns are separated by spaces, and leave out `libraryConfig`. `*` is any name or index."""
    key = key[1:] if key[:1] == ("libraryConfig",) else key
    return any(
        len(parts) == len(key) and all(part in ("*", name) for part, name in zip(parts, key, strict=True))
        for parts in (pattern.split(".") for pattern in patterns.split())
    )


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _path(text: str) -> str:
    return os.path.expanduser(_filled(text))


def _path_pattern(text: str) -> str:
    # With a stray space it would match nothing, and so protect nothing.
    text = text.strip()
    if not text:  # TACIT takes it, and it matches nothing
        return text
    mark = "!" if text.startswith("!") else ""
    return mark + _path(text.removeprefix(mark))


def _host(text: str) -> str:
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):(\*|[0-9]{1,5})", text)
    if with_port and with_port[2] != "*" and not 0 < int(with_port[2]) < 2**16:
        raise ValueError("has a port that is not between 1 and 65535")
    name = with_port[1] if with_port else text
    if re.fullmatch(r"[\w*-]+(\.[\w*-]+)*\.?", name):
        return text
    import ipaddress

    try:
        ipaddress.IPv6Address(name.removeprefix("[").removesuffix("]"))
    except ValueError:
        raise ValueError("must be a host, like *.example.com or localhost:8080, with no scheme or path") from None
    return text


def _host_and_prefix(text: str) -> str:
    host, slash, path = text.partition("/")
    if slash and (host.endswith(":") or not re.fullmatch(r"[\w.~%@+:/-]*", path, re.ASCII) or ".." in path.split("/")):
        raise ValueError("must be a host, or a host and a path prefix such as example.com/npm/acme, with no scheme")
    _host(host)
    return text


def _port(number: int) -> int:
    if number >= 2**16:
        raise ValueError("must be a port, between 1 and 65535")
    return number


def _url(text: str) -> str:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message can quote a password
        sound = False
    if not sound or not text.isprintable() or " " in text:
        raise ValueError("must be a URL that starts with http:// or https://, like https://api.example.com/v1")
    return text


def _optional_url(text: str) -> str:
    return text and _url(text)


def _api_address(text: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[\w./~-]*)?", _url(text)):
        raise ValueError("must be the API's address alone, like https://HOST/api/v3")
    return text


def _token(text: str) -> str:
    if not re.fullmatch(r"[!-~]*", text := text.strip()):
        raise ValueError("has a space or a character that no token has")
    return text


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", text, re.ASCII):
        raise ValueError("is not a header name")
    return text


def _header_value(text: str) -> str:
    # A token that was read from a file often keeps its line end.
    text = text.strip()
    if not (text.isascii() and text.replace("\t", " ").isprintable()):
        raise ValueError("goes into an HTTP header, so it must be one line of ASCII")
    return text


def _without_twins(named: dict[str, Any]) -> dict[str, Any]:
    if len({name.lower() for name in named}) < len(named):
        raise ValueError("has two names that differ only in letter case")
    return named


def _variable_name(text: str) -> str:
    if not text or "=" in text or "\0" in text:
        raise ValueError("is not the name of an environment variable")
    return text


def _module(text: str) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise ValueError("must be a name as `import` takes it, like numpy or sklearn")
    return text


def _repository(text: str) -> str:
    if not re.fullmatch(r"[^\s/:!]+/[^\s/:]+|\*", text):
        raise ValueError("must be like owner/name or owner/*")
    return text


def _server_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w .-]*", text):
        raise ValueError("must be made of letters, digits, spaces and _ . - only")
    return text


def _server(server: McpServer) -> McpServer:
    if bool(server.command) == bool(server.url):
        raise ValueError("needs exactly one of command and url")
    if server.type and (server.type in ("stdio", "local")) != bool(server.command):
        raise ValueError(f"the type {server.type} goes with {'url' if server.command else 'command'}")
    if server.url and (server.args or server.env or server.cwd or server.writable):
        raise ValueError("args and env go with command, not with url, and so do cwd and writable")
    if server.command and server.headers:
        raise ValueError("headers go with url, not with command")
    return server


def _predicate(text: str) -> str:
    from tacit.contracts import predicates

    try:
        if text:
            predicates.validate(text, None)
    except (RecursionError, MemoryError):
        raise ValueError("is nested too deeply") from None
    return text


def _tool(rule: ToolRule) -> ToolRule:
    if rule.otherwise == "ask" and not rule.requires and "publishes" not in rule.labels:
        raise ValueError('"otherwise": "ask" needs a rule to break; to ask about every call, add "requires": "False"')
    return rule


_NAME_RULES: dict[str, Callable[[Any], Any]] = {
    "credentials": _host_and_prefix,
    "credentials.* mcpServers.*.headers": _header_name,
    "mcpServers": _server_name,
    "mcpServers.*.env": _variable_name,
    "mcpServers.*.tools": _filled,
}
_VALUE_RULES: dict[str, Callable[[Any], Any]] = {
    "recordPath secureOutput allowedRoots.* plugins.*": _path,
    "classifiedPaths.* protectedPaths.* privatePaths.*": _path_pattern,
    "privateHosts.* networkPermissions.* downloadHosts.* classifiedHosts.*": _host,
    "listenPorts.*": _port,
    "commandPermissions.*": lambda text: _filled(text).strip(),
    "allowedImports.*": _module,
    "github.baseUrl": _api_address,
    "github.token": _token,
    "github.repos.*": _repository,
    "llm.baseUrl mcpServers.*.url": _optional_url,
    "llm.apiKey credentials.*.* mcpServers.*.headers.*": _header_value,
    "credentials credentials.* mcpServers.*.headers": _without_twins,
    "mcpServers.*": _server,
    "mcpServers": lambda servers: {name: server for name, server in servers.items() if not server.disabled},
    "mcpServers.*.command mcpServers.*.cwd mcpServers.*.writable.*": os.path.expanduser,
    "mcpServers.*.tools.*": _tool,
    "mcpServers.*.tools.*.requires": _predicate,
}
