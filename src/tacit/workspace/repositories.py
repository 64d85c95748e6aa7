"""Where git keeps a repository, and which files its settings make it obey. Nothing here runs git."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator

from tacit.workspace.patterns import PROTECTED, REPOSITORY, TOKENS, join
from tacit.workspace.stamps import Readings, read_start
from tacit.workspace.trails import upwards

PARTS = frozenset({"head", "objects", "refs", "commondir"})  # folded
_HOOKS = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman
post-index-change"""
_PROGRAMS = (
    r"core\.(fsmonitor|sshcommand|editor|pager|askpass|gitproxy|alternaterefscommand)|sequence\.editor|(alias|pager)\..*"
    r"|.*\.(clean|smudge|process|textconv|command|driver|cmd|external|helper|program|difffilter|uploadpack|receivepack)"
)
# With these, what is shown of a repository's own folder holds no file's content, and no URL but in `config`.
_SHOWN = frozenset(
    {"", "head", "orig_head", "merge_head", "refs", "packed-refs", "hooks", "info", "description", "config", "shallow"}
)
_ENTRY = r"""(?x)
    \[\s*+(?P<section>[\w.-]++)(?:\s*+"(?P<subsection>(?:\\.|[^"\\\n])*+)")?\]
  | (?P<key>[A-Za-z][\w-]*+)[ \t]*+=[ \t]*+(?P<value>(?:\\[\s\S]|"(?:\\[\s\S]|[^"\\\n])*+"|[^"\\\n\#;])*+)
  | [\#;].*
"""


def makes_git_folder(names: Collection[str]) -> bool:
    """Whether git could take a folder with these folded names for a repository, and obey the settings in it."""
    return "head" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def parts_in(folder: str) -> set[str]:
    return {part for part in PARTS if os.path.lexists(join(folder, "HEAD" if part == "head" else part))}


def is_git_folder(folder: str) -> bool:
    return makes_git_folder(parts_in(folder))


def is_shown(below: str) -> bool:
    """For a path relative to a repository's own folder."""
    return below.partition("/")[0].lower() in _SHOWN


def top_above(folder: str) -> str | None:
    """The top of the working tree that holds a folder."""
    return next((each for each in upwards(folder) if os.path.lexists(join(each, ".git"))), None)


def own_folders(top: str) -> tuple[str, str]:
    """A working tree's git folder, and the one that it shares with other worktrees."""
    own = join(top, ".git")
    if (text := read_start(own, 4096)).startswith(b"gitdir:"):
        own = os.path.join(top, _path_in(text.removeprefix(b"gitdir:")))
    return os.path.realpath(own), os.path.realpath(os.path.join(own, _path_in(read_start(f"{own}/commondir", 4096))))


def obeyed(top: str, readings: Readings, *, bare: bool = False) -> Iterator[tuple[str, int]]:
    """The paths, with their labels, that git reads as settings or runs when the user works in `top`."""
    own, shared = (top, top) if bare else readings.of(join(top, ".git"), _folders_for)
    around = {join(top, ".git"), *(() if bare else upwards(top))}  # a worktree can lie in its bare repository
    yield from ((folder, PROTECTED | REPOSITORY) for folder in {own, shared} - around)
    yield f"{shared}/hooks", PROTECTED
    waiting = [*_user_settings(), f"{shared}/config", f"{own}/config.worktree"]
    seen: set[str] = set()
    while waiting:
        if (real := os.path.normpath(file := waiting.pop())) in seen or len(seen) > 100:
            continue
        seen.add(real)
        yield file, PROTECTED | TOKENS
        for key, value in readings.of(file, _settings_in):
            path = os.path.expanduser(value)
            if re.fullmatch(r"include(if\..*)?\.path", key):  # whatever the condition, which a checkout can change
                waiting.append(os.path.join(os.path.dirname(file), path))
            elif key in ("core.hookspath", "init.templatedir"):
                folder = os.path.join(top, path)
                if os.path.realpath(folder) in upwards(top):
                    yield from ((os.path.join(folder, hook), PROTECTED) for hook in _HOOKS.split())
                elif folder != os.devnull:
                    yield folder, PROTECTED
            elif re.fullmatch(_PROGRAMS, key) and (value.startswith("!") or not key.startswith("alias.")):
                words = (os.path.join(top, os.path.expanduser(word)) for word in re.findall(r"[\w~./@+-]+", value))
                yield from ((word, PROTECTED) for word in words if os.path.isfile(word))


def _folders_for(dot_git: str) -> tuple[str, str]:
    return own_folders(os.path.dirname(dot_git))


def _path_in(text: bytes) -> str:
    return os.fsdecode(text.partition(b"\0")[0].strip())


def _user_settings() -> list[str]:
    home, named = os.path.expanduser("~"), (os.environ.get(f"GIT_CONFIG_{each}") for each in ("GLOBAL", "SYSTEM"))
    folder = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    files = ["/etc/gitconfig", f"{folder}/git/config", f"{home}/.gitconfig", *filter(None, named)]
    return [os.path.abspath(file) for file in files if file != os.devnull]


def _settings_in(file: str) -> list[tuple[str, str]]:
    """Each key, in lower case, with its value."""
    found, section = [], ""
    text = os.fsdecode(read_start(file)).replace("\r\n", "\n").replace("\0", "")
    for match in re.finditer(_ENTRY, text) if text else ():
        if match["section"]:
            section = ".".join(filter(None, (match["section"], match["subsection"])))
        elif match["key"] and (value := re.sub(r'\\([\s\S])|"', _unescaped, match["value"].strip())):
            found.append((f"{section}.{match['key']}".lower(), value))
    return found


def _unescaped(match: re.Match[str]) -> str:
    return {None: "", "\n": "", "n": "\n", "t": "\t", "b": "\b"}.get(match[1], match[1])
