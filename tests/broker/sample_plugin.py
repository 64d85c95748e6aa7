"""A capability that uses every part of the mechanism."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tacit.plugin import Capability, Classified, Context, ends, ensures, requires, sets, taints


class Overdrawn(ValueError):
    def __init__(self, short: int) -> None:
        super().__init__(f"short by {short}")
        self.short = short


@dataclass(frozen=True)
class Account:
    name: str
    private: bool


def log(event: str, folder: Path = Path()) -> None:
    with (folder / "events.txt").open("a") as file:
        print(event, file=file)


class Ticket(Capability, linear=True):
    state = {"punches": 0}  # noqa: RUF012

    @requires("self.punches < 2", "Take a new ticket.")
    @sets(punches="self.punches + 1")
    def punch(self) -> None:
        log("punch")

    @ends
    def hand_in(self) -> None:
        log("handed in")

    def release(self, failed: bool) -> None:
        log(f"ticket released, failed={failed}")


class Bank(Capability, request="request_bank"):
    errors = (Overdrawn,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._folder = Path.cwd()  # after `hang`, another test is running

    def measure(self, record: Any, field: str) -> Any:
        return {"open": False, "closed": True}.get(record.name)

    def release(self, failed: bool) -> None:
        log(f"bank released, failed={failed}", self._folder)

    def ticket(self) -> Ticket:
        return Ticket(self.context)

    def echo(self, value: Any = None, *, count: int = 0, names: list[str] | None = None) -> Any:
        return value, count, names

    @ensures("result > 0")
    def promise(self, result_to_give: int) -> int:
        return result_to_give

    @requires("0 < amount <= 500")
    def pay(self, amount: float) -> None:
        log(f"paid {amount}")

    @taints(when="account.private")
    def read(self, account: Account) -> str:
        return account.name

    @requires("account.private or not is_tainted()")
    def write(self, account: Account) -> None:
        log(f"wrote to {account.name}")

    def count(self, stop: int) -> Iterator[int]:
        yield from range(stop)
        raise Overdrawn(stop)

    def fail(self, how: str) -> None:
        if how == "regex":
            re.compile("(")
        raise Overdrawn(3) if how == "own" else FileNotFoundError(2, "Gone", how)

    def hang(self) -> None:
        time.sleep(20)

    def shout(self, text: Classified[str]) -> Classified[str]:
        return self.context.later(lambda content: log(content.upper()) or "sent", text, sink=True)
