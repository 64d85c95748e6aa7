"""The part of a git folder that is data: refs, reflogs, and the state of a merge, rebase, cherry-pick or bisect."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.program import Git, GitError

SYMBOLIC = "ref: "
STATE_FOLDERS = ("rebase-merge", "sequencer", "rebase-apply")
# `git am --continue` would apply patches that nobody has seen, so a command's stay where only commands find them.
HELD_PATCHES = "tacit/rebase-apply"
_OWN_REFS = ("refs/bisect/", "refs/rewritten/", "refs/worktree/")  # each checkout has its own
STATE_FILES = (
    *(f"{each}_HEAD" for each in ("ORIG", "FETCH", "MERGE", "CHERRY_PICK", "REVERT", "REBASE", "BISECT")),
    *("MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *(f"BISECT_{each}" for each in ("LOG", "START", "TERMS", "NAMES", "EXPECTED_REV", "ANCESTORS_OK", "FIRST_PARENT")),
)
_STATE = re.compile("|".join(STATE_FILES) + rf"|({'|'.join(STATE_FOLDERS)}|{HELD_PATCHES})/[\w.-]+(?<!\.lock)")
_PATCH = re.compile(r"(^|/)(rebase-merge/patch|(?<!tacit/)rebase-apply/(patch.*|\d+))\Z")  # it may quote a secret
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|/\.|//|\.lock(/|\Z)|[./]\Z")
_ID = re.compile(rb"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")
_LOGIN = re.compile(rb"(?<=://)[^/@\s]+@")
_HELD_STEP = b"# held by tacit: "
# It names a commit by its id, which is vetted, or by one of the rebase's own labels.
_PLAIN_STEP = re.compile(
    rb"\s*(#.*|b|break|noop|(p|pick|r|reword|e|edit|s|squash|f|fixup|d|drop|revert)( -[Cc])? [0-9a-f]{4,64}( .*)?"
    rb"|(l|label|t|reset|m|merge)( -[Cc] [0-9a-f]+)?( (?!\w+_HEAD)[\w-]+)+( #.*)?|(u|update-ref) refs/heads/\S+|)\s*\Z"
)
_LABEL_STEP = rb"(?m)^\s*((l|label)|(t|reset|m|merge)(?! -[Cc]| [0-9a-f]{7})) .*"
_STRATEGY = rb"(ort|recursive|resolve|octopus|ours|subtree)"
_PLAIN_OPTION = re.compile(rb"\s*(\[options\]|strategy = " + _STRATEGY + rb"|(?!strategy )[a-z-]+ = [\w =%.@<>-]*)?\s*")


@dataclass
class Contents:
    """Each name is a path below the git folder, so a linked worktree's starts with its prefix."""

    refs: dict[str, str] = field(default_factory=dict)  # an id, or SYMBOLIC and a name
    files: dict[str, bytes] = field(default_factory=dict)

    def resolve(self, name: str) -> str | None:
        value = self.refs.get(name, "")
        value = self.refs.get(value.removeprefix(SYMBOLIC), "") if value.startswith(SYMBOLIC) else value
        return value if is_id(value) else None

    def tips(self) -> set[str]:
        return set(filter(is_id, self.refs.values()))

    def own_tips(self) -> set[str]:
        """What the local branches, the stash and the checkouts have reached. The rest may be a stranger's."""
        tips = {value for name, value in self.refs.items() if is_local(name) and is_id(value)}
        logs = (text for name, text in self.files.items() if name.startswith(("logs/refs/heads/", "logs/refs/stash")))
        return tips.union(*(commits_named_in("logs/", text) for text in logs))


def read_contents(path: str, prefixes: Collection[str]) -> Contents:
    """`prefixes` name the checkouts whose own files are wanted."""
    contents = Contents()
    for name in disk.listing(path, is_bulk):
        prefix, rest = split_prefix(name)
        is_own = rest in ("HEAD", "logs/HEAD") or rest.startswith(_OWN_REFS) or bool(_STATE.fullmatch(rest))
        if prefix not in prefixes if is_own else prefix:
            continue
        if rest == "HEAD" or is_ref_name(rest):
            if value := _ref_value(disk.read_line(f"{path}/{name}")):
                contents.refs[name] = value
            continue
        is_data = is_own or rest == "info/exclude" or (rest.startswith("logs/") and is_ref_name(rest[5:]))
        if is_data and (text := disk.read(f"{path}/{name}")) is not None:
            contents.files[name] = text
    # After the loose ones, or a ref that git is just packing would be in neither.
    for line in os.fsdecode(disk.read(os.path.join(path, "packed-refs")) or b"").split("\n"):
        value, _, name = line.partition(" ")
        if is_id(value) and is_ref_name(name):
            contents.refs.setdefault(name, value)
    return contents


