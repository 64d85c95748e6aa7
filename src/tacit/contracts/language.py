"""Safe mode's modules and built-ins. The checker refuses what is not here, and the guest does not provide it."""

from __future__ import annotations

import builtins
import functools
import importlib
from types import ModuleType

MAX_CODE_BYTES = 2**20

MODULES = frozenset(
    """
    __future__ abc array ast base64 binascii bisect calendar cmath collections collections.abc colorsys configparser
    contextlib copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools graphlib hashlib heapq
    hmac html html.parser io ipaddress itertools json keyword math numbers operator os.path pathlib pprint random re
    secrets shlex statistics string struct textwrap time tomllib typing unicodedata urllib.parse uuid
    xml.etree.ElementTree zlib zoneinfo
    """.split()  # noqa: SIM905
)
# These can be imported too, and hold nothing but their allowed submodules.
PARENTS = frozenset({"os", "urllib", "xml", "xml.etree"})

REFUSED_BUILTINS = frozenset(
    {"__import__", "breakpoint", "compile", "eval", "exec", "globals", "input", "locals", "open", "vars"}
)
_SITE_BUILTINS = frozenset({"copyright", "credits", "exit", "help", "license", "quit"})
BUILTINS = frozenset(name for name in vars(builtins) if not name.startswith("_")) - REFUSED_BUILTINS - _SITE_BUILTINS

_ONLY = {
    "os.path": "basename commonpath commonprefix dirname isabs join normcase normpath relpath split splitdrive "
    "splitext splitroot curdir pardir sep extsep altsep pathsep",
    "pathlib": "PurePath PurePosixPath PureWindowsPath",
}
_NOT = {
    "abc": "ABCMeta",
    "ast": "main",
    "base64": "main",
    "calendar": "main",
    "contextlib": "chdir",
    "enum": "EnumMeta EnumType global_enum",
    "io": "FileIO open open_code",
    "time": "clock_settime clock_settime_ns pthread_getcpuclockid tzset",
    "typing": "get_type_hints",
    "uuid": "getnode main",
    "zoneinfo": "reset_tzpath",
}


def submodules(module: str) -> frozenset[str]:
    """The last names of the importable modules directly below `module`."""
    return frozenset(name.rpartition(".")[2] for name in MODULES | PARENTS if name.rpartition(".")[0] == module)


@functools.cache
def public_names(module: str) -> frozenset[str]:
    """The names that agent code may take from one of MODULES or PARENTS."""
    if module in PARENTS:
        return submodules(module)
    real = importlib.import_module(module)
    names = set(_ONLY[module].split()) if module in _ONLY else {name for name in dir(real) if not name.startswith("_")}
    names -= set(_NOT.get(module, "").split())
    values = vars(real)
    return frozenset(n for n in names if n in values and not isinstance(values[n], ModuleType)) | submodules(module)
