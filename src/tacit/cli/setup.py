"""`tacit setup`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tacit.cli.log import complain
from tacit.clients.jsonc import SettingsError
from tacit.clients.known import CLIENTS
from tacit.clients.project import Change
from tacit.clients.setup import Setup
from tacit.terminal import one_line, printable

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=CLIENTS, help="the client whose settings in this folder are changed")
    parser.add_argument("-y", "--yes", action="store_true", help="make the change without asking")
    parser.add_argument("--remove", action="store_true", help="take out what an earlier set-up added")


def run(arguments: argparse.Namespace) -> int:
    console = Console(soft_wrap=True, markup=False, highlight=False, emoji=False)
    client = CLIENTS[arguments.client]
    try:
        setup = Setup(client, Path.cwd())
        if arguments.remove:
            setup.remove()
        else:
            setup.install()
        changes = setup.project.changes()
        for change in changes:
            _show(console, change)
        if changes and not arguments.yes:
            if not (sys.stdin and sys.stdin.isatty()):
                complain("nothing was changed: there is no terminal to ask on; pass --yes to make these changes")
                return 2
            console.print("Make these changes? [y/N] ", end="", style="bold")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                console.print("Nothing was changed.")
                return 1
        setup.apply()
    except SettingsError as error:
        complain(f"{error}. Nothing was changed.")
        return 2

    if arguments.remove:
        console.print(f"Tacit is removed from {client.title}." if changes else "There is nothing to remove.")
    elif client.tools_left_on(setup.project):
        console.print(f"Tacit is registered, but {client.title}'s own tools are still on.", style="yellow")
    elif changes:
        console.print(f"{client.title} is set up. Start it again in this folder, and run `tacit doctor`.")
    else:
        console.print(f"{client.title} is set up already.")
    if setup.steps:
        console.print("\nLeft for you to do:", style="bold yellow")
        console.print("\n".join(f"  {number}. {one_line(step)}" for number, step in enumerate(setup.steps, 1)))
    return 0


def _show(console: Console, change: Change) -> None:
    verb = "Create" if change.before is None else "Delete" if change.after is None else "Change"
    console.print(f"{verb} {change.name}", style="bold")
    for line in change.diff()[1:]:
        console.print(Text("  ..." if line[0] == "@" else printable(line), _DIFF_STYLES.get(line[0], "")))
    console.print()
