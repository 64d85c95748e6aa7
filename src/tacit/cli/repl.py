"""`tacit repl`: one session at a prompt, under the same checker and policy as a model."""

from __future__ import annotations

import argparse
import ast
import codeop
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tacit import storage
from tacit.cli import log, snippets
from tacit.cli.attending import attending, wait_classified
from tacit.cli.options import add_config_options, config_from
from tacit.harness import Harness

if TYPE_CHECKING:
    from prompt_toolkit.history import History
    from prompt_toolkit.key_binding import KeyPressEvent

_HELP = """\
Enter runs a statement, and an empty line ends a block. Alt-Enter adds a line. Ctrl-C stops a snippet.
/interface [TOPIC] shows the API, /help shows this, and Ctrl-D leaves.
"""
_LEAVE = ("/exit", "/quit", "exit()", "quit()")
_INDENT = "    "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with Harness(config_from(arguments)) as harness, harness.session() as session:
        interactive = sys.stdin.isatty() and sys.stdout.isatty()
        if interactive and not harness.config.quiet:
            snippets.write(_HELP)
        for entry in _typed() if interactive else _piped():
            if entry.strip() in _LEAVE:
                break
            try:
                if entry.startswith("/"):
                    _command(harness, entry)
                elif entry.strip():
                    with attending() as user:
                        result = session.execute(entry, user=user)
                    snippets.show(result, entry)
            except KeyboardInterrupt:
                if not interactive:
                    raise
                print("\nStopped. The session is as it was.", file=sys.stderr)
        wait_classified(harness)
    return 0


def _command(harness: Harness, entry: str) -> None:
    name, _, topic = entry.strip().partition(" ")
    try:
        snippets.write(f"{harness.interface(topic or None)}\n" if name == "/interface" else _HELP)
    except LookupError as error:
        log.complain(str(error))


def is_complete(entry: str) -> bool:
    """Whether Enter should run it. Code that no further line can mend is complete, and the checker says why."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if codeop.compile_command(entry, symbol="exec") is None:
                return False
            last = entry.rpartition("\n")[2]
            in_block = last.strip() and last[0].isspace()
            return not in_block or not _ends_with_block(entry)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return True


def _ends_with_block(entry: str) -> bool:
    return any(hasattr(last, "body") or isinstance(last, ast.Match) for last in ast.parse(entry).body[-1:])


def _piped() -> Iterator[str]:
    entry: list[str] = []
    for line in snippets.read_script("-").split("\n"):
        entry.append(line)
        if is_complete("\n".join(entry)):
            yield "\n".join(entry)
            entry.clear()
    yield "\n".join(entry)


def _typed() -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.lexers import PygmentsLexer
    from prompt_toolkit.patch_stdout import patch_stdout
    from pygments.lexers.python import PythonLexer

    keys = KeyBindings()
    keys.add("enter")(_enter)
    keys.add("escape", "enter")(_new_line)
    keys.add("tab")(lambda event: event.current_buffer.insert_text(_INDENT))
    prompt: PromptSession[str] = PromptSession(
        ">>> ",
        multiline=True,
        prompt_continuation="... ",
        lexer=PygmentsLexer(PythonLexer),
        history=_history(),
        key_bindings=keys,
    )
    while True:
        try:
            with patch_stdout(raw=True):  # what classified work reports meanwhile goes above the prompt
                entry = prompt.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        yield entry


def _enter(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    if event.app.layout.is_searching:
        from prompt_toolkit.search import accept_search

        accept_search()
    elif buffer.document.on_last_line and is_complete(buffer.text):
        buffer.text = buffer.text.rstrip()
        buffer.validate_and_handle()
    else:
        _new_line(event)


def _new_line(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    opens_block = buffer.document.current_line_before_cursor.rstrip().endswith(":")
    buffer.newline(copy_margin=True)
    buffer.insert_text(_INDENT if opens_block else "")


def _history() -> History:
    from prompt_toolkit.history import FileHistory, InMemoryHistory

    # Agent code cannot read that folder, and what is typed here can hold a secret.
    file = storage.project_state(Path.cwd()) / "repl-history"
    try:
        storage.make_private_folder(file.parent)
        file.touch(0o600)
    except OSError as error:
        log.complain(f"history will not be kept: {file}: {error.strerror}")
        return InMemoryHistory()
    return FileHistory(file)
