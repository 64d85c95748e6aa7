"""The prompt that the user sits at, and its commands."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator

from tacit.agent.conversation import Conversation
from tacit.agent.instructions import RESUMED
from tacit.agent.keyboard import Keyboard
from tacit.agent.screen import Screen, standing
from tacit.agent.transcript import cut
from tacit.terminal import one_line

_COMMANDS = {
    "/help": "show this",
    "/new": "start a new conversation, with no variables, approvals or taint",
    "/perms": "show the policy, your approvals and the taint",
    "/interface": "show the API as the model reads it; /interface NAME shows one part",
    "/quit": "leave; so does Ctrl-D",
}
_KEYS = {"Ctrl-C": "stop the plan or the reply, and keep the conversation"}


class Chat:
    def __init__(self, screen: Screen, first: Conversation, start_another: Callable[[], Conversation]) -> None:
        self._screen, self._conversation, self._start_another = screen, first, start_another

    def run(self) -> None:
        """Until the user leaves. It closes the conversation that it has then."""
        try:
            self._recall()
            for line in self._lines():
                try:
                    if line in ("/quit", "/exit"):
                        break
                    self._handle(line)
                except KeyboardInterrupt:
                    self._screen.say("Stopped. The conversation is kept.\n", "yellow")
            if self._conversation.is_saved:
                self._screen.say(f"Saved. Take it up with --resume {self._conversation.file.name}", "dim")
        finally:
            self._conversation.close()

    def _lines(self) -> Iterator[str]:
        if not sys.stdin.isatty():
            yield from (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
            return
        keyboard = Keyboard(_COMMANDS)
        while True:
            try:
                line = keyboard.read(self._conversation.flags)
            except KeyboardInterrupt:
                self._screen.say("Ctrl-D or /quit leaves.", "dim")
            except EOFError:
                return
            else:
                self._screen.say()
                yield line.strip()

    def _handle(self, line: str) -> None:
        screen, conversation = self._screen, self._conversation
        command, _, rest = line.partition(" ")
        if not re.fullmatch(r"/\w+", command):  # a message may start with a path
            if line:
                conversation.send(line)
            return
        if command == "/help":
            screen.table(_COMMANDS | _KEYS)
        elif command == "/new":
            self._conversation = self._start_another()
            conversation.close()
            screen.say("This is a new conversation.")
            if conversation.is_saved:
                screen.say(f"The last one is saved: --resume {conversation.file.name}", "dim")
        elif command == "/perms":
            self._show_permissions()
        elif command == "/interface":
            screen.say(conversation.interface(rest.strip()))
        else:
            screen.problem(f"There is no command {command}. /help lists them.")
        screen.say()

    def _show_permissions(self) -> None:
        harness, flags = self._conversation.harness, self._conversation.flags
        _, _, policy = harness.interface().rpartition("## Policy in force\n")
        approved = sorted(one_line(grant.description) for grant in harness._conversation.grants)
        self._screen.table(
            {
                "Policy": policy,
                "Approved": "\n".join(approved) or "nothing",
                "Taint": "\n".join([standing(flags)[0], *(f"by {one_line(cause)}" for cause in flags.values())]),
            }
        )

    def _recall(self) -> None:
        """Where a resumed conversation had got to."""
        conversation = self._conversation
        if not conversation.messages:
            return
        self._screen.say(f"Resumed {conversation.file.name}. Its variables and approvals are gone.", "dim")
        last = {message.role: message.content for message in conversation.messages if message.content}
        said = {"You": last.get("user", "").removeprefix(RESUMED).strip(), "Model": last.get("assistant", "")}
        self._screen.table({who: cut(text, 600) for who, text in said.items() if text})
        self._screen.say()
        for name, cause in conversation.flags.items():
            self._screen.flag(name, cause)
