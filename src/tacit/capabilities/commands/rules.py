"""Which command lines policy allows: `commandPermissions`, `strictMode`, and what the user has granted."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from tacit.contracts.context import Environment
from tacit.contracts.forecast import Grant, Refusal

GRANT, PORT_GRANT = "command", "port"
BOTH_FORMS = (
    'Request "git" and run ["git", "status"], with one item for each argument. '
    'For pipes and the like, request "sh" and run ["sh", "-c", "git status | head"].'
)

_STRICT = {
    "a file tool": """
        cat tac nl head tail less more ls dir vdir find fd locate tree file stat du df readlink realpath od xxd hexdump
        strings base32 base64 grep egrep fgrep rg ag ack zcat zgrep bzcat xzcat diff cmp patch touch tee truncate cp mv
        install rm rmdir unlink shred mkdir mkfifo mknod mktemp chmod chown chgrp chattr setfacl ln link dd split csplit
        tar cpio ar zip unzip gzip gunzip bzip bunzip xz unxz zstd 7z mount umount ed ex vi vim nvim nano emacs sqlite
        """,
    "a shell": "sh bash rbash zsh fish dash ash ksh mksh csh tcsh nu pwsh powershell cmd busybox toybox",
    "an interpreter": """
        python pythonw pypy ipython perl ruby irb node nodejs deno bun php lua luajit tclsh wish expect r rscript julia
        jshell groovy guile osascript awk gawk mawk nawk sed gdb
        """,
    "a network tool": """
        curl wget aria2c http https ssh scp sftp rsync ftp tftp telnet nc ncat netcat socat nmap ping dig host nslookup
        openssl gh
        """,
    "version control": "git hg svn",
    "a tool for processes": "printenv kill pkill killall",
    "a command runner": """
        env xargs parallel nohup nice ionice chrt taskset timeout time watch setsid stdbuf flock script strace ltrace
        sudo su doas pkexec runuser setpriv chroot unshare nsenter bwrap docker podman systemd-run at crontab screen
        tmux command exec eval npx uvx pipx ld.so open
        """,
}
_PROJECT_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
_KINDS = {name: kind for kind, names in _STRICT.items() for name in names.split()}


def matches(pattern: str, line: str) -> bool:
    """`*` is the one wildcard."""
    return fnmatchcase(line, re.sub(r"[?[]", r"[\g<0>]", pattern))


def check_name(program: str) -> None:
    if not program or "\0" in program:
        raise ValueError(f"{program[:100]!r} is not the name of a program")
    if "/" not in program.split(" ")[0] and " " in program:
        raise ValueError(f"{program[:100]!r} is a command line, not a program's name. {BOTH_FORMS}")


def refuse_outside(environment: Environment, programs: Collection[object], argv: Sequence[str]) -> str | None:
    """Why a scope does not cover a command line. A name covers the project's own copy, and a path that is approved."""
    folder, name = os.path.split(argv[0])
    if argv[0] in programs:
        return None
    if name in programs and (os.path.normpath(folder) in _PROJECT_FOLDERS or _is_granted(environment, argv)):
        return None
    named = ", ".join(map(str, programs)) or "no command"
    return f"{argv[0][:100]!r} is outside this scope, which names {named}. Add it to request_exec."


def strict_kind(program: str) -> str | None:
    """Why strictMode denies this program, if it does."""
    name = os.path.basename(program).lower().removesuffix(".exe")
    for spelling in (name, name.rstrip("0123456789.-"), name.partition(".")[0].rstrip("0123456789")):
        if spelling in _KINDS:
            return _KINDS[spelling]
    # Any other file can be a script, or a link to a program on the list.
    is_installed = "/" not in program or os.path.basename(os.path.dirname(program)) in ("bin", "sbin", ".bin")
    return None if is_installed else "a file outside a bin folder"


def refuse_program(environment: Environment, program: str) -> Refusal | None:
    """Why no command line that starts with this program can run."""
    library = environment.config.library_config
    granted = environment.granted(GRANT)
    if _any_arguments(program) in granted:
        return None
    grant = Grant(GRANT, _any_arguments(program), f"run {shlex.quote(program)} with any arguments{_where(environment)}")
    if library.command_permissions is not None:
        has_line = any(f"{line} ".startswith(f"{shlex.quote(program)} ") for line in granted)
        if has_line or any(_may_start(pattern, program) for pattern in library.command_permissions):
            return None
        return Refusal(f"commandPermissions does not allow {program!r}", _allowed(library.command_permissions), grant)
    if library.strict_mode and (kind := strict_kind(program)):
        return Refusal(
            f"strictMode denies {program!r}, which is {kind}",
            "Use request_filesystem for files and request_network for HTTP, "
            "or ask the user to list the command in commandPermissions.",
            grant,
        )
    return None


def refuse_line(environment: Environment, argv: Sequence[str]) -> Refusal | None:
    patterns = environment.config.library_config.command_permissions
    if patterns is None:
        return refuse_program(environment, argv[0])
    line, quoted = " ".join(argv), shlex.join(argv)
    if _is_granted(environment, argv):
        return None
    if any(_may_start(pattern, argv[0]) and matches(pattern, line) for pattern in patterns):
        return None
    shown = line if len(line) <= 200 else line[:200] + "..."
    return Refusal(
        f"commandPermissions does not allow {shown!r}",
        _allowed(patterns),
        Grant(GRANT, quoted, f"run {quoted}{_where(environment)}"),
    )


def refuse_port(environment: Environment, port: int) -> Refusal | None:
    if port in environment.config.library_config.listen_ports or str(port) in environment.granted(PORT_GRANT):
        return None
    return Refusal(
        f"listenPorts does not allow port {port}",
        "Use a port that it lists, or ask the user to add this one.",
        Grant(
            PORT_GRANT,
            str(port),
            f"offer a server at http://127.0.0.1:{port}: programs on this machine can reach it, "
            "and your browser will run what it serves",
        ),
    )


def _is_granted(environment: Environment, argv: Sequence[str]) -> bool:
    """What the user has allowed of `pytest` holds for the project's own `.venv/bin/pytest`, which that name runs."""
    granted, (folder, name) = environment.granted(GRANT), os.path.split(argv[0])
    names = [argv[0], *[name] * (os.path.normpath(folder) in _PROJECT_FOLDERS)]
    return any(_any_arguments(each) in granted or shlex.join([each, *argv[1:]]) in granted for each in names)


def _where(environment: Environment) -> str:
    if environment.config.library_config.unconfined_commands:
        return ", with no sandbox: it can read your secrets, change any of your files and reach any host"
    return ", in the sandbox: it sees no secrets, reaches only allowed hosts, and `tacit undo` takes back its changes"


def _any_arguments(program: str) -> str:
    # No quoted command line ends like this, so a grant of one line never stands for a whole program.
    return f"{shlex.quote(program)} *"


def _may_start(pattern: str, program: str) -> bool:
    fixed, star, _ = pattern.partition("*")
    # `make*` must not admit the planted "make/x", nor `./tools/*` "./tools/../x".
    if "/" in program and fixed and "/" not in fixed.partition(" ")[0]:
        return False
    if (fixed + ("" if star else " ")).startswith(program + " "):
        return True
    is_disguised = ".." in program.split("/") or " " in fixed
    return bool(star) and program.startswith(fixed) and not (fixed and is_disguised)


def _allowed(patterns: Sequence[str]) -> str:
    allowed = ", ".join(map(repr, patterns)) or "nothing"
    return f"It allows {allowed}, each over the whole command line. Use one of those, or ask the user to add to it."
