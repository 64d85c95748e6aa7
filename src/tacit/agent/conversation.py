"""One conversation: a Harness, a session in it, and the loop between the model and that session."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial

from msgspec import Struct, structs

from tacit.agent import instructions, keyboard, transcript
from tacit.agent.model import ContextFull, Model, ModelError, Reply
from tacit.agent.saved import SaveFile
from tacit.agent.screen import Screen
from tacit.agent.transcript import Message, ToolCall
from tacit.broker.user import User
from tacit.capabilities.network.blanking import Blanker
from tacit.config import Config
from tacit.harness import Harness
from tacit.harness.results import render

_LONGEST_OUTPUT = 30_000  # characters of one result, for the model
_SHORTEST_SECRET = 8  # below this it is a local server's placeholder, such as "ollama"


class Limits(Struct, frozen=True):
    context_tokens: int
    steps: int  # replies of the model to one message of the user


class Conversation:
    def __init__(self, config: Config, model: Model, screen: Screen, limits: Limits, resume: str | None = None) -> None:
        self.file, self.messages = SaveFile(), list[Message]()
        saved = None if resume is None else self.file.load(resume)
        self._model, self._screen, self._limits = model, screen, limits
        self._room = limits.context_tokens * transcript.BYTES_PER_TOKEN * 4 // 5  # the rest is for the reply
        self._blanker = Blanker(secret for secret in config.secrets() if len(secret) >= _SHORTEST_SECRET)
        self._note = ""  # goes before the user's next message
        self.is_saved = saved is not None
        with ExitStack() as stack:
            self.harness = stack.enter_context(Harness(config))
            if saved:
                for name, cause in saved.flags.items():
                    self.harness._conversation.raise_flag(name, cause)
                self.messages, self._note = saved.messages, instructions.RESUMED + "\n\n"
                transcript.answer_open_calls(self.messages)
            self._session = stack.enter_context(self.harness.session())
            self._system = Message("system", self._blank(instructions.system_prompt(self.harness.interface())))
            self.close = stack.pop_all().close

    @property
    def flags(self) -> dict[str, str]:
        return dict(self.harness._conversation.flags)

    def send(self, text: str) -> str | None:
        """Work on the user's message, and give the model's last words, or None if the work could not be finished.

        KeyboardInterrupt passes through, and leaves a conversation that can go on.
        """
        self.messages.append(Message("user", self._note + self._blank(text)))
        self._note = ""
        try:
            for _ in range(self._limits.steps):
                if (answer := self._step()) is not None:
                    return answer
            self._screen.problem(f"Paused after {self._limits.steps} steps (--max-steps). Send a message to go on.")
        except ModelError as error:
            self._screen.problem(f"{self._blank(str(error))}\nThe conversation is kept: send a message to try again.")
        finally:
            transcript.answer_open_calls(self.messages)
            self._save()
        return None

    def interface(self, topic: str) -> str:
        try:
            return self.harness.interface(topic or None)
        except LookupError as error:
            return str(error)

    def _step(self) -> str | None:
        self._save()  # any taint is on disk before the model reads what caused it
        reply = self._ask_model()
        message = reply.message
        used = {call.id for earlier in self.messages for call in earlier.tool_calls}
        for call in message.tool_calls:
            if not call.id or call.id in used:
                call.id = f"call{len(used):05}"  # nine letters and digits, which the strictest servers want
            used.add(call.id)
        plans = [self._read(call, cut_off=reply.finish_reason == "length") for call in message.tool_calls]
        if not plans:
            if reply.finish_reason in ("length", "content_filter") or not message.content.strip():
                self._screen.say(
                    f"The model's reply ended early ({reply.finish_reason or 'no reason given'}).", "yellow"
                )
            self.messages.append(Message("assistant", message.content.strip() or "(no reply)"))
            return message.content
        self.messages.append(message)
        for call, plan in zip(message.tool_calls, plans, strict=True):
            self._save()
            if isinstance(plan, str):
                self._run(call, plan)
            else:
                self._screen.problem(f"✗ The model's call is malformed, and goes back to it: {plan}\n")
                self._answer(call, f'Error: nothing ran, because {plan}\nCall it with {{"code": "..."}}.')
        return None

    def _ask_model(self) -> Reply:
        room = self._room
        request = transcript.fit(self._system, self.messages, room)
        while True:
            try:
                with self._screen.busy("thinking", self.flags):
                    reply = self._model.reply(request, self._screen.stream, self._tell_retry)
            except ContextFull:
                sent, room = request, transcript.size(request) * 2 // 3
                request = transcript.fit(self._system, self.messages, room)
                if transcript.size(request) >= transcript.size(sent):
                    raise
                self._screen.say("The model's context is full, so older output and messages are left out.", "dim")
            else:
                self._room = room
                return reply

    def _tell_retry(self, cause: str, pause: float) -> None:
        self._screen.say(f"{self._blank(cause)}. Trying again in {pause:g} s.", "yellow")

    def _read(self, call: ToolCall, *, cut_off: bool) -> str | instructions.MalformedCall:
        try:
            return instructions.code_of(call.function)
        except instructions.MalformedCall as error:
            # Servers parse the calls in the history too, and would refuse every later request.
            call.function = transcript.Function(instructions.TOOL_NAME, "{}")
            return (
                instructions.MalformedCall("the reply hit its length limit; send less at a time") if cut_off else error
            )

    def _run(self, call: ToolCall, code: str) -> None:
        screen, before = self._screen, self.flags
        if (topic := instructions.requested_topic(code)) is not None:
            screen.say(f"The model looks up {topic or 'the interface'}.\n", "dim")
            self._answer(call, self.interface(topic))
            return
        screen.plan(code, self._session.check(code).effects)
        user = User(ask=partial(keyboard.ask, screen), show=screen.printed if screen.is_terminal else None)
        result = None
        try:
            with screen.busy("running", before):
                result = self._session.execute(code, user=user)
        except KeyboardInterrupt:
            self._answer(call, instructions.STOPPED)
            raise
        else:
            # The output alone is cut first, so that no length of it can crowd out an error.
            shortened = structs.replace(result, output=transcript.cut(self._blank(result.output), self._longest))
            heading = (
                "" if result.status in ("ok", "rejected") else f"Status: {result.status}. The session is unchanged.\n"
            )
            self._answer(call, heading + render(shortened, code))
        finally:
            screen.result(result, code, self.flags)
            for name in self.flags.keys() - before.keys():
                screen.flag(name, self.flags[name])

    @property
    def _longest(self) -> int:
        return max(min(_LONGEST_OUTPUT, self._room // 4), 1000)

    def _answer(self, call: ToolCall, text: str) -> None:
        content = transcript.cut(self._blank(text), self._longest + 6000)
        self.messages.append(Message("tool", content, tool_call_id=call.id))

    def _blank(self, text: str) -> str:
        return self._blanker.blank_text(instructions.well_formed(text))

    def _save(self) -> None:
        flags = {name: instructions.well_formed(cause) for name, cause in self.flags.items()}
        try:
            self.file.save(flags, self.messages)
            self.is_saved = True
        except OSError as error:
            # The file on disk is an earlier whole state, with the flags of that state, so resuming it is safe.
            self.harness._conversation.warn(
                f"the conversation cannot be saved in {self.file.path.parent}: {error.strerror}"
            )
