"""What the file policy says before anything runs: to the operator, to the model and to the checker."""

from __future__ import annotations

import contextlib
import os

from tacit.capabilities.filesystem.boundary import absolute, refusal_of, requested_root
from tacit.contracts.context import Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.workspace.leftovers import clear_leftovers
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PRIVATE_NAME, PROTECTED, within
from tacit.workspace.policy import PathPolicy

_NAMING = frozenset({"access", "root", "parent", "__truediv__", "with_name", "with_suffix"}) | {
    *("with_stem", "joinpath", "parts", "parents", "suffixes", "relative_to", "is_relative_to", "match", "full_match"),
    *("as_posix", "as_uri", "absolute", "is_absolute"),
}
_PEEKING = frozenset({"exists", "is_dir", "is_file", "is_symlink", "resolve", "samefile", "stat", "lstat"})
_WALKING = frozenset({"find", "grep_recursive", "glob", "rglob", "rename", "copy", "replace", "walk"}) | {
    *("rmtree", "read_classified_tree"),
}
_MAX_ENTRIES = 5000


def prepare(environment: Environment) -> None:
    policy = environment.shared(PathPolicy)
    if policy.no_root_reason:
        environment.warn(policy.no_root_reason)
    for spelled, real in policy.aliases.items():
        if real not in policy.roots:
            environment.warn(f"the allowed root {spelled} is not a folder that exists, so it is left out")
    for root in policy.roots:
        with contextlib.suppress(OSError):  # those further down go at the first scan
            clear_leftovers(environment, (os.path.join(root, name) for name in os.listdir(root)))
        for folder in sorted(policy.import_folders):
            if within(folder, root) and os.path.isdir(folder) and policy.is_protected(folder):
                environment.warn(f"{folder} is read-only, because Tacit imports from it: install Tacit on its own")
        if labels := policy.labels(root) & (CLASSIFIED | PROTECTED):
            kind = "classified" if labels & CLASSIFIED else "protected"
            environment.warn(f"all of the allowed root {root} is {kind}, because its own path matches a rule")


def describe(environment: Environment) -> str | None:
    if not environment.shared(PathPolicy).roots and not environment.config.ask:
        return None
    library = environment.config.library_config
    sentences = [
        f"Allowed roots: {', '.join(environment.shared(PathPolicy).roots) or 'none'}.",
        f"Classified: {' '.join(dict.fromkeys(('.env*', '*.key', '*.pem', *library.classified_paths)))}, "
        "and other usual names of secrets.",
        "" if library.classified_write else "Classified paths cannot be written.",
        f"Protected (the user approves each file's diff): {', '.join(('.git', *library.protected_paths))}, hooks, CI, "
        "and editors' and agents' settings and instructions.",
        f"Private (a look taints): {' '.join(library.private_paths)}." if library.private_paths else "",
    ]
    return " ".join(filter(None, sentences))


def foresee(environment: Environment, use: Use) -> Forecast:
    policy = environment.shared(PathPolicy)
    try:
        if use.operation == "request_filesystem":
            return _request(environment, use.arguments["root"], use.arguments["read_only"])
        if not policy.has_private or use.operation in _NAMING:
            return Forecast()
        return Forecast(taints=_taints(policy, use))
    except (OSError, ValueError):  # a malformed path, which the call itself will report
        return Forecast(taints=None if policy.has_private else False)


def _request(environment: Environment, root: object, read_only: object) -> Forecast:
    mode = "read-only" if read_only is True else "read and write"
    if not isinstance(root, str):
        return Forecast(effects=(f"files: a root chosen at run time ({mode})",))
    effects = (f"files: {root} ({mode})",)
    real = requested_root(environment, root)[1]
    if environment.shared(PathPolicy).covering_root(environment, real, writable=read_only is False):
        return Forecast(effects)
    refusal = refusal_of(environment, root, real, writable=read_only is not True)
    return Forecast(effects, (refusal,) if refusal else ())


def _taints(policy: PathPolicy, use: Use) -> bool | None:
    receiver = _trace(policy, use.receiver)
    path = receiver and receiver[1]
    if use.owner == "FileSystem":
        path = _argument(policy, receiver, use.arguments.get("path", use.arguments.get("dir")))
    paths = [path, _argument(policy, receiver, use.arguments["target"])] if "target" in use.arguments else [path]
    if path is None or None in paths or ".." in str(use.arguments.get("pattern") if use.operation == "glob" else ""):
        return None
    labels = 0
    for each in filter(None, paths):
        labels |= policy.resolve(each)[1]
    if labels & PRIVATE and use.operation in ("stat", "lstat", "samefile"):
        return None
    if labels & (PRIVATE_NAME if use.operation in _PEEKING | {"is_classified"} else PRIVATE):
        return None if labels & (CLASSIFIED | PROTECTED) or use.operation in ("glob", "rglob") else True
    if use.operation == "iterdir" or use.operation in _WALKING:
        return None if _may_meet_private(policy, path, deep=use.operation != "iterdir") else False
    return False


def _may_meet_private(policy: PathPolicy, top: str, *, deep: bool) -> bool:
    """By the tree as it is now. The broker taints by what really happens."""
    waiting, budget = [policy.resolve(top)[0]], _MAX_ENTRIES
    if not any(within(waiting[0], root) for root in policy.known_roots()):
        return True
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                budget -= 1
                labels = policy.resolve(entry.path)[1] if entry.is_symlink() else policy.labels(entry.path)
                if budget < 0 or labels & (PRIVATE if deep else PRIVATE_NAME):
                    return True
                if deep and entry.is_dir(follow_symlinks=False) and not labels & CLASSIFIED and entry.name != ".git":
                    waiting.append(entry.path)
    return False


def _trace(policy: PathPolicy, use: object) -> tuple[str, str] | None:
    """The root of the handle that a call made, and its path, if literals settle both."""
    if not isinstance(use, Use):
        return None
    first = next(iter(use.arguments.values()), None)
    if use.operation == "request_filesystem":
        root = absolute(policy, policy.start, first) if isinstance(first, str) else None
        return (root, root) if root else None
    if not (receiver := _trace(policy, use.receiver)):
        return None
    root, path = receiver
    found: str | None = None
    match use.operation:
        case "root":
            found = root
        case "parent":
            found = os.path.dirname(path)
        case "access" | "rename" | "replace" | "copy":
            found = _argument(policy, receiver, first)
        case "__truediv__":
            found = _argument(policy, (path, path), first)
        case "with_name" if isinstance(first, str):
            found = absolute(policy, os.path.dirname(path), first)
        case "with_suffix" if isinstance(first, str):
            found = os.path.splitext(path)[0] + first
    return (root, found) if found else None


def _argument(policy: PathPolicy, receiver: tuple[str, str] | None, path: object) -> str | None:
    if isinstance(path, str) and receiver:
        return absolute(policy, receiver[0], path)
    traced = _trace(policy, path)
    return traced[1] if traced else None
