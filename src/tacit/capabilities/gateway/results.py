"""Turns what a server sends, which often bends the protocol, into tools and plain data."""

from __future__ import annotations

import base64
import contextlib
import json
from typing import Any

from tacit.capabilities.gateway.tools import Tool, ToolError

BESIDE = "_content"
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def tool_of(entry: Any) -> Tool | None:
    """None if it has no name. Any other part that makes no sense counts as missing."""
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        return None
    hints = _typed(entry, "annotations", dict) or {}
    return Tool(
        entry["name"],
        _typed(entry, "description", str) or "",
        _typed(entry, "inputSchema", dict) or {},
        _typed(entry, "outputSchema", dict),
        {name: hints[name] for name in _HINTS if isinstance(hints.get(name), bool)},
    )


def plain(result: dict[str, Any], tool: Tool) -> Any:
    """Raises ToolError."""
    content, data = result.get("content"), result.get("structuredContent")
    if not isinstance(content, list | None):
        raise ToolError("the server's reply is not a tool's result")
    blocks = content or []
    if result.get("isError"):
        raise failure("\n".join(text for block in blocks if (text := _text(block))), data)
    if data is None:
        values = [_value(block) for block in blocks]
        return values[0] if len(values) == 1 else values or None
    is_wrapped = _is_wrapper(data) and (tool.output_schema is None or _is_wrapper(tool.output_schema.get("properties")))
    value = data["result"] if is_wrapped else data
    if not (beside := _beside(blocks, data, value)):
        return value
    return (value if isinstance(value, dict) and BESIDE not in value else {"result": value}) | {BESIDE: beside}


def failure(message: str, data: Any) -> ToolError:
    details = "" if data is None or _parsed(message) == data else json.dumps(data, ensure_ascii=False)
    return ToolError("\n".join(filter(None, (message, details))) or "the tool failed, and gave no reason", data)


def _beside(blocks: list[Any], data: Any, value: Any) -> list[Any]:
    """The blocks that add something. Most repeat the structured content, whole or a part each, for older clients."""
    parts = value if isinstance(value, list) else list(value.values()) if isinstance(value, dict) else []
    inner = [item for part in parts if isinstance(part, list) for item in part]
    known = {_spelling(each) for each in (data, value, *parts, *inner, "")}

    def repeats(block: Any) -> bool:
        text = _text(block)
        return not known.isdisjoint(map(_spelling, [block] if text is None else [block, text, _parsed(text)]))

    return [_value(block) for block in blocks if not repeats(block)]


def _spelling(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _parsed(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _text(block: Any) -> str | None:
    return _typed(block, "text", str) if isinstance(block, dict) and block.get("type", "text") == "text" else None


def _value(block: Any) -> Any:
    if (text := _text(block)) is not None:
        return _parsed(text) if text.lstrip().startswith(("{", "[")) else text
    if isinstance(block, dict) and block.get("type") in ("image", "audio"):
        with contextlib.suppress(ValueError, TypeError, KeyError):
            return block | {"data": base64.b64decode(block["data"])}
    return block


def _is_wrapper(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"result"}


def _typed(fields: dict[str, Any], name: str, kind: type) -> Any:
    return fields[name] if isinstance(fields.get(name), kind) else None
