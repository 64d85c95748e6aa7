"""Proposes rules from a server's annotations. Nothing else reads those."""

from __future__ import annotations

from tacit.capabilities.gateway.link import Link
from tacit.capabilities.gateway.names import python_names
from tacit.capabilities.gateway.process import with_safe_path
from tacit.capabilities.gateway.schemas import Reader
from tacit.capabilities.gateway.tools import Tool
from tacit.config.model import McpServer, ToolRule


def list_tools(settings: McpServer) -> list[Tool]:
    """Raises ConnectionError, with the real cause."""
    causes: list[str] = []
    link = Link(with_safe_path(settings), causes.append)
    try:
        return list(link.tools.result(settings.timeout_ms / 1000).values())
    except (ConnectionError, TimeoutError):
        raise ConnectionError(causes[0] if causes else f"did not start within {settings.timeout_ms} ms") from None
    finally:
        link.close()
        link.join(5)


def arguments_of(tool: Tool) -> list[str]:
    """As a `requires` names them."""
    fields = Reader(tool.input_schema).fields(tool.input_schema)
    return list(map(python_names(fields).__getitem__, fields))


def propose(tool: Tool) -> tuple[ToolRule, str]:
    """A rule, and the claim behind it. A missing hint has the protocol's default, which is the cautious one."""
    reads_only = tool.hints.get("readOnlyHint", False)
    destroys = not reads_only and tool.hints.get("destructiveHint", True)
    is_open = tool.hints.get("openWorldHint", True)
    requires = "" if reads_only else "False" if destroys else "not saw_untrusted()"
    rule = ToolRule(
        # Even a read publishes its arguments, if it can reach strangers.
        labels=("untrusted", "publishes") if is_open else (),
        requires=requires,
        otherwise="ask" if requires else "reject",
    )
    effect = "only reads" if reads_only else "may destroy data" if destroys else "adds data"
    reach = "reaches the outside world" if is_open else "stays in a closed world"
    return rule, f"claims that it {effect}, and {reach}" if tool.hints else "makes no claim, so the worst is assumed"
