"""`tacit interface`."""

from __future__ import annotations

import argparse

from tacit.cli import log, snippets
from tacit.cli.options import add_config_options, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TOPIC] [options]"
    parser.add_argument("topic", nargs="?", metavar="TOPIC", help="one class, method or function, in full")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with snippets.without_sandbox(config_from(arguments)) as harness:
        try:
            text = harness.interface(arguments.topic)
        except LookupError as error:
            log.complain(str(error))
            return 2
    snippets.write(f"{text}\n")
    return 0
