"""Proposes rules from a server's annotations. Nothing else reads those."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from tacit.capabilities.gateway.link import Endpoint, Link
from tacit.capabilities.gateway.names import python_names
from tacit.capabilities.gateway.schemas import Reader, fits
from tacit.capabilities.gateway.tools import Tool
from tacit.config.model import McpServer, ToolRule
from tacit.contracts import predicates
from tacit.contracts.context import Environment

_PATH_NAME = r"(?i)(.*[_-]|[a-z]*)(path|file|filename|dir|directory|folder)s?|source|destination|cwd|root"


def list_tools(name: str, settings: McpServer, environment: Environment) -> list[Tool]:
    """Raises ConnectionError, with the real cause."""
    causes: list[str] = []
    link = Link(Endpoint(name, settings, environment, causes.append))
    try:
        return list(link.tools.result(settings.timeout_ms / 1000).values())
    except (ConnectionError, TimeoutError):
        late = f"the MCP server {name!r} did not start within {settings.timeout_ms} ms"
        raise ConnectionError(causes[0] if causes else late) from None
    finally:
        link.close()
        link.join(5)


def arguments_of(tool: Tool) -> list[str]:
    """As a `requires` names them."""
    fields = Reader(tool.input_schema).fields(tool.input_schema)
    return list(map(python_names(fields).__getitem__, fields))


def propose(tool: Tool, folders: Sequence[str]) -> tuple[ToolRule, str]:
    """A rule, and the claim behind it. A missing hint has the protocol's default, which is the cautious one.

    A path must lie inside one of `folders`.
    """
    reads_only = tool.hints.get("readOnlyHint", False)
    destroys = not reads_only and tool.hints.get("destructiveHint", True)
    is_open = tool.hints.get("openWorldHint", True)
    requires = "" if reads_only else "False" if destroys else "not saw_untrusted()"
    if requires != "False":
        requires = " and ".join(filter(None, [requires, *_path_rules(tool, folders)]))
        requires = requires and ast.unparse(predicates.parse(requires))  # less the needless brackets
    rule = ToolRule(
        # Even a read publishes its arguments, if it can reach strangers.
        labels=("untrusted", "publishes") if is_open else (),
        requires=requires,
        otherwise="ask" if requires else "reject",
    )
    effect = "only reads" if reads_only else "may destroy data" if destroys else "adds data"
    reach = "reaches the outside world" if is_open else "stays in a closed world"
    return rule, f"claims that it {effect}, and {reach}" if tool.hints else "makes no claim, so the worst is assumed"


def _path_rules(tool: Tool, folders: Sequence[str]) -> Iterator[str]:
    root = tool.input_schema
    fields = Reader(root).fields(root) if folders else {}
    for name, spelled in python_names(fields).items():
        schema, is_required = fields[name]
        options = Reader(root).options(schema)
        kinds, takes_none = {each.get("type") for each in options} - {"null"}, fits(None, schema, root)
        has_default = any("default" in each for each in options)
        # A rule on any other optional argument would force the agent to give it.
        if not re.fullmatch(_PATH_NAME, name) or not (is_required or has_default) or any("enum" in o for o in options):
            continue
        if kinds == {"string"}:
            rule = f"({_inside_any(spelled, folders)})"
        elif kinds == {"array"} and fits([""], schema, root):
            rule = f"all({_inside_any('each', folders)} for each in {spelled})"
        else:
            continue
        yield f"({spelled} is None or {rule})" if takes_none else rule


def _inside_any(name: str, folders: Sequence[str]) -> str:
    return " or ".join(f"inside({name}, {folder!r})" for folder in folders)
