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
    "ast": "main",
    "base64": "main",
    "calendar": "main",
    "contextlib": "chdir",
    "enum": "global_enum",
    "io": "FileIO open open_code",
    "time": "clock_settime clock_settime_ns pthread_getcpuclockid tzset",
    "typing": "get_type_hints",
    "uuid": "getnode main",
    "zoneinfo": "reset_tzpath",
}

# Agent code may use these special attributes, and no other.
_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
SPECIAL_ATTRIBUTES = frozenset(
    f"__{name}__"
    for name in (
        *(side + operator for operator in _OPERATORS.split() for side in ("", "r", "i")),
        *"""
        abs all annotations bool bytes call cause ceil class_getitem complex contains context copy deepcopy delete
        delitem doc enter eq exit float floor format fspath ge get getitem gt hash index init init_subclass int invert
        iter le len length_hint lt match_args members missing module name ne neg new next notes pos post_init qualname
        repr reversed round set set_name setitem sizeof slots str suppress_context trunc version wrapped
        """.split(),  # noqa: SIM905
    )
)
# The ways to frames and code objects.
FRAME_ATTRIBUTES = frozenset(
    """
    ag_code ag_frame co_code co_consts co_names cr_code cr_frame f_back f_builtins f_code f_globals f_locals f_trace
    gi_code gi_frame gi_yieldfrom tb_frame tb_next
    """.split()  # noqa: SIM905
)

_ADVICE = {
    "open io pathlib os os.path shutil glob tempfile fileinput filecmp": (
        'reach files through a capability: `with request_filesystem(".") as fs:`, then `fs.read_text(path)`, '
        "`fs.write_text(path, text)`, `fs.find(dir, glob)`, or `fs.access(path)`, which is like a `Path`"
    ),
    "subprocess pty os.system os.popen os.execv os.execvp os.spawnl os.fork": (
        'run programs through a capability: `with request_exec(["make"]) as ex:`, then `ex.run(["make", "test"])`'
    ),
    "requests httpx aiohttp urllib urllib3 http socket ssl": (
        'reach hosts through a capability: `with request_network(["example.com"]) as net:`, then `net.get(url)`'
    ),
    "os.environ os.getenv": "there is no environment: read a secret from its file with `fs.read_classified(path)`",
    "eval exec compile": "write the code out; `ast.literal_eval` and `json.loads` read data",
    "globals locals vars": "keep the values in a dict; `dataclasses.asdict` lists the fields of a dataclass",
    "input": "there is no standard input: put the value in the code, or ask the user in your reply",
    "__import__ importlib": "use an `import` statement",
    "sys": "`print` writes to the model, and `raise` stops the snippet",
    "asyncio threading multiprocessing concurrent": "every operation is synchronous: use a loop",
    "logging warnings traceback": "use `print`",
    "pickle marshal shelve": "use `json`",
    "types": "use a dataclass",
    "request_server": "no MCP server is configured: ask the user to add one under libraryConfig.mcpServers",
}
_ADVICE_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def advice(name: str) -> str:
    """What to write in place of a refused built-in, module or member of a module. It may be empty."""
    while name and name not in _ADVICE_BY_NAME:
        name = name.rpartition(".")[0]
    return _ADVICE_BY_NAME.get(name, "")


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
    exported, values = {*getattr(real, "__all__", ()), "compare_digest"}, vars(real)  # hmac has no __all__
    offered = (name for name in names if name in values and _is_offered(values[name], module, name in exported))
    return frozenset(offered) | submodules(module)


def _is_offered(value: object, module: str, exported: bool) -> bool:
    """Not a module, a metaclass, or something that the module imported for its own use."""
    if isinstance(value, ModuleType) or (isinstance(value, type) and issubclass(value, type)):
        return False
    return exported or not callable(value) or str(getattr(value, "__module__", module)).lstrip("_").startswith(module)
