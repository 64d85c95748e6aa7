"""`tacit doctor`."""

from __future__ import annotations

import argparse
import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from logging.handlers import BufferingHandler
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tacit.cli.options import add_config_options, config_from
from tacit.clients import adoption, layers
from tacit.clients.health import Finding, client_findings
from tacit.harness import Harness
from tacit.terminal import one_line

_STYLES = {"ok": "green", "skip": "dim", "warn": "yellow", "fail": "bold red"}
_WITH_THEIR_OWN_LINES = ("safe mode", "unconfinedCommands", "unconfinedSnippets")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    console, levels = Console(), Counter[str]()
    # The harness's warnings become findings.
    logger, warnings = logging.getLogger("tacit"), BufferingHandler(10_000)
    handlers, logger.handlers = logger.handlers, [warnings]
    try:
        for finding in _findings(arguments, warnings):
            levels[finding.level] += 1
            _show(console, finding)
    finally:
        logger.handlers = handlers
    summary = f"Failures: {levels['fail']}. Warnings: {levels['warn']}."
    console.print(Text(f"\n{summary if levels['fail'] or levels['warn'] else 'All is well.'}", "bold"))
    return 1 if levels["fail"] else 0


def _findings(arguments: argparse.Namespace, warnings: BufferingHandler) -> Iterator[Finding]:
    config = layers.for_trials(config_from(arguments))
    file = config.source and os.path.relpath(config.source)
    with closing(Harness(config)) as harness:
        yield Finding("ok", "Policy", f"{file} loads" if file else "the defaults")
        for message in map(logging.LogRecord.getMessage, list(warnings.buffer)):
            if not any(words in message for words in _WITH_THEIR_OWN_LINES):
                yield Finding("warn", "Policy", message)
        yield layers.checker(harness)
        yield from layers.sandbox(config)
        yield from layers.commands(config)
        yield layers.trusted_model(harness)
        yield layers.github(harness)
        yield from layers.repositories(harness)
    found = adoption.set_up_folder(Path.cwd())
    yield from client_findings(found[0] if found else Path.cwd())


def _show(console: Console, finding: Finding) -> None:
    level, text = Text(f"{finding.level:4}", _STYLES[finding.level]), Text(one_line(finding.text))
    fix = Text(f"{'' if finding.level in ('ok', 'skip') else 'Fix: '}{one_line(finding.fix)}", "cyan")
    if finding.level == "skip":
        fix.stylize("dim")
    subject = Text(f"{finding.subject:13}", "bold")
    if not console.is_terminal:
        lines = [Text("  ").join([level, subject, text]), *([Text(" " * 21) + fix] if finding.fix else [])]
        console.print(*lines, sep="\n", soft_wrap=True)
        return
    grid = Table.grid(padding=(0, 2))
    for _ in range(2):
        grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(level, subject, text + "\n" + fix if finding.fix else text)
    console.print(grid)
