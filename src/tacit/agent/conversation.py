"""One conversation: a Harness, a session in it, and the loop between the model and that session."""

from __future__ import annotations

import base64
import sys
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct, structs

from tacit.agent import attachments, instructions, questions, transcript
from tacit.agent.changes import Changes
from tacit.agent.model import OLLAMA_FIX, ContextFull, Model, ModelError
from tacit.agent.reply import Reply
from tacit.agent.saved import VERSION, Saved, SaveFile
from tacit.agent.screen import Screen
from tacit.agent.transcript import Message, ToolCall
from tacit.broker.user import User
from tacit.config import Config
from tacit.harness import Harness, Result
from tacit.harness.results import kept_images, render
from tacit.redaction import Redactor
from tacit.terminal import one_line


class Settings(Struct, frozen=True):
    config: Config
    steps: int  # replies of the model to one message of the user
    started_in: Path  # the working directory is the project's folder, which may lie above this


class Conversation:
    def __init__(self, settings: Settings, model: Model, screen: Screen, resume: str | None = None) -> None:
        self.file, self.messages, self.model = SaveFile(settings.started_in), list[Message](), model
        saved = None if resume is None else self.file.load(resume)
        self._settings, self._screen, self._redactor = settings, screen, Redactor.of(settings.config)
        self._refused_room: int | None = None  # what was left after the endpoint had refused a longer request
        self._note = ""  # goes before the user's next message
        self.is_saved, self.is_cut = saved is not None, False
        self._user = User(
            ask=screen.ask if questions.can_ask(screen.console) else None,
            show=screen.printed if screen.is_terminal else None,
            progress=screen.progress,
        )
        with ExitStack() as stack:
            self.harness = stack.enter_context(Harness(settings.config))
            if saved:
                self._take_up(saved)
            self.changes = Changes(self.harness._conversation, screen, saved.history_entry if saved else None)
            self._session = stack.enter_context(self.harness.session())
            prompt = instructions.system_prompt(self.harness.interface(), self._guides())
            self._system = Message("system", self._blank(prompt))
            self._resources = stack.pop_all()

    def close(self) -> None:
        """While an interrupt is on its way out, classified work is cut off."""
        with self._resources:
            if isinstance(sys.exception(), KeyboardInterrupt):
                self.harness.close(timeout=0)
            self.wait_classified()

    def wait_classified(self) -> None:
        """Only at the end, or for a command of the user's. Between two steps the model could time the wait."""
        with self._screen.busy("finishing classified work", self.flags):
            self.harness.wait_classified()

    @property
    def flags(self) -> dict[str, str]:
        return dict(self.harness._conversation.flags)

    @property
    def context_used(self) -> int:
        """Tokens, by estimate."""
        return transcript.size([self._system, *self.messages]) // transcript.BYTES_PER_TOKEN

    def send(self, text: str) -> str | None:
        """Work on the user's message, and give the model's last words, or None if the work could not be finished.

        KeyboardInterrupt passes through, and leaves a conversation that can go on.
        """
        message = Message("user", text)
        for path in attachments.mentions(text, self._settings.started_in):
            self._attach(message, path)
        message.content = self._blank("\n\n".join(filter(None, (self._note, self.changes.news(), message.content))))
        self.messages.append(message)
        self._note = ""
        try:
            for _ in range(self._settings.steps):
                if (answer := self._step()) is not None:
                    return answer
            self._screen.problem(f"Paused after {self._settings.steps} steps (--max-steps). Send a message to go on.")
        except ModelError as error:
            self._screen.problem(f"{self._blank(str(error))}\nThe conversation is kept: send a message to try again.")
        finally:
            transcript.answer_open_calls(self.messages)
            self._save()
        return None

    def compact(self, focus: str) -> bool:
        """Replace the messages with the model's summary of them. The session, approvals and flags stay."""
        request = Message("user", self._blank(f"{instructions.SUMMARIZE} {focus}".strip()))
        try:
            reply = self._ask_model([*self.messages, request], "summarizing")
        except ModelError as error:
            self._screen.problem(self._blank(str(error)))
            return False
        if reply.is_cut or reply.message.tool_calls or not reply.message.content.strip():
            self._screen.problem("The model gave no whole summary.")
            return False
        # As the model's own words: what it has read may have steered them, so they must not pass for the user's.
        self.messages = [request, Message("assistant", reply.message.content.strip())]
        self.file.start_another()
        self._save()
        return True

    def use(self, model: Model) -> None:
        self.model, self._refused_room = model, None
        transcript.forget_reasoning(self.messages)

    def interface(self, topic: str) -> str:
        try:
            return self.harness.interface(topic or None)
        except LookupError as error:
            return str(error)

    def _take_up(self, saved: Saved) -> None:
        for name, cause in saved.flags.items():
            self.harness._conversation.raise_flag(name, cause)
        self.messages, self._note = saved.messages, instructions.RESUMED
        transcript.answer_open_calls(self.messages)
        if saved.model not in ("", self.model.name):
            transcript.forget_reasoning(self.messages)

    def _guides(self) -> dict[str, str]:
        results = {
            attachments.shown(path): self._read(path, attachments.LONGEST_GUIDE)
            for path in attachments.guides(self._settings.started_in)
        }
        return {name: text for name, (text, result) in results.items() if result.status == "ok"}

    def _attach(self, message: Message, path: Path) -> None:
        text, result = self._read(path, self._longest)
        message.content += instructions.attached(attachments.shown(path), text, is_read=result.status == "ok")
        message.images += _data_urls(result)

    def _read(self, path: Path, longest: int) -> tuple[str, Result]:
        """The file's text, or why it cannot be had."""
        before, name = self.flags, one_line(attachments.shown(path))
        user = User(ask=self._user.ask, wants_data=True)
        result = self.harness.execute(attachments.reading(path, longest), user=user)
        if result.status != "ok":
            kind, _, reason = result.cause.partition(": ")
            text = "it is not UTF-8 text" if kind == "UnicodeDecodeError" else reason or kind
            self._screen.say(f"{name} is not sent to the model: {one_line(text)}", "yellow")
        elif len(text := str(result.data)) > longest:
            text = f"{text[:longest]}\n[... the rest is left out ...]"
            self._screen.say(f"The first {longest:,} characters of {name} go to the model.", "yellow")
        else:
            self._screen.say(f"{name} goes to the model.", "dim")
        self._show_new_flags(before)
        return text, result

    def _step(self) -> str | None:
        self._save()  # any taint is on disk before the model reads what caused it
        reply = self._ask_model(self.messages, "thinking")
        message = reply.message
        used = {call.id for earlier in self.messages for call in earlier.tool_calls}
        for call in message.tool_calls:
            if not call.id or call.id in used:
                call.id = f"call{len(used):05}"  # nine letters and digits, which the strictest servers want
            used.add(call.id)
        plans = [self._code_of(call, cut_off=reply.is_cut) for call in message.tool_calls]
        if not plans:
            answer, self.is_cut = message.content, reply.is_cut
            if reply.is_cut or not answer.strip():
                self._screen.say(f"The model's reply ended early ({reply.finish_reason}).", "yellow")
            self.messages.append(structs.replace(message, content=answer.strip() or "(no reply)"))
            return answer
        self.messages.append(message)
        for call, plan in zip(message.tool_calls, plans, strict=True):
            self._save()
            if isinstance(plan, str):
                self._run(call, plan)
            else:
                self._screen.problem(f"✗ The model's call is malformed, and goes back to it: {plan}\n")
                self._answer(call, f'Error: nothing ran, because {plan}\nCall it with {{"code": "..."}}.')
        return None

    def _ask_model(self, messages: list[Message], activity: str) -> Reply:
        room, tokens = self._room, self.model.context_tokens
        request = transcript.fit(self._system, messages, room)
        while True:
            try:
                with self._screen.busy(activity, self.flags):
                    reply = self.model.reply(request, self._screen.stream, self._warn)
            except ContextFull:
                sent, room = request, min(transcript.size(request) * 2 // 3, self._room)
                request = transcript.fit(self._system, messages, room)
                if transcript.size(request) >= transcript.size(sent):
                    raise
                self._screen.say("The model's context is full, so older output and messages are left out.", "dim")
                continue
            if self.model.context_tokens < tokens:
                self._warn(f"This model has a context of only {self.model.context_tokens:,} tokens here. {OLLAMA_FIX}")
            self._refused_room = room if room < self._room else self._refused_room
            return reply

    def _warn(self, text: str) -> None:
        self._screen.say(self._blank(text), "yellow")

    def _code_of(self, call: ToolCall, *, cut_off: bool) -> str | instructions.MalformedCall:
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
        result = None
        try:
            with screen.busy("running", before):
                result = self._session.execute(code, user=self._user)
        except KeyboardInterrupt:
            self._answer(call, instructions.STOPPED)
            raise
        else:
            # The output alone is cut first, so that no length of it can crowd out an error.
            shortened = structs.replace(result, output=transcript.cut(self._blank(result.output), self._longest))
            heading = (
                "" if result.status in ("ok", "rejected") else f"Status: {result.status}. The session is unchanged.\n"
            )
            self._answer(call, heading + render(shortened, code), _data_urls(result))
        finally:
            screen.output(result, code)
            for place in kept_images(result) if result else ():
                screen.say(f"  image for the model: {place}", "dim")
            self.changes.show_latest_plan()
            screen.verdict(result.status if result else "stopped", self.flags)
            self._show_new_flags(before)

    def _show_new_flags(self, before: dict[str, str]) -> None:
        for name in self.flags.keys() - before.keys():
            self._screen.flag(name, self.flags[name])

    @property
    def _room(self) -> int:
        """Bytes of one request. A fifth of the context is for the reply."""
        return min(self.model.context_tokens * transcript.BYTES_PER_TOKEN * 4 // 5, self._refused_room or 2**62)

    @property
    def _longest(self) -> int:
        """Characters of one result."""
        return min(self._settings.config.reply_limit, max(self._room // 4, 1000))

    def _answer(self, call: ToolCall, text: str, images: list[str] | None = None) -> None:
        content = transcript.cut(self._blank(text), self._longest + 6000)
        self.messages.append(Message("tool", content, tool_call_id=call.id, images=images or []))

    def _blank(self, text: str) -> str:
        return self._redactor.text(instructions.well_formed(text))

    def _save(self) -> None:
        flags = {name: instructions.well_formed(cause) for name, cause in self.flags.items()}
        try:
            self.file.save(Saved(VERSION, flags, self.messages, self.model.name, self.changes.told))
            self.is_saved = True
        except OSError as error:
            # The file on disk is an earlier whole state, with the flags of that state, so resuming it is safe.
            self.harness._conversation.warn(
                f"the conversation cannot be saved in {self.file.path.parent}: {error.strerror}"
            )


def _data_urls(result: Result) -> list[str]:
    return [f"data:{image.mime_type};base64,{base64.b64encode(image.data).decode()}" for image in result.images]
