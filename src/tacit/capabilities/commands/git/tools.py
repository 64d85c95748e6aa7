"""What every command gets of git, whatever its repository: the user's harmless settings, and Tacit's scripts."""

from __future__ import annotations

import hashlib
import os
import shlex
from pathlib import Path

from tacit.capabilities.commands.git import disk, settings
from tacit.capabilities.commands.git.program import Git
from tacit.capabilities.commands.git.settings import Settings
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import follow, inside

INSIDE = "/run/tacit/git"
_SCRIPTS = Path(__file__).with_name("inside")
_IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL")
_FIXED = [
    *(("gc.auto", "0"), ("maintenance.auto", "false"), ("safe.directory", "*")),
    ("core.editor", "true"),  # there is no terminal, so a proposed message stands
    ("init.defaultrefformat", "files"),
    ("advice.updatesparsepath", "false"),
    ("merge.tacit.driver", "false"),  # for masked files: a merge of stand-ins is no version of the file
    ("protocol.tacit.allow", "always"),
    *((f"url.tacit::{start}.insteadof", start) for start in ("git@", "ssh://", "git://")),
    *(("lfs.url", "https://lfs.invalid"), ("lfs.standalonetransferagent", "tacit"), ("lfs.locksverify", "false")),
    ("lfs.customtransfer.tacit.path", f"{INSIDE}/tools/libexec/tacit-lfs"),
]


def environment() -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _IDENTITY if name in os.environ},
        "GIT_CONFIG_SYSTEM": f"{INSIDE}/user/config",
        "GIT_EXEC_PATH": f"{INSIDE}/tools/libexec",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # a root below the top is a mount of its own
        "GIT_LFS_SKIP_PUSH": "1",  # the broker sends them, once the user has agreed to the push
    }


def make_tools(git: Git, below: str) -> str:
    """A folder with `bin/git`, and a `libexec` that is git's own but for the programs that reach a host."""
    scripts = {each.name: each.read_bytes() for each in sorted(_SCRIPTS.iterdir()) if each.is_file()}
    facts = (git.program, disk.stamp(git.program), scripts)
    folder = f"{below}/tools-{hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]}"
    if os.path.isdir(folder):
        return folder
    fresh, own = f"{folder}.{os.urandom(4).hex()}", git.ask("--exec-path")[0]
    wrapper = scripts.pop("git").replace(b"@GIT@", os.fsencode(shlex.quote(git.program)))
    disk.write(f"{fresh}/bin/git", wrapper, mode=0o755)
    for name, script in scripts.items():
        disk.write(f"{fresh}/libexec/{name}", script, mode=0o755)
    links = {name: os.path.join(own, name) for name in os.listdir(own)} | {"git": git.program}
    for name, target in (links | dict.fromkeys(("git-remote-http", "git-remote-https"), "git-remote-tacit")).items():
        os.symlink(target, f"{fresh}/libexec/{name}")
    try:
        os.rename(fresh, folder)
    except OSError:  # another server was first
        disk.remove(fresh)
    return folder


def write_user_files(folder: str, users: Settings, policy: PathPolicy) -> list[str]:
    """Returns the user's files that were read."""
    entries, sources = settings.shown(users.entries), []
    for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
        sources.append(source := os.path.abspath(os.path.expanduser(users.get(key, settings.user_file(name)))))
        disk.write(f"{folder}/{name}", read_users_file(source, policy))
        entries.append((key, f"{INSIDE}/user/{name}"))
    disk.write(f"{folder}/config", settings.encode([*entries, *_FIXED]))
    return sources


def read_users_file(path: str, policy: PathPolicy) -> bytes:
    """Nothing if it is secret, or if a link of the agent's could have led to it."""
    trail = follow(path)
    if (
        policy.is_classified(path)
        or policy.is_private(path)
        or any(inside(each, policy.known_roots()) for each in trail.links)
    ):
        return b""
    return disk.read(trail.real) or b""
