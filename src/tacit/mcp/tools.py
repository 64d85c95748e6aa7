"""What each tool does. All of it runs on the event loop, and hands what blocks to a Call."""

from __future__ import annotations

import base64
import itertools
from typing import TYPE_CHECKING, Any

import msgspec
from mcp_types import CallToolResult, ImageContent, TextContent

from tacit.broker.user import User
from tacit.harness.results import Result, render
from tacit.mcp import schemas
from tacit.mcp.calls import Call, Refusal, Work
from tacit.mcp.cutting import Outputs

if TYPE_CHECKING:
    from tacit.harness import Harness, Session


class Tools:
    def __init__(self, harness: Harness) -> None:
        self.listed = schemas.tools(harness.config.session_enabled)
        self._harness = harness
        self._outputs = Outputs(harness.config.reply_limit)
        self._sessions: dict[str, Session] = {}
        self._numbers = itertools.count(1)
        self._calls: dict[Call, str | None] = {}  # with the session that each is for

    def start(self, name: str, given: dict[str, Any], can_ask: bool) -> Call:
        """Raises Refusal."""
        arguments = self._arguments(name, given)
        work: Work = getattr(self, f"_{name}")(**arguments)
        session_id = arguments.get("session_id")
        earlier = self._running(session_id) if session_id else ()
        for call in earlier:
            # A client that goes on without answering has dropped the question, and says so in no other way.
            if call.paused or name == "delete_repl_session":
                call.cancel()
        call = Call(work, can_ask=can_ask, after=earlier)
        self._calls = {each: owner for each, owner in self._calls.items() if not each.finished.is_set()}
        self._calls[call] = session_id
        return call

    def unfinished(self) -> list[Call]:
        return [call for call in list(self._calls) if not call.finished.is_set()]

    def _running(self, session_id: str) -> tuple[Call, ...]:
        return tuple(call for call in self.unfinished() if self._calls[call] == session_id)

    def _arguments(self, name: str, given: dict[str, Any]) -> dict[str, Any]:
        schema = self.listed[name].input_schema
        arguments = {key: value for key, value in given.items() if value is not None}
        for key, value in arguments.items():
            if key not in schema["properties"]:
                known = ", ".join(schema["properties"]) or "none"
                raise Refusal(f"{name} has no argument {key[:100]!r}. Its arguments: {known}.")
            if schema["properties"][key]["type"] == "integer":
                if not (str(value).isascii() and str(value).removeprefix("-").isdecimal() and len(str(value)) < 20):
                    raise Refusal(f"The argument {key!r} of {name} must be a whole number.")
                arguments[key] = int(value)
            elif not isinstance(value, str):
                raise Refusal(f"The argument {key!r} of {name} must be a string.")
        for key in schema["required"]:
            if key not in arguments:
                raise Refusal(f"{name} needs the argument {key!r}.")
        return arguments

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise Refusal(
                f"There is no session {session_id[:100]!r}. "
                "list_sessions shows the open ones, and create_repl_session makes one."
            )
        return self._sessions[session_id]

    def _execute_python(self, code: str) -> Work:
        return lambda user: self._executed(self._harness.execute(code, user=user), code)

    def _execute_in_session(self, session_id: str, code: str) -> Work:
        session = self._session(session_id)
        return lambda user: self._executed(session.execute(code, user=user), code)

    def _check_python(self, code: str, session_id: str = "") -> Work:
        check = self._session(session_id).check if session_id else self._harness.check
        return lambda user: self._checked(check(code), code)

    def _create_repl_session(self) -> Work:
        try:
            session = self._harness.session()
        except RuntimeError as error:
            raise Refusal(f"No session was created: {error}.") from None
        session_id = f"session-{next(self._numbers)}"
        self._sessions[session_id] = session
        return lambda user: reply(f"session_id: {session_id}", {"session_id": session_id})

    def _list_sessions(self) -> Work:
        names = list(self._sessions)
        return lambda user: reply("\n".join(names) or "No session is open.", {"session_ids": names})

    def _delete_repl_session(self, session_id: str) -> Work:
        session = self._session(session_id)
        del self._sessions[session_id]

        def close(user: User) -> CallToolResult:
            session.close()
            return reply(f"Deleted {session_id}.")

        return close

    def _show_interface(self, topic: str = "") -> Work:
        def show(user: User) -> CallToolResult:
            try:
                return reply(self._outputs.fit_text(self._harness.interface(topic or None)))
            except LookupError as error:
                raise Refusal(str(error)) from None

        return show

    def _read_output(self, output_id: str, start: int = 0) -> Work:
        text, following = self._outputs.page(output_id, start)
        more = "" if following is None else f"\n[more from start={following}]"
        return lambda user: reply(text + more or "(the end)", {"text": text, "next": following})

    def _executed(self, result: Result, code: str) -> CallToolResult:
        result, output_id = self._outputs.fit(result, code)
        made = reply(render(result, code), _fields(result, output_id), failed=result.status != "ok")
        for image in result.images:
            encoded = base64.b64encode(image.data).decode()
            made.content.append(ImageContent(type="image", data=encoded, mime_type=image.mime_type))
        return made

    def _checked(self, result: Result, code: str) -> CallToolResult:
        result, output_id = self._outputs.fit(result, code)
        text = "Accepted: nothing ran." if result.status == "ok" else render(result, code)
        if result.effects:
            text += "\nIt would request:" + "".join(f"\n- {effect}" for effect in result.effects)
        fields = _fields(result, output_id) | {"effects": result.effects}
        return reply(self._outputs.fit_text(text), fields, failed=result.status != "ok")


def reply(text: str, structured: dict[str, Any] | None = None, *, failed: bool = False) -> CallToolResult:
    content = TextContent(type="text", text=_encodable(text))
    return CallToolResult(content=[content], structured_content=_encodable(structured), is_error=failed)


def _fields(result: Result, output_id: str | None) -> dict[str, Any]:
    names = ("status", "output", "value", "error", "diagnostics", "notes")
    return {name: msgspec.to_builtins(getattr(result, name)) for name in names} | {"output_id": output_id}


def _encodable(value: Any) -> Any:
    """With lone surrogates as escapes: the SDK cannot encode them, and its transport would end."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list | tuple) else value
