"""`tacit diff`: one entry of the history, as a unified diff."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from contextlib import closing

from tacit.terminal import one_line, wants_colour
from tacit.workspace.history.diffs import coloured
from tacit.workspace.history.log import Log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="from `tacit history` (the latest)")


def run(arguments: argparse.Namespace) -> int:
    on_terminal = sys.stdout.isatty()
    paint = coloured if wants_colour(sys.stdout) else str
    with Log(is_classified=None if on_terminal else classified_now()) as history:
        entry = history.entry(arguments.id)
        for line in history.diff(entry, classified=on_terminal):
            print(paint(line))
        for failure in entry.failures:
            print("Problem:", one_line(failure.text + (f": {failure.cause}" * bool(failure.cause and on_terminal))))
    return 0


def classified_now() -> Callable[[str], bool]:
    """By the project's policy of today: the user may have classified a file after it changed."""
    from tacit.broker.conversation import Conversation
    from tacit.cli.options import add_config_options, config_from
    from tacit.workspace.policy import PathPolicy
    from tacit.workspace.scan import Tree

    parser = argparse.ArgumentParser()
    add_config_options(parser)
    with closing(Conversation(config_from(parser.parse_args([])))) as conversation:
        conversation.shared(Tree).scan()  # for the targets of classified links
        policy = conversation.shared(PathPolicy)
    return lambda path: policy.is_classified(path) or policy.holds_token(path)
