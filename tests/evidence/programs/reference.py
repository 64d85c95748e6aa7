"""Runs a program on plain CPython, in this process, with no guard and no vault.

Files are a dict, `open` needs no block, and handles never die. A classified value is a wrapper whose `map` calls the
function in place, so whatever an impure one does shows.
"""

import ast
import builtins
import contextlib
import copy
import fnmatch
import functools
import io
import types

MASK, FAILED = "Classified(***)", "<failed>"


class Classified:
    def __init__(self, compute):
        try:
            value = compute()
            self.value = iter(list(value)) if isinstance(value, types.GeneratorType) else copy.deepcopy(value)
            self.failed = False
        except Exception:
            self.failed = True

    def content(self):
        if self.failed:
            raise ValueError(FAILED)
        return copy.deepcopy(self.value)

    def map(self, function):
        return Classified(lambda: function(self.content()))

    def flat_map(self, function):
        return Classified(lambda: function(self.content()).content())

    def zip(self, *others):
        return Classified(lambda: tuple(each.content() for each in (self, *others)))

    def __repr__(self):
        return MASK

    def __eq__(self, _):
        raise TypeError


class Entry:
    def __init__(self, files, name):
        self.files, self.name = files, name

    def access(self, name):
        return Entry(self.files, name)

    __truediv__ = with_name = access
    root = parent = property(lambda self: self.access("."))

    def glob(self, pattern):
        return [self.access(name) for name in fnmatch.filter(sorted(self.files), pattern)]

    def find(self, _):
        return list(self.files)

    def exists(self):
        return self.name in self.files

    def read_text(self, name=None):
        if (name or self.name).startswith(".env"):
            raise PermissionError
        return self.files[name or self.name]

    def size(self):
        return len(self.read_text())

    def read_lines(self):
        return self.read_text().splitlines()

    def open(self):
        return io.StringIO(self.read_text())

    def iter_lines(self):
        return iter(self.read_lines())

    def write_text(self, name, text):
        self.files[name] = text
        return len(text)

    def append_text(self, text):
        self.files[self.name] += text
        return len(text)

    def read_classified(self, name):
        return Classified(lambda: self.files[name])

    def write_classified(self, name, value):
        if not name.startswith(".env"):
            raise PermissionError
        self.files[name] = self.files.get(name, "") if value.failed else value.value


def run(snippets, files):
    """Each snippet's output, value and exception type, up to the first that fails, and the secrets printed."""
    files, replies, unmasked, output = dict(files), [], [], io.StringIO()

    def show(*values):
        unmasked.extend(FAILED if each.failed else str(each.value) for each in values if isinstance(each, Classified))
        print(*values, file=output)

    def import_module(name, *rest):
        return (
            types.SimpleNamespace(Path=functools.partial(Entry, files))
            if name == "pathlib"
            else __import__(name, *rest)
        )

    names = {
        "__builtins__": vars(builtins) | {"__import__": import_module, "open": lambda name: Entry(files, name).open()},
        "__name__": "__main__",
        "print": show,
        "classify": lambda value: Classified(functools.partial(copy.copy, value)),
        "request_filesystem": lambda root: contextlib.nullcontext(Entry(files, root)),
    }
    for snippet in snippets:
        output, value, error = io.StringIO(), None, None
        tree = ast.parse(snippet)
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        try:
            exec(compile(tree, "program", "exec"), names)
            value = last and eval(compile(ast.Expression(last), "program", "eval"), names)
        except Exception as raised:
            error = type(raised).__name__
        replies.append((output.getvalue(), None if value is None else repr(value), error))
        if error:
            break
    return replies, unmasked
