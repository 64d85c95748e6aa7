"""Calls of library functions: a model from the table, or else the safe rule."""

from __future__ import annotations

from typing import Any

from tacit.checker import vocabulary
from tacit.checker.python import library, mutation
from tacit.checker.python.files import has_to_do_with_files
from tacit.checker.reach.api import handles
from tacit.checker.reach.library import basics, by_name, decorators, files, sequences, unknown  # noqa: F401 - each fills the table
from tacit.checker.reach.library.table import TABLE, words
from tacit.checker.reach.rules import mistakes
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import ITEMS
from tacit.checker.reach.state.values import EMPTY, PLAIN, Args, Cell, Lib, Value, cells, union

# What these return is new plain data, and holds none of their arguments.
_DATA_MODULES = words("""
    array ast base64 binascii calendar cmath colorsys configparser csv datetime decimal difflib fnmatch fractions
    hashlib hmac html io ipaddress json keyword math os pathlib pprint random re secrets shlex statistics
    string struct textwrap time tomllib unicodedata urllib uuid xml zlib zoneinfo
    bz2 codecs email glob gzip lzma mimetypes plistlib quopri shutil stat sys tarfile traceback yaml zipfile
""")
_SCALAR_MODULES = words("base64 binascii cmath colorsys keyword math os time unicodedata")
_NEVER_MISS = words("builtins collections contextlib copy functools itertools operator typing")
# These only compute, and are often given text for bytes, or for a number.
_PARTICULAR = words("""
    base64.b64encode builtins.abs builtins.len builtins.range builtins.round gzip.compress hashlib.md5 hashlib.sha1
    hashlib.sha256 io.BytesIO io.StringIO math.floor math.sqrt re.findall re.match re.search re.split zlib.compress
""")
_KEEP_CALLBACKS = ("vectorize", "frompyfunc", "iterencode")
_TYPES = words("str bytes list dict set tuple frozenset object int float deque")


def call(m: Machine, path: str, args: Args, node: Any) -> Value:
    path = path.removeprefix("compression.") if not path.startswith("compression.zstd") else path
    module, _, name = path.rpartition(".")
    if path.startswith("tacit."):
        return handles.call_preloaded(m, path[6:], args, node)
    m.note_open(node, args)
    if m.vaults:
        mistakes.check_call(m, path.removeprefix("builtins."), [library.signature(path)], args, node)
        if path in _PARTICULAR and args.direct and len(args.given()) == len(args.positional) < 3:
            mistakes.check_on_specimens(m, f"`{name}`", library.resolve(path), args.positional, node)
    if has_to_do_with_files(path) and (on_disk := files.call(m, path, args, node)) is not None:
        return on_disk
    if model := TABLE.get(path):
        if module not in _NEVER_MISS or name == "str":
            m.lookup_may_fail()
        return model(m, args, node)
    if name == "__new__":
        for atom in args.at(0):
            m.refuse(node, vocabulary.construction_problem(atom.path, m.world) if type(atom) is Lib else None)
        return m.call_method(frozenset(cells(args.at(0), "class")), name, args.indirect(), node, native=True)
    if args.spread() and _is_unbound_method(module, name, args):
        return m.call_method(args.at(0), name, args.rest().indirect(), node, native=True)
    root = path.partition(".")[0]
    if root == "builtins" and library.is_exception(path):
        return m.make("data", node, {ITEMS: union(args.given())})
    if path in mutation.FUNCTIONS:
        unknown.write_to(m, args.at(0), node)
    unknown.write_to(m, args.keywords.get("out", EMPTY), node)
    title = path.removeprefix("builtins.")
    is_package = vocabulary.is_package(path, m.world)
    keeps = root not in _DATA_MODULES and root != "builtins"
    is_stateful = name[:1].isupper() or name in _KEEP_CALLBACKS
    result = m.call_unknown(
        args, node, keeps=keeps, title=title, kind="package" if is_package else "data", stateful=is_stateful
    )
    return PLAIN if root in _SCALAR_MODULES else result


def _is_unbound_method(owner: str, name: str, args: Args) -> bool:
    """`str.upper(text)`, or `Base.method(self)` for a library base."""
    if name in ("maketrans", "fromhex", "from_bytes"):
        return False
    is_class = owner.rpartition(".")[2][:1].isupper() and any(type(atom) is Cell and atom.custom for atom in args.at(0))
    return is_class or (owner.rpartition(".")[2] in _TYPES and owner.startswith(("builtins.", "collections.")))
