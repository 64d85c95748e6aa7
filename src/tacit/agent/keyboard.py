"""The line that the user types at."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.patch_stdout import patch_stdout

from tacit.agent.screen import standing


class _CommandsAndFiles(Completer):
    def __init__(self, commands: Iterable[str], folder: Path) -> None:
        self._commands = list(commands)
        self._paths = PathCompleter(get_paths=lambda: [str(folder)], expanduser=True)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if mention := re.search(r"(?<!\S)@(\S*)$", typed):
            yield from self._paths.get_completions(Document(mention[1]), complete_event)
        else:
            yield from (Completion(name, -len(typed)) for name in self._commands if name.startswith(typed))


class Keyboard:
    def __init__(self, commands: Iterable[str], folder: Path) -> None:
        self._session: PromptSession[str] = PromptSession(
            completer=_CommandsAndFiles(commands, folder), complete_while_typing=False, reserve_space_for_menu=0
        )

    def read(self, flags: Mapping[str, str]) -> str:
        words, colour = standing(flags)
        # What classified work prints meanwhile goes above the prompt.
        with patch_stdout(raw=True):
            return self._session.prompt([(f"ansi{colour}", words), ("bold", " > ")])
