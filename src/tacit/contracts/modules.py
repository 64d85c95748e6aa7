"""The standard library, module by module: what safe mode offers, and why the rest stays out.

It offers what only computes, and what reaches files by their names, which `guest/disk` leads through a capability.
A test holds that every public module of the running Python is on one side or the other.
"""

from __future__ import annotations

import sys

# Every template imports these, so that a snippet's `import` costs nothing. The others are imported when asked for.
COMMON = frozenset(
    """
    __future__ abc array ast base64 binascii bisect calendar cmath collections collections.abc colorsys configparser
    contextlib copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools glob graphlib hashlib
    heapq hmac html html.parser io ipaddress itertools json keyword math numbers operator os os.path pathlib pprint
    random re secrets shlex shutil statistics string struct sys tempfile textwrap time tomllib typing unicodedata
    urllib.parse uuid xml.etree.ElementTree zlib zoneinfo
    """.split()  # noqa: SIM905
)
_OTHERS = """
    argparse bz2 codecs contextvars email email.charset email.contentmanager email.encoders email.errors
    email.generator email.header email.headerregistry email.iterators email.message email.mime email.mime.application
    email.mime.audio email.mime.base email.mime.image email.mime.message email.mime.multipart email.mime.nonmultipart
    email.mime.text email.parser email.policy email.utils encodings.aliases encodings.idna errno filecmp fileinput
    getopt gettext gzip html.entities http http.cookies json.decoder json.encoder linecache locale logging lzma mailbox
    mimetypes netrc ntpath platform plistlib posixpath queue quopri reprlib sched sqlite3 stat stringprep
    tarfile timeit token tokenize traceback types unittest urllib.error warnings wave weakref xml.dom xml.dom.minidom
    xml.dom.pulldom xml.parsers.expat xml.sax xml.sax.handler xml.sax.saxutils xml.sax.xmlreader zipfile
    yaml yaml.constructor yaml.error yaml.nodes yaml.parser yaml.reader yaml.representer yaml.resolver yaml.scanner
"""
_SINCE_3_14 = (
    "compression compression.bz2 compression.gzip compression.lzma compression.zlib compression.zstd string.templatelib"
)
OFFERED = COMMON | {*_OTHERS.split(), *(_SINCE_3_14.split() if sys.version_info >= (3, 14) else ())}
# These can be imported too, and hold nothing but their offered submodules.
PARENTS = frozenset({"encodings", "urllib", "xml", "xml.etree", "xml.parsers"})

