"""The tools, as a client lists them."""

from __future__ import annotations

from typing import Any, get_args

from mcp_types import Tool, ToolAnnotations

from tacit.contracts.diagnostics import Code
from tacit.harness.results import Status

INSTRUCTIONS = (
    "Do all work on files, commands and the network by writing Python for these tools. "
    "Call show_interface once before your first snippet: it has the API and the policy in force. "
    "Do several steps in one snippet, and print only what you need."
)

_TEXT = {"type": "string"}
_TEXT_OR_NULL = {"anyOf": [_TEXT, {"type": "null"}]}
_CODE = {"type": "string", "description": "Python source"}
_SESSION = {"type": "string", "description": "From create_repl_session"}

_ACTS = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=False, open_world_hint=True)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=False)
_REMOVES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False)


def _object(optional: tuple[str, ...] = (), **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": [n for n in properties if n not in optional]}


def _list(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _result(**more: Any) -> dict[str, Any]:
    number = {"type": "integer"}
    code = _TEXT | {"enum": list(get_args(Code))}
    diagnostic = _object(code=code, line=number, column=number, message=_TEXT, help=_TEXT)
    status = _TEXT | {"enum": list(get_args(Status))}
    return _object(
        status=status,
        output=_TEXT,
        value=_TEXT_OR_NULL,
        error=_TEXT_OR_NULL,
        diagnostics=_list(diagnostic),
        notes=_list(_TEXT),
        output_id=_TEXT_OR_NULL,
        **more,
    )


def tools(sessions: bool) -> dict[str, Tool]:
    in_session = {"session_id": _SESSION} if sessions else {}
    always = [
        Tool(
            name="execute_python",
            title="Run Python",
            description="Check and run Python in a fresh namespace. Gives what it prints and its last expression. "
            'It reaches the world only through capabilities, as in `with request_filesystem(".") as fs:`. '
            "See show_interface first.",
            input_schema=_object(code=_CODE),
            output_schema=_result(),
            annotations=_ACTS,
        ),
        Tool(
            name="check_python",
            title="Check Python",
            description="Check Python without running it, and list what it would request. Running checks too.",
            input_schema=_object(("session_id",), code=_CODE, **in_session),
            output_schema=_result(effects=_list(_TEXT)),
            annotations=_READS,
        ),
        Tool(
            name="show_interface",
            title="Show the API",
            description="The API with examples, and the policy in force. Read it before writing code.",
            input_schema=_object(("topic",), topic=_TEXT | {"description": "One class or method, in full"}),
            annotations=_READS,
        ),
        Tool(
            name="read_output",
            title="Read a cut reply",
            description="Read on in a reply that was cut, from the character `start`.",
            input_schema=_object(("start",), output_id=_TEXT, start={"type": "integer"}),
            output_schema=_object(text=_TEXT, next={"anyOf": [{"type": "integer"}, {"type": "null"}]}),
            annotations=_READS,
        ),
    ]
    for_sessions = [
        Tool(
            name="create_repl_session",
            title="Create a session",
            description="Create a session, which keeps variables, functions and imports between snippets.",
            input_schema=_object(),
            output_schema=_object(session_id=_TEXT),
            annotations=_ADDS,
        ),
        Tool(
            name="execute_in_session",
            title="Run Python in a session",
            description="As execute_python, in a session. A snippet that fails leaves the session as it was.",
            input_schema=_object(session_id=_SESSION, code=_CODE),
            output_schema=_result(),
            annotations=_ACTS,
        ),
        Tool(
            name="list_sessions",
            title="List sessions",
            description="List the open sessions.",
            input_schema=_object(),
            output_schema=_object(session_ids=_list(_TEXT)),
            annotations=_READS,
        ),
        Tool(
            name="delete_repl_session",
            title="Delete a session",
            description="Delete a session, and stop what it is running.",
            input_schema=_object(session_id=_SESSION),
            annotations=_REMOVES,
        ),
    ]
    return {tool.name: tool for tool in [*always, *(for_sessions if sessions else [])]}
