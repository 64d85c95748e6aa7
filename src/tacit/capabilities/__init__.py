"""The capabilities that come with Tacit. Each is declared as a plugin would be."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tacit.capabilities.chat import Chat
from tacit.capabilities.commands import Exec
from tacit.capabilities.filesystem import FileSystem
from tacit.capabilities.flags import Flags
from tacit.capabilities.github import GitHub
from tacit.capabilities.network import Network
from tacit.contracts.capability import Declared

if TYPE_CHECKING:
    from tacit.contracts.context import Environment


def built_in(environment: Environment) -> list[type[Declared]]:
    classes: list[type[Declared]] = [FileSystem, Flags, Network, Exec, Chat, GitHub]
    if environment.config.library_config.mcp_servers:
        from tacit.capabilities.gateway import server_classes

        classes += server_classes(environment)
    return classes
