"""What the broker and a template say to each other."""

from __future__ import annotations

from msgspec import field

from tacit.contracts.api import Api
from tacit.guest.wire import _Message


class Setup(_Message):
    """Comes with a lifeline for all that the template will fork, and the socket on which vaults are asked for."""

    api: Api
    safe_mode: bool
    packages: tuple[str, ...]
    memory_limit_mb: int
    directory: str
    hidden: tuple[str, ...] = ()  # the user's folders, of which a sandbox sees nothing but an installation inside
    may_be_unconfined: bool = False
    preload: bool = False  # whether to import the packages


class Importing(_Message):
    """So that the broker can name the package, if its import never returns."""

    package: str


class Ready(_Message):
    failure: str = ""
    missing: list[str] = field(default_factory=list)  # the layers that this system lacks, each with its fix
    has_seccomp: bool = False
    sees_installation: bool = False
    packages: dict[str, list[str]] = field(default_factory=dict)  # if not: the folders of those that it has loaded


class Fork(_Message):
    """Comes with the new process's socket and lifeline."""

    checkpoints: bool
    scratch: bool
