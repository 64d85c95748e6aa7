"""Files and paths as the standard library has them. `rules/disk.py` says when they may be used."""

from __future__ import annotations

import posixpath
from typing import Any

from tacit.checker.python import files
from tacit.checker.reach.objects import contents
from tacit.checker.reach.rules import classified, disk, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.memory import FILES, SCRATCH
from tacit.checker.reach.state.slots import CONTENT, ITEMS, SELF
from tacit.checker.reach.state.values import (
    BYTES,
    EMPTY,
    NONE,
    PATH,
    PLAIN,
    STR,
    Args,
    Atom,
    Cell,
    Location,
    Scalar,
    Value,
    constant,
    of,
    union,
    widen,
)

# What a file still answers once it is closed.
_DESCRIPTIONS = frozenset({"name", "filename", "mode", "encoding", "closed", "close", "__exit__"})
_OF_A_CLOSED_ARCHIVE = frozenset({"namelist", "infolist", "getinfo", "filelist", "comment", "fieldnames"})
_PLAIN_OPENERS = ("builtins.open", "io.open")
_ARCHIVES = ("zipfile.", "tarfile.")
_NAMES_OF_A_PATH = frozenset({"name", "stem", "suffix", "anchor", "drive", "root"})
_GIVE_A_PATH = frozenset(
    """
    absolute copy copy_into cwd expanduser home joinpath move move_into readlink relative_to rename replace resolve
    with_name with_segments with_stem with_suffix
    """.split()  # noqa: SIM905
)
_PATH_METHODS = _GIVE_A_PATH | files.PATH_METHODS.keys() | {"as_posix", "__truediv__"}


def call(m: Machine, path: str, args: Args, node: Any) -> Value | None:
    """None if the function has nothing to do with files."""
    owner, _, name = path.rpartition(".")
    access, title = files.access_of(path), path.removeprefix("builtins.")
    if path in files.PATH_CLASSES:
        m.call_unknown(args, node, keeps=False, title=title)
        return joined(args.positional if args.starred is None else [PLAIN])
    if owner in files.PATH_CLASSES and name in _PATH_METHODS and not access:
        return m.call_method(args.at(0), name, args.rest().indirect(), node) if args.spread() else PATH
    if path == "os.path.join" and args.starred is None and disk.is_path(args.at(0)):
        m.call_unknown(args, node, keeps=False, title=title)
        return constant(text) if (text := disk.spelled(joined(args.positional))) is not None else STR
    given = disk.open_files(union(args.given())) if path in files.KEEP_THE_FILE else []
    if not (access or given):
        return None
    if owner == "tempfile":
        m.store.add(SCRATCH, PLAIN)
        access = files.Access("folder", ("dir",)) if args.named("dir") - NONE else None
        args = args.rest(len(args.positional))
    if name == "chdir":  # a literal no longer tells which file it names
        m.store.set(FILES, frozenset(map(widen, m.store.get(*FILES))))
        m.store.add(SCRATCH, m.store.get(*SCRATCH) and disk.MOVED_THERE)
    handle = union(m.store.get(file, CONTENT) for file in given)
    if access:
        handle |= _reach(m, title, access, args, node)
    result = m.call_unknown(args, node, keeps=False, title=title, kind="package" if _is_package(m, path) else "data")
    if path in files.KEEP_THE_FILE:
        return _opened(m, path, handle, args, node)
    return _listing(m, path, handle, node) or result


def _is_package(m: Machine, path: str) -> bool:
    return path.partition(".")[0] in m.world.allowed_imports


def _reach(m: Machine, title: str, access: files.Access, args: Args, node: Any) -> Value:
    paths = [args.at(index, keyword) for index, keyword in enumerate(access.paths)]
    if not access.or_file_object or disk.is_path(paths[0]):
        return disk.use(m, title, access.depth, paths, node)
    may_be_path = any(atom.kind in ("str", "path", "any") or _is_unknown(atom) for atom in paths[0])
    return disk.perhaps_use(m, title, access.depth, paths, node) if may_be_path else EMPTY


def _is_unknown(atom: Atom) -> bool:
    return type(atom) is Cell and atom.kind == "data" and not (atom.detail or atom.custom)


def _opened(m: Machine, path: str, handle: Value, args: Args, node: Any) -> Value:
    variety = "archive" if path.startswith(_ARCHIVES) else "file"
    if not handle and not m.vaults:  # it works on a buffer
        return m.make("data", node, {}, variety)
    if path in _PLAIN_OPENERS:
        return disk.new_file(m, handle, args.at(1, "mode"), node)
    return m.make("stream", node, {CONTENT: handle, ITEMS: m.make("data", node, {})}, variety)


