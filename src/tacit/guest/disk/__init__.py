"""`open` and `os` for agent code and its libraries, as a front on the file capability.

Only the functions that would be system calls are replaced. pathlib, shutil, glob, zipfile and the rest are CPython's
own, running over them. None of this is a guard: the kernel shows a sandbox no file of the user's, and the broker
checks each call as it does those of a `FileEntry`.
"""

from __future__ import annotations

import builtins
import io
import os
import sys

from tacit.guest.disk import descriptors, files, names, native


def install() -> None:
    """Call this before other imports, since a module may keep the function that it finds."""
    sys.meta_path.insert(0, native.Finder())
    replacements = {id(io.open): files.open, id(io.FileIO): files.FileIO}
    for name, function in (names.FUNCTIONS | descriptors.FUNCTIONS).items():
        replacements[id(getattr(os, name))] = function
        function.__module__, function.__name__, function.__qualname__ = "os", name, name
    os.supports_follow_symlinks.update(names.FUNCTIONS[name] for name in ("stat", "utime"))
    for module in (builtins, io, os, sys.modules.get("tokenize")):
        for name, value in list(vars(module).items()) if module else ():
            if id(value) in replacements:
                setattr(module, name, replacements[id(value)])
