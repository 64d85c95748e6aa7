"""`tacit approvals`: the questions that were answered with `always` in this project."""

from __future__ import annotations

import argparse

from tacit.cli import log
from tacit.storage import StateError
from tacit.terminal import one_line
from tacit.workspace.approvals import Approvals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    ways = parser.add_mutually_exclusive_group()
    ways.add_argument("--clear", action="store_true", help="take them all back, in running conversations too")
    ways.add_argument("--remove", type=int, nargs="+", metavar="N", help="take back those with these numbers")


def run(arguments: argparse.Namespace) -> int:
    approvals = Approvals()
    folder = one_line(str(approvals.project.folder))
    try:
        if arguments.clear:
            approvals.clear()
        elif arguments.remove:
            numbered = dict(enumerate(approvals.read(), 1))
            if unknown := set(arguments.remove) - numbered.keys():
                raise StateError(f"there is no approval {min(unknown)}: `tacit approvals` lists them")
            approvals.remove(numbered[number] for number in arguments.remove)
        grants = approvals.read()
    except OSError as error:
        log.complain(f"{error.filename}: {error.strerror}" if error.errno else str(error))
        return 1
    print(f"In {folder}, the agent may always:" if grants else f"Nothing is allowed for always in {folder}.")
    for number, grant in enumerate(grants, 1):
        print(f"{number:>3}  {one_line(grant.description)}")
    return 0
