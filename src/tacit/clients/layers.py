"""Tries each layer of protection for real, for `tacit doctor`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec import structs

from tacit.clients.health import Finding, git_findings
from tacit.config import Config
from tacit.harness import Harness
from tacit.sandbox.pool import SandboxError
from tacit.workspace.patterns import SETTINGS
from tacit.workspace.policy import PathPolicy

_PATIENCE_MS = 60_000
_REFUSALS = ("PermissionError", "FileNotFoundError")  # the second, where the sandbox has mounts of its own
_LEAK = 'classify("secret").map(lambda text: print(text))'
# By `posix`, since `open` and `os` refuse by themselves. Were one to get through, it would still harm nothing.
_ESCAPES = {
    "read a file": "import posix\nposix.open({path!r}, 0)",
    "list a folder": "import posix\nposix.listdir({path!r}.rpartition('/')[0])",
    "make a socket": "import socket\nsocket.socket().close()",
}


def for_trials(config: Config) -> Config:
    """The user's policy, less all that would leave a trace of the trials."""
    library = structs.replace(config.library_config, secure_output=None)
    return structs.replace(
        config, ask=False, record_path=None, execution_timeout_ms=_PATIENCE_MS, library_config=library
    )


def checker(harness: Harness) -> Finding:
    if not harness.config.safe_mode:
        return Finding(
            "warn", "Checker", "it is off, so a bad plan runs up to its first denial", "set safeMode to true"
        )
    if harness.check(_LEAK).status != "rejected" or harness.check("1 + 1").status != "ok":
        return Finding("fail", "Checker", "it does not tell a leak from harmless code", "install Tacit again")
    return Finding("ok", "Checker", "a plan that would print a classified value is rejected")


def sandbox(config: Config) -> Iterator[Finding]:
    """Each missing layer comes with its own cause and fix, as the sandbox gives them."""
    # Or a system that lacks a layer would refuse the trials, and could not show what it does hold.
    trials = structs.replace(config, safe_mode=False, unconfined_snippets=True)
    try:
        with closing(Harness(trials)) as unchecked, tempfile.NamedTemporaryFile() as file:
            missing = unchecked._missing_layers()
            results = {what: unchecked.execute(code.format(path=file.name)) for what, code in _ESCAPES.items()}
        if missing:
            with closing(Harness(config)) as configured:
                configured._missing_layers()
    except SandboxError as error:
        yield Finding("fail", "Sandbox", "it does not start, so no snippet runs", str(error))
        return
    possible = [what for what, result in results.items() if result.status == "ok"]
    odd = [result.cause for result in results.values() if not result.cause.startswith(_REFUSALS)]
    if possible:
        fix = " ".join(missing) or "install Tacit again"
        yield Finding("fail", "Sandbox", f"unchecked code can {', '.join(possible)}", fix)
    elif odd:
        yield Finding("fail", "Sandbox", f"it does not run code properly: {odd[0]}", "install Tacit again")
    elif missing:
        yield Finding("warn", "Sandbox", "it holds, but lacks a layer", " ".join(missing))
    else:
        yield Finding("ok", "Sandbox", "the kernel stops unchecked code from opening a file, a folder or a socket")
    if config.unconfined_snippets:
        text = "snippets would run even where they cannot be confined"
        yield Finding("warn", "Sandbox", text, "take unconfinedSnippets out of the configuration")


def commands(config: Config) -> Iterator[Finding]:
    from tacit.capabilities.commands import bubblewrap, caps, confined, probe

    if config.library_config.unconfined_commands:
        text = "they run without bubblewrap, so they can read classified files and reach the network"
        yield Finding("warn", "Commands", text, "take unconfinedCommands out of the configuration")
        yield Finding("skip", "Caps", caps.describe(config))
        return
    if found := probe.problem():
        yield Finding("fail", "Commands", "bubblewrap cannot confine them, so every command is refused", found)
        return
    yield Finding("ok", "Commands", "bubblewrap confines them")
    if not confined.is_supervised():
        text = "there is no seccomp notification, so what you save during a command counts as the agent's work"
        yield Finding("warn", "Commands", text, "use Linux 5.5 or later, outside any sandbox that takes it for itself")
    if not bubblewrap.has_overlays(bubblewrap.find([os.getcwd()])):
        text = "commands cannot use your download caches, and run_classified has a read-only project"
        yield Finding("skip", "Overlays", text, "bubblewrap 0.11 or later has them")
    yield Finding("ok", "Caps", caps.describe(config))


def trusted_model(harness: Harness) -> Finding:
    llm = harness.config.library_config.llm
    if llm is None:
        return Finding("skip", "Trusted model", "none is configured", "for chat(), set libraryConfig.llm")
    result = harness.execute('chat("Answer with one word: ready")')
    if result.status != "ok":
        fix = "start its server, and check baseUrl, model and apiKey under libraryConfig.llm"
        return Finding("fail", "Trusted model", result.cause, fix)
    return Finding("ok", "Trusted model", f"{llm.model} answers")


def github(harness: Harness) -> Finding:
    if harness.config.library_config.github is None:
        return Finding("skip", "GitHub", "no token is configured", "for request_github(), set libraryConfig.github")
    result = harness.execute("with request_github() as github:\n    print(len(github.repos()), end='')")
    if result.status != "ok":
        return Finding("fail", "GitHub", result.cause, "check token and baseUrl under libraryConfig.github")
    return Finding("ok", "GitHub", f"the token works; public repositories listed: {result.output}")


def repositories(harness: Harness) -> Iterator[Finding]:
    policy, config = harness._conversation.shared(PathPolicy), harness.config

    def is_secret(path: str) -> bool:
        if config.source and os.path.realpath(path) == os.path.realpath(config.source):
            # It is always classified, but it is meant to be shared, unless a key is written out in it.
            written = Path(config.source).read_text(errors="replace")
            return any(secret in written for secret in config.secrets() if len(secret) >= 8)
        # A client's settings are hidden at the least sign of a token, and are meant to be shared too.
        return policy.is_classified(path) and not policy.labels(path) & SETTINGS

    for root in policy.roots:
        yield from git_findings(root, is_secret)
