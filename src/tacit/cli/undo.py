"""`tacit undo`: take back one entry of the history."""

from __future__ import annotations

import argparse

from tacit.cli.history import path_lines
from tacit.terminal import one_line
from tacit.workspace.history.log import Log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="from `tacit history` (the latest that is not undone)")
    parser.add_argument("-f", "--force", action="store_true", help="overwrite later changes, and keep them")


def run(arguments: argparse.Namespace) -> int:
    with Log() as history:
        undone = history.undo(arguments.id, force=arguments.force)
        print(f"Undid entry {undone.entry.id}. `tacit undo {undone.id}` reverses this.")
        for line in path_lines(history, history.entry(undone.id)):
            print(line)
        for path in undone.stayed:
            print(f"     {'left':<9} {one_line(path)}")
    return 0
