"""The `tacit` command. Each subcommand is a module with `add_arguments(parser)` and `run(arguments) -> int`."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

_COMMANDS = {
    "serve": "serve the harness to an MCP client, over stdio",
    "run": "check a snippet, and run it",
    "check": "check files, and run nothing",
    "repl": "try snippets at a prompt, in one session",
    "interface": "show the API and the policy, as the model reads them",
    "agent": "talk to a model that acts through the harness",
    "setup": "register the server with a client, and turn off the client's own tools",
    "doctor": "try each layer of protection, and say what to fix",
    "history": "list what the agent has changed in this project",
    "diff": "show one change, or the latest",
    "undo": "take back one change, or the latest",
    "watch": "follow this project's conversations live, and answer their questions",
    "approvals": "list or clear what you have allowed for always",
    "untaint": "show the project's kept taint, and clear it",
    "gateway": "draft the policy for another MCP server",
}
_EXIT_STATUSES = "exit status: 0 ok, 1 error or timeout, 2 usage or configuration, 3 rejected"


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in _COMMANDS:
        return _overview(words)

    name = words[0]
    if name == "run":
        from tacit.sandbox.launch import start_early

        start_early()
    command = import_for_good(f"tacit.cli.{name}")

    from tacit.cli import log
    from tacit.config import ConfigError
    from tacit.storage import StateError

    parser = argparse.ArgumentParser(
        f"tacit {name}", description=_COMMANDS[name], epilog=_EXIT_STATUSES, allow_abbrev=False
    )
    command.add_arguments(parser)
    arguments = parser.parse_args(words[1:])
    log.to_stderr()
    try:
        status: int = command.run(arguments)
        sys.stdout.flush()
    except ConfigError as error:
        log.complain(str(error))
        return 2
    except StateError as error:
        log.complain(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would try to flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def import_for_good(name: str) -> ModuleType:
    """What an import makes lives for ever, so looking in it for garbage, now or at exit, would only cost time."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _overview(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "tacit",
        description="An agent writes Python. Tacit checks it, confines it and brokers its effects.",
        epilog=_EXIT_STATUSES,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version, and exit")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if words and words[0].startswith("-") and words[0] not in ("-h", "--help", "--version"):
        parser.error(f"the command comes first, as in: tacit serve {words[0].partition('=')[0]} ...")
    if parser.parse_args(words).version:
        from importlib.metadata import version

        print(f"tacit {version('tacit-harness')}")
        return 0
    parser.print_help(sys.stderr)
    return 2
