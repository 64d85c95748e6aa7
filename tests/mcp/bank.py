"""A plugin that prints, and that asks the user in the middle of a plan."""

import os
import sys

from tacit.contracts.api import Requirement
from tacit.contracts.capability import mark
from tacit.plugin import Capability

print("noise on import")


class Bank(Capability, request="request_bank"):
    @mark(requires=(Requirement("amount <= 10", ask=True),))
    def pay(self, amount: int, memo: str = "") -> None:
        print("noise from print")
        os.write(1, b"noise from the descriptor\n")
        with open("ledger.txt", "a") as ledger:
            ledger.write(f"{amount}\n")

    def listen(self) -> str:
        return sys.stdin.read()
