"""Safe mode's modules and built-ins. The checker refuses what is not here, and the guest does not provide it."""

from __future__ import annotations

import builtins
import functools
import importlib
from types import ModuleType

from tacit.contracts import modules

MAX_CODE_BYTES = 2**20

MODULES, PARENTS = modules.OFFERED, modules.PARENTS

REFUSED_BUILTINS = frozenset({"__import__", "breakpoint", "compile", "eval", "exec", "globals", "locals", "vars"})
_SITE_BUILTINS = frozenset({"copyright", "credits", "exit", "help", "license", "quit"})
BUILTINS = frozenset(name for name in vars(builtins) if not name.startswith("_")) - REFUSED_BUILTINS - _SITE_BUILTINS

# Agent code may use these special attributes, and no other.
_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
SPECIAL_ATTRIBUTES = frozenset(
    f"__{name}__"
    for name in (
        *(side + operator for operator in _OPERATORS.split() for side in ("", "r", "i")),
        *"""
        abs all annotations args bool bytes call cause ceil class class_getitem complex contains context copy deepcopy
        delete delitem doc enter eq exit float floor format fspath ge get getitem gt hash index init init_subclass int
        invert iter le len length_hint lt match_args members missing module name ne neg new next notes origin pos
        post_init qualname repr reversed round set set_name setitem sizeof slots str suppress_context traceback trunc
        version wrapped
        """.split(),  # noqa: SIM905
    )
)
DESCRIPTIONS = ("__doc__", "__name__", "__version__")  # of a module
# The ways to frames and code objects.
FRAME_ATTRIBUTES = frozenset(
    """
    ag_code ag_frame co_code co_consts co_names cr_code cr_frame f_back f_builtins f_code f_globals f_locals f_trace
    gi_code gi_frame gi_yieldfrom tb_frame tb_next
    """.split()  # noqa: SIM905
)

# Public, though they come from another module and no `__all__` says so.
_ALSO_EXPORTED = {
    "hmac": "compare_digest",
    "sqlite3": "Binary Date Time Timestamp",
    "xml.parsers.expat": "ErrorString ParserCreate XMLParserType",
    "xml.sax": "ContentHandler ErrorHandler InputSource",
}

_ADVICE = {
    "io.FileIO io.open_code mmap": (
        'reach files inside `with request_filesystem(".") as fs:`, where `open`, `Path`, `os` and `shutil` work, '
        "and `fs.read_text(path)`, `fs.write_text(path, text)` and `fs.find(dir, glob)`"
    ),
    "subprocess pty os.system os.popen os.execv os.execvp os.spawnl os.fork shutil.which": (
        'run programs through a capability: `with request_exec(["make"]) as ex:`, then `ex.run(["make", "test"])`'
    ),
    "requests httpx aiohttp urllib urllib.request urllib3 http.client http.server ftplib smtplib socket ssl": (
        'reach hosts through a capability: `with request_network(["example.com"]) as net:`, then `net.get(url)`'
    ),
    "__file__": "a snippet is no file: paths start from the root of the `request_filesystem` block",
    "exit quit": "use `sys.exit`",
    "abc.ABCMeta": "derive the class from `abc.ABC`",
    "sys.path sys.modules": "the project's own modules cannot be imported: run them with `request_exec`",
    "os.environ os.getenv": "there is no environment: read a secret from its file with `fs.read_classified(path)`",
    "eval exec": "write the code out; `ast.literal_eval` and `json.loads` read data",
    "compile py_compile compileall": "`ast.parse(text)` checks syntax, and `request_exec` runs a program",
    "globals locals vars": "keep the values in a dict, or read each with `getattr`; `dataclasses.asdict` lists fields",
    "input": "there is no standard input: put the value in the code, or ask the user in your reply",
    "__import__ importlib": "use an `import` statement",
    "asyncio threading multiprocessing concurrent": "every operation is synchronous: use a loop",
    "logging.config logging.handlers": "use `logging.basicConfig`",
    "doctest": "use `assert`, or run `python -m doctest FILE` with `request_exec`",
    "pickle marshal shelve": "use `json`",
    "yaml": "use `yaml.safe_load` and `yaml.safe_dump`",
    "request_server": "no MCP server is configured: ask the user to add one under libraryConfig.mcpServers",
}
_ADVICE_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def advice(name: str) -> str:
    """What to write in place of a refused built-in, module or member of a module, or else why. It may be empty."""
    while name and name not in _ADVICE_BY_NAME and name not in modules.REASONS:
        name = name.rpartition(".")[0]
    return _ADVICE_BY_NAME.get(name) or (name and f"do without `{name}`, which {modules.REASONS[name]}")


def submodules(module: str) -> frozenset[str]:
    """The last names of the importable modules directly below `module`."""
    return frozenset(name.rpartition(".")[2] for name in MODULES | PARENTS if name.rpartition(".")[0] == module)


@functools.cache
def public_names(module: str) -> frozenset[str]:
    """The names that agent code may take from one of MODULES or PARENTS."""
    if module in PARENTS:
        return submodules(module)
    if module.startswith("compression.") and (older := module.partition(".")[2]) in MODULES:
        return public_names(older) & vars(importlib.import_module(module)).keys()
    try:
        real = importlib.import_module(module)
    except ImportError:  # a build of Python may lack an optional one
        return frozenset()
    if module in modules.ONLY:
        return frozenset(name for name in modules.ONLY[module].split() if hasattr(real, name)) | submodules(module)
    exported, values = {*getattr(real, "__all__", ()), *_ALSO_EXPORTED.get(module, "").split()}, vars(real)
    names = {name for name in values if not name.startswith("_")} - set(modules.WITHOUT.get(module, "").split())
    return frozenset(name for name in names if _is_offered(values[name], module, name in exported)) | submodules(module)


def _is_offered(value: object, module: str, exported: bool) -> bool:
    """Not a module, a metaclass, or something that the module imported for its own use."""
    if isinstance(value, ModuleType) or (isinstance(value, type) and issubclass(value, type)):
        return False
    return exported or not callable(value) or str(getattr(value, "__module__", module)).lstrip("_").startswith(module)
