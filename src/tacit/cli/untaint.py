"""`tacit untaint`: show the project's kept taint, and clear it."""

from __future__ import annotations

import argparse
import os
import sys

from tacit.cli import log
from tacit.terminal import agrees, local_time, one_line
from tacit.workspace.taint import KeptTaint, TaintedFiles

_SHOWN_FILES = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--files", action="store_true", help="also make the files that were written under it plain")
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing")


def run(arguments: argparse.Namespace) -> int:
    try:
        return _untaint(with_files=arguments.files, is_sure=arguments.yes)
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            raise
        log.complain(f"{error.filename}: {error.strerror}" if error.errno else str(error))
        return 1


def _untaint(*, with_files: bool, is_sure: bool) -> int:
    kept, tainted = KeptTaint(), TaintedFiles()
    project, taint, listed = kept.project, kept.read(), tainted.of_project()
    files = [path for path in listed if os.path.lexists(path)]
    state = f"is tainted since {local_time(taint.time)}, by {taint.cause}" if taint else "is not tainted"
    print(one_line(f"{project.folder} {state}."))
    if files:
        print("Written under taint, and so private:")
        shown = files[:_SHOWN_FILES] if sys.stdout.isatty() and not with_files else files
        for path in shown:
            print(f"  {one_line(project.relative(path))}")
        if len(shown) < len(files):
            print(f"  and {len(files) - len(shown):,} more")
    if taint or (with_files and listed):
        acts = ["clear the taint"] * bool(taint) + ["make these files plain"] * bool(with_files and files)
        if taint and not is_sure:
            print("A chat that read private data still holds it: go on in a new one.")
        if acts and not is_sure and not agrees(" and ".join(acts).capitalize() + "?"):
            hint = "" if sys.stdin.isatty() else ": pass --yes, as there is no terminal"
            log.complain(f"nothing was cleared{hint}")
            return 1
        if with_files:
            tainted.remove(listed)
        if taint:
            kept.clear()
            print("The taint is cleared. A conversation that read private data itself stays tainted until it ends.")
    if files:
        print("The files are plain again." if with_files else "The files stay private: --files makes them plain.")
    return 0
