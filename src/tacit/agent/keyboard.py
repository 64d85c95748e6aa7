"""What the user types: messages, and answers to questions."""

from __future__ import annotations

import sys
import termios
from collections.abc import Iterable, Mapping

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from rich.text import Text

from tacit.agent.screen import Screen, standing
from tacit.contracts.questions import Answer, Question

_LABELS = {"once": "[o] once", "conversation": "[c] this conversation", "no": "[n] no"}


class Keyboard:
    def __init__(self, commands: Iterable[str]) -> None:
        completer = WordCompleter(list(commands), sentence=True)
        self._session: PromptSession[str] = PromptSession(
            completer=completer, complete_while_typing=False, reserve_space_for_menu=0
        )

    def read(self, flags: Mapping[str, str]) -> str:
        words, colour = standing(flags)
        return self._session.prompt([(f"ansi{colour}", words), ("bold", " > ")])


def ask(screen: Screen, question: Question) -> Answer:
    """Only an answer typed after the question has appeared allows anything."""
    if not (sys.stdin.isatty() and screen.is_terminal):
        with screen.asking(question):
            screen.problem("There is no terminal to ask on, so the answer is no.")
        return Answer("no")
    choices = {spelling: choice for choice in question.choices for spelling in (choice, choice[0])}
    with screen.asking(question):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        while True:
            reply = _line(screen, f"Allow? {'  '.join(_LABELS[choice] for choice in question.choices)}: ")
            choice = choices.get(reply.lower()) if reply else "no"
            if choice == "no":
                return Answer("no", _line(screen, "Tell the model why, or press Enter: "))
            if choice:
                return Answer(choice)


def _line(screen: Screen, prompt: str) -> str:
    screen.console.print(Text(prompt, "bold"), end="")
    line = sys.stdin.buffer.readline().decode(errors="replace")
    if not line:
        screen.say()
    return line.strip()
