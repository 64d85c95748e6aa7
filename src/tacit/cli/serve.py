"""`tacit serve`."""

from __future__ import annotations

import argparse
import signal
from contextlib import ExitStack

from tacit.cli import import_for_good, log
from tacit.cli.options import add_config_options, config_from
from tacit.harness import Harness
from tacit.mcp.stdio import Pipes

_EXIT_SECONDS = 10
_CLASSIFIED_SECONDS = 8  # for work that is left when the client goes. A signal cuts it off at once


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments)
    if not config.quiet:
        log.show_requests()
    # Before any plugin is imported, since one may print.
    pipes = Pipes()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _stop)
    with Harness(config) as harness, ExitStack() as leaving:
        harness._conversation.share_project_taint()
        # A plugin that hangs as it closes must not keep the process alive.
        leaving.callback(signal.alarm, _EXIT_SECONDS)
        # Only now, so that the sandbox starts while the SDK loads.
        server = import_for_good("tacit.mcp.server")
        ended_by_client = server.serve(harness, pipes)
        signal.alarm(_CLASSIFIED_SECONDS + _EXIT_SECONDS)
        harness.close(timeout=_CLASSIFIED_SECONDS)
        return 0 if ended_by_client else 1


def _stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise SystemExit(0)
