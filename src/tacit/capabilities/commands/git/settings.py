"""Which of git's settings a command is shown, and which of its own may reach the real repository.

Both are lists of what is allowed: any tool may keep a token under a name of its own, and new settings run programs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tacit.capabilities.commands.git.program import Git, Setting
from tacit.workspace.trails import inside

Values = dict[str, list[str]]

_HARMLESS = (
    r"(user|author|committer)\.(name|email|useconfigonly)|init\.defaultbranch|i18n\.\w+|(advice|color|column)\..+"
    r"|core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|quotepath|abbrev|whitespace)"
    r"|pull\.(rebase|ff)|fetch\.(prune|prunetags)|push\.autosetupremote|merge\.(conflictstyle|ff|log|renames)"
    r"|rebase\.(autostash|autosquash|updaterefs)|diff\.(algorithm|renames|colormoved|context|noprefix|mnemonicprefix)"
    r"|branch\.(autosetupmerge|autosetuprebase|sort|.+\.(merge|rebase|description))|log\.(date|decorate|follow)"
    r"|remote\..+\.(tagopt|prune)|submodule\.(.+\.)?(active|branch)"
    r"|lfs\.repositoryformatversion|tag\.sort"
)
_DESTINATION = r"remote\..+\.(url|pushurl)|remote\.pushdefault|branch\..+\.(remote|pushremote)|submodule\..+\.url"
_SHOWN = re.compile(
    rf"{_HARMLESS}|{_DESTINATION}|remote\..+\.(fetch|push|mirror|promisor|partialclonefilter)"
    r"|(status|grep|blame|apply|stash|pretty|notes)\..+"
    r"|core\.(bare|logallrefupdates|hookspath|commentchar|trustctime|checkstat|sparsecheckout)|alias\..+"
    r"|(merge|diff)\..+\.(name|driver|recursive|textconv|xfuncname|binary)|filter\..+\.(clean|smudge|process|required)"
    r"|push\.(default|followtags)|commit\.cleanup|submodule\.(recurse|.+\.(update|ignore))|extensions\.partialclone"
)
_FETCH_RULE = re.compile(r"\+?refs/[^:\s]+:refs/(remotes|tags)/[^:\s]+")
_URL = re.compile(r"(https?|ssh|git|file)://[^-\s]\S*|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//)\S*|(/|\.|\w)[^:\n]*")
_PASSED_ON = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class Settings(NamedTuple):
    """All that holds for the user in one repository, tokens included."""

    entries: list[Setting]
    own: list[Setting]  # those that are not set for every repository
    files: list[str]  # a change to one of these may change them

    def get(self, key: str, default: str = "") -> str:
        return next((value for name, value in reversed(self.entries) if name == key), default)

    def is_on(self, key: str) -> bool:
        return self.get(key).lower() in ("true", "yes", "on", "1")

    def urls(self) -> list[str]:
        return [value for key, value in self.entries if is_url_key(key)]


def read_settings(git: Git, everywhere: Collection[Setting] = ()) -> Settings:
    user = git.with_env(**{name: os.environ.get(name) for name in _PASSED_ON})
    fields = os.fsdecode(user.run("config", "--list", "-z", "--show-scope", "--show-origin")).split("\0")[:-1]
    settings = Settings([], [], [os.path.expanduser("~/.gitconfig"), user_file("config")])
    for scope, origin, text in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if scope != "command":
            settings.entries.append(entry := _entry(text))
            if scope in ("local", "worktree") or entry not in everywhere:
                settings.own.append(entry)
            if (file := origin.removeprefix("file:")) not in settings.files:
                settings.files.append(file)
    return settings


def user_file(name: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", name)


def shown(entries: Iterable[Setting]) -> list[Setting]:
    return [
        (key, without_login(value) if re.fullmatch(_DESTINATION, key) else value)
        for key, value in entries
        if _SHOWN.fullmatch(key) and not (key.startswith("alias.") and re.search(r"^!|://|(^|\s)-c\s", value))
    ]


def routes(entries: Iterable[Setting], top: str, roots: Collection[str]) -> list[Setting]:
    """Send each remote that a command cannot reach to the broker, and leave its URL as `git remote -v` shows it."""
    found = []
    for key, url in entries:
        if key.startswith("remote.") and is_url_key(key) and not inside(local_path(url, top) or "", roots):
            found += [(f"{key.rpartition('.')[0]}.vcs", "tacit"), (f"url.{url}.insteadof", url)]
    return list(dict.fromkeys(found))


def without_login(url: str) -> str:
    if re.match(r"(\w+::)?(https?|ftps?)://", url, re.IGNORECASE):  # a token can stand for the name, or be in a query
        return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", url)


def local_path(url: str, top: str) -> str | None:
    if url.startswith("file://") or ":" not in url.partition("/")[0]:
        return os.path.realpath(os.path.join(top, os.path.expanduser(url.removeprefix("file://"))))
    return None


def is_url_key(key: str) -> bool:
    return key.startswith(("remote.", "submodule.")) and key.endswith((".url", ".pushurl"))


def is_destination(key: str) -> bool:
    """Whether it decides where the user's next push goes."""
    return bool(re.fullmatch(_DESTINATION, key))


def may_return(key: str, values: Iterable[str]) -> bool:
    if is_destination(key):
        return all(map(_URL.fullmatch, values))
    if re.fullmatch(r"remote\..+\.fetch", key):
        return all(map(_FETCH_RULE.fullmatch, values))
    return bool(re.fullmatch(_HARMLESS, key))


def parse(git: Git, text: bytes) -> list[Setting]:
    listed = git.run("config", "--file", "-", "--no-includes", "--list", "-z", stdin=text)
    return list(map(_entry, listed.decode(errors="replace").split("\0")[:-1]))


def by_key(entries: Iterable[Setting]) -> Values:
    values: Values = {}
    for key, value in entries:
        values.setdefault(key, []).append(value)
    return values


def encode(entries: Iterable[Setting]) -> bytes:
    lines, last = [], None
    for key, value in entries:
        group, _, name = key.rpartition(".")
        if group != last:
            section, dot, subsection = group.partition(".")
            lines.append(f'[{section} "{_escaped(subsection)}"]' if dot else f"[{section}]")
        lines.append(f'\t{name} = "{_escaped(value)}"')
        last = group
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _entry(text: str) -> Setting:
    key, has_value, value = text.partition("\n")
    return key, value if has_value else "true"
