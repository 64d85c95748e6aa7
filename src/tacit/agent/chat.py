"""The prompt that the user sits at, and its commands."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from tacit.agent.conversation import Conversation, Settings
from tacit.agent.instructions import RESUMED
from tacit.agent.keyboard import Keyboard
from tacit.agent.reply import Usage
from tacit.agent.screen import Screen, standing
from tacit.agent.transcript import cut
from tacit.terminal import one_line

_COMMANDS = {
    "/help": "show this",
    "/diff": "show the latest change; /diff ID shows another of those that `tacit history` lists",
    "/undo": "take back the latest change, and tell the model; /undo ID takes back another",
    "/model": "show the models; /model NAME goes on with another",
    "/cost": "show the tokens used",
    "/compact": "replace the messages with a summary; what follows it says what to keep",
    "/new": "start a new conversation, with no variables, approvals or taint",
    "/perms": "show the policy, your approvals and the taint",
    "/interface": "show the API as the model reads it; /interface NAME shows one part",
    "/quit": "leave; so does Ctrl-D",
}
_KEYS = {
    "@PATH": "send a file with your message, if the model may read it; Tab completes the path",
    "Ctrl-C": "stop the plan or the reply, and keep the conversation",
}
_MOST_MODELS = 60


class Chat:
    def __init__(self, screen: Screen, first: Conversation, settings: Settings) -> None:
        self._screen, self._conversation, self._settings = screen, first, settings
        self._models = {first.model.name: first.model}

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
        keyboard = Keyboard(_COMMANDS, self._settings.started_in)
        while True:
            try:
                self._screen.flush()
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
            self._start_another()
        elif command == "/diff":
            conversation.changes.show(rest.strip())
        elif command == "/undo":
            conversation.wait_classified()
            conversation.changes.undo(rest)
        elif command == "/model":
            self._choose_model(rest.strip())
        elif command == "/cost":
            self._show_cost()
        elif command == "/compact":
            self._compact(rest.strip())
        elif command == "/perms":
            self._show_permissions()
        elif command == "/interface":
            screen.say(conversation.interface(rest.strip()))
        else:
            screen.problem(f"There is no command {command}. /help lists them.")
        screen.say()

    def _start_another(self) -> None:
        last = self._conversation
        last.wait_classified()  # or the next one's snippets could time that work
        self._conversation = Conversation(self._settings, last.model, self._screen)
        last.close()
        self._screen.say("This is a new conversation.")
        if last.is_saved:
            self._screen.say(f"The last one is saved: --resume {last.file.name}", "dim")

    def _choose_model(self, name: str) -> None:
        current = self._conversation.model
        offered = current.offered()
        if name and name != current.name:
            self._conversation.use(self._models.setdefault(name, current.sibling(name)))
        self._screen.say(f"The model is {self._conversation.model}.")
        if name and offered and not {name, f"{name}:latest"} & set(offered):
            self._screen.say("The endpoint does not list it. /model shows those that it does.", "yellow")
        elif offered and not name:
            more = f" and {len(offered) - _MOST_MODELS} more" if len(offered) > _MOST_MODELS else ""
            self._screen.say(f"The endpoint lists {one_line(', '.join(offered[:_MOST_MODELS]))}{more}.", "dim")

    def _show_cost(self) -> None:
        rows = {}
        for name, model in self._models.items():
            uncounted = f" The endpoint gave no count for {model.uncounted} of them." if model.uncounted else ""
            rows[name] = f"{_tokens(model.usage)}. Requests: {model.requests}.{uncounted}"
        used, room = self._conversation.context_used, self._conversation.model.context_tokens
        self._screen.table(rows | {"Context": f"about {used:,} of {room:,} tokens"})

    def _compact(self, focus: str) -> None:
        conversation = self._conversation
        before, name = conversation.context_used, conversation.file.name
        if not conversation.messages:
            self._screen.say("There is nothing to compact yet.")
        elif conversation.compact(focus):
            self._screen.say(f"The context has gone from about {before:,} tokens to {conversation.context_used:,}.")
            self._screen.say(f"Variables, approvals and taint stay. The whole of it is saved: --resume {name}", "dim")
        else:
            self._screen.say("The conversation is as it was.")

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


def _tokens(usage: Usage) -> str:
    cached = f" ({usage.cached:,} cached)" if usage.cached else ""
    reasoning = f" ({usage.reasoning:,} of reasoning)" if usage.reasoning else ""
    return f"{usage.input:,} tokens in{cached}, {usage.output:,} out{reasoning}"