def read_real_contents(git: Git, path: str, prefixes: Collection[str]) -> Contents:
    contents = read_contents(path, prefixes)
    if os.path.isdir(f"{path}/reftable"):
        contents.refs = {name: value for prefix in prefixes for name, value in _ask_refs(git, path, prefix)}
    return contents


def _ask_refs(git: Git, path: str, prefix: str) -> Iterable[tuple[str, str]]:
    git = git.at(f"{path}/{prefix}")
    for line in git.ask("for-each-ref", "--format=%(refname) %(objectname) %(symref)"):
        name, id, target = line.split(" ")
        yield prefix + name if name.startswith(_OWN_REFS) else name, SYMBOLIC + target if target else id
    try:
        yield f"{prefix}HEAD", SYMBOLIC + git.ask("symbolic-ref", "HEAD")[0]
    except GitError:
        yield f"{prefix}HEAD", git.ask("rev-parse", "HEAD")[0]


def is_bulk(folder: str) -> bool:
    """Whether a folder below a git folder holds nothing of its contents."""
    top = split_prefix(folder + "/")[1].partition("/")[0]
    return top not in ("", "refs", "logs", "info", "worktrees", "tacit", *STATE_FOLDERS)


def split_prefix(name: str) -> tuple[str, str]:
    if name.startswith("worktrees/") and (end := name.find("/", len("worktrees/"))) > 0:
        return name[: end + 1], name[end + 1 :]
    return "", name


def is_id(text: str) -> bool:
    return text.isascii() and bool(_ID.fullmatch(text.encode()))


def ids_in(text: bytes) -> set[str]:
    return {each.decode() for each in _ID.findall(text) if each.strip(b"0")}


def commits_named_in(name: str, text: bytes) -> set[str]:
    """Those that git would act on, in a reflog or a state file. A step's id may be shortened."""
    if name.endswith("todo"):
        found = re.findall(rb"(?m)^\s*[a-z]+ (?:-[Cc] )?([0-9a-f]{4,64})\b(?!-)", re.sub(_LABEL_STEP, b"", text))
    elif is_log(name):
        found = [each for pair in re.findall(rb"(?m)^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) ", text) for each in pair]
    elif name.lower().endswith(("head", "onto", "autostash", "update-refs")):
        found = re.findall(rb"(?m)^[0-9a-f]{40,64}", text)
    else:
        found = []
    return {each.decode() for each in found if each.strip(b"0")}


def is_ref_name(name: str) -> bool:
    return name.startswith("refs/") and not _BAD_REF.search(name)


def is_local(ref: str) -> bool:
    return split_prefix(ref)[1].startswith(("HEAD", "refs/heads/", "refs/stash", "refs/rewritten/"))


def is_log(name: str) -> bool:
    return split_prefix(name)[1].startswith("logs/")


def as_lent(real: Contents) -> Contents:
    """What a command gets: no login in a URL, no patch of the user's, and its own held steps again."""
    files = {}
    for name, text in sorted(real.files.items()):  # so that held patches come last
        if not _PATCH.search(name):
            text = _LOGIN.sub(b"", text) if is_log(name) or name.endswith("FETCH_HEAD") else text
            text = text.replace(_HELD_STEP, b"") if name.endswith("todo") else text
            files[name.replace(HELD_PATCHES, "rebase-apply")] = text
    return Contents(dict(real.refs), files)


def as_returned(name: str, text: bytes, earlier: bytes) -> tuple[str, bytes]:
    """A state file's place and text in the real folder, where `git rebase --continue` must run nothing new."""
    prefix, rest = split_prefix(name)
    if rest.startswith("rebase-apply/"):
        return f"{prefix}tacit/{rest}", text
    if rest.endswith("todo"):
        known = set(earlier.split(b"\n"))
        steps = (each if _PLAIN_STEP.match(each) or each in known else _HELD_STEP + each for each in text.split(b"\n"))
        return name, b"\n".join(steps)
    if rest == "rebase-merge/strategy":  # it names a program
        is_plain = bool(re.fullmatch(_STRATEGY + rb"\n?", text))
    elif rest == "sequencer/opts":
        is_plain = all(map(_PLAIN_OPTION.fullmatch, text.split(b"\n")))
    else:
        is_plain = rest != "BISECT_START" or not text.lstrip().startswith(b"-")
    if not is_plain and text != earlier:
        raise GitError(f"{rest} has a setting that could run a program outside the sandbox")
    return name, text


def _ref_value(line: str) -> str | None:
    return line if is_id(line) or (line.startswith(SYMBOLIC) and is_ref_name(line[len(SYMBOLIC) :])) else None
