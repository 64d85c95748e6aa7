"""`tacit watch`: the project's conversations as they happen, and their questions."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import termios
from collections import deque
from contextlib import closing

from tacit.cli import log
from tacit.cli.watch_screen import Screen
from tacit.contracts.questions import Answer, Question
from tacit.terminal import one_line
from tacit.workspace.project import Project
from tacit.workspace.watch.listening import Listener, Speaker
from tacit.workspace.watch.protocol import Message

_HELD_EVENTS = 50_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--full", action="store_true", help="cut no long output or diff")


def run(arguments: argparse.Namespace) -> int:
    project, shows = Project(), sys.stdout.isatty()
    answers = shows and sys.stdin.isatty()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with closing(Listener(project, shows=shows, answers=answers)) as listener:
            screen = Screen(project, is_full=arguments.full)
            screen.begin(answers=answers)
            _Watcher(screen).follow(listener, sys.stdin.fileno() if answers else None)
    except KeyboardInterrupt:
        pass
    except BrokenPipeError:
        raise
    except OSError as error:
        log.complain(f"cannot watch {project.folder}: {error.strerror or error}")
        return 1
    return 0


class _Watcher:
    """While a question is on the screen nothing else is printed, so that no output can bury it or pose as it."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._waiting: deque[tuple[Speaker, Message | None]] = deque()
        self._asked: tuple[Speaker, int, Question] | None = None

    def follow(self, listener: Listener, keyboard: int | None) -> None:
        while True:
            heard, was_typed = listener.wait(keyboard)
            if keyboard is not None and was_typed:
                if not (typed := os.read(keyboard, 4096)):
                    return
                self._typed(typed.decode(errors="replace").strip())
            for speaker, message in heard:
                self._heard(speaker, message)
            while self._waiting and not self._asked:
                speaker, message = self._waiting.popleft()
                if message and message.question and keyboard is not None:
                    termios.tcflush(keyboard, termios.TCIFLUSH)  # what was typed before it is no answer to it
                    self._asked = speaker, message.number, message.question
                self._screen.show(speaker.number, message)
            sys.stdout.flush()

    def _heard(self, speaker: Speaker, message: Message | None) -> None:
        if message is None or message.kind == "withdrawn":

            def is_over(who: Speaker, number: int) -> bool:
                return who is speaker and (message is None or message.number == number)

            if self._asked and is_over(*self._asked[:2]):
                self._asked = None
                self._screen.remark("\nThat question is over: it was answered elsewhere, or its plan was stopped.")
            kept = ((who, it) for who, it in self._waiting if not (it and it.question and is_over(who, it.number)))
            self._waiting = deque(kept)
        if message is None or message.question or (message.kind != "withdrawn" and len(self._waiting) < _HELD_EVENTS):
            self._waiting.append((speaker, message))
        elif message.kind != "withdrawn" and (last := self._waiting[-1][1]):
            if last.kind == "skipped":
                self._waiting[-1] = speaker, Message("skipped", number=last.number + 1)
            else:
                self._waiting.append((speaker, Message("skipped", number=1)))

    def _typed(self, line: str) -> None:
        if self._asked is None:
            return
        speaker, number, question = self._asked
        if answer := parse_answer(line, question):
            speaker.answer(number, answer)
            self._asked = None
        else:
            self._screen.prompt(question, complaint=f"{one_line(line[:30])!r} is not an answer. " if line else "")


def parse_answer(line: str, question: Question) -> Answer | None:
    """A choice, the start of one, its number, or "yes" for once. What follows "no" is for the model."""
    word, _, rest = line.partition(" ")
    word = {"y": "once", "yes": "once"}.get(word.lower(), word.lower().rstrip(",:"))
    for position, choice in enumerate(question.choices, 1):
        if word and (choice.startswith(word) or word == str(position)) and (choice == "no" or not rest):
            return Answer(choice, rest.strip())
    return None
