"""The broker's own git. It runs plumbing only, with no hook, monitor or filter, and never in a command's copy."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tacit.capabilities.commands.git import disk

Setting = tuple[str, str]

_NOTHING_RUNS: Sequence[Setting] = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.alternateRefsCommand", "true"),
    ("protocol.allow", "never"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
)
_ENVIRONMENT = {
    **dict.fromkeys(("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_GRAFT_FILE"), os.devnull),
    **dict.fromkeys(("GIT_NO_REPLACE_OBJECTS", "GIT_NO_LAZY_FETCH", "GIT_LITERAL_PATHSPECS"), "1"),
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# Not the snippet's time: a large history is then ready for the next snippet, and a timeout loses no commit.
_SECONDS = 1800


class GitError(OSError):
    """Git has failed, or a command has left something that git would not have."""


@dataclass(frozen=True)
class Git:
    program: str
    git_dir: str = os.devnull
    env: Mapping[str, str | None] = field(default_factory=dict)  # None takes a variable away
    settings: Sequence[Setting] = ()

    def at(self, git_dir: str) -> Git:
        return Git(self.program, git_dir)

    def with_env(self, **env: str | None) -> Git:
        return replace(self, env={**self.env, **env})

    def with_settings(self, settings: Iterable[Setting]) -> Git:
        return replace(self, settings=(*self.settings, *settings))

    def with_objects(self, own: str, *borrowed: str) -> Git:
        """It writes to `own`, and reads from all."""
        quoted = ('"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"' for path in borrowed)
        return self.with_env(GIT_OBJECT_DIRECTORY=own, GIT_ALTERNATE_OBJECT_DIRECTORIES=":".join(quoted))

    def environment(self) -> dict[str, str]:
        settings = (*_NOTHING_RUNS, *self.settings)
        env = {
            **_ENVIRONMENT,
            "PATH": f"{os.path.dirname(self.program)}:/usr/bin:/bin",
            "GIT_DIR": self.git_dir,
            "GIT_CONFIG_COUNT": str(len(settings)),
            **{f"GIT_CONFIG_KEY_{at}": key for at, (key, _) in enumerate(settings)},
            **{f"GIT_CONFIG_VALUE_{at}": value for at, (_, value) in enumerate(settings)},
            **self.env,
        }
        return {name: value for name, value in env.items() if value is not None}

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        try:
            done = subprocess.run(
                [self.program, *arguments],
                input=stdin,
                capture_output=True,
                env=self.environment(),
                cwd=self.env.get("GIT_WORK_TREE") or "/",
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} did not finish") from None
        if done.returncode:
            raise GitError(f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()[-500:]}")
        return done.stdout

    def ask(self, *arguments: str, lines: Iterable[str] = ()) -> list[str]:
        """Lines in, lines out."""
        return os.fsdecode(self.run(*arguments, stdin=as_lines(lines))).split("\n")[:-1]

    def kinds(self, ids: Collection[str]) -> dict[str, str]:
        """The type of each of these objects that is there."""
        answers = self.ask("cat-file", "--buffer", "--batch-check=%(objecttype)", lines=ids) if ids else []
        return {each: kind for each, kind in zip(ids, answers, strict=True) if " " not in kind}

    def contents(self, ids: Collection[str]) -> dict[str, bytes]:
        output, at, found = self.run("cat-file", "--batch", stdin=as_lines(ids)) if ids else b"", 0, {}
        for each in ids:
            end = output.index(b"\n", at)
            size, at = output[at:end].rpartition(b" ")[2], end + 1
            if size.isdigit():
                found[each], at = output[at : at + int(size)], at + int(size) + 1
        return found

    def all_objects(self) -> list[str]:
        return self.ask("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")


def as_lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def make_repository(git: Git, path: str, algorithm: str) -> Git:
    """An empty bare repository, with none of the user's templates."""
    for name in ("refs", "objects/pack", "objects/info"):
        os.makedirs(f"{path}/{name}", exist_ok=True)
    version = "0" if algorithm == "sha1" else f"1\n[extensions]\n\tobjectformat = {algorithm}"
    disk.write(f"{path}/config", f"[core]\n\trepositoryformatversion = {version}\n".encode())
    disk.write(f"{path}/HEAD", b"ref: refs/heads/main\n")
    return git.at(path)
