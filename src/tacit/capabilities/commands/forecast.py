"""What the command policy says before anything runs: to the model and to the checker."""

from __future__ import annotations

import os
import shlex

from msgspec import structs

from tacit.capabilities.commands import rules
from tacit.capabilities.filesystem.boundary import requested_root
from tacit.contracts.context import Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.workspace.policy import PathPolicy


def describe(environment: Environment) -> str | None:
    library = environment.config.library_config
    if library.command_permissions is not None and not library.command_permissions and not environment.config.ask:
        return None
    allowed = "Commands: any."
    if library.command_permissions is None and library.strict_mode:
        allowed = "Commands: any but file tools, shells, interpreters, network tools, git and command runners."
    elif library.command_permissions is not None and "*" not in library.command_permissions:
        lines = ", ".join(f"`{pattern}`" for pattern in library.command_permissions) or "none"
        allowed = f"Allowed command lines: {lines}."
    if library.unconfined_commands:
        return f"{allowed} They run unconfined."
    ports = ", ".join(map(str, library.listen_ports))
    return f"{allowed} To a command, classified paths look empty." + (ports and f" Jobs may offer the ports {ports}.")


def foresee_scope(environment: Environment, use: Use) -> Forecast:
    items = _named(use)
    programs = list(dict.fromkeys(item for item in items if isinstance(item, str)))
    names = [*map(shlex.quote, programs), *{"chosen at run time" for item in items if not isinstance(item, str)}]
    fs, net = use.arguments["fs"], use.arguments["net"]
    is_read_only = fs is None or (isinstance(fs, Use) and fs.arguments.get("read_only") is True)
    powers = "read files" if is_read_only else "read and write files"
    powers += "" if net is None else ", use the network"
    if environment.config.library_config.unconfined_commands:
        powers = "unconfined"
    refusals = (rules.refuse_program(environment, program) for program in programs)
    return Forecast((f"commands: {', '.join(names) or 'none'} ({powers})",), tuple(filter(None, refusals)))


def foresee_run(environment: Environment, use: Use) -> Forecast:
    argv, refusal = use.arguments.get("argv"), None
    if isinstance(argv, list) and argv and all(isinstance(word, str) for word in argv):
        # A program that is refused outright has been reported already, if the request spells it out.
        is_reported = use.receiver and argv[0] in _named(use.receiver) and rules.refuse_program(environment, argv[0])
        refusal = None if is_reported else rules.refuse_line(environment, argv)
        named = _named(use.receiver) if use.receiver else [None]
        if (
            refusal
            and all(isinstance(each, str) for each in named)
            and not {argv[0], os.path.basename(argv[0])} & {*named}
        ):
            refusal = structs.replace(refusal, grant=None)  # no answer would bring it into the scope
    ports = use.arguments.get("ports")
    offered = [port for port in ports if isinstance(port, int)] if isinstance(ports, list | tuple) else []
    refusals = (refusal, *(rules.refuse_port(environment, port) for port in offered))
    effects = tuple(f"port: {port} on the user's loopback" for port in offered)
    publishes = f"port {offered[0]}, which the user's browser can open" if offered else ""
    return Forecast(effects, tuple(filter(None, refusals)), _taints(environment, use.receiver), publishes)


def _named(request: Use) -> list[object]:
    commands = request.arguments.get("commands")
    return commands if isinstance(commands, list) else [commands]


def _taints(environment: Environment, scope: Use | None) -> bool | None:
    """By the tree as it is now. The broker taints by what a command really gets to see."""
    policy = environment.shared(PathPolicy)
    if not policy.has_private:
        return False
    from tacit.capabilities.commands.view import View
    from tacit.workspace.scan import Tree

    if scope is None or "fs" not in scope.arguments:
        return None
    roots, fs = policy.usable_roots(environment), scope.arguments["fs"]
    if fs is not None and not environment.config.library_config.unconfined_commands:
        root = fs.arguments.get("root") if isinstance(fs, Use) else None
        if not isinstance(root, str) or "\0" in root:
            return None
        roots = (requested_root(environment, root)[1],)
        if policy.covering_root(environment, roots[0], writable=False) is None:
            return None
    return View(policy, environment.shared(Tree).scan(), roots, ()).private is not None