def _listing(m: Machine, path: str, handle: Value, node: Any) -> Value:
    match path:
        case "os.listdir" | "glob.glob":
            return m.make("list", node, {ITEMS: PLAIN if path == "os.listdir" else STR})
        case "glob.iglob":
            return _lazily(m, handle, STR, node)
        case "os.scandir" | "os.walk":
            return _lazily(m, handle, m.make("data", node, {}), node)
    return EMPTY


def _lazily(m: Machine, handle: Value, item: Value, node: Any) -> Value:
    return m.make("stream", node, {CONTENT: handle, ITEMS: item})


def joined(parts: list[Value]) -> Value:
    texts = [text for text in map(disk.spelled, parts) if text is not None]
    if len(texts) < len(parts) or sum(map(len, texts)) > 4096:
        return PATH
    return of(Scalar("path", Location(posixpath.join(*texts or ["."]))))


def path_attribute(m: Machine, name: str, node: Any) -> Value | None:
    """None for a method."""
    if name in ("parents", "parts"):
        return m.make("data", node, {ITEMS: PATH if name == "parents" else STR})
    return None if name in _PATH_METHODS else PATH if name == "parent" else STR if name in _NAMES_OF_A_PATH else PLAIN


def path_method(m: Machine, path: Scalar, name: str, args: Args, node: Any) -> Value:
    handle = EMPTY
    is_working_directory = name == "resolve" and disk.spelled(of(path)) == "."
    if not is_working_directory and (depth := files.PATH_METHODS.get(name)):
        targets = [args.at(0, "target")] if depth == "tree" and name in _GIVE_A_PATH else []
        handle = disk.use(m, f"Path.{name}", depth, [of(path), *targets], node)
    result = m.call_unknown(args, node, keeps=False, title=f"Path.{name}")
    match name:
        case "open":
            return disk.new_file(m, handle, args.at(0, "mode"), node)
        case "read_text" | "as_posix":
            return STR
        case "read_bytes":
            return BYTES
        case "iterdir" | "glob" | "rglob":
            return _lazily(m, handle, PATH, node)
        case "walk":
            names = m.make("list", node, {ITEMS: STR})
            return _lazily(m, handle, contents.sequence(m, "tuple", node, PATH, names, names), node)
        case "joinpath" | "__truediv__" if args.starred is None:
            return joined([of(path), *args.positional])
    return PATH if name in _GIVE_A_PATH else result


def method_of_unknown(m: Machine, receiver: Atom, name: str, args: Args, node: Any) -> None:
    """A method of a library's object, which may turn out to be a path, or to take one."""
    if receiver.kind == "package" and name in files.PACKAGE_METHODS:
        _reach(m, name, files.Access(paths=("path",), or_file_object=True), args, node)
    elif type(receiver) is Cell and receiver.detail == "archive" and name in files.ARCHIVE_METHODS:
        disk.use(m, name, "tree", [args.at(0) if name != "extract" else args.at(1, "path")], node)
    elif name in files.PATH_METHODS and name not in ("copy", "replace", "group"):  # those are far more often another's
        disk.perhaps_use(m, f"Path.{name}", files.PATH_METHODS[name], [], node)


def file_attribute(m: Machine, file: Cell, name: str, node: Any) -> Value:
    if name in ("buffer", "raw"):
        return of(file)
    return m.make("data", node, {}) | (
        EMPTY if name in _DESCRIPTIONS else m.make("bound", node, {SELF: of(file)}, name)
    )


def file_method(m: Machine, file: Cell, name: str, args: Args, node: Any) -> Value:
    if name in _DESCRIPTIONS or name in _OF_A_CLOSED_ARCHIVE:
        return m.make("data", node, {})
    purity.changes(m, file, node, f"calls `{name}` on a file")
    disk.keep_using(m, file, node)
    method_of_unknown(m, file, name, args, node)
    line = m.store.get(file, ITEMS)
    if name in ("write", "writelines"):
        classified.refuse_within(
            m, args.at(0), node, "written to a plain file", "use `fs.write_classified(path, value)`"
        )
    result = m.call_unknown(args, node, keeps=False)
    match name:
        case "read" | "readline" | "__next__":
            return line
        case "readlines":
            return m.make("list", node, {ITEMS: line})
        case "__enter__" | "__iter__" | "detach":
            return of(file)
        case "open" | "extractfile":
            return disk.new_file(m, m.store.get(file, CONTENT), constant("rb"), node)
    return result
