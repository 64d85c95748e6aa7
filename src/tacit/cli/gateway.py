"""`tacit gateway draft`."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import closing

import msgspec

from tacit.broker.conversation import Conversation
from tacit.capabilities.gateway.drafting import arguments_of, list_tools, propose
from tacit.capabilities.gateway.launching import named_folders
from tacit.cli import log, snippets
from tacit.cli.options import add_config_options, config_from
from tacit.config import ConfigError
from tacit.redaction import Redactor
from tacit.terminal import one_line
from tacit.workspace.policy import PathPolicy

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
    servers, redact = config.library_config.mcp_servers, Redactor.of(config).text
    if arguments.name not in servers:
        known = f"there are: {', '.join(servers)}" if servers else "add it there, and name the file with --config"
        raise ConfigError(f"libraryConfig.mcpServers has no server {arguments.name!r}; {known}")
    settings = servers[arguments.name]
    with closing(Conversation(config)) as conversation:
        roots = conversation.shared(PathPolicy).roots
        try:
            tools = list_tools(arguments.name, settings, conversation)
        except ConnectionError as error:
            log.complain(str(error))
            return 1
    # The paths of a remote server are not this machine's.
    folders = list(dict.fromkeys([".", *(named_folders(settings) or roots)])) if settings.command else []
    entries = []
    for tool in tools:
        rule, reason = propose(tool, folders)
        summary = redact(" ".join(tool.description.split()))[:200]
        print(one_line(f"{tool.name}({', '.join(arguments_of(tool))}): {reason}"), file=sys.stderr)
        if summary:
            print(f"    {one_line(summary)}", file=sys.stderr)
        written = {key: value for key, value in msgspec.to_builtins(rule).items() if value and value != "reject"}
        if tool.name.strip() and "*" not in tool.name:  # as a pattern, it would expose other tools too
            entries.append(f"\n  {json.dumps(tool.name)}: {json.dumps(written)}")
    print(_ADVICE, file=sys.stderr, flush=True)
    snippets.write(f'{{"tools": {{{",".join(entries)}\n}}}}\n')
    return 0
