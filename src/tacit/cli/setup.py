"""`tacit setup`."""

from __future__ import annotations

import argparse
import difflib
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tacit.cli.log import complain
from tacit.clients import review
from tacit.clients import setup as setting_up
from tacit.clients.jsonc import SettingsError
from tacit.clients.known import CLIENTS
from tacit.clients.record import CONFIG, Change
from tacit.terminal import agrees, one_line, printable

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_MOST_QUESTIONS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=CLIENTS, help="the client whose settings in this folder are changed")
    parser.add_argument("-y", "--yes", action="store_true", help="make the change without asking")
    parser.add_argument("--remove", action="store_true", help="take out what an earlier set-up added")
    parser.add_argument("--no-registries", action="store_true", help="open none of the project's package registries")
    parser.add_argument(
        "--exempt", action="append", default=[], metavar="PATH", help="a tracked file or folder that holds no secret"
    )


def run(arguments: argparse.Namespace) -> int:
    console = Console(soft_wrap=True, markup=False, highlight=False, emoji=False)
    client = CLIENTS[arguments.client]
    asks = not arguments.yes and bool(sys.stdin and sys.stdin.isatty())
    try:
        setup = setting_up.Setup(client, Path.cwd())
        if arguments.remove:
            setup.remove()
        else:
            setup.install(setting_up.find_program())
        is_unread = setup.adopts_unread_policy
        if setup.policy == Path.cwd() / CONFIG:
            _offer_exemptions(console, setup, arguments.exempt, asks=asks)
            if not arguments.no_registries:
                _offer_registries(console, setup, asks=asks)
        elif arguments.exempt:
            raise SettingsError(f"--exempt edits {CONFIG}, which is not this client's policy")
        changes = setup.project.changes()
        for change in changes:
            _show(console, change)
        if setup.policy and is_unread:
            console.print(f"Trust {one_line(setup.policy.name)}, which is here already and says:", style="bold yellow")
            console.print("".join(f"  {one_line(line)}\n" for line in review.settings_in(setup.policy)))
        if (changes or is_unread) and not arguments.yes:
            if not asks:
                complain("nothing was changed: there is no terminal to ask on; pass --yes to make these changes")
                return 2
            if not agrees("Make these changes?"):
                console.print("Nothing was changed.")
                return 1
        setup.apply()
    except SettingsError as error:
        complain(f"{error}. Nothing was changed.")
        return 2

    if arguments.remove:
        console.print(f"Tacit is removed from {client.title}." if changes else "There is nothing to remove here.")
    elif client.tools_left_on(setup.project):
        console.print(f"Tacit is registered, but {client.title}'s own tools are still on.", style="yellow")
    elif changes or is_unread:
        console.print(f"{client.title} is set up. Start it again in this folder, and run `tacit doctor`.")
    else:
        console.print(f"{client.title} is set up already.")
    if setup.steps:
        console.print("\nLeft for you to do:", style="bold yellow")
        console.print("\n".join(f"  {number}. {one_line(step)}" for number, step in enumerate(setup.steps, 1)))
    return 0


def _offer_exemptions(console: Console, setup: setting_up.Setup, named: list[str], *, asks: bool) -> None:
    """A committed secret is common, so `--yes` exempts nothing."""
    matches = review.tracked_secrets(setup.project)
    chosen = []
    for path in named:
        place = Path(path).absolute()
        if not (below := [name for name in matches if Path(name).absolute().is_relative_to(place)]):
            raise SettingsError(f"--exempt {path}: no tracked file there is classified by a default pattern")
        chosen += below
    if left := [name for name in matches if name not in chosen]:
        console.print("These tracked files have the names of secrets, so the model and its commands cannot read them:")
        console.print("".join(f"  {one_line(name)}\n" for name in left), end="")
        if asks and agrees("Exempt those that hold no secret, such as test certificates?"):
            groups = review.by_folder(left) if len(left) > _MOST_QUESTIONS else {name: [name] for name in left}
            for title, names in groups.items():
                chosen += names if agrees(f"  Let the model read {one_line(title)}?") else []
        elif not asks:
            console.print(f"To exempt one that holds no secret: tacit setup {setup.client.name} --exempt PATH")
        console.print()
    setup.extend_policy("classifiedPaths", map(review.exemption, dict.fromkeys(chosen)))


def _offer_registries(console: Console, setup: setting_up.Setup, *, asks: bool) -> None:
    """Later on the agent may have edited a lock file, so `--yes` opens hosts only for a new policy."""
    if not (asks or setup.is_starter) or not (found := review.closed_registries(setup.project)):
        return
    console.print("This project gets its packages from:")
    console.print("".join(f"  {host}  ({one_line(source)})\n" for host, source in found.items()), end="")
    if not asks or agrees("Open these for downloads? Nothing can be published there."):
        setup.extend_policy("downloadHosts", found)
    console.print()


def _show(console: Console, change: Change) -> None:
    verb = "Create" if change.before is None else "Delete" if change.after is None else "Change"
    console.print(f"{verb} {change.name}", style="bold")
    old, new = ((text or "").removeprefix("\ufeff").splitlines() for text in (change.before, change.after))
    # A neighbouring line may hold a token, and a pipe may lead to a model.
    for line in list(difflib.unified_diff(old, new, n=2 if console.is_terminal else 0, lineterm=""))[3:]:
        console.print(Text("  ..." if line[0] == "@" else printable(line), _DIFF_STYLES.get(line[0], "")))
    console.print()
