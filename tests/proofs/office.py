"""A capability with every kind of contract, which the prover knows from its declaration alone."""

from dataclasses import dataclass
from typing import ClassVar

from tacit.contracts.api import UNTRUSTED, FlagEffect, Requirement
from tacit.contracts.capability import mark
from tacit.plugin import Capability, ends, ensures, requires, sets, taints


@dataclass(frozen=True)
class Channel:
    name: str
    internal: bool
    members: int


class Draft(Capability, linear=True):
    state: ClassVar[dict[str, int | str | bool]] = {"lines": 0}

    @requires("self.lines < 3")
    @sets(lines="self.lines + 1")
    def add(self, line: str) -> None: ...

    @property
    @ensures("result == self.lines")
    def length(self) -> int: ...

    @ends
    @requires("self.lines > 0", "Add a line first.")
    def send(self) -> None: ...

    @ends
    def discard(self) -> None: ...


class Office(Capability, request="request_office"):
    state: ClassVar[dict[str, int | str | bool]] = {"signed_in": False}

    @sets(signed_in="True")
    def sign_in(self) -> None: ...

    @requires("self.signed_in", "Call sign_in() first.")
    def calendar(self) -> list[str]: ...

    @requires("0 < amount <= 500 and not saw_untrusted()")
    def pay(self, amount: float) -> None: ...

    @mark(requires=(Requirement("0 < amount <= 500", ask=True),))
    def refund(self, amount: float) -> None: ...

    @requires("all(each.endswith('@acme.org') for each in to)")
    @requires("cc is None or cc.endswith(('@acme.org', '@acme.dev'))")
    def mail(self, to: list[str], cc: str | None = None) -> None: ...

    @requires("room in ['north', 'south'] and 1 <= hours <= 8")
    def book(self, room: str, hours: int = 1) -> None: ...

    @requires("path.startswith('/shared/')")
    def share(self, path: str) -> None: ...

    @requires("all(inside(path, 'docs') for path in paths) and copies > 0")
    def file(self, paths: list[str], copies: int) -> None: ...

    @mark(raises_flags=(FlagEffect(UNTRUSTED),))
    def inbox(self) -> list[str]: ...

    @taints()
    def payroll(self) -> dict[str, int]: ...

    @ensures("result.members > 0")
    def channel(self, name: str) -> Channel: ...

    @requires("channel.internal or not is_tainted()")
    def post(self, channel: Channel, text: str) -> None: ...

    def draft(self) -> Draft: ...
