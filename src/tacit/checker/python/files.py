"""Which library calls reach the disk. In the sandbox they go through the innermost `request_filesystem` block."""

from __future__ import annotations

import functools
from typing import Literal

from msgspec import Struct

from tacit.checker.python import library

# How far a call looks: whether a name exists, into one file, into one folder, or into all below a folder.
Depth = Literal["name", "file", "folder", "tree"]


class Access(Struct, frozen=True):
    depth: Depth = "file"
    paths: tuple[str, ...] = ("path",)  # the keyword of each leading parameter that is a path
    or_file_object: bool = False  # it takes one of those too, and then needs no disk of its own


def _each(access: Access, **modules: str) -> dict[str, Access]:
    return {f"{module.replace('_', '.')}.{name}": access for module, names in modules.items() for name in names.split()}


def _either(keyword: str) -> Access:
    return Access("file", (keyword,), or_file_object=True)


# Every function of these reaches the disk, unless it is named below. So one that a later Python adds is covered.
_MODULES = frozenset({"filecmp", "fileinput", "glob", "linecache", "os", "os.path", "shutil", "tempfile"})
_ONLY_COMPUTE = _each(
    Access(),
    os="PathLike cpu_count fsdecode fsencode fspath getcwd getcwdb stat_result strerror urandom",
    os_path="abspath basename commonpath commonprefix dirname expanduser isabs join normcase normpath relpath samestat "
    "split splitdrive splitext splitroot",
    glob="escape has_magic translate",
    shutil="copyfileobj get_archive_formats get_terminal_size get_unpack_formats ignore_patterns",
).keys()

_FUNCTIONS = {
    **_each(Access("file", ("file",)), builtins="open", io="open FileIO"),
    **_each(Access("file", ("filename",)), codecs="open", logging="FileHandler", tokenize="open"),
    **_each(Access("name"), os_path="exists lexists isfile isdir islink", os="access"),
    **_each(Access("name"), contextlib="chdir"),
    **_each(Access("folder"), os="listdir scandir"),
    **_each(Access("tree", ("top",)), os="walk"),
    **_each(Access("tree", ()), glob="glob iglob", shutil="make_archive", filecmp="dircmp cmpfiles"),
    **_each(Access("tree"), shutil="rmtree"),
    **_each(Access("file", ("src", "dst")), shutil="copy copy2 copyfile copymode copystat", filecmp="cmp"),
    **_each(Access("tree", ("src", "dst")), shutil="copytree move", os="rename renames replace"),
    **_each(_either("filename"), gzip="open GzipFile", bz2="open BZ2File", lzma="open LZMAFile"),
    **_each(
        _either("file"),
        zipfile="ZipFile",
        compression_zstd="open ZstdFile",
        numpy="load save savez savez_compressed fromfile",
    ),
    **_each(_either("name"), tarfile="open TarFile TarFile.open is_tarfile"),
    **_each(_either("filename"), zipfile="is_zipfile", openpyxl="load_workbook"),
    **_each(_either("path"), netrc="netrc", mailbox="mbox Maildir", wave="open"),
    **_each(_either("file"), xml_dom_minidom="parse", xml_sax="parse"),
    **_each(_either("source"), xml_etree_ElementTree="parse iterparse"),
    **_each(_either("fname"), numpy="loadtxt savetxt", matplotlib_pyplot="savefig imread imsave"),
    **_each(_either("filepath_or_buffer"), pandas="read_csv read_table read_fwf"),
    **_each(_either("path"), pandas="read_excel read_parquet read_feather ExcelFile ExcelWriter"),
    **_each(_either("fp"), PIL_Image="open"),
    **_each(_either("stream"), pypdf="PdfReader"),
    **_each(_either("docx"), docx="Document"),
}

# What these return goes on using the file that they opened, or were given.
KEEP_THE_FILE = _each(
    Access(),
    builtins="open",
    io="open FileIO TextIOWrapper BufferedReader BufferedWriter BufferedRandom",
    os="fdopen",
    codecs="open",
    tokenize="open",
    csv="writer DictWriter",
    fileinput="input FileInput",
    gzip="open GzipFile",
    bz2="open BZ2File",
    lzma="open LZMAFile",
    zipfile="ZipFile",
    tarfile="open TarFile TarFile.open",
    tempfile="NamedTemporaryFile TemporaryFile SpooledTemporaryFile",
    xml_etree_ElementTree="iterparse",
).keys()

PATH_CLASSES = _each(Access(), pathlib="Path PosixPath PurePath PurePosixPath").keys()
PATH_METHODS: dict[str, Depth] = {
    **dict.fromkeys(("exists", "is_dir", "is_file", "is_symlink", "is_junction", "resolve"), "name"),
    **dict.fromkeys(("is_block_device", "is_char_device", "is_fifo", "is_mount", "is_socket"), "name"),
    **dict.fromkeys(("open", "read_bytes", "read_text", "write_bytes", "write_text", "touch", "unlink"), "file"),
    **dict.fromkeys(("stat", "lstat", "owner", "group", "chmod", "lchmod", "samefile", "mkdir", "rmdir"), "file"),
    **dict.fromkeys(("readlink", "symlink_to", "hardlink_to", "link_to"), "file"),
    **dict.fromkeys(("glob", "rglob", "walk", "rename", "replace", "copy", "copy_into", "move", "move_into"), "tree"),
    "iterdir": "folder",
}

# The methods of a package's objects, and of an archive, whose first argument may be a path.
PACKAGE_METHODS = frozenset({"save", "savefig", "to_csv", "to_excel", "to_feather", "to_json", "to_parquet", "tofile"})
ARCHIVE_METHODS = frozenset({"add", "extract", "extractall", "write"})


@functools.lru_cache(maxsize=1024)
def has_to_do_with_files(path: str) -> bool:
    owner = path.rpartition(".")[0]
    return bool(access_of(path)) or path in (*KEEP_THE_FILE, *PATH_CLASSES, "os.path.join") or owner in PATH_CLASSES


def access_of(path: str) -> Access | None:
    """What the library function at a dotted path does on the disk, if anything."""
    if found := _FUNCTIONS.get(path):
        return found
    if path.rpartition(".")[0] in _MODULES and path not in _ONLY_COMPUTE and not library.is_exception(path):
        return Access()
    return None
