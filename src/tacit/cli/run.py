"""`tacit run`."""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stdout

from tacit.cli import snippets
from tacit.cli.attending import attending, wait_classified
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
    code = snippets.read_script(arguments.file) if arguments.code is None else arguments.code
    config = config_from(arguments)
    # What a plugin prints is no part of the result.
    stdout = sys.stdout
    with redirect_stdout(sys.stderr), Harness(config) as harness:
        with attending() as user:
            result = harness.execute(code, user=user)
        with redirect_stdout(stdout):
            if arguments.json:
                snippets.show_json(result)
            else:
                snippets.show(result, code)
        wait_classified(harness)
    return snippets.EXIT_STATUS[result.status]
