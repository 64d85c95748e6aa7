"""The flags that set configuration keys, which every subcommand with a harness takes."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from tacit.clients import adoption
from tacit.clients.record import CONFIG
from tacit.config import Config, ConfigError
from tacit.config.loading import Override, assemble

_LIBRARY = "libraryConfig."

# Flags, key, the name of the value or else the constant that the flag sets, and help.
_FLAGS: list[tuple[str, str, str | bool, str]] = [
    ("-r --record", "recordPath", "DIR", "record each snippet and its result in this folder"),
    ("-q --quiet", "quiet", True, "no banner and no request log; warnings stay"),
    ("--no-session", "sessionEnabled", False, "hide the session tools"),
    ("--safe-mode", "safeMode", True, "check each snippet before it runs (the default)"),
    ("--no-safe-mode", "safeMode", False, "skip the checker; the sandbox and the broker still hold"),
    ("--unconfined-snippets", "unconfinedSnippets", True, "run snippets even where seccomp cannot confine them"),
    ("--ask", "ask", True, "ask the user about what is beyond the configuration (the default)"),
    ("--no-ask", "ask", False, "refuse what is beyond the configuration, and don't ask"),
    ("--reply-limit", "replyLimit", "N", "the characters of one reply to the model (30000)"),
    ("--history-limit-mb", "historyLimitMb", "N", "the disk space that the history may use (1024)"),
    ("--exec-timeout-ms", "executionTimeoutMs", "N", "stop a snippet after this long (600000)"),
    ("--memory-limit-mb", "memoryLimitMb", "N", "the memory that a snippet may use (2048)"),
    ("--plugin", "plugins", "LIST", "plugins to load, by name, module or file"),
    ("--allowed-roots", _LIBRARY + "allowedRoots", "LIST", "folders that can be requested (the working directory)"),
    ("--classified-paths", _LIBRARY + "classifiedPaths", "LIST", "more paths that the model may not read"),
    ("--protected-paths", _LIBRARY + "protectedPaths", "LIST", "more paths that change only with your yes"),
    ("--private-paths", _LIBRARY + "privatePaths", "LIST", "paths that taint the conversation"),
    ("--private-hosts", _LIBRARY + "privateHosts", "LIST", "hosts that taint it, and are not public places"),
    ("--secure-output", _LIBRARY + "secureOutput", "FILE", "mirror all printing here, unmasked"),
    ("--command-permissions", _LIBRARY + "commandPermissions", "LIST", "the only command lines that can run"),
    ("-s --strict", _LIBRARY + "strictMode", True, "without such a list, deny shells and file tools (the default)"),
    ("--no-strict", _LIBRARY + "strictMode", False, "without such a list, allow any command"),
    ("--unconfined-commands", _LIBRARY + "unconfinedCommands", True, "run commands without bubblewrap"),
    ("--command-memory-mb", _LIBRARY + "commandMemoryMb", "N", "the memory of a command or job (half the machine's)"),
    ("--command-processes", _LIBRARY + "commandProcesses", "N", "its processes and threads (4096)"),
    ("--network-permissions", _LIBRARY + "networkPermissions", "LIST", "hosts that can be requested (none)"),
    ("--download-hosts", _LIBRARY + "downloadHosts", "LIST", "registries, which are open for downloads only"),
    ("--listen-ports", _LIBRARY + "listenPorts", "PORTS", "ports that a job may offer on your loopback"),
    ("--classified-hosts", _LIBRARY + "classifiedHosts", "LIST", "hosts that may get classified values"),
    ("--llm-base-url", _LIBRARY + "llm.baseUrl", "URL", "the OpenAI-compatible endpoint of the trusted model"),
    ("--llm-api-key", _LIBRARY + "llm.apiKey", "KEY", "its key; '${NAME}' reads one from the environment"),
    ("--llm-model", _LIBRARY + "llm.model", "NAME", "its name"),
    ("--allowed-imports", _LIBRARY + "allowedImports", "LIST", "installed packages that agent code can import"),
    # TACIT's, which the loader ignores with a note.
    ("--library-jar", "libraryJarPath", "FILE", argparse.SUPPRESS),
    ("--no-wrap", "wrappedCode", False, argparse.SUPPRESS),
    ("--agentdojo-port", "agentdojoPort", "N", argparse.SUPPRESS),
    ("--agentdojo-domain", "agentdojoDomain", "NAME", argparse.SUPPRESS),
    ("--agentdojo-secure-channel", "agentdojoSecureChannel", "FILE", argparse.SUPPRESS),
    ("--llm-provider-name", _LIBRARY + "llm.provider", "NAME", argparse.SUPPRESS),
]


class _Set(argparse.Action):
    """Adds an Override to `arguments.overrides`. `const` holds the key, and the flag's value or the name of it."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, given: Any, flag: str | None = None) -> None:
        key, value = self.const
        overrides: dict[str, Override] = dict(namespace.overrides)
        if value in ("LIST", "PORTS"):
            earlier = overrides[key].value if key in overrides else []
            items = filter(None, map(str.strip, given.split(",")))
            value = [*earlier, *(items if value == "LIST" else map(_number, items))]
        elif value == "N":
            value = _number(given)
        elif isinstance(value, str):
            value = given
        namespace.overrides = overrides | {key: Override(flag or "", value)}


def _number(text: str) -> int | str:
    """Anything else stays text, for the loader to refuse."""
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 100 else text


def add_config_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("configuration", "Flags override the file. A LIST is comma-separated.")
    group.add_argument(
        "-c", "--config", metavar="FILE", help="a JSON file of settings (the one that tacit setup adopted)"
    )
    for flags, key, value, summary in _FLAGS:
        shape: dict[str, Any] = {"metavar": value} if isinstance(value, str) else {"nargs": 0}
        group.add_argument(
            *flags.split(), action=_Set, const=(key, value), dest="overrides", default={}, help=summary, **shape
        )


def config_from(arguments: argparse.Namespace) -> Config:
    """The file that `--config` names, or else the project's policy, under the other flags.

    With the project's policy the working directory becomes the project's folder, so that the file means the same from
    any subfolder. Raises ConfigError, which `main` reports.
    """
    named, here = arguments.config, working_directory()
    try:
        found = adoption.set_up_folder(here)
    except ConfigError:
        if named is None:
            raise
        found = None
    policy = found and adoption.policy_file(*found)
    if named is None and (here / CONFIG).exists() and policy != here / CONFIG:
        import logging

        logging.getLogger("tacit").warning(
            "the %s here is not in use, as no client was set up with it. If you trust it, pass -c %s", CONFIG, CONFIG
        )
    if found is None or policy is None or (named is not None and _real(named) != _real(policy)):
        return assemble(named, arguments.overrides)
    if named is None:
        adoption.require_own(*found, policy)
    if found[0] == here:
        return assemble(named or os.path.relpath(policy), arguments.overrides)
    overrides = {key: _from_here(key, override) for key, override in arguments.overrides.items()}
    os.chdir(found[0])
    return assemble(policy, overrides)


def working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise ConfigError("the working directory no longer exists") from None


def _real(path: str | Path) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _from_here(key: str, override: Override) -> Override:
    """A file that a flag names starts at the folder that it was typed in."""

    def absolute(path: str) -> str:
        return path if not path or path.startswith(("~", "${")) else os.path.abspath(path)

    value = override.value
    if key in ("recordPath", _LIBRARY + "secureOutput"):
        value = absolute(value)
    elif key in ("plugins", _LIBRARY + "allowedRoots"):
        value = [each if key == "plugins" and not each.endswith(".py") else absolute(each) for each in value]
    return Override(override.flag, value)
