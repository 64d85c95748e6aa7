"""`tacit run`."""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stdout

from tacit.broker.user import User
from tacit.cli import snippets
from tacit.cli.options import add_config_options, config_from
from tacit.harness import Harness


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (FILE | -e CODE | -) [options]"
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", metavar="FILE", help="a Python file, or - for stdin")
    source.add_argument("-e", dest="code", metavar="CODE", help="the snippet itself")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments)
    code = snippets.read_script(arguments.file) if arguments.code is None else arguments.code
    # What a plugin prints is no part of the result.
    with redirect_stdout(sys.stderr), Harness(config) as harness:
        result = harness.execute(code, user=User(ask=snippets.ask_on_terminal))
    if arguments.json:
        snippets.show_json(result)
    else:
        snippets.show(result, code)
    return snippets.EXIT_STATUS[result.status]
