"""`tacit history`: what the agent has changed in this project."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from datetime import datetime

from tacit.cli import log
from tacit.terminal import agrees, local_time, one_line
from tacit.workspace.history.log import Entry, Log

_SHOWN_PATHS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one object a line, with every path")
    parser.add_argument("-n", "--limit", type=int, metavar="N", help="only the latest N entries")
    parser.add_argument("--all", action="store_true", help="also what others changed while a command ran")
    parser.add_argument("--clear", action="store_true", help="delete the history, so that nothing can be undone")
    parser.add_argument("-y", "--yes", action="store_true", help="with --clear, ask nothing")


def run(arguments: argparse.Namespace) -> int:
    with Log() as history:
        if arguments.clear:
            return _clear(history, arguments.yes)
        entries = history.entries(with_meanwhile=arguments.all, limit=arguments.limit or None)
        for entry in entries:
            print(_as_json(entry) if arguments.json else "\n".join(describe(history, entry)))
        if not entries and not arguments.json:
            print(one_line(f"The agent has changed nothing in {history.project.folder}."))
    return 0


def describe(history: Log, entry: Entry) -> Iterator[str]:
    remarks = [
        f"undo of {entry.undoes}" if entry.undoes else "",
        "by others, during" if entry.kind == "meanwhile" else "",
        entry.title,
        f"(undone by {entry.undone_by})" if entry.undone_by else "",
        "(still at work)" if entry.is_running else "",
    ]
    yield one_line(f"{entry.id:<4} {local_time(entry.time)}  {' '.join(filter(None, remarks))}".rstrip())
    yield from path_lines(history, entry)
    for failure in entry.failures:
        cause = f": {failure.cause}" if failure.cause and sys.stdout.isatty() else ""
        yield f"     problem   {one_line(failure.text + cause)}"


def path_lines(history: Log, entry: Entry) -> Iterator[str]:
    verbs = {
        history.project.relative(change.path): (
            "added" if change.before.kind == "absent" else "deleted" if change.after.kind == "absent" else "changed"
        )
        for change in entry.changes
    }
    # Git's index and its other files say little beside a ref.
    refs = {history.project.relative(change.path) for change in entry.changes if change.before.kind == "ref"}
    paths = [path for path in entry.paths if not refs or path in refs or "/.git/" not in "/" + path]
    for path in paths[:_SHOWN_PATHS]:
        yield f"     {verbs.get(path, 'moved'):<9} {one_line(path)}"
    if len(paths) > _SHOWN_PATHS:
        yield f"     and {len(paths) - _SHOWN_PATHS:,} more"


def _as_json(entry: Entry) -> str:
    return json.dumps(
        {
            "id": entry.id,
            "time": datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="milliseconds"),
            "paths": entry.paths,
            "problems": entry.problems,
            "kind": entry.kind,
            "commands": entry.title,
            "undoes": entry.undoes,
            "undone_by": entry.undone_by,
        }
    )


def _clear(history: Log, is_sure: bool) -> int:
    if not is_sure and not agrees(one_line(f"Delete the history of {history.project.folder}? There is no way back.")):
        log.complain("nothing was deleted" + ("" if sys.stdin.isatty() else ": pass --yes, as there is no terminal"))
        return 1
    history.clear()
    print("The history is deleted.")
    return 0