_PATH_TEXT = """
    basename commonpath commonprefix dirname isabs join normcase normpath relpath split splitdrive splitext splitroot
    curdir pardir sep extsep altsep pathsep
"""
_PATH_ON_DISK = """
    abspath exists expanduser getatime getctime getmtime getsize isdir isfile islink lexists realpath samefile samestat
"""
# Of these modules, only these names.
ONLY = {
    "ntpath": _PATH_TEXT,
    "os": """
        DirEntry F_OK O_APPEND O_CREAT O_EXCL O_RDONLY O_RDWR O_TRUNC O_WRONLY PathLike R_OK SEEK_CUR SEEK_END SEEK_SET
        W_OK X_OK access altsep chdir chmod close cpu_count curdir devnull error extsep fchmod fdopen fsdecode fsencode
        fspath fstat fsync ftruncate getcwd linesep link listdir lseek lstat makedirs mkdir name open pardir pathsep
        read readlink remove removedirs rename renames replace rmdir scandir sep stat stat_result strerror symlink
        truncate unlink urandom utime walk write
    """,
    "os.path": _PATH_TEXT + _PATH_ON_DISK,
    "pathlib": "Path PosixPath PurePath PurePosixPath PureWindowsPath UnsupportedOperation",
    "platform": "machine python_implementation python_version python_version_tuple system",
    "posixpath": _PATH_TEXT,
    "sys": """
        argv byteorder exc_info exception exit float_info float_repr_style get_int_max_str_digits getdefaultencoding
        getfilesystemencoding getrecursionlimit getsizeof hash_info hexversion implementation int_info intern maxsize
        maxunicode platform set_int_max_str_digits setrecursionlimit stderr stdin stdout version version_info
    """,
    "timeit": "default_timer repeat timeit",
    "types": """
        BuiltinFunctionType BuiltinMethodType DynamicClassAttribute EllipsisType FunctionType GeneratorType
        GenericAlias LambdaType MappingProxyType MethodType ModuleType NoneType NotImplementedType SimpleNamespace
        TracebackType UnionType
    """,
    "unittest": """
        FunctionTestCase SkipTest TestCase TestLoader TestResult TestSuite TextTestResult TextTestRunner
        defaultTestLoader expectedFailure main skip skipIf skipUnless
    """,
    "yaml": """
        AliasEvent AliasToken BaseDumper BaseLoader CBaseLoader CDumper CLoader CSafeDumper CSafeLoader DocumentEndEvent
        DocumentStartEvent Dumper Event FullLoader Loader MappingEndEvent MappingNode MappingStartEvent Mark
        MarkedYAMLError Node SafeDumper SafeLoader ScalarEvent ScalarNode SequenceEndEvent SequenceNode
        SequenceStartEvent YAMLError add_constructor add_multi_constructor add_multi_representer add_representer compose
        compose_all dump dump_all emit full_load full_load_all load load_all parse safe_dump safe_dump_all safe_load
        safe_load_all scan serialize serialize_all
    """,
    "yaml.constructor": "BaseConstructor ConstructorError SafeConstructor",
}
# Of these, all the public names but these. They evaluate text, give frames, or change the process for other code.
WITHOUT = {
    "ast": "main",
    "base64": "main",
    "calendar": "main",
    "codecs": "register unregister",
    "enum": "global_enum",
    "gettext": "c2py install",
    "gzip": "main",
    "io": "FileIO open_code",
    "linecache": "cache lazycache",
    "logging": "currentframe",
    "quopri": "main",
    "shutil": "chown disk_usage nt which",
    "tarfile": "main",
    "time": "clock_settime clock_settime_ns pthread_getcpuclockid tzset",
    "tokenize": "main",
    "traceback": "clear_frames walk_stack walk_tb",
    "typing": "evaluate_forward_ref get_type_hints",
    "uuid": "getnode main",
    "weakref": "finalize",
    "zipfile": "PyZipFile main",
    "zoneinfo": "reset_tzpath",
}

_REFUSED = {
    "runs text or data as code": """
        annotationlib bdb code codeop compileall dbm doctest logging.config marshal optparse pdb pickle pickletools
        py_compile rlcompleter runpy shelve trace
    """,
    "imports modules by name": "imp importlib modulefinder pkgutil pyclbr pydoc site zipimport",
    "reflects on the interpreter": """
        builtins cProfile copyreg dis faulthandler gc inspect opcode profile pstats symtable tracemalloc unittest.mock
    """,
    "runs code beside the snippet, or after it": """
        asynchat asyncio asyncore atexit concurrent multiprocessing signal threading
    """,
    "starts programs": "antigravity ensurepip mailcap pipes pty subprocess venv webbrowser",
    "uses the network": """
        ftplib http.client http.cookiejar http.server imaplib logging.handlers nis nntplib poplib select selectors
        smtpd smtplib socket socketserver ssl syslog telnetlib urllib.request urllib.robotparser wsgiref xmlrpc
    """,
    "reaches memory, descriptors or the machine's settings directly": """
        ctypes fcntl grp mmap posix pwd resource spwd sysconfig
    """,
    "needs a terminal, a screen or a sound card": """
        cmd curses getpass idlelib ossaudiodev readline termios tkinter tty turtle turtledemo
    """,
    "is for Windows": "msilib msvcrt nt nturl2path winreg winsound",
    "is gone from newer Pythons": "aifc audioop cgi cgitb chunk crypt distutils imghdr lib2to3 sndhdr sunau uu xdrlib",
    "is a program, or the inside of another module": """
        genericpath pydoc_data pyexpat sre_compile sre_constants sre_parse tabnanny this zipapp
    """,
}
REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}
