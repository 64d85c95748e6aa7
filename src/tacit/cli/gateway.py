"""`tacit gateway draft`."""

from __future__ import annotations

import argparse
import json
import sys

import msgspec

from tacit.broker.conversation import Conversation
from tacit.capabilities.gateway.drafting import arguments_of, list_tools, propose
from tacit.cli import log, snippets
from tacit.cli.options import add_config_options, config_from
from tacit.config import ConfigError
from tacit.terminal import one_line

_ADVICE = """
These rules come from the server's own claims, so read each one. Delete the tools that the agent does not need, and
label those that return private or classified data: no annotation says which they are."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s draft NAME [options]"
    parser.add_argument("action", choices=["draft"], help="list a server's tools, and propose a rule for each")
    parser.add_argument("name", metavar="NAME", help="a server under libraryConfig.mcpServers")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """The draft goes to stdout, as JSON, and the list for the reader to stderr."""
    config = config_from(arguments)
    servers, redact = config.library_config.mcp_servers, Conversation(config).redact
    if arguments.name not in servers:
        known = f"there are: {', '.join(servers)}" if servers else "add it there, and name the file with --config"
        raise ConfigError(f"libraryConfig.mcpServers has no server {arguments.name!r}; {known}")
    try:
        tools = list_tools(servers[arguments.name])
    except ConnectionError as error:
        log.complain(redact(f"the MCP server {arguments.name!r} {error}"))
        return 1
    entries = []
    for tool in tools:
        rule, reason = propose(tool)
        summary = redact(" ".join(tool.description.split()))[:200]
        print(one_line(f"{tool.name}({', '.join(arguments_of(tool))}): {reason}"), file=sys.stderr)
        if summary:
            print(f"    {one_line(summary)}", file=sys.stderr)
        settings = {key: value for key, value in msgspec.to_builtins(rule).items() if value and value != "reject"}
        if tool.name.strip() and "*" not in tool.name:  # as a pattern, it would expose other tools too
            entries.append(f"\n  {json.dumps(tool.name)}: {json.dumps(settings)}")
    print(_ADVICE, file=sys.stderr, flush=True)
    snippets.write(f'{{"tools": {{{",".join(entries)}\n}}}}\n')
    return 0
