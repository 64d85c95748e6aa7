"""`tacit check`."""

from __future__ import annotations

import argparse

from tacit.cli import log, snippets
from tacit.cli.options import add_config_options, config_from
from tacit.config import ConfigError
from tacit.harness import Harness
from tacit.harness.results import render
from tacit.terminal import one_line, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument("files", nargs="+", metavar="FILE", help="a Python file, or - for stdin")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line, for each file")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    scripts = [(name, _read(name)) for name in arguments.files]  # before the policy moves the working directory
    with snippets.without_sandbox(config_from(arguments)) as harness:
        statuses = {2 if code is None else _check(harness, name, code, arguments.json) for name, code in scripts}
    return 2 if 2 in statuses else max(statuses)


def _read(name: str) -> str | None:
    try:
        return snippets.read_script(name)
    except ConfigError as error:
        log.complain(str(error))
        return None


def _check(harness: Harness, name: str, code: str, as_json: bool) -> int:
    result = harness.check(code)
    if as_json:
        snippets.show_json(result, file=name)
    elif result.status == "ok":
        effects = "".join(f"  {one_line(effect)}\n" for effect in result.effects)
        snippets.write(f"{one_line(name)}: ok\n{effects}")
    else:
        snippets.write(f"{one_line(name)}: {printable(render(result, code))}\n")
    return snippets.EXIT_STATUS[result.status]
